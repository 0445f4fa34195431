import { memberOf, objectIn } from "../../../dist/model/json";
import type { Json, JsonObject } from "../types";

/** From a JSON Schema to the kinds of field that a value can have. The gateway does the checking. */

type Kind = "choice" | "text" | "number" | "list" | "object";

/** One thing that a value may be. */
export interface Shape {
  kind: Kind;
  choices: Json[];
  schema: JsonObject;
}

interface Field {
  /** Never empty. There are several where the schema says "this or that". */
  shapes: Shape[];
  isNullable: boolean;
  description?: string;
}

const KINDS: Record<string, Kind> = {
  string: "text",
  number: "number",
  integer: "number",
  boolean: "choice",
  array: "list",
  object: "object",
};
const ANY_TYPE = ["string", "number", "boolean", "array", "object"];
/** References may go round in a circle. */
const MOST_STEPS = 200;

export function isSame(one: Json | undefined, other: Json | undefined): boolean {
  return one === other || JSON.stringify(one) === JSON.stringify(other);
}

const listIn = (value: Json | undefined): Json[] => (Array.isArray(value) ? value : []);

function merge(one: JsonObject, other: JsonObject): JsonObject {
  const merged = { ...one, ...other, required: [...listIn(one.required), ...listIn(other.required)] };
  if (!one.properties || !other.properties) return merged;
  return { ...merged, properties: { ...objectIn(one.properties), ...objectIn(other.properties) } };
}

function saysWhatItIs(schema: Json): boolean {
  return ["type", "const", "enum", "properties", "items", "$ref", "anyOf", "oneOf", "allOf"].some(
    (key) => memberOf(schema, key) !== undefined,
  );
}

/** A schema as plain alternatives, with local references followed and `allOf` merged. */
function alternativesOf(given: Json | undefined, root: JsonObject, budget = { steps: MOST_STEPS }): JsonObject[] {
  const { $ref, allOf, anyOf, oneOf, ...own } = objectIn(given);
  if (--budget.steps < 0) return [own];
  const target = typeof $ref === "string" ? [$ref.split("/").slice(1).reduce<Json | undefined>(memberOf, root)] : [];
  const options = listIn(anyOf ?? oneOf).filter(saysWhatItIs);
  const groups = [...[...target, ...listIn(allOf)].map((part) => [part]), ...(options.length > 0 ? [options] : [])];
  return groups.reduce<JsonObject[]>(
    (found, group) =>
      group
        .flatMap((part) => alternativesOf(part, root, budget))
        .flatMap((part) => found.map((outer) => merge(part, outer)))
        .slice(0, MOST_STEPS),
    [own],
  );
}

function choicesOf(schema: JsonObject): Json[] | undefined {
  return schema.const !== undefined ? [schema.const] : Array.isArray(schema.enum) ? schema.enum : undefined;
}

function typeOf(value: Json): string {
  return Array.isArray(value) ? "array" : typeof value;
}

/** `value` always gets a shape, even one that the schema does not foresee. */
export function fieldOf(schema: Json | undefined, root: JsonObject, value: Json | undefined): Field {
  const alternatives = alternativesOf(schema, root);
  const shapes: Shape[] = [];
  const choices: Json[] = [];
  for (const one of alternatives) {
    const fixed = choicesOf(one);
    const implied = one.properties ? "object" : one.items ? "array" : ANY_TYPE;
    choices.push(...(fixed ?? []), ...(one.nullable === true ? [null] : []));
    for (const type of fixed ? [] : [one.type ?? implied].flat()) {
      if (type === "null") choices.push(null);
      else if (type === "boolean") choices.push(true, false);
      else shapes.push({ kind: KINDS[String(type)] ?? "text", choices: [], schema: one });
    }
  }
  const given = choices.filter((choice) => choice !== null);
  if (given.length > 0) shapes.push({ kind: "choice", choices: [...new Set(given)], schema: {} });
  if (value !== undefined && value !== null && !shapes.some((shape) => fits(shape, value))) {
    const kind = KINDS[typeOf(value)] ?? "text";
    shapes.push({ kind, choices: kind === "choice" ? [true, false] : [], schema: {} });
  }
  const description = [objectIn(schema), ...alternatives].find((one) => one.description)?.description;
  return {
    shapes: shapes.length > 0 ? shapes : [{ kind: "choice", choices: [], schema: {} }],
    isNullable: choices.includes(null) || value === null,
    description: typeof description === "string" ? description : undefined,
  };
}

/** The members that tell one alternative from another, such as `type: "card"`. */
export function tagsOf({ schema }: Shape): [name: string, value: Json][] {
  return Object.entries(objectIn(schema.properties)).flatMap(([name, inner]): [string, Json][] => {
    const [only, ...others] = choicesOf(objectIn(inner)) ?? [];
    return only !== undefined && others.length === 0 && isRequired(schema, name) ? [[name, only]] : [];
  });
}

export function fits(shape: Shape, value: Json): boolean {
  if (shape.kind === "choice") return shape.choices.some((choice) => isSame(choice, value));
  return (
    shape.kind === KINDS[typeOf(value)] && tagsOf(shape).every(([name, tag]) => isSame(memberOf(value, name), tag))
  );
}

/** Of those that fit, the first that declares every member of the value. */
export function shapeFor({ shapes }: Field, value: Json | undefined): Shape {
  const fitting = value === undefined || value === null ? [] : shapes.filter((shape) => fits(shape, value));
  const declaresAll = ({ schema }: Shape): boolean =>
    Object.keys(objectIn(value)).every((name) => memberOf(schema.properties, name) !== undefined);
  return (fitting.find(declaresAll) ?? fitting[0] ?? shapes[0]) as Shape;
}

/** What a new value of this shape starts as. */
export function blankOf(shape: Shape): Json {
  const { kind, choices } = shape;
  if (kind === "object") return Object.fromEntries(tagsOf(shape));
  return { choice: choices[0] ?? null, text: "", number: 0, list: [] }[kind];
}

export function isRequired(schema: JsonObject, name: string): boolean {
  return listIn(schema.required).includes(name);
}

/** Those that the schema declares, then any others that the value has. */
export function namesIn(schema: JsonObject, value: Json | undefined): string[] {
  return [...new Set([...Object.keys(objectIn(schema.properties)), ...Object.keys(objectIn(value))])];
}

export function schemaOfMember(schema: JsonObject, name: string): Json | undefined {
  return memberOf(schema.properties, name) ?? schema.additionalProperties;
}

export function schemaOfItem({ prefixItems, items }: JsonObject, index: number): Json | undefined {
  return listIn(prefixItems ?? items)[index] ?? items;
}

export function isWithin(path: string, outer: string): boolean {
  return outer === "" || (path.startsWith(outer) && /^($|[.[])/.test(path.slice(outer.length)));
}
