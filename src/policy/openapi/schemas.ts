import { ONE_SCHEMA } from "../../guards/schema/normalise.js";
import { isJsonObject, type Json, type JsonObject, objectIn, scalarText } from "../../model/json.js";
import { type ApiDocument, isTrue } from "./document.js";

/** Restates a document's schemas as the JSON Schema of one request, which stands alone. */

const BRANCHES = ["allOf", "anyOf", "oneOf"];
const HOLD_SCHEMAS = [...BRANCHES, ...ONE_SCHEMA, "items", "prefixItems", "additionalItems"];
const NAME_SCHEMAS = ["properties", "patternProperties", "dependentSchemas"];
const NOTES = ["title", "description", "default", "deprecated"];
/** Examples, XML hints and extensions are left behind, and so is `$id`, which would move the references. */
const COPIED = new Set([
  ...NOTES,
  ..."type enum const format pattern minLength maxLength multipleOf minItems maxItems uniqueItems".split(" "),
  ..."minimum maximum exclusiveMinimum exclusiveMaximum minContains maxContains".split(" "),
  ..."required dependentRequired minProperties maxProperties writeOnly".split(" "),
]);
const NUMBER = /^-?\d+(\.\d+)?$/;
/** Beyond this a tool's schema is of no use to a model, and slow to check. */
const MOST_PARTS = 20_000;

const FILE_PARTS: JsonObject = {
  text: { type: "string" },
  base64: { type: "string", format: "byte", description: "In place of text, for other content." },
  filename: { type: "string", maxLength: 255 },
  content_type: { type: "string", maxLength: 255 },
};
const FILE_OBJECT: JsonObject = {
  type: "object",
  properties: FILE_PARTS,
  oneOf: [{ required: ["text"] }, { required: ["base64"] }],
  additionalProperties: false,
};

/** What a model gives for a file. */
export const FILE_SCHEMA: JsonObject = {
  anyOf: [{ type: "string", description: "The file's content as text. It is not a path." }, FILE_OBJECT],
};

/** The same for a body such as `image/*`, which must say what kind of image it is. */
export function fileOfFamily(family: string): JsonObject {
  const content_type = { type: "string", maxLength: 255, pattern: `^${family}/[a-z0-9][a-z0-9.+-]*$` };
  return { ...FILE_OBJECT, properties: { ...FILE_PARTS, content_type }, required: ["content_type"] };
}

function childrenOf(node: JsonObject): Json[] {
  const named = NAME_SCHEMAS.flatMap((keyword) => Object.values(objectIn(node[keyword])));
  return [...named, ...HOLD_SCHEMAS.flatMap((keyword) => node[keyword] ?? [])];
}

function withNull(schema: JsonObject): JsonObject {
  const isComposed = ["$ref", "const", ...BRANCHES].some((keyword) => keyword in schema);
  if (isComposed) return { anyOf: [schema, { type: "null" }] };
  const { type, enum: choices } = schema;
  return {
    ...schema,
    ...(type !== undefined && { type: [...new Set([type, "null"].flat())] }),
    ...(Array.isArray(choices) && { enum: [...new Set([...choices, null])] }),
  };
}

/** Mends what Swagger and OpenAPI 3.0 spell in their own way, and the slips of generators. */
function restateAssertions(schema: JsonObject): void {
  for (const [keyword, value] of Object.entries(schema)) {
    if (/^(min|max|exclusive|multipleOf)/.test(keyword) && typeof value === "string" && NUMBER.test(value))
      schema[keyword] = Number(value);
  }
  for (const [bound, exclusive] of [
    ["minimum", "exclusiveMinimum"],
    ["maximum", "exclusiveMaximum"],
  ] as const) {
    const isExclusive = schema[exclusive];
    if (typeof isExclusive !== "boolean") continue;
    delete schema[exclusive];
    if (!isExclusive || schema[bound] === undefined) continue;
    schema[exclusive] = schema[bound];
    delete schema[bound];
  }
  if (schema.type === "file") schema.type = "string";
  if (!Array.isArray(schema.enum)) return;
  // Springfox lists a list's choices beside its items, and writes every choice as text.
  const { type, items } = schema;
  if (type === "array" && !schema.enum.some(Array.isArray)) {
    schema.items = { enum: schema.enum, ...objectIn(items) };
    delete schema.enum;
    return;
  }
  schema.enum = schema.enum.map((choice) => {
    if (type === "string") return typeof choice === "object" ? choice : String(choice);
    const isNumber = (type === "integer" || type === "number") && NUMBER.test(scalarText(choice));
    return isNumber ? Number(choice) : type === "boolean" && typeof choice === "string" ? isTrue(choice) : choice;
  });
}

/** One is used for one operation. A schema that is reached once is written in place, and any other under `$defs`. */
export class RequestSchemas {
  readonly definitions: JsonObject = {};
  readonly #document: ApiDocument;
  readonly #uses = new Map<JsonObject, number>();
  readonly #names = new Map<JsonObject, string>();
  #parts = 0;

  constructor(document: ApiDocument, roots: readonly (Json | undefined)[]) {
    this.#document = document;
    const waiting = roots.filter(isJsonObject);
    for (let node = waiting.pop(); node; node = waiting.pop()) {
      const uses = (this.#uses.get(node) ?? 0) + 1;
      this.#uses.set(node, uses);
      if (uses > 1) continue;
      const targets = node.$ref === undefined ? [] : [document.target(node.$ref)];
      for (const next of [...targets, ...childrenOf(node)])
        if (isJsonObject(next) && !this.#isReadOnly(node, next)) waiting.push(next);
    }
  }

  /** The schemas that describe the same value as `node`: itself, what it refers to, and its `keywords`' branches. */
  facetsOf(node: Json | undefined, keywords: readonly string[] = BRANCHES): JsonObject[] {
    const facets = new Set([objectIn(node)]);
    for (const facet of facets) {
      const targets = facet.$ref === undefined ? [] : [this.#document.target(facet.$ref)];
      for (const next of [...targets, ...keywords.flatMap((keyword) => facet[keyword] ?? [])])
        if (isJsonObject(next)) facets.add(next);
    }
    return [...facets];
  }

  /** Written in place, however often it is used, so that the caller can change it. */
  inPlace(node: Json | undefined): JsonObject {
    const restated = isJsonObject(node) ? this.#restate(node, new Set(), [node]) : {};
    return objectIn(restated);
  }

  /** Whether `child` is a property of `parent` that only the service sets. */
  #isReadOnly(parent: JsonObject, child: JsonObject): boolean {
    return this.#marksReadOnly(child) && Object.values(objectIn(parent.properties)).includes(child);
  }

  #readOnlyIn(node: JsonObject): string[] {
    return this.facetsOf(node, ["allOf"])
      .flatMap(({ properties }) => Object.entries(objectIn(properties)))
      .flatMap(([name, property]) => (this.#marksReadOnly(property) ? [name] : []));
  }

  #marksReadOnly(node: Json): boolean {
    const said = this.facetsOf(node, ["allOf"]).find(({ readOnly }) => readOnly !== undefined);
    return isTrue(said?.readOnly);
  }

  /** `hidden` are the read-only properties of the same value. `open` are the schemas of it that are being written in place. */
  #child(node: Json, hidden: ReadonlySet<string>, open?: readonly JsonObject[], wanted: string = "part"): Json {
    if (!isJsonObject(node)) return node;
    // A shared definition cannot drop from `required` a name that is read-only only here.
    const own = hidden.size > 0 ? this.#readOnlyIn(node) : [];
    const isHiddenHere = (name: Json): boolean => hidden.has(scalarText(name)) && !own.includes(scalarText(name));
    const requiresHidden = ({ required }: JsonObject): boolean =>
      Array.isArray(required) && required.some(isHiddenHere);
    const mustBeInPlace = open !== undefined || (hidden.size > 0 && this.facetsOf(node).some(requiresHidden));
    const isShared = (this.#uses.get(node) ?? 0) > 1 || this.#names.has(node);
    if (open?.includes(node)) throw new Error("a $ref leads back to itself without ever describing a value");
    if (mustBeInPlace || !isShared) return this.#restate(node, hidden, open && [...open, node]);
    let name = this.#names.get(node);
    if (name === undefined) {
      name = wanted.replace(/[^A-Za-z\d]+/g, "_").replace(/^_/, "") || "part";
      if (Object.hasOwn(this.definitions, name)) name += `_${this.#names.size}`;
      this.#names.set(node, name);
      this.definitions[name] = true;
      this.definitions[name] = this.#restate(node, new Set());
    }
    return { $ref: `#/$defs/${name}` };
  }

  #restate(node: JsonObject, inherited: ReadonlySet<string>, open?: readonly JsonObject[]): Json {
    if (++this.#parts > MOST_PARTS) throw new Error(`its schema has more than ${MOST_PARTS} parts`);
    const hidden = new Set([...inherited, ...this.#readOnlyIn(node)]);

    let schema: JsonObject = {};
    for (const [keyword, value] of Object.entries(node)) {
      if (value === null && keyword !== "const") continue;
      if (COPIED.has(keyword)) schema[keyword] = value;
      else if (NAME_SCHEMAS.includes(keyword)) {
        const members = Object.entries(objectIn(value)).map(([name, member]) => [
          name,
          keyword === "properties" && hidden.has(name) ? false : this.#child(member, new Set()),
        ]);
        schema[keyword] = Object.fromEntries(members);
      } else if (HOLD_SCHEMAS.includes(keyword)) {
        const restate = (one: Json): Json =>
          BRANCHES.includes(keyword) ? this.#child(one, hidden, open) : this.#child(one, new Set());
        // A discriminator chooses among alternatives that often overlap, where exactly one could never fit.
        const isChosen = keyword === "oneOf" && !node.anyOf && this.facetsOf(node).some((one) => one.discriminator);
        const key = isChosen ? "anyOf" : keyword;
        schema[key] = Array.isArray(value) ? value.map(restate) : restate(value);
      }
    }
    if (Array.isArray(schema.required))
      schema.required = schema.required.map(scalarText).filter((name) => !hidden.has(name));
    if (schema.writeOnly !== undefined) schema.writeOnly = isTrue(schema.writeOnly);
    restateAssertions(schema);

    if (node.$ref !== undefined) {
      const name = scalarText(node.$ref).split("/").at(-1);
      const target = this.#child(this.#document.target(node.$ref), hidden, open, name);
      schema.allOf = [target, ...[schema.allOf ?? []].flat()];
    }
    const { allOf, ...rest } = schema;
    const [only, ...more] = [allOf ?? []].flat();
    if (isJsonObject(only) && more.length === 0 && Object.keys(rest).every((keyword) => NOTES.includes(keyword)))
      schema = { ...only, ...rest };
    return isTrue(node.nullable) || isTrue(node["x-nullable"]) ? withNull(schema) : schema;
  }
}

/** Like a tool's arguments, a body takes only the fields that are listed, unless its schema speaks of others. */
export function closed(schema: JsonObject, facets: readonly JsonObject[]): JsonObject {
  const speaksOfOthers = (facet: JsonObject): boolean =>
    ["additionalProperties", "unevaluatedProperties"].some((keyword) => facet[keyword] !== undefined) ||
    // The fields of its subtypes are listed elsewhere.
    (facet.discriminator !== undefined && !facets.some(({ oneOf, anyOf }) => oneOf ?? anyOf));
  const isFreeForm = (facet: JsonObject): boolean =>
    facet.type === "object" && !["properties", "$ref", ...BRANCHES].some((keyword) => keyword in facet);
  const listed = new Set(facets.flatMap(({ properties }) => Object.keys(objectIn(properties))));
  const needsOthers = ({ required }: JsonObject): boolean =>
    Array.isArray(required) && required.some((name) => !listed.has(scalarText(name)));
  if (listed.size === 0 || facets.some((facet) => speaksOfOthers(facet) || isFreeForm(facet) || needsOthers(facet)))
    return schema;
  if (BRANCHES.some((keyword) => keyword in schema)) return { ...schema, unevaluatedProperties: false };
  const properties = Object.entries(objectIn(schema.properties)).filter(([, property]) => property !== false);
  return { ...schema, properties: Object.fromEntries(properties), additionalProperties: false };
}
