import type { Place } from "../../model/argument-path.js";
import { canonicalJson } from "../../model/canonical-json.js";
import type { Expected } from "../../model/findings/expected.js";
import type { Received, SchemaFinding } from "../../model/findings/schema.js";
import { isJsonObject, type Json, type JsonObject, objectIn } from "../../model/json.js";
import { declaredBy } from "./declared.js";
import { describeShape, describeValue } from "./describe.js";
import type { IssueList } from "./issue-list.js";
import { facetsOf, type Keywords, propertyOf, referredTo, type Shape } from "./shape.js";
import type { Validator } from "./validator.js";

const OWN_KEYWORD = /^(type|enum|pattern|format|multipleOf|uniqueItems|contains|not|min.*|max.*|exclusive.*)$/;
const ownKeywords = new WeakMap<Keywords, Keywords>();

/**
 * Says why the validator refused a value, by asking it about ever smaller parts. Ajv's own list of errors is unbounded,
 * and mixes up the branches of `anyOf`.
 */
export class Explainer {
  private readonly validator: Validator;
  private readonly issueList: IssueList;
  private faults = 0;

  constructor(validator: Validator, issueList: IssueList) {
    this.validator = validator;
    this.issueList = issueList;
  }

  /** Reports at least one fault unless `value` fits. */
  explain(shape: Shape | undefined, value: Json, place: Place): void {
    if (shape === undefined || this.issueList.isFull || this.validator.accepts(shape, value)) return;
    const before = this.faults;
    if (typeof shape === "object") this.explainKeywords(shape, value, place);
    if (this.faults === before) this.mismatch(place, shape, describeValue(value));
  }

  private explainKeywords(shape: Keywords, value: Json, place: Place): void {
    if (!this.validator.accepts(ownPart(shape), value)) {
      const mayRepeat = shape.uniqueItems && Array.isArray(value);
      this.mismatch(place, shape, mayRepeat ? describeRepeat(value) : describeValue(value));
      if (!admitsKind(shape, value)) return;
    }
    if (Array.isArray(value)) this.explainItems(shape, value, place);
    if (isJsonObject(value)) this.explainProperties(shape, value, place);
    const conditional =
      shape.if === undefined ? undefined : this.validator.accepts(shape.if, value) ? shape.then : shape.else;
    for (const part of [referredTo(shape, this.validator.document), ...(shape.allOf ?? []), conditional]) {
      this.explain(part, value, place);
    }
    if (shape.anyOf) this.explainChoice(shape.anyOf, false, value, place);
    if (shape.oneOf) this.explainChoice(shape.oneOf, true, value, place);
  }

  private explainItems({ prefixItems = [], items }: Keywords, list: Json[], place: Place): void {
    for (let index = 0; index < list.length && !this.issueList.isFull; index++) {
      this.explain(prefixItems[index] ?? items, list[index] as Json, [...place, index]);
    }
  }

  private explainProperties(shape: Keywords, object: JsonObject, place: Place): void {
    const facets = facetsOf([shape], this.validator.document);
    const demand = (name: string, requiredWith?: string): void => {
      if (Object.hasOwn(object, name)) return;
      const wanted = facets.map((facet) => propertyOf(facet, name)).find((found) => found !== undefined);
      const expected: Expected = wanted ? this.describe(wanted) : { code: "expected.value" };
      const params = { expected, requiredWith, received: { code: "received.nothing" } } as const;
      this.report([...place, name], { code: "schema.missing", params });
    };
    for (const name of shape.required ?? []) demand(name);
    for (const [given, names] of Object.entries(shape.dependentRequired ?? {})) {
      if (Object.hasOwn(object, given)) for (const name of names) demand(name, given);
    }
    for (const [given, dependent] of Object.entries(shape.dependentSchemas ?? {})) {
      if (Object.hasOwn(object, given)) this.explain(dependent, object, place);
    }

    // `unevaluatedProperties` sees what the neighbouring schemas declare; `additionalProperties` does not.
    const others = shape.additionalProperties ?? shape.unevaluatedProperties;
    const declared = declaredBy(shape.additionalProperties === undefined ? facets : [{ properties: shape.properties }]);
    const patterns = Object.entries(shape.patternProperties ?? {});
    for (const key of Object.keys(object)) {
      if (this.issueList.isFull) return;
      if (shape.propertyNames !== undefined && !this.validator.accepts(shape.propertyNames, key)) {
        const received: Received = { code: "received.name", params: { name: key } };
        const expected = this.describe(shape.propertyNames);
        this.report([...place, key], { code: "schema.name", params: { expected, received } });
      }
      const value = object[key] as Json;
      const matching = patterns.filter(([source]) => this.validator.pattern(source).test(key));
      for (const part of [propertyOf(shape, key), ...matching.map(([, part]) => part)]) {
        this.explain(part, value, [...place, key]);
      }
      if (matching.length > 0 || declared.names.has(key) || declared.patterns.some((each) => each.test(key))) continue;
      if (others === false) {
        this.faults++;
        this.issueList.addUnknown(place, object, key, [...declared.names]);
      } else this.explain(others, value, [...place, key]);
    }
  }

  private explainChoice(branches: Shape[], exactlyOne: boolean, value: Json, place: Place): void {
    const fitting = branches.filter((branch) => this.validator.accepts(branch, value));
    if (fitting.length === 1 || (fitting.length > 1 && !exactlyOne)) return;
    if (fitting.length > 1) {
      const params = { received: describeValue(value), fits: fitting.length };
      const received: Received = { code: "received.ambiguous", params };
      this.report(place, {
        code: "schema.ambiguous",
        params: { expected: this.describe({ oneOf: fitting }), received },
      });
      return;
    }
    if (isJsonObject(value) && this.explainTag(branches, value, place)) return;
    // Inside a list or an object, the faults of the branch that was plainly meant say more than a list of all.
    const meant = typeof value === "object" && value !== null ? this.meantBranch(branches, value) : undefined;
    if (meant === undefined) this.mismatch(place, { anyOf: branches }, describeValue(value));
    else this.explain(meant, value, place);
  }

  /** Reports a field that tells the branches apart, when its value belongs to none of them. */
  private explainTag(branches: Shape[], object: JsonObject, place: Place): boolean {
    const kinds = branches
      .map((branch) => facetsOf([branch], this.validator.document))
      .filter((facets) => facets.some((facet) => facet.properties));
    for (const name of declaredBy(kinds[0] ?? []).names) {
      const tags = kinds.map((facets) => facets.map((facet) => propertyOf(facet, name)).filter(isTag));
      if (kinds.length < 2 || !Object.hasOwn(object, name) || tags.some((each) => each.length === 0)) continue;
      const value = object[name] as Json;
      if (tags.flat().some((tag) => this.validator.accepts(tag, value))) continue;
      const allowed = new Set(tags.flat().flatMap((tag) => tag.enum ?? []));
      this.mismatch([...place, name], { enum: [...allowed] }, describeValue(value));
      return true;
    }
    return false;
  }

  /** The one branch that takes this kind of value, agrees with its tag (`"kind": "card"`), and knows most of its keys. */
  private meantBranch(branches: Shape[], value: Json): Shape | undefined {
    const object = objectIn(value);
    const scored = branches.flatMap((branch) => {
      const facets = facetsOf([branch], this.validator.document);
      const typed = facets.filter((facet) => facet.type ?? facet.enum);
      if (branch === false || (typed.length > 0 && !typed.some((facet) => admitsKind(facet, value)))) return [];
      const given = [...declaredBy(facets).names].filter((name) => Object.hasOwn(object, name));
      const tagsAgree = given.map((name) => {
        const tags = facets.map((facet) => propertyOf(facet, name)).filter(isTag);
        return tags.length === 0 ? undefined : tags.some((tag) => this.validator.accepts(tag, object[name] as Json));
      });
      if (tagsAgree.includes(false)) return [];
      return [{ branch, score: given.length + (tagsAgree.includes(true) ? 1000 : 0) }];
    });
    const [best, second] = scored.sort((one, other) => other.score - one.score);
    return best?.score === second?.score ? undefined : best?.branch;
  }

  private describe(shape: Shape): Expected {
    return describeShape(shape, this.validator.document);
  }

  private mismatch(place: Place, shape: Shape, received: Received): void {
    this.report(place, { code: "schema.mismatch", params: { expected: this.describe(shape), received } });
  }

  private report(place: Place, finding: SchemaFinding): void {
    this.faults++;
    this.issueList.add(place, finding);
  }
}

/** The keywords whose faults belong to the value itself. Kept, because the validator compiles once for each object. */
function ownPart(shape: Keywords): Keywords {
  const own =
    ownKeywords.get(shape) ?? Object.fromEntries(Object.entries(shape).filter(([key]) => OWN_KEYWORD.test(key)));
  ownKeywords.set(shape, own);
  return own;
}

function isTag(shape: Shape | undefined): shape is Keywords {
  return typeof shape === "object" && shape.enum?.length === 1;
}

function admitsKind(shape: Keywords, value: Json): boolean {
  const kind = kindOf(value);
  const types = shape.type ?? shape.enum?.map(kindOf) ?? [kind];
  return types.includes(kind) || (kind === "number" && types.includes("integer"));
}

function kindOf(value: Json): string {
  return value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
}

function describeRepeat(list: Json[]): Received {
  const firstAt = new Map<string, number>();
  for (const [index, item] of list.entries()) {
    const key = canonicalJson(item);
    const of = firstAt.get(key);
    if (of !== undefined) return { code: "received.list", params: { length: list.length, repeat: { index, of } } };
    firstAt.set(key, index);
  }
  return describeValue(list);
}
