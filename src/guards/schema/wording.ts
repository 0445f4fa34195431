import { isJsonObject, type Json } from "../../model/json.js";
import { listOf, quote, shorten, visible } from "../../model/text.js";
import { FORMAT_WORDS } from "./formats.js";
import { type Keywords, referredTo, type SchemaDocument, type Shape } from "./shape.js";

const MOST_LISTED = 30;
const LONGEST_DESCRIPTION = 900;

const TYPE_WORDS: Record<string, string> = {
  string: "a string",
  integer: "an integer",
  number: "a number",
  boolean: "a boolean",
  array: "a list",
  object: "an object",
  null: "null",
};

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** `"a", "b" or "c"`, cut short when there are many. */
export function someOf(values: readonly Json[], conjunction: "and" | "or"): string {
  const shown = values.slice(0, MOST_LISTED).map((value) => quote(value, 60));
  return listOf(values.length > MOST_LISTED ? [...shown, `${values.length - MOST_LISTED} more`] : shown, conjunction);
}

/** What came, with its kind: `the string "$500"`. */
export function describeValue(value: Json): string {
  if (typeof value === "number") return `the number ${value}`;
  if (typeof value === "string") {
    if (value.length <= 80) return `the string ${quote(value, 200)}`;
    return `a string of ${counted(lengthOf(value), "character")} starting ${quote(shorten(value, 40))}`;
  }
  if (Array.isArray(value)) return value.length === 0 ? "an empty list" : `a list of ${counted(value.length, "item")}`;
  if (!isJsonObject(value)) return String(value);
  const keys = Object.keys(value);
  return keys.length === 0 ? "an empty object" : `an object with ${shorten(someOf(keys, "and"), 200)}`;
}

function lengthOf(text: string): number {
  let length = 0;
  for (const _character of text) length++;
  return length;
}

/** Everything that a schema asks of a value, as a noun phrase, so that mending one fault does not uncover the next. */
export function describeShape(shape: Shape, document: SchemaDocument, depth: number = 0): string {
  if (typeof shape === "boolean") return shape ? "any value" : "nothing";
  if (depth > 4) return "a value";
  if (shape.enum) return `${shape.enum.length > 2 ? "one of " : ""}${someOf(shape.enum, "or")}`;
  const inner = (part: Shape): string => describeShape(part, document, depth + 1);
  const choices = [shape.anyOf ?? [], shape.oneOf ?? []].map((branches) => [...new Set(branches.map(inner))]);
  const parts = [
    (shape.type ?? impliedTypes(shape)).map((type) => describeType(type, shape, inner)).join(" or "),
    ...[referredTo(shape, document) ?? [], shape.allOf ?? []].flat().map(inner),
    ...choices.map((choice) => choice.join(choice.some((text) => /,| or /.test(text)) ? "; or " : " or ")),
    shape.not === undefined ? "" : `anything but ${inner(shape.not)}`,
  ].filter((part) => part !== "" && part !== "any value");
  // "an object" adds nothing to "an object with ...".
  const distinct = [...new Set(parts)].filter((part) => !parts.some((other) => other.startsWith(`${part} with`)));
  return shorten(distinct.join(", and also ") || "any value", LONGEST_DESCRIPTION);
}

/** The types that a schema without `type` has something to say about. */
function impliedTypes(shape: Keywords): string[] {
  const keywords = Object.keys(shape).join();
  const signs = {
    string: /Length|format|pattern\b/,
    number: /imum|multipleOf/,
    array: /items|contains/i,
    object: /required|properties/i,
  };
  return Object.entries(signs).flatMap(([type, sign]) => (sign.test(keywords) ? [type] : []));
}

function describeType(type: string, shape: Keywords, inner: (part: Shape) => string): string {
  const format = FORMAT_WORDS.get(shape.format ?? "");
  const isNumeric = type === "integer" || type === "number";
  const formatApplies = shape.format?.startsWith("int") ? isNumeric : type === "string";
  const noun = (formatApplies && format) || TYPE_WORDS[type];
  let details: (string | false)[] = [];
  if (isNumeric) details = numberDetails(shape);
  if (type === "array") details = listDetails(shape, inner);
  if (type === "object") details = objectDetails(shape);
  if (type === "string") {
    details = [
      sized("of", shape.minLength, shape.maxLength, "character"),
      shape.pattern !== undefined && `matching /${visible(shorten(shape.pattern, 300))}/`,
    ];
  }
  return `${noun} ${details.filter(Boolean).join(", ")}`.trimEnd();
}

function numberDetails({
  minimum,
  maximum,
  exclusiveMinimum,
  exclusiveMaximum,
  multipleOf,
}: Keywords): (string | false)[] {
  const isRange = minimum !== undefined && maximum !== undefined;
  return [
    isRange && `from ${minimum} to ${maximum}`,
    !isRange && minimum !== undefined && `of at least ${minimum}`,
    exclusiveMinimum !== undefined && `above ${exclusiveMinimum}`,
    !isRange && maximum !== undefined && `of at most ${maximum}`,
    exclusiveMaximum !== undefined && `below ${exclusiveMaximum}`,
    multipleOf !== undefined && `in steps of ${multipleOf}`,
  ];
}

function listDetails(shape: Keywords, inner: (part: Shape) => string): (string | false)[] {
  const { prefixItems, items, contains, minContains = 1, maxContains } = shape;
  const isClosed = (items ?? shape.unevaluatedItems) === false;
  return [
    sized("of", shape.minItems, shape.maxItems ?? (isClosed ? (prefixItems?.length ?? 0) : undefined), "item"),
    shape.uniqueItems === true && "without duplicates",
    prefixItems !== undefined && `starting with ${listOf(prefixItems.map(inner))}`,
    typeof items === "object" && `where each ${prefixItems ? "further " : ""}item is ${inner(items)}`,
    contains !== undefined &&
      `${sized("with", minContains, maxContains, "item") || "with any item"} being ${inner(contains)}`,
  ];
}

function objectDetails({ required = [], properties = {}, minProperties, maxProperties }: Keywords): (string | false)[] {
  const label = (name: string): string => {
    const property = properties[name];
    const only = typeof property === "object" && property.enum?.length === 1 ? property.enum[0] : undefined;
    return only === undefined ? quote(name) : `${quote(name)}: ${quote(only)}`;
  };
  const optional = Object.keys(properties).filter((name) => !required.includes(name) && properties[name] !== false);
  return [
    required.length > 0 && `with ${listOf(required.slice(0, MOST_LISTED).map(label))}`,
    optional.length > 0 && `with optional ${listOf(optional.slice(0, MOST_LISTED).map(label))}`,
    sized("having", minProperties, maxProperties, "field"),
  ];
}

function sized(preposition: string, least: number = 0, most: number | undefined, noun: string): string | false {
  if (most === undefined) return least > 0 && `${preposition} at least ${counted(least, noun)}`;
  if (least === most) return `${preposition} exactly ${counted(most, noun)}`;
  return `${preposition} ${least > 0 ? `${least} to` : "at most"} ${counted(most, noun)}`;
}
