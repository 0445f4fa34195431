import { z } from "zod";
import type { Json } from "../model/json.js";
import { oneOrMany, word } from "../model/options.js";
import { listOf, quote } from "../model/text.js";
import { type Guard, PASS, refuse, type Verdict } from "./guard.js";
import { compilePattern, withOneTimeLimit } from "./pattern.js";
import { asRead, GAP } from "./text/fold.js";
import { KINDS } from "./text/kinds.js";
import { wordFinder } from "./text/words.js";

export const textOptions = z.strictObject({
  max_length: z.int().nonnegative().optional(),
  forbid_words: oneOrMany(z.string()).optional(),
  forbid_patterns: oneOrMany(z.string().min(1, "must not be empty")).optional(),
  forbid: oneOrMany(word(["secrets", "control_characters", "shell_syntax"])).optional(),
});

export type TextOptions = z.output<typeof textOptions>;

export function createTextGuard(options: TextOptions): Guard {
  const { max_length: maxLength, forbid_words: words = [], forbid_patterns: sources = [] } = options;
  const kinds = (options.forbid ?? []).map((kind) => KINDS[kind]);
  const findWord = words.length > 0 ? wordFinder(words) : undefined;
  const patterns = sources.map((source) => ({ source, pattern: compilePattern(source, { ignoreCase: true }) }));
  const forbidden = [
    ...(words.length > 0 ? ["forbidden words"] : []),
    ...(sources.length > 0 ? ["forbidden patterns"] : []),
    ...kinds.map(({ label }) => label),
  ];
  if (maxLength === undefined && forbidden.length === 0) {
    throw new Error("A text guard needs max_length, forbid_words, forbid_patterns or forbid.");
  }

  const ofLength = maxLength === undefined ? "" : ` of at most ${maxLength} characters`;
  return {
    allows: `text${ofLength}${forbidden.length > 0 ? ` without ${listOf(forbidden, "or")}` : ""}`,
    check(value: Json): Verdict {
      if (typeof value !== "string") return refuse("is not text");
      if (maxLength !== undefined && value.length > maxLength) {
        const length = countCharacters(value);
        if (length > maxLength) return refuse(`is ${length} characters long`);
      }
      for (const { find } of kinds) {
        const found = find(value);
        if (found) return refuse(`contains ${found}`);
      }
      if (!findWord && patterns.length === 0) return PASS;

      const read = asRead(value);
      const found = findWord?.(read);
      if (found !== undefined) return refuse(`contains the forbidden word ${quote(found)}`);
      const readings = [...new Set([value, read.replaceAll(GAP, ""), read.replaceAll(GAP, " ")])];
      const matched = withOneTimeLimit(() =>
        patterns.find(({ pattern }) => readings.some((reading) => pattern.test(reading))),
      );
      return matched ? refuse(`matches the forbidden pattern ${quote(matched.source)}`) : PASS;
    },
  };
}

/** Code points, as JSON Schema's `maxLength` counts them. */
function countCharacters(text: string): number {
  let count = 0;
  for (const _ of text) count++;
  return count;
}
