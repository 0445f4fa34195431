import { z } from "zod";
import type { Json } from "../../model/json.js";
import { oneOrMany, word } from "../../model/options.js";
import { type Guard, PASS, refuse, type Verdict } from "../guard.js";
import { compilePattern } from "../pattern/pattern.js";
import { withOneTimeLimit } from "../pattern/time-limit.js";
import { ifQuick, inThread, LONGEST_QUICK_TEXT } from "../threads/pool.js";
import { asRead, countCharacters, GAP } from "./fold.js";
import { KINDS } from "./kinds.js";
import { wordFinder } from "./words.js";

export const textOptions = z.strictObject({
  max_length: z.int().nonnegative().optional(),
  forbid_words: oneOrMany(z.string()).optional(),
  forbid_patterns: oneOrMany(z.string().min(1, "must not be empty")).optional(),
  forbid: oneOrMany(word(["secrets", "control_characters", "shell_syntax"])).optional(),
});

export type TextOptions = z.output<typeof textOptions>;

export function createTextGuard(options: TextOptions): Guard {
  const { max_length: maxLength, forbid_words: words = [], forbid_patterns: sources = [], forbid = [] } = options;
  const judge = textJudge(options);
  const without = [
    ...(words.length > 0 ? ["words" as const] : []),
    ...(sources.length > 0 ? ["patterns" as const] : []),
    ...forbid,
  ];
  if (maxLength === undefined && without.length === 0) {
    throw new Error("A text guard needs max_length, forbid_words, forbid_patterns or forbid.");
  }

  return {
    allowed: { code: "allowed.text", params: { maxLength, without } },
    check(value: Json, { principal }): Verdict | Promise<Verdict> {
      if (typeof value !== "string") return refuse({ code: "text.not_text" });
      if (maxLength !== undefined && value.length > maxLength) {
        const length = countCharacters(value);
        if (length > maxLength) return refuse({ code: "text.too_long", params: { length, max: maxLength } });
      }
      if (without.length === 0) return PASS;
      const verdict = value.length <= LONGEST_QUICK_TEXT ? ifQuick(() => judge(value)) : undefined;
      return verdict ?? inThread(principal.agent, "text", () => ({ options, value }));
    },
  };
}

/** Looks for all that `options` forbid. */
export function textJudge(options: TextOptions): (value: string) => Verdict {
  const { forbid_words: words = [], forbid_patterns: sources = [], forbid: kinds = [] } = options;
  const findWord = words.length > 0 ? wordFinder(words) : undefined;
  const patterns = sources.map((source) => ({ source, pattern: compilePattern(source, { ignoreCase: true }) }));

  return (value) => {
    for (const kind of kinds) {
      const finding = KINDS[kind](value);
      if (finding) return refuse(finding);
    }
    if (!findWord && patterns.length === 0) return PASS;

    const read = asRead(value);
    const found = findWord?.(read);
    if (found !== undefined) return refuse({ code: "text.word", params: { word: found } });
    const readings = [...new Set([value, read.replaceAll(GAP, ""), read.replaceAll(GAP, " ")])];
    const matched = withOneTimeLimit(() =>
      patterns.find(({ pattern }) => readings.some((reading) => pattern.test(reading))),
    );
    return matched ? refuse({ code: "text.pattern", params: { pattern: matched.source } }) : PASS;
  };
}
