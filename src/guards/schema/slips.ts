import type { Place } from "../../model/argument-path.js";
import { FORMAT_WORDS } from "../../model/findings/expected.js";
import { isJsonObject, type Json, type JsonObject } from "../../model/json.js";
import { listOf, nearMiss, quote } from "../../model/text.js";
import { readType } from "./assertions.js";
import { ONE_SCHEMA } from "./normalise.js";

/** JSON Schema ignores what it does not understand. In a schema that the policy's author wrote, that drops a limit. */

interface Slip {
  at: Place;
  message: string;
}

/** The lower and upper bound of each type. They say nothing of a value of another type. */
const BOUNDS: Record<string, [least: string, most: string]> = {
  number: ["minimum", "maximum"],
  string: ["minLength", "maxLength"],
  array: ["minItems", "maxItems"],
  object: ["minProperties", "maxProperties"],
};

const LISTS_OF_SCHEMAS = ["allOf", "anyOf", "oneOf", "prefixItems", "items", "additionalItems", ...ONE_SCHEMA];
const MAPS_OF_SCHEMAS = ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];
const LIMITS = [
  ...Object.values(BOUNDS).flat(),
  ..."type enum pattern format multipleOf exclusiveMinimum exclusiveMaximum uniqueItems".split(" "),
  ..."additionalProperties required minContains maxContains dependentRequired".split(" "),
];
const KEYWORDS = [...LIMITS, ...LISTS_OF_SCHEMAS, ...MAPS_OF_SCHEMAS, "const", "dependencies", "$ref", "writeOnly"];

/** Other words for a keyword, from other tools and from memory. */
const OTHER_NAMES: ReadonlyMap<string, string> = new Map(
  Object.entries({
    regex: "pattern",
    regexp: "pattern",
    choices: "enum",
    property: "properties",
    additionalProperty: "additionalProperties",
    unique: "uniqueItems",
  }),
);
const LOWER_BOUND_NAME = /^(?:min(?:_?(?:value|len|size))?|gte?|ge)$/i;
const UPPER_BOUND_NAME = /^(?:max(?:_?(?:value|len|size))?|lte?|le)$/i;
const EXCLUSIVE: Record<string, string> = { "gt minimum": "exclusiveMinimum", "lt maximum": "exclusiveMaximum" };
/** Real names that are one slip away from a keyword or a checked format. */
const NOT_SLIPS = new Set(["note", "cost", "iri-reference", "uint32", "uint64"]);

export function slipsIn(schema: Json, at: Place = []): Slip[] {
  if (Array.isArray(schema)) return schema.flatMap((item, index) => slipsIn(item, [...at, index]));
  if (!isJsonObject(schema)) return [];
  return Object.entries(schema).flatMap(([keyword, value]): Slip[] => {
    const here = [...at, keyword];
    const message = slipAt(schema, keyword, value);
    if (message) return [{ at: here, message }];
    if (LISTS_OF_SCHEMAS.includes(keyword)) return slipsIn(value, here);
    if (!MAPS_OF_SCHEMAS.includes(keyword) || !isJsonObject(value)) return [];
    return Object.entries(value).flatMap(([name, member]) => slipsIn(member, [...here, name]));
  });
}

function slipAt(schema: JsonObject, keyword: string, value: Json): string | undefined {
  const types = typesOf(schema);
  const boundOf = (side: number): string | undefined => BOUNDS[types?.[0] ?? "number"]?.[side];
  // Beside the right keyword it is a note of the author's, unless it gives another bound.
  const isSaid = (meant: string): boolean => meant in schema && (typeof value !== "number" || schema[meant] === value);
  if (!KEYWORDS.includes(keyword)) {
    if (keyword.startsWith("x-") || NOT_SLIPS.has(keyword)) return undefined;
    const side = [LOWER_BOUND_NAME, UPPER_BOUND_NAME].findIndex((name) => name.test(keyword));
    const near = side >= 0 ? boundOf(side) : (OTHER_NAMES.get(keyword) ?? nearMiss(keyword, KEYWORDS));
    const meant = EXCLUSIVE[`${keyword.toLowerCase()} ${near}`] ?? near;
    if (meant === undefined || isSaid(meant)) return undefined;
    return `JSON Schema has no keyword ${quote(keyword)}, so it would limit nothing. Write ${meant}. If it is a note of your own, write x-${keyword}.`;
  }
  if (value === null && LIMITS.includes(keyword) && keyword !== "required")
    return "It is empty, so it would limit nothing. Give it a value, or delete it.";
  if (keyword === "format" && typeof value === "string" && !FORMAT_WORDS.has(value) && !NOT_SLIPS.has(value)) {
    const meant = nearMiss(value, [...FORMAT_WORDS.keys(), "password"]);
    if (meant) return `There is no format ${quote(value)}, so it would limit nothing. Write format: ${meant}.`;
  }
  const [bounded, pair] = Object.entries(BOUNDS).find(([, names]) => names.includes(keyword)) ?? [];
  const meant = pair && types && !types.includes(bounded as string) ? boundOf(pair.indexOf(keyword)) : undefined;
  if (meant === undefined || meant in schema) return undefined;
  return `It limits only the type ${bounded}, and this is ${listOf(types ?? [], "or")}. Write ${meant}, or mend the type.`;
}

/** Undefined where any type is allowed, or where the schema cannot be used, which is reported elsewhere. */
export function typesOf({ type }: JsonObject): string[] | undefined {
  try {
    const types = [type ?? []].flat().map((name) => readType(name).replace("integer", "number"));
    return types.length > 0 && !types.includes("any") ? types : undefined;
  } catch {
    return undefined;
  }
}
