import { isJsonObject, type Json } from "../../model/json.js";

/** How one value is written in a path, a query, a form or a header. The styles are OpenAPI's, after RFC 6570. */

const DELIMITERS = {
  simple: ",",
  label: ",",
  matrix: ",",
  form: ",",
  spaceDelimited: " ",
  pipeDelimited: "|",
  tabDelimited: "\t",
  deepObject: ",",
  /** The whole value as JSON text. */
  json: ",",
  /** For a tool with no document: a list repeats its name, and an object is JSON. */
  plain: ",",
} as const;

export interface Style {
  style: keyof typeof DELIMITERS;
  explode: boolean;
}

export const PLAIN: Style = { style: "plain", explode: true };

/** A name and its value, in parts that a delimiter joins. */
export interface Pair {
  name: string;
  parts: string[];
  delimiter: string;
}

export function textOf(value: Json): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

function membersOf(value: Json): [string, Json][] {
  return Object.entries(value ?? {}).filter(([, member]) => member !== null);
}

/** A list's items, or an object's names and values in turn. */
export function partsOf(value: Json): string[] {
  if (typeof value !== "object") return [textOf(value)];
  return membersOf(value).flatMap(([name, member]) => [...(Array.isArray(value) ? [] : [name]), textOf(member)]);
}

/** The sign in a list's item or an object's key at which a server would split it, and so read values that nobody checked. */
export function separatorIn(value: Json, { style, explode }: Style): string | undefined {
  if (typeof value !== "object" || style === "json" || style === "plain") return undefined;
  if (style === "deepObject") {
    const inMember = ([key, member]: [string, Json]): string | undefined =>
      /[[\]]/.exec(key)?.[0] ?? separatorIn(member, { style, explode });
    return membersOf(value).map(inMember).find(Boolean);
  }
  const exploded: Partial<Record<Style["style"], string>> = { simple: ",", label: ".", matrix: ";" };
  const separator = explode ? exploded[style] : DELIMITERS[style];
  return separator && partsOf(value).some((part) => part.includes(separator)) ? separator : undefined;
}

/** For a query or a form. `null` is left out. */
export function pairsOf(name: string, value: Json, { style, explode }: Style): Pair[] {
  const delimiter = DELIMITERS[style];
  const one = (key: string, member: Json): Pair => ({ name: key, parts: [textOf(member)], delimiter });
  if (value === null) return [];
  if (style === "json") return [one(name, JSON.stringify(value))];
  if (typeof value !== "object" || (style === "plain" && isJsonObject(value))) return [one(name, value)];
  if (style === "deepObject") {
    return membersOf(value).flatMap(([key, member]) => {
      const isListed = Array.isArray(value) && typeof member !== "object";
      return pairsOf(`${name}[${isListed ? "" : key}]`, member, { style, explode });
    });
  }
  if (!explode) return membersOf(value).length > 0 ? [{ name, parts: partsOf(value), delimiter }] : [];
  if (Array.isArray(value)) return membersOf(value).map(([, item]) => one(name, item));
  return membersOf(value).flatMap(([key, member]) => pairsOf(key, member, PLAIN));
}

/** Throws on text that is not valid Unicode. */
export function encodePairs(pairs: readonly Pair[]): string {
  const encoded = ({ name, parts, delimiter }: Pair): string =>
    `${encodeURIComponent(name)}=${parts.map(encodeURIComponent).join(delimiter === "," ? "," : encodeURIComponent(delimiter))}`;
  return pairs.map(encoded).join("&");
}

/** For a path or a header. */
export function styledText(
  name: string,
  value: Json,
  { style, explode }: Style,
  encode: (text: string) => string,
): string {
  if (style === "json") return encode(JSON.stringify(value));
  const isSpread = explode && isJsonObject(value);
  const parts = isSpread
    ? membersOf(value).map(([key, member]) => `${encode(key)}=${encode(textOf(member))}`)
    : partsOf(value).map(encode);
  if (style === "label") return `.${parts.join(explode ? "." : ",")}`;
  if (style !== "matrix") return parts.join(DELIMITERS[style] === "," ? "," : encode(DELIMITERS[style]));
  return (explode ? parts : [parts.join(",")]).map((part) => `;${isSpread ? "" : `${encode(name)}=`}${part}`).join("");
}
