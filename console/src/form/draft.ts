import { diffArrays } from "diff";
import type { Place } from "../../../dist/model/argument-path";
import { objectIn } from "../../../dist/model/json";
import type { Json, JsonObject } from "../types";
import { isWithin } from "./fields";

/** Arguments while they are being edited. Whatever nobody touches stays the value that it was. */
export interface Draft {
  args: JsonObject;
  /** By path, what is typed in a number's field. It may not be a number yet. */
  numbers: Record<string, string>;
}

const LINE_END = /\r\n|\r|\n/g;
const DIFF_MS = 100;

export function draftOf(args: JsonObject): Draft {
  return { args, numbers: {} };
}

/** Undefined for text that is no number, or has more digits than a number keeps. */
export function numberIn(text: string): number | undefined {
  // A Chinese keyboard types full-width digits. A comma is refused: it is a decimal point to some.
  const digits = text.normalize("NFKC").trim();
  const number = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/.test(digits) ? Number(digits) : Number.NaN;
  return Math.abs(number) <= Number.MAX_SAFE_INTEGER ? number : undefined;
}

export function isUnreadable(text: string | undefined): boolean {
  return text !== undefined && text.trim() !== "" && numberIn(text) === undefined;
}

export function isReadable({ numbers }: Draft): boolean {
  return !Object.values(numbers).some(isUnreadable);
}

function withValue(holder: Json | undefined, [step, ...rest]: Place, value: Json | undefined): Json | undefined {
  if (step === undefined) return value;
  if (Array.isArray(holder))
    return holder.map((item, index) => (index === step ? (withValue(item, rest, value) ?? null) : item));
  const members = new Map(Object.entries(objectIn(holder)));
  const inner = withValue(members.get(String(step)), rest, value);
  if (inner === undefined) members.delete(String(step));
  else members.set(String(step), inner);
  return Object.fromEntries(members);
}

/** Sets one value, or with undefined leaves it out. `typed` is the text of a number. */
export function change(
  { args, numbers }: Draft,
  { place, path }: { place: Place; path: string },
  value: Json | undefined,
  typed?: string,
): Draft {
  const others = Object.entries(numbers).filter(([other]) => !isWithin(other, path));
  return {
    args: withValue(args, place, value) as JsonObject,
    numbers: Object.fromEntries(typed === undefined ? others : [...others, [path, typed]]),
  };
}

/** Text as a browser's field holds it, with every line ending in LF. */
export function asTyped(text: string): string {
  return text.replace(LINE_END, "\n");
}

/** What was typed over `before`, with each line's own end put back. A new line ends as its neighbour does. */
export function withLineEnds(before: string, typed: string): string {
  if (!before.includes("\r")) return typed;
  const ends = before.match(LINE_END) ?? [];
  const [was, lines] = [before.split(LINE_END), typed.split("\n")];
  // For each line, which one it was. If the comparison takes too long, lines are matched by position.
  const origins: number[] = [];
  let [next, removed] = [0, 0];
  for (const { added, removed: isRemoved, count } of diffArrays(was, lines, { timeout: DIFF_MS }) ?? []) {
    for (let line = 0; line < count && !isRemoved; line++)
      origins.push(added ? Math.max(0, Math.min(next - removed + line, next - 1)) : next + line);
    removed = isRemoved ? count : 0;
    if (!added) next += count;
  }
  const endOf = (index: number): string => ends[Math.min(origins[index] ?? index, ends.length - 1)] ?? "\n";
  return lines.map((line, index) => (index < lines.length - 1 ? line + endOf(index) : line)).join("");
}
