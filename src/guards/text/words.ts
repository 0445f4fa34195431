import { quote } from "../../model/text.js";
import { asRead, foldCase, GAP } from "./fold.js";

// These scripts put no space after a word, or join particles to it, so their words have no edges to look for.
const UNSPACED = ["Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"];
const LETTER = `[[\\p{L}\\p{N}]--[${UNSPACED.map((script) => `\\p{Script_Extensions=${script}}`).join("")}]]`;

/** Returns a function that names the first of `words` found in text that has been through `asRead`. */
export function wordFinder(words: readonly string[]): (read: string) => string | undefined {
  const isLetter = new RegExp(LETTER, "v");
  const entries = words.map((word) => {
    const characters = [...foldCase(asRead(word)).replaceAll(GAP, "").trim().replace(/\s+/g, " ")];
    if (characters.length === 0) throw new Error(`forbid_words has the empty word ${quote(word)}.`);
    return {
      word,
      source: characters.map(sourceOf).join(""),
      before: isLetter.test(characters[0] ?? "") ? `(?<!${LETTER}_?)` : "",
      after: isLetter.test(characters.at(-1) ?? "") ? `(?!_?${LETTER})` : "",
    };
  });

  // One expression for each kind of edge, since the class of letters is costly to compile.
  const groups = new Map<string, typeof entries>();
  for (const entry of entries) {
    const group = groups.get(entry.before + entry.after) ?? [];
    groups.set(entry.before + entry.after, group);
    group.push(entry);
  }
  const searches = [...groups.values()].map((group) => {
    const sources = group.map(({ source }) => source).join("|");
    return { group, expression: new RegExp(`${group[0]?.before}(?:${sources})${group[0]?.after}`, "v") };
  });

  return (read) => {
    const text = foldCase(read).replace(/[\s\u200b]{2,}|[^\S ]/g, (blank) => (/\s/.test(blank) ? " " : GAP));
    for (const { group, expression } of searches) {
      const found = expression.exec(text)?.[0];
      if (found === undefined) continue;
      return group.find(({ source }) => new RegExp(`^${source}$`, "v").test(found))?.word ?? found;
    }
    return undefined;
  };
}

function sourceOf(character: string, position: number): string {
  if (character === " ") return `[ ${GAP}]`;
  return `${position === 0 ? "" : `${GAP}?`}\\u{${character.codePointAt(0)?.toString(16)}}`;
}
