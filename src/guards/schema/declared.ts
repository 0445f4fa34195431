import { type ArgumentPath, EVERY_ITEM, formatPath } from "../../model/argument-path.js";
import type { Json, JsonSchema } from "../../model/json.js";
import { isLongInteger } from "../../model/long-integers.js";
import { didYouMean, listOf, nearMiss, quote } from "../../model/text.js";
import { compilePattern, type Pattern } from "../pattern/pattern.js";
import { normalise } from "./normalise.js";
import { branchesOf, facetsOf, type Keywords, propertyOf, type SchemaDocument, type Shape } from "./shape.js";

/** Deeper than this, a schema is not searched for arguments. It also ends the search of a recursive one. */
const DEEPEST = 6;
const MOST_PLACES = 5000;

/** The keys that the schemas of one object speak of. */
interface Declared {
  names: Set<string>;
  patterns: Pattern[];
  /** A schema says outright that other keys are welcome. */
  admitsOthers: boolean;
}

export function declaredBy(facets: readonly Keywords[]): Declared {
  return {
    names: new Set(facets.flatMap(namesIn)),
    patterns: facets.flatMap((facet) => Object.keys(facet.patternProperties ?? {}).map((key) => compilePattern(key))),
    admitsOthers: facets.some((facet) => facet.additionalProperties ?? facet.unevaluatedProperties),
  };
}

function namesIn({
  properties = {},
  required = [],
  dependentRequired = {},
  dependentSchemas = {},
}: Keywords): string[] {
  const dependencies = Object.entries(dependentRequired).flat(2);
  return [...Object.keys(properties), ...required, ...dependencies, ...Object.keys(dependentSchemas)];
}

/**
 * How an argument path stands to a tool's schemas. It is `declared` by name; or `unlisted`, inside an object that names
 * no fields; or an `extra` beside those that are named; or `missing`, and can name nothing.
 */
type Fit =
  | { is: "declared" | "unlisted" | "extra"; why?: undefined; meant?: undefined }
  | { is: "missing"; why: string /** Set for a near miss. */; meant?: ArgumentPath };

const documents = new WeakMap<object, SchemaDocument>();

function documentOf(schema: JsonSchema): SchemaDocument {
  if (typeof schema === "boolean") return normalise(schema);
  const document = documents.get(schema) ?? normalise(schema);
  documents.set(schema, document);
  return document;
}

/** What a tool's schemas, taken together, say of one place in its arguments. */
export class SchemaPlace {
  readonly facets: readonly Keywords[];
  readonly #levels: readonly { document: SchemaDocument; facets: Keywords[] }[];
  #declared: Declared | undefined;

  private constructor(levels: readonly { document: SchemaDocument; shapes: Shape[] }[]) {
    this.#levels = levels.map(({ document, shapes }) => ({ document, facets: facetsOf(shapes, document) }));
    this.facets = this.#levels.flatMap((level) => level.facets);
  }

  /** The arguments as a whole. A schema that cannot be used is reported elsewhere, and here admits anything. */
  static rootOf(schemas: readonly JsonSchema[]): SchemaPlace {
    try {
      return new SchemaPlace(schemas.map(documentOf).map((document) => ({ document, shapes: [document.root] })));
    } catch {
      return SchemaPlace.rootOf([{ additionalProperties: true }]);
    }
  }

  get declared(): Declared {
    this.#declared ??= declaredBy(this.facets);
    return this.#declared;
  }

  get types(): Set<string> {
    return new Set(this.facets.flatMap((facet) => facet.type ?? []));
  }

  /** The alternatives that a value here may fit, without the schemas that only lead to them. */
  get alternatives(): Keywords[] {
    return this.#levels.flatMap(({ document, facets }) =>
      facets.filter((facet) => (facet.type ?? facet.enum) || branchesOf(facet, document).length === 0),
    );
  }

  declares(name: string): boolean {
    return this.declared.names.has(name) || this.declared.patterns.some((pattern) => pattern.test(name));
  }

  at(path: ArgumentPath): SchemaPlace {
    return path.reduce<SchemaPlace>(
      (place, step) =>
        new SchemaPlace(
          place.#levels.map(({ document, facets }) => ({
            document,
            shapes: facets.flatMap((facet) => stepInto(facet, step)),
          })),
        ),
      this,
    );
  }

  /** Every place below this one that the schemas name, the shallowest first. */
  everyPlace(): { path: ArgumentPath; place: SchemaPlace }[] {
    const found: { path: ArgumentPath; place: SchemaPlace }[] = [{ path: [], place: this }];
    for (const { path, place } of found) {
      if (path.length >= DEEPEST || found.length >= MOST_PLACES) break;
      const hasItems = place.facets.some((facet) => facet.items ?? facet.prefixItems) || place.types.has("array");
      const steps: ArgumentPath = hasItems ? [...place.declared.names, EVERY_ITEM] : [...place.declared.names];
      for (const step of steps) found.push({ path: [...path, step], place: place.at([step]) });
    }
    return found.slice(1);
  }

  fit(path: ArgumentPath): Fit {
    let place: SchemaPlace = this;
    let is: "declared" | "unlisted" | "extra" = "declared";
    for (const [depth, step] of path.entries()) {
      const parent = path.slice(0, depth);
      const why = depth > 0 ? wrongContainer(place.types, parent, step) : undefined;
      if (why) return { is: "missing", why };
      if (typeof step === "string" && !place.declares(step)) {
        const { names, patterns, admitsOthers } = place.declared;
        const namesNone = names.size + patterns.length === 0;
        const meant = nearMiss(step, names);
        if (meant !== undefined || !(admitsOthers || (namesNone && depth > 0))) {
          const owner =
            depth === 0 ? "the tool has no argument" : `the argument ${quote(formatPath(parent))} has no field`;
          const hint = didYouMean(step, meant === undefined ? names : [meant]);
          return {
            is: "missing",
            why: `${owner} ${quote(step)}.${hint}`,
            meant: (meant && [...parent, meant]) || undefined,
          };
        }
        if (is === "declared") is = namesNone ? "unlisted" : "extra";
      }
      place = place.at([step]);
    }
    return { is };
  }

  /** Why a value here is never `value`, where that is plainly a slip: it is of another type, or nearly a listed one. */
  neverEquals(value: Json): string | undefined {
    const { alternatives } = this;
    if (alternatives.length === 0 || typeof value === "object") return undefined;
    const isNumber = typeof value === "number" || isLongInteger(value);
    const takesKind = ({ type }: Keywords): boolean =>
      !type || type.includes(typeof value) || (isNumber && (type.includes("integer") || type.includes("number")));
    if (!alternatives.some(takesKind))
      return `is never ${quote(value)}, since its type is ${listOf([...this.types], "or")}.`;
    if (typeof value !== "string" || alternatives.some((one) => takesKind(one) && (one.enum?.includes(value) ?? true)))
      return undefined;
    const meant = nearMiss(value, alternatives.flatMap((one) => one.enum ?? []).map(String));
    return meant && `is never ${quote(value)}. Did you mean ${quote(meant)}?`;
  }
}

function wrongContainer(types: Set<string>, parent: ArgumentPath, step: ArgumentPath[number]): string | undefined {
  if (types.size === 0 || types.has(typeof step === "string" ? "object" : "array")) return undefined;
  const argument = `the argument ${quote(formatPath(parent))}`;
  if (typeof step !== "string") return `${argument} is not a list.`;
  if (!types.has("array")) return `${argument} is not an object, so it has no field ${quote(step)}.`;
  if (step === "length") return `${argument} is a list; its length is size(...).`;
  return `${argument} is a list. Did you mean ${quote(formatPath([...parent, EVERY_ITEM, step]))}?`;
}

function stepInto(facet: Keywords, step: ArgumentPath[number]): Shape[] {
  const { prefixItems = [], items = facet.unevaluatedItems ?? true, patternProperties = {} } = facet;
  if (typeof step === "number") return [prefixItems[step] ?? items];
  if (typeof step !== "string") return [...prefixItems, items];
  const matching = Object.entries(patternProperties).filter(([source]) => compilePattern(source).test(step));
  const named = [propertyOf(facet, step) ?? [], matching.map(([, shape]) => shape)].flat();
  return named.length > 0 ? named : [facet.additionalProperties ?? true];
}
