import { createRequire } from "node:module";
import { messageOf } from "../../model/errors.js";
import { quote } from "../../model/text.js";
import { longestCheapText } from "./cost.js";
import { toRe2 } from "./re2.js";
import { standardise } from "./standardise.js";
import { underTimeLimit } from "./time-limit.js";

const require = createRequire(import.meta.url);

/** Text length times program size, below which RE2 ends within a few milliseconds. */
const BRIEF_RE2_RUN = 100_000;

export interface Pattern {
  /** Whether the pattern occurs in `text`. Throws when it runs out of time. */
  test(text: string): boolean;
  /** Where it occurs. Throws likewise. */
  findAll(text: string): { start: number; end: number }[];
}

/**
 * A JavaScript pattern, with the `u` flag, that no text can stall. V8 runs it where its worst case is provably small,
 * RE2 where it is not, and V8 under a time limit where RE2 lacks a feature.
 */
export function compilePattern(source: string, options: { ignoreCase?: boolean } = {}): Pattern {
  const native = nativePattern(source, options.ignoreCase === true);
  const { RegExpParser } = require("@eslint-community/regexpp") as typeof import("@eslint-community/regexpp");
  const tree = new RegExpParser().parsePattern(native.source, 0, native.source.length, { unicode: true });
  const cheapLength = longestCheapText(tree);
  const re2Source = toRe2(tree, native.ignoreCase);
  let linear: ReturnType<typeof compileRe2>;
  let linearIsPossible = true;

  return {
    findAll(text: string): { start: number; end: number }[] {
      let matches: RegExpExecArray[] = [];
      underTimeLimit(() => {
        matches = [...text.matchAll(new RegExp(native, `g${native.flags}`))];
        return true;
      }, text.length <= cheapLength);
      return matches.flatMap(({ 0: match, index }) => (match ? [{ start: index, end: index + match.length }] : []));
    },
    test(text: string): boolean {
      if (text.length <= cheapLength) return native.test(text);
      if (re2Source !== undefined && linearIsPossible) linear ??= compileRe2(re2Source);
      const engine = linear;
      if (!engine) {
        linearIsPossible = false;
        return underTimeLimit(() => native.test(text));
      }
      // A run that is cut off may leave the engine's caches half written, so only one that ends puts it back.
      linear = undefined;
      const found = underTimeLimit(() => engine.test(text), text.length * engine.programSize() < BRIEF_RE2_RUN);
      linear = engine;
      return found;
    },
  };
}

function nativePattern(source: string, ignoreCase: boolean): RegExp {
  const body = source.replace(/^\(\?i\)/, "");
  try {
    return new RegExp(standardise(body), ignoreCase || body !== source ? "iu" : "u");
  } catch (error) {
    const reason = messageOf(error).split(": ").at(-1)?.toLowerCase();
    throw new Error(`${quote(source)} is not a valid pattern: ${reason}`);
  }
}

function compileRe2(source: string): import("re2js").RE2JS | undefined {
  const { RE2JS } = require("re2js") as typeof import("re2js");
  try {
    return RE2JS.compile(source);
  } catch {
    // RE2 refuses repeat counts over 1,000.
    return undefined;
  }
}
