import { distance } from "fastest-levenshtein";
import type { Json } from "./json.js";

const UNSEEN = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

/** Spells out control, invisible and direction-changing characters, so that text cannot hide or redraw anything. */
export function visible(text: string): string {
  return text.replace(UNSEEN, (character) => {
    if (character === "\n") return "\\n";
    const hex = (character.codePointAt(0) ?? 0).toString(16);
    return hex.length > 4 ? `\\u{${hex}}` : `\\u${hex.padStart(4, "0")}`;
  });
}

/** The same for JSON text, which stays JSON: each such character becomes its escapes. */
export function visibleJson(json: string): string {
  return json.replace(/[^\n -~]/gu, (character) =>
    visible(character) === character ? character : character.split("").map(visible).join(""),
  );
}

/** Cuts text to `length` UTF-16 units without splitting a character. */
export function shorten(text: string, length: number): string {
  if (text.length <= length) return text;
  return `${text.slice(0, length - 1).replace(/[\uD800-\uDBFF]$/, "")}…`;
}

/** A value as it should appear inside a message: JSON, on one line, of bounded length. */
export function quote(value: Json, length: number = 120): string {
  return visible(shorten(JSON.stringify(value), length));
}

/** Edit distance, in which two swapped letters are one slip. */
function slipsBetween(one: string, other: string): number {
  const edits = distance(one, other);
  return edits === 2 && [...one].sort().join("") === [...other].sort().join("") ? 1 : edits;
}

/**
 * The candidate that `name` is all but certainly meant to be: it differs in case, in separators or by one slip of the
 * finger. Unlike `nearest`, this is sure enough to refuse something for.
 */
export function nearMiss(name: string, candidates: Iterable<string>): string | undefined {
  const fold = (text: string): string => text.toLowerCase().replace(/[\s_[\]-]/g, "");
  const withoutDigits = (text: string): string => text.replace(/\d/g, "");
  const typed = fold(name);
  for (const candidate of candidates) {
    const known = fold(candidate);
    if (candidate === name || Math.abs(known.length - typed.length) > 1) continue;
    if (known === typed) return candidate;
    // `cc` and `bcc`, `line1` and `line2`, or `date` and `rate`, are different things.
    if (Math.min(known.length, typed.length) < 3 || withoutDigits(known) === withoutDigits(typed)) continue;
    if (known.length <= 4 && known.length === typed.length && distance(typed, known) === 1) continue;
    if (slipsBetween(typed, known) === 1) return candidate;
  }
  return undefined;
}

/** The candidate that `name` is most likely a misspelling of. */
export function nearest(name: string, candidates: Iterable<string>): string | undefined {
  const wanted = name.slice(0, 256).toLowerCase();
  let best: string | undefined;
  let bestDistance = Math.max(wanted.length > 3 ? 2 : 1, Math.floor(wanted.length / 2)) + 1;
  for (const candidate of candidates) {
    const known = candidate.toLowerCase();
    const isPrefix = wanted.length >= 3 && (known.startsWith(wanted) || wanted.startsWith(known));
    const apart = Math.min(slipsBetween(wanted, known), isPrefix ? 2 : Number.POSITIVE_INFINITY);
    if (apart < bestDistance) [best, bestDistance] = [candidate, apart];
  }
  return best;
}

/** ` Did you mean "x"?`, or nothing when no candidate is close. */
export function didYouMean(name: string, candidates: Iterable<string>): string {
  const suggestion = nearest(name, candidates);
  return suggestion === undefined ? "" : ` Did you mean ${quote(suggestion)}?`;
}

/** `a, b and c`. */
export function listOf(items: readonly string[], conjunction: "and" | "or" = "and"): string {
  return items.length < 2 ? items.join("") : `${items.slice(0, -1).join(", ")} ${conjunction} ${items.at(-1)}`;
}

/** `1 call`, `1,200 calls`. */
export function counted(count: number, one: string, many: string = `${one}s`): string {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

/** `filePath` and `File-Path` as `file_path`, so that one pattern can judge an argument's name. */
export function snakeCase(name: string): string {
  return name.replace(/(?<=[a-z])(?=[A-Z])|-/g, "_").toLowerCase();
}
