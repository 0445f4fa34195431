import type { AST } from "@eslint-community/regexpp";

// RE2's own `\s` and `.` cover different characters from JavaScript's.
const SPACE = String.raw`\t-\r \x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}`;
const NOT_SPACE =
  String.raw`\x00-\x08\x0e-\x1f!-\x{9f}\x{a1}-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}` +
  String.raw`\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`;
const DOT = String.raw`[^\n\r\x{2028}\x{2029}]`;

class Untranslatable extends Error {}

/** The same pattern in RE2's syntax, or nothing when RE2 cannot express exactly that. */
export function toRe2(pattern: AST.Pattern, ignoreCase: boolean): string | undefined {
  try {
    return `${ignoreCase ? "(?i)" : ""}${translate(pattern, ignoreCase)}`;
  } catch (error) {
    if (error instanceof Untranslatable) return undefined;
    throw error;
  }
}

function translate(node: AST.Node, ignoreCase: boolean): string {
  const inner = (child: AST.Node): string => translate(child, ignoreCase);
  switch (node.type) {
    case "Pattern":
    case "Group":
    case "CapturingGroup":
      if (node.type === "Group" && node.modifiers) break;
      return `(?:${node.alternatives.map(inner).join("|")})`;
    case "Alternative":
      return node.elements.map(inner).join("");
    case "Quantifier":
      return `${inner(node.element)}{${node.min},${Number.isFinite(node.max) ? node.max : ""}}`;
    case "Character":
      return member(node);
    case "CharacterSet":
      return node.kind === "any" ? DOT : `[${member(node)}]`;
    case "CharacterClass":
      if (node.elements.length === 0) break;
      return `[${node.negate ? "^" : ""}${node.elements.map(member).join("")}]`;
    case "Assertion":
      // Ignoring case, JavaScript counts U+017F and U+212A as word characters at a boundary; RE2 does not.
      if (node.kind === "start" || node.kind === "end" || (node.kind === "word" && !ignoreCase)) return node.raw;
  }
  throw new Untranslatable();
}

function member(node: AST.Node): string {
  if (node.type === "Character") return `\\x{${node.value.toString(16)}}`;
  if (node.type === "CharacterClassRange") return `${member(node.min)}-${member(node.max)}`;
  if (node.type === "CharacterSet") {
    if (node.kind === "space") return node.negate ? NOT_SPACE : SPACE;
    if (node.kind === "digit" || node.kind === "word") return node.raw;
  }
  throw new Untranslatable();
}
