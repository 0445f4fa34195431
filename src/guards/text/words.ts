import { quote } from "../../model/text.js";
import { asRead, foldCase, GAP } from "./fold.js";

// These scripts put no space after a word, or join particles to it, so their words have no edges to look for.
const UNSPACED = ["Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan"];
const LETTER = `[[\\p{L}\\p{N}]--[${UNSPACED.map((script) => `\\p{Script_Extensions=${script}}`).join("")}]]`;

/** A trie by UTF-16 unit, so that a list of thousands of words costs no more to search than a list of one. */
interface Branch {
  next: Map<string, Branch>;
  word?: string;
}

/** Returns a function that names the first of `words` found in text that has been through `asRead`. */
export function wordFinder(words: readonly string[]): (read: string) => string | undefined {
  const root: Branch = { next: new Map() };
  for (const word of words) {
    const spelling = comparable(asRead(word)).replaceAll(GAP, "").trim();
    if (spelling === "") throw new Error(`forbid_words has the empty word ${quote(word)}.`);
    let branch = root;
    for (const unit of spelling.split("")) {
      const next = branch.next.get(unit) ?? { next: new Map() };
      branch.next.set(unit, next);
      branch = next;
    }
    branch.word ??= word;
  }

  // One underscore joins, as in "last_update". Two, or one at an end, are decoration.
  const joint = new RegExp(`(?<=${LETTER}_?)(?=${LETTER})|(?<=${LETTER})(?=_${LETTER})`, "vy");
  const isInsideWord = (text: string, position: number): boolean => {
    joint.lastIndex = position;
    return joint.test(text);
  };

  const wordAt = (text: string, start: number, from: Branch | undefined, position: number): string | undefined => {
    for (let branch = from, end = position; branch; end++) {
      if (branch.word !== undefined && !isInsideWord(text, start) && !isInsideWord(text, end)) return branch.word;
      const unit = text.charAt(end);
      // An invisible character may be nothing inside a word, or the space of a phrase.
      const phrase = unit === GAP ? wordAt(text, start, branch.next.get(" "), end + 1) : undefined;
      if (phrase !== undefined) return phrase;
      if (unit !== GAP) branch = branch.next.get(unit);
    }
    return undefined;
  };

  return (read) => {
    const text = comparable(read);
    for (let start = 0; start < text.length; start++) {
      const word = wordAt(text, start, root.next.get(text.charAt(start)), start + 1);
      if (word !== undefined) return word;
    }
    return undefined;
  };
}

function comparable(read: string): string {
  return foldCase(read).replace(/[\s\u200b]{2,}|[^\S ]/g, (blank) => (/\s/.test(blank) ? " " : GAP));
}
