import type { Json } from "./json.js";
import { withinDepth } from "./result.js";

/** Not the digits of a fraction, nor those that a text begins with. */
const LONG_NUMBER = /(?<![\w."])\d{16}/;

export function hasLongNumber(json: string): boolean {
  return LONG_NUMBER.test(json);
}

function quoteIfUnsafe(token: string): string {
  return /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token;
}

/** For valid JSON. A pattern for a whole string would overflow the stack on a long one with many escapes. */
function quoteLongIntegers(json: string): string {
  const pieces: string[] = [];
  for (let start = 0; start < json.length; ) {
    const opening = json.indexOf('"', start);
    const from = opening < 0 ? json.length : opening;
    let end = from + 1;
    while (end < json.length && json[end] !== '"') end += json[end] === "\\" ? 2 : 1;
    const between = json.slice(start, from);
    pieces.push(
      between.length < 16 ? between : between.replace(/-?\d[\d.eE+-]*/g, quoteIfUnsafe),
      json.slice(from, end + 1),
    );
    start = end + 1;
  }
  return pieces.join("");
}

/** As `JSON.parse`, to a bounded depth. An integer past 2^53 becomes a string, since rounding would name another id. */
export function parseKeepingIds(text: string): Json {
  const parsed = JSON.parse(text) as Json;
  return withinDepth(hasLongNumber(text) ? (JSON.parse(quoteLongIntegers(text)) as Json) : parsed);
}

export function jsonBytes(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value));
}
