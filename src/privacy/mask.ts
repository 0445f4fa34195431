import { type ArgumentPath, findAt, replaceAt } from "../model/argument-path.js";
import { type Json, type JsonObject, setOwn } from "../model/json.js";
import { literalFinder } from "./literals.js";
import { MASK, maskSecretsInText, maskSpans, secretSpans } from "./secrets.js";

/** Shorter values turn up by chance in ordinary text. */
const SHORTEST_TEXT = 4;
/** Two Chinese, Japanese or Korean characters can already be a whole name. */
const SHORT_NAME = /^[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}]{2,}$/u;
const SMALLEST_CARD_NUMBER = 1e13;

/** Masks recognisable secrets in strings, keys and numbers. Returns `value` itself when there are none. */
export function maskSecrets(value: Json): Json {
  return rewrite(value, maskSecretsInText, SMALLEST_CARD_NUMBER);
}

/** Replaces the places that a tool calls `sensitive`, or whatever stands where their list or object should be. */
export function maskArguments(args: JsonObject, sensitive: readonly ArgumentPath[]): JsonObject {
  const found = sensitive.flatMap((path) => findAt(args, path));
  return replaceAt(
    args,
    found.map(({ place }) => ({ place, value: MASK })),
  );
}

/** The values at the sensitive places that are long enough to look for elsewhere. */
export function sensitiveTexts(args: JsonObject, sensitive: readonly ArgumentPath[]): string[] {
  const texts = sensitive.flatMap((path) => findAt(args, path)).flatMap(({ value }) => leavesOf(value));
  return [...new Set(texts)].filter((text) => text.length >= SHORTEST_TEXT || SHORT_NAME.test(text));
}

/** `maskSecrets`, and every occurrence of `texts` too, as they are or as JSON would quote them. */
export function maskAll(value: Json, texts: readonly string[]): Json {
  if (texts.length === 0) return maskSecrets(value);
  const findLiterals = literalFinder(texts.flatMap((text) => [text, JSON.stringify(text).slice(1, -1)]));
  return rewrite(value, (text) => maskSpans(text, secretSpans(text).concat(findLiterals(text))), 0);
}

function leavesOf(value: Json): string[] {
  if (value === null || typeof value === "boolean") return [];
  return typeof value === "object" ? Object.values(value).flatMap(leavesOf) : [String(value).trim()];
}

/** Copies only what changes. Numbers below `smallestNumber` are not looked at. */
function rewrite(value: Json, mask: (text: string) => string, smallestNumber: number): Json {
  if (typeof value === "string") return mask(value);
  if (typeof value === "number") {
    if (Math.abs(value) < smallestNumber) return value;
    const masked = mask(String(value));
    return masked === String(value) ? value : masked;
  }
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) {
    const items = value.map((item) => rewrite(item, mask, smallestNumber));
    return items.every((item, index) => item === value[index]) ? value : items;
  }
  const keys = Object.keys(value);
  const names = keys.map(mask);
  const items = keys.map((key) => rewrite(value[key] as Json, mask, smallestNumber));
  if (keys.every((key, index) => key === names[index] && value[key] === items[index])) return value;
  const copy: JsonObject = {};
  names.forEach((name, index) => {
    // Two keys may share one mask, and both values are kept.
    setOwn(copy, Object.hasOwn(copy, name) ? `${name} (${index + 1})` : name, items[index] as Json);
  });
  return copy;
}
