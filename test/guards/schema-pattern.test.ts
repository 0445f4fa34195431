import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { compilePattern } from "../../src/guards/pattern/pattern.js";
import { withOneTimeLimit } from "../../src/guards/pattern/time-limit.js";

const atom = fc.constantFrom(
  ...String.raw`a b k S é 😀 . \. \d \D \w \W \s \S \n [a-c] [^a] [^\s] [\S\d] [^\W] [^] \p{L} \u{1F600}`.split(" "),
);
const repeat = fc.constantFrom("", "", "*", "+", "?", "{2}", "{1,3}", "*?");
const { pattern } = fc.letrec<{ pattern: string; piece: string }>((tie) => ({
  pattern: fc.array(tie("piece"), { minLength: 1, maxLength: 3 }).map((pieces) => pieces.join("")),
  piece: fc.oneof(
    { maxDepth: 2 },
    fc.tuple(atom, repeat).map((parts) => parts.join("")),
    fc.constantFrom("^", "$", "\\b"),
    fc.tuple(tie("pattern"), tie("pattern"), repeat).map(([one, other, times]) => `(${one}|${other})${times}`),
  ),
}));
const text = fc.string({
  unit: fc.constantFrom(..."abkKsS1_. é\u00c9😀\n\r\u00a0\u2028\ufeff\u212a\u017f"),
  maxLength: 6,
});

describe("patterns", () => {
  test("mean what they mean in JavaScript, whichever engine runs them", () => {
    fc.assert(
      fc.property(
        pattern,
        fc.array(text, { minLength: 8 }),
        fc.boolean(),
        fc.boolean(),
        (body, texts, ignoreCase, costly) => {
          // The extra branch never matches, but it has too many ways to be left to V8.
          const source = costly ? `${body}|(?:(?:#+)+){30}` : body;
          const compiled = compilePattern(source, { ignoreCase });
          const native = new RegExp(source, ignoreCase ? "iu" : "u");
          for (const each of texts) expect(compiled.test(each), JSON.stringify(each)).toBe(native.test(each));
        },
      ),
      { seed: 7, numRuns: 600 },
    );
  });

  test("answer where backtracking would never end", () => {
    expect(compilePattern("^(a+)+$").test(`${"a".repeat(5000)}!`)).toBe(false);
    expect(compilePattern("^(a+)+$").test("a".repeat(5000))).toBe(true);
    expect(compilePattern(String.raw`\s+$`).test(`${" ".repeat(300_000)}x`)).toBe(false);
  });

  test("share one time limit, and throw past it", () => {
    const slow = compilePattern("^(?=(a+)+$)");
    withOneTimeLimit(() => {
      expect(() => slow.test(`${"a".repeat(60)}!`)).toThrow(/longer than 500 ms/);
      expect(() => slow.test("a".repeat(60))).toThrow(/longer than 500 ms/);
    });
    expect(slow.test("a".repeat(60))).toBe(true);
  });

  test.each([
    [String.raw`^[\w-.]+\@x$`, "a-.@x", "a+@x"],
    [String.raw`\A\p{L}\-\d\Z`, "字-1", "Ap{L}-1Z"],
    ["(?i)^select", "SELECT", "a select"],
    ["^(?P<year>[0-9]{4})$", "2030", "203"],
    ["^{a{,2}}$", "{aa}", "{aaa}"],
    ["^(?:ab?){1,2000}$", "ab".repeat(2000), "b"],
  ])("%s is read as its author meant", (source, matching, other) => {
    expect([matching, other].map(compilePattern(source).test)).toEqual([true, false]);
  });

  test.each(["(", "[a", "a**", "\\", "\\q", "[[:alpha:]]"])("%s is refused", (source) => {
    expect(() => compilePattern(source)).toThrow(/is not a valid pattern: \S/);
  });
});
