import type { ShellReason } from "../../model/findings/shell.js";
import type { Arg } from "./words/arg.js";

/**
 * A program's flags are listed as words. What follows a name says what it takes:
 *
 *   -n          nothing
 *   -e=         a value, joined to it or as the next word
 *   -f<         the same, and it is a file that is read
 *   -U?         a joined value, or none
 *   --context:  a joined value, where versions differ on whether the next word would do
 *   -L_         the next word, for a program that reads joined letters in a way of its own
 *   --arg==     the next two words
 *   -#          stands for any number, as in `head -5`
 *
 * A flag that is not listed never passes, and so neither does an abbreviation of a long one.
 */
type Takes = "" | "?" | "=" | "<" | ":" | "_" | "==";

export interface Flag {
  name: string;
  takes: Takes;
  value?: Arg;
}

export interface Parsed {
  flags: Flag[];
  operands: Arg[];
  /** The words that follow the first operand. BSD's programs take them all for operands, flags or not. */
  late: Arg[];
}

const tables = new Map<string, Map<string, Takes>>();

function tableOf(list: string): Map<string, Takes> {
  const entries = (): [string, Takes][] =>
    [...list.matchAll(/(-[^\s?=<:_]+)(\S*)/g)].map(([, name, takes]) => [name as string, takes as Takes]);
  const table = tables.get(list) ?? new Map(entries());
  tables.set(list, table);
  return table;
}

export function notReading({ text, written }: Arg): ShellReason {
  return text === undefined
    ? { code: "unknown", params: { word: written } }
    : { code: "not_reading", params: { word: text } };
}

/** Reads arguments as `getopt_long` does. With `stopsAtOperand`, the first operand ends the flags. */
export function parseFlags(list: string, args: readonly Arg[], stopsAtOperand = false): Parsed | ShellReason {
  const table = tableOf(list);
  const parsed: Parsed = { flags: [], operands: [], late: [] };
  let hasEnded = false;
  for (let at = 0; at < args.length; at++) {
    const arg = args[at] as Arg;
    const { text = "", written } = arg;
    if (hasEnded || text === "-" || !text.startsWith("-")) {
      if (arg.text === undefined && !arg.found && !(hasEnded && stopsAtOperand)) return notReading(arg);
      if (parsed.operands.push(arg) === 1) parsed.late = args.slice(at + 1);
      hasEnded ||= stopsAtOperand;
      continue;
    }
    // A file's name that reads as a flag is a trap.
    if (arg.isOneOfMany) return notReading(arg);
    if (text === "--") hasEnded = true;
    if (text === "--" || (table.has("-#") && /^-\d+$/.test(text))) continue;

    for (const [name, joined] of namesIn(text)) {
      const takes = name === "-#" ? undefined : table.get(name);
      if (takes === undefined || !fits(text, name, takes, joined)) return notReading(arg);
      const count = takes === "==" ? 2 : Number(joined === undefined && /[=<_]/.test(takes));
      const values = args.slice(at + 1, at + 1 + count);
      const unsure = values.find((value) => value.text === undefined || value.isOneOfMany);
      if (unsure) return { code: "unknown", params: { word: unsure.written } };
      if (values.length < count) return notReading(arg);
      at += count;
      const value = values[0] ?? (takes === "" || joined === undefined ? undefined : { text: joined, written });
      parsed.flags.push({ name, takes, value });
      if (takes !== "") break;
    }
  }
  return parsed;
}

function fits(word: string, name: string, takes: Takes, joined: string | undefined): boolean {
  if (takes === "_" || takes === "==") return word === name;
  if (takes === ":") return joined !== undefined;
  if (name.startsWith("--")) return takes !== "" || joined === undefined;
  // In `-g=a`, ripgrep drops the `=` and others keep it.
  return !/^=./s.test(joined ?? "");
}

/** Each flag that a word may hold, with the text after it. */
function* namesIn(word: string): Generator<[name: string, joined: string | undefined]> {
  const equals = word.indexOf("=");
  if (word.startsWith("--")) yield equals < 0 ? [word, undefined] : [word.slice(0, equals), word.slice(equals + 1)];
  else for (let at = 1; at < word.length; at++) yield [`-${word[at]}`, word.slice(at + 1) || undefined];
}

export function flagsNamed(flags: readonly Flag[], names: string): Flag[] {
  const wanted = names.split(" ");
  return flags.filter(({ name }) => wanted.includes(name));
}
