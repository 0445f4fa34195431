import { readAssertions } from "../../guards/schema/assertions.js";
import { ONE_SCHEMA } from "../../guards/schema/normalise.js";
import { References } from "../../guards/schema/references.js";
import { isJsonObject, type Json, type JsonObject, objectIn } from "../../model/json.js";

/**
 * A tool's schema as OpenAI's and Anthropic's APIs take it: valid JSON Schema 2020-12, one plain object at the top, and
 * `items` on every array. It is only shown. Calls are checked against the real schema, which may ask for more.
 */

const ONE = new Set<string>([...ONE_SCHEMA, "items", "additionalItems", "contentSchema"]);
const LISTS = new Set(["allOf", "anyOf", "oneOf", "prefixItems"]);
const MAPS = new Set(["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"]);
const REFERENCE = /^\$(ref|dynamicRef|recursiveRef)$/;
/** Every reference is resolved here, so nothing needs an address. */
const DROPPED = /^(\$?id|\$(schema|anchor|dynamicAnchor|recursiveAnchor)|nullable)$/;
const ASSERTION =
  /^(type|enum|(min|max)(imum|Length|Items|Properties)|exclusiveM..imum|multipleOf|pattern|format|uniqueItems)$/;
const TEXT = /^(title|description|\$comment|content(Encoding|MediaType))$/;
const SWITCH = /^(deprecated|readOnly|writeOnly)$/;
/** JavaScript's own syntax, which the providers' validators take for a faulty pattern. */
const FOREIGN_PATTERN = /\\[pPu]\{|\\k<|\(\?<[^=!]|\[\^\]/;

const asList = (value: Json | undefined): Json[] => [value ?? []].flat();
const namesIn = (value: Json | undefined): string[] => asList(value).filter((name) => typeof name === "string");

function attempt<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    // The gateway lists no tool with such a schema, but a host may pass one. The part is left out.
    return undefined;
  }
}

export function withNote(schema: JsonObject, note: string): JsonObject {
  return { ...schema, description: [schema.description, note].filter(Boolean).join(" ") };
}

/** Restates each part in valid 2020-12. Whatever is referred to ends up in `$defs` or `definitions`, and so can move. */
function mend(root: JsonObject): JsonObject {
  let references: References | undefined;
  const moved = new Map<Json, string>();

  function pointer(reference: string, from: JsonObject): string | undefined {
    // The standard's own schema would cost thousands of tokens.
    if (/^https?:\/\/json-schema\.org\//.test(reference)) return undefined;
    references ??= new References(root);
    const target = attempt(() => references?.resolve(reference, from));
    if (target === undefined) return undefined;
    const [, section = "", name = ""] = /^#\/(\$defs|definitions)\/([\w.-]+)$/.exec(reference) ?? [];
    if (objectIn(root[section])[name] === target) return reference;
    let fresh = moved.get(target) ?? `part${moved.size + 1}`;
    while (Object.hasOwn(objectIn(root.$defs), fresh)) fresh += "_";
    moved.set(target, fresh);
    return `#/$defs/${fresh}`;
  }

  function mendKeyword(key: string, value: Json, node: JsonObject): [string, Json][] {
    const each = (change: (member: Json) => Json): JsonObject =>
      Object.fromEntries(Object.entries(objectIn(value)).map(([name, member]) => [name, change(member)]));
    const isTuple = Array.isArray(node.items);
    if (key === "const" || key === "default") return [[key, value]];
    if (value === null || DROPPED.test(key) || key === "required") return [];
    if (REFERENCE.test(key)) return namesIn(pointer(String(value), node)).map((target) => ["$ref", target]);
    if (key === "additionalItems") return isTuple ? [["items", mendPart(value)]] : [];
    if (LISTS.has(key) || (key === "items" && isTuple))
      return asList(value).length === 0 ? [] : [[key === "items" ? "prefixItems" : key, asList(value).map(mendPart)]];
    if (ONE.has(key)) return [[key, mendPart(value)]];
    // OpenAI wants an object for each property.
    if (MAPS.has(key)) return [[key, each((member) => asObject(mendPart(member)))]];
    if (key === "dependencies" || key === "dependentRequired")
      return [[key, each((member) => (isJsonObject(member) ? mendPart(member) : [...new Set(namesIn(member))]))]];
    if (key === "examples") return [[key, asList(value)]];
    const isMistyped = TEXT.test(key) ? typeof value !== "string" : SWITCH.test(key) && typeof value !== "boolean";
    return isMistyped ? [] : [[key, value]];
  }

  function mendPart(given: Json): JsonObject | boolean {
    if (typeof given === "boolean") return given;
    const node = typeof given === "string" ? { type: given } : objectIn(given);
    const { const: _kept, ...asserted } = node;
    const { type, pattern, ...read } = attempt(() => readAssertions(asserted)) ?? {};
    const isForeign = FOREIGN_PATTERN.test(pattern ?? "");
    const assertions: Record<string, Json | undefined> = {
      ...read,
      type: type?.length === 1 ? type[0] : type,
      pattern: isForeign ? undefined : pattern,
    };
    // In the author's order, which a model follows.
    const entries = Object.entries({ ...node, ...assertions }).flatMap(([key, value]): [string, Json][] => {
      const kept = ASSERTION.test(key) ? assertions[key] : value;
      return kept === undefined ? [] : mendKeyword(key, kept, node);
    });
    const part: JsonObject = Object.fromEntries(entries);
    const flagged = Object.entries(objectIn(node.properties)).filter(([, one]) => objectIn(one).required === true);
    const required = [...new Set([...namesIn(node.required), ...flagged.map(([name]) => name)])];
    if (required.length > 0 || Array.isArray(node.required)) part.required = required;
    if (type?.includes("array") && !isJsonObject(part.items)) {
      if (part.items === false) part.maxItems ??= asList(part.prefixItems).length;
      part.items = {};
    }
    return isForeign ? withNote(part, `It must match the pattern ${pattern}`) : part;
  }

  const mended = asObject(mendPart(root));
  const added: JsonObject = {};
  // Mending one may add more.
  for (const [target, name] of moved) added[name] = asObject(mendPart(target));
  return moved.size === 0 ? mended : { ...mended, $defs: { ...objectIn(mended.$defs), ...added } };
}

function asObject(part: JsonObject | boolean): JsonObject {
  return part === true ? {} : part || { not: {} };
}

/** The arguments that a schema and its branches name. */
interface Flat {
  properties: Map<string, Json>;
  required: string[];
  notes: string[];
}

function distinct(schemas: Json[]): Json[] {
  return [...new Map(schemas.map((schema) => [JSON.stringify(schema), schema])).values()];
}

function propertiesOf(parts: Flat[], join: (schemas: Json[]) => Json): Flat["properties"] {
  const all = new Map<string, Json[]>();
  for (const [name, schema] of parts.flatMap(({ properties }) => [...properties]))
    all.set(name, [...(all.get(name) ?? []), schema]);
  return new Map([...all].map(([name, schemas]) => [name, join(distinct(schemas))]));
}

function allOf(parts: Flat[]): Flat {
  return {
    properties: propertiesOf(parts, (schemas) => Object.assign({}, ...schemas.toReversed())),
    required: [...new Set(parts.flatMap(({ required }) => required))],
    notes: [...new Set(parts.flatMap(({ notes }) => notes))],
  };
}

function anyOf(parts: Flat[], howMany: string): Flat {
  const forms = parts.map(({ properties, required }) => {
    const names = [...new Set([...required, ...properties.keys()])].map((name) => {
      const { const: fixed, enum: allowed } = objectIn(properties.get(name));
      const [only, other] = asList(fixed ?? allowed);
      const value = only !== undefined && other === undefined ? ` = ${JSON.stringify(only)}` : "";
      return `${name}${required.includes(name) ? "" : "?"}${value}`;
    });
    return `(${names.join(", ")})`;
  });
  return {
    properties: propertiesOf(parts, (schemas) => (schemas.length > 1 ? { anyOf: schemas } : (schemas[0] as Json))),
    required: parts[0]?.required.filter((name) => parts.every(({ required }) => required.includes(name))) ?? [],
    notes: parts.length > 1 ? [`The arguments must fit ${howMany} of: ${forms.join("; ")}.`] : [],
  };
}

function flatten(root: JsonObject): Flat {
  const known = new Map<Json | undefined, Flat>();
  function visit(part: Json | undefined): Flat {
    const node = objectIn(part);
    const found = known.get(part);
    if (found) return found;
    const properties = new Map(Object.entries(objectIn(node.properties)));
    const own = { properties, required: namesIn(node.required), notes: [] };
    // What a reference back to this part finds.
    known.set(part, own);
    const [, section = "", name = ""] = String(node.$ref).split("/");
    const flat = allOf([
      own,
      ...[...asList(objectIn(root[section])[name]), ...asList(node.allOf)].map(visit),
      anyOf(asList(node.anyOf).map(visit), "at least one"),
      anyOf(asList(node.oneOf).map(visit), "exactly one"),
    ]);
    known.set(part, flat);
    return flat;
  }
  return visit(root);
}

export function portableSchema(schema: JsonObject): JsonObject & { type: "object"; properties: JsonObject } {
  const mended = mend(schema);
  const { properties, required, notes } = flatten(mended);
  const plain = Object.entries(mended).filter(([key]) => !/^((all|any|one)Of|not|enum|const|\$ref)$/.test(key));
  return {
    ...notes.reduce(withNote, Object.fromEntries(plain)),
    type: "object",
    properties: Object.fromEntries(properties),
    ...(required.length > 0 && { required }),
  };
}
