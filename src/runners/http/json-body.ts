import { withinDepth } from "../../model/faithful.js";
import type { Json } from "../../model/json.js";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Undefined when `text` is not JSON. An integer past 2^53 becomes a string, since rounding would name another id. */
export function parseJsonBody(text: string): Json | undefined {
  try {
    const parsed = JSON.parse(text) as Json;
    return withinDepth(
      /\d{16}/.test(text) ? (JSON.parse(text.replace(STRING_OR_NUMBER, quoteIfUnsafe)) as Json) : parsed,
    );
  } catch {
    return undefined;
  }
}

function quoteIfUnsafe(token: string): string {
  return /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token;
}
