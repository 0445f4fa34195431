import { messageOf } from "../../model/errors.js";
import { isJsonObject, type Json, type JsonObject, type JsonSchema } from "../../model/json.js";
import { quote, shorten, visible } from "../../model/text.js";
import { compilePattern } from "../pattern/pattern.js";
import { readAssertions, readNumber } from "./assertions.js";
import { RECURSIVE, References } from "./references.js";
import { branchesOf, type Keywords, type SchemaDocument, type Shape } from "./shape.js";

const MOST_SUBSCHEMAS = 20_000;

export const ONE_SCHEMA = [
  "not",
  "if",
  "then",
  "else",
  "additionalProperties",
  "unevaluatedProperties",
  "propertyNames",
  "unevaluatedItems",
  "contains",
] as const;

/** For each dynamic anchor, its outermost holder on the way here. */
type DynamicScope = ReadonlyMap<string, JsonObject>;

class UnusableSchema extends Error {}

/** Restates a schema in one dialect. Drafts are told apart by how keywords are used, since `$schema` is often wrong. */
export function normalise(schema: JsonSchema): SchemaDocument {
  const reader = new Reader(new References(schema));
  const document = { root: reader.read(schema, "#", new Map()), definitions: reader.definitions };
  refuseEndlessReferences(document);
  return document;
}

class Reader {
  readonly definitions = new Map<string, Shape>();
  private readonly numbers = new Map<Json, number>();
  private readonly references: References;
  private count = 0;

  constructor(references: References) {
    this.references = references;
  }

  read(node: Json, at: string, outer: DynamicScope): Shape {
    if (typeof node === "boolean") return node;
    try {
      if (++this.count > MOST_SUBSCHEMAS) throw new Error(`it has more than ${MOST_SUBSCHEMAS} parts`);
      // `name: string` is a common shorthand, and `name:` alone is how YAML says nothing.
      if (typeof node === "string") return readAssertions({ type: node });
      if (node === null) return true;
      if (!isJsonObject(node)) throw new Error(`a schema must be an object, not ${quote(node)}`);
      const anchors = this.references.resourceOf(node)?.dynamicAnchors;
      return this.readKeywords(node, at, anchors?.size ? new Map([...anchors, ...outer]) : outer);
    } catch (error) {
      if (error instanceof UnusableSchema) throw error;
      throw new UnusableSchema(`${messageOf(error)} (at ${visible(shorten(at, 160))})`);
    }
  }

  private readKeywords(node: JsonObject, at: string, scope: DynamicScope): Shape {
    const shape: Keywords = readAssertions(node);
    if (shape.enum?.length === 0) return false;
    if (node.default != null) shape.default = node.default;
    if (node.writeOnly === true) shape.writeOnly = true;
    const child = (value: Json, ...steps: (string | number)[]): Shape =>
      this.read(value, [at, ...steps].join("/"), scope);
    const children = (keyword: string): Shape[] =>
      [node[keyword] ?? []].flat().map((value, index) => child(value, keyword, index));

    for (const keyword of ONE_SCHEMA) {
      if (node[keyword] != null) shape[keyword] = child(node[keyword], keyword);
    }
    for (const keyword of ["allOf", "anyOf", "oneOf", "prefixItems"] as const) {
      const branches = children(keyword);
      if (branches.length > 0) shape[keyword] = branches;
    }
    for (const keyword of ["minContains", "maxContains"] as const) {
      if (node[keyword] != null) shape[keyword] = readNumber(node, keyword);
    }
    if (Array.isArray(node.items)) {
      if (node.items.length > 0) shape.prefixItems = children("items");
      if (node.additionalItems != null) shape.items = child(node.additionalItems, "additionalItems");
    } else if (node.items != null) shape.items = child(node.items, "items");
    // An item that fits `contains` counts as evaluated.
    if (shape.contains !== undefined && shape.unevaluatedItems !== undefined) {
      shape.unevaluatedItems = { anyOf: [shape.contains, shape.unevaluatedItems] };
    }

    readObjectKeywords(node, shape, child);
    for (const source of [shape.pattern ?? [], Object.keys(shape.patternProperties ?? {})].flat()) {
      compilePattern(source);
    }
    for (const keyword of ["$ref", "$dynamicRef", "$recursiveRef"]) {
      if (node[keyword] == null) continue;
      const $ref = this.define(node, keyword, scope);
      if (shape.$ref === undefined) shape.$ref = $ref;
      else shape.allOf = [...(shape.allOf ?? []), { $ref }];
    }
    return shape;
  }

  /** Reads the target of a reference once for each dynamic scope, which leaves every reference static. */
  private define(node: JsonObject, keyword: string, scope: DynamicScope): string {
    const reference = node[keyword] ?? null;
    if (typeof reference !== "string") throw new Error(`${keyword} must be a string, not ${quote(reference)}`);
    let target = this.references.resolve(reference, node);
    if (keyword !== "$ref" && isJsonObject(target)) {
      const anchor = reference.split("#")[1] ?? RECURSIVE;
      if (this.references.resourceOf(target)?.dynamicAnchors.get(anchor) === target)
        target = scope.get(anchor) ?? target;
    }
    const name = `part-${[target, ...scope.values()].map((part) => this.numberOf(part)).join("-")}`;
    if (!this.definitions.has(name)) {
      this.definitions.set(name, true);
      this.definitions.set(name, this.read(target, reference, scope));
    }
    return name;
  }

  private numberOf(node: Json): number {
    const number = this.numbers.get(node) ?? this.numbers.size;
    this.numbers.set(node, number);
    return number;
  }
}

function readObjectKeywords(
  node: JsonObject,
  shape: Keywords,
  child: (value: Json, ...steps: string[]) => Shape,
): void {
  for (const keyword of ["properties", "patternProperties"] as const) {
    const entries = entriesOf(node, keyword).map(([name, value]) => [name, child(value, keyword, name)] as const);
    if (entries.length > 0) shape[keyword] = Object.fromEntries(entries);
  }
  // Ajv skips a property of this name.
  const prototype = Object.getOwnPropertyDescriptor(shape.properties ?? {}, "__proto__");
  if (prototype) shape.patternProperties = { ...shape.patternProperties, "^__proto__$": prototype.value };

  // Draft-03 put `required: true` on the property itself, and people still do.
  const flagged = entriesOf(node, "properties").filter(([, value]) => isJsonObject(value) && value.required === true);
  const listed = typeof node.required === "boolean" ? [] : namesIn(node.required ?? [], "required");
  const required = new Set([...listed, ...flagged.map(([name]) => name)]);
  if (required.size > 0) shape.required = [...required];

  for (const keyword of ["dependencies", "dependentRequired", "dependentSchemas"]) {
    for (const [name, value] of entriesOf(node, keyword)) {
      if (Array.isArray(value) || typeof value === "string") {
        shape.dependentRequired = { ...shape.dependentRequired, [name]: namesIn(value, keyword) };
      } else shape.dependentSchemas = { ...shape.dependentSchemas, [name]: child(value, keyword, name) };
    }
  }
}

function entriesOf(node: JsonObject, keyword: string): [string, Json][] {
  const value = node[keyword] ?? {};
  // PHP and Lua write an empty object as `[]`.
  if (isJsonObject(value) || (Array.isArray(value) && value.length === 0)) return Object.entries(value);
  throw new Error(`${keyword} must be an object, not ${quote(value)}`);
}

function namesIn(value: Json, keyword: string): string[] {
  const names = isJsonObject(value) && Object.keys(value).length === 0 ? [] : [value].flat();
  if (names.every((name) => typeof name === "string")) return names;
  throw new Error(`${keyword} must be a list of names, not ${quote(value)}`);
}

function refuseEndlessReferences(document: SchemaDocument): void {
  const finished = new Map<Shape, boolean>();
  const visit = (shape: Shape | undefined): void => {
    if (typeof shape !== "object" || finished.get(shape)) return;
    if (finished.has(shape)) throw new UnusableSchema("a $ref leads back to itself without ever describing a value");
    finished.set(shape, false);
    for (const branch of [shape.not, ...branchesOf(shape, document)]) visit(branch);
    finished.set(shape, true);
  };
  for (const shape of document.definitions.values()) visit(shape);
}
