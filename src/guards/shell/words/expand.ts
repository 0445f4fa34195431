import { homedir } from "node:os";
import type { ArithmeticExpression, ParsedScript, SyntaxNode, Word, WordPart } from "unbash";
import type { Site } from "../line.js";
import { judgeMatchedName } from "../places.js";
import type { ShellState } from "../state.js";
import type { Arg } from "./arg.js";
import { expandBraces } from "./braces.js";
import { expandGlob, isGlob, unescaped } from "./globs.js";
import { mayEndEarly } from "./substitution-end.js";

/**
 * Works out what the shell would make of a word. On the way a word is text in which whatever was quoted has a
 * backslash before it, so that braces, `~` and globs see only what Bash would let them see.
 */

export interface ShellScope extends Site {
  variables: ShellState["variables"];
  /** Judges all the commands below a node. They run in a shell of their own. */
  judgeInside(node: SyntaxNode): void;
}

/** All that variables may add to one word, or `a=$a$a` would double it again and again. */
const MOST_SUBSTITUTED = 4096;
/** Stands where quotes were, since even empty ones make a word, and stop a `~`. No line holds this character. */
const QUOTES = "\\\0";

const quoted = (text: string): string => QUOTES + text.replace(/[^\w]/g, "\\$&");

/** The arguments that a word becomes. */
export function expandWord(scope: ShellScope, word: Word): Arg[] {
  const { text: written } = word;
  const unknown = [{ text: undefined, written }];
  const whole = escapedWord(scope, word, false);
  if (whole === undefined) return unknown;
  const choices = expandBraces(whole, () => scope.line.checkTime());
  // Braces come before variables, so `$a{b,c}` reads `$ab`.
  const isEntangled = choices?.[0] !== whole && written.includes("$");
  const words = choices?.map(withHome);
  if (!words || isEntangled || words.includes(undefined)) return cannotKnow(scope, written) ?? unknown;

  return (words as string[]).flatMap((one): Arg[] => {
    const mayChange = isGlob(one);
    const paths = mayChange ? expandGlob(scope, one, written) : [];
    if (!paths) return cannotKnow(scope, written) ?? unknown;
    if (paths.length === 0) return one === "" ? [] : [{ text: unescaped(one), written, mayChange }];
    const args = paths.map((text) => ({ text, written, mayChange, isOneOfMany: paths.length > 1 }));
    // Even `echo` would tell what is there.
    for (const arg of args) judgeMatchedName(scope, arg);
    return args;
  });
}

/** The text of a word where the shell neither splits nor globs, as in an assignment. */
export function expandText(scope: ShellScope, word: Word): string | undefined {
  const whole = escapedWord(scope, word, true);
  const text = whole === undefined || /(?<!\\):~/.test(whole) ? undefined : withHome(whole);
  return text === undefined ? undefined : unescaped(text);
}

/** Judges what the body of a here-document would run or reveal. */
export function judgeParts(scope: ShellScope, parts: readonly WordPart[]): void {
  refuseModifiers(scope, parts);
  for (const part of parts) if (part.type !== "Literal") escapedPart(scope, part, true, { room: MOST_SUBSTITUTED });
}

/** Arithmetic runs whatever a variable's text holds, as in `a[$(rm b)]`, so only plain numbers pass. */
function isPlainArithmetic(scope: ShellScope, term: ArithmeticExpression | undefined): boolean {
  switch (term?.type) {
    case "ArithmeticWord":
      return /^-?\d+$/.test(scope.variables.get(term.value.replace(/^\$/, "")) ?? term.value);
    case "ArithmeticGroup":
      return isPlainArithmetic(scope, term.expression);
    case "ArithmeticBinary":
      return /^[-+*/%]$/.test(term.operator) && [term.left, term.right].every((side) => isPlainArithmetic(scope, side));
    default:
      return false;
  }
}

function cannotKnow(scope: ShellScope, word: string): undefined {
  scope.report({ code: "unknown", params: { word } });
}

/** Some hosts run a line in zsh, where `$a:r` cuts a value and `$a[b]` is arithmetic. */
function refuseModifiers(scope: ShellScope, parts: readonly WordPart[]): void {
  for (const [index, { type, text }] of parts.entries())
    if (type === "SimpleExpansion" && /^(\[|:[a-z&])/i.test(parts[index + 1]?.text ?? "")) cannotKnow(scope, text);
}

function withHome(word: string): string | undefined {
  if (word === "~" || word.startsWith("~/")) return quoted(homedir()) + word.slice(1);
  // Another user's home, the last folder, or `a=~`, which Bash expands even in an argument.
  return /^~|^\w+\+?=(.*[^\\]:|:)?~/s.test(word) ? undefined : word;
}

function escapedWord(scope: ShellScope, word: Word, isQuoted: boolean): string | undefined {
  scope.line.checkTime();
  return word.parts
    ? escapedParts(scope, word.parts, isQuoted, { room: MOST_SUBSTITUTED })
    : unquoted(scope, word.text);
}

/** Text in which the parser saw nothing to expand. If Bash might, the two disagree. */
function unquoted(scope: ShellScope, text: string): string | undefined {
  const joined = text.replace(/\\(.)/gs, (pair, next) => (next === "\n" ? "" : pair));
  return /['"`\\()<>|&;]|\$[^/]/.test(joined.replace(/\\./gs, "_")) ? cannotKnow(scope, text) : joined;
}

type Budget = { room: number };

function escapedParts(
  scope: ShellScope,
  parts: readonly WordPart[],
  isQuoted: boolean,
  budget: Budget,
): string | undefined {
  refuseModifiers(scope, parts);
  const texts = parts.map((part) => escapedPart(scope, part, isQuoted, budget));
  return texts.includes(undefined) ? undefined : texts.join("");
}

function escapedPart(scope: ShellScope, part: WordPart, isQuoted: boolean, budget: Budget): string | undefined {
  /** Outside quotes, a value is split into words and globbed. */
  const substituted = (value: string | undefined): string | undefined => {
    if (!isQuoted && (value === undefined || /[\s*?[\]\\(]/.test(value))) return cannotKnow(scope, part.text);
    return value ? quoted(value) : value;
  };
  const variable = (name: string): string | undefined => {
    if (name === "?") return undefined;
    const value = { HOME: homedir(), PWD: scope.folder }[name as "HOME"];
    // The environment may hold secrets, so even printing it does not pass.
    if (typeof value !== "string" && !scope.variables.has(name)) return cannotKnow(scope, part.text);
    const text = scope.variables.has(name) ? scope.variables.get(name) : value;
    budget.room -= text?.length ?? 0;
    return substituted(budget.room < 0 ? undefined : text);
  };

  switch (part.type) {
    case "Literal":
      return unquoted(scope, part.text);
    case "Glob":
      if (!part.parts?.some(({ type }) => type !== "Literal")) return unquoted(scope, part.text);
      break;
    case "BraceExpansion": {
      if (!part.parts) return unquoted(scope, part.text);
      const inside = escapedParts(scope, part.parts, isQuoted, budget);
      return inside === undefined ? cannotKnow(scope, part.text) : `{${inside}}`;
    }
    case "SingleQuoted":
      return quoted(part.value);
    case "AnsiCQuoted":
      // Beyond ASCII, an escape makes bytes or depends on the locale, and a NUL ends the text.
      if (/^[\t\n\r -~]*$/.test(part.value) && !/\\[0cuU]|\\x[0{]|\\[4-7]/.test(part.text)) return quoted(part.value);
      break;
    case "DoubleQuoted": {
      refuseModifiers(scope, part.parts);
      const texts = part.parts.map((inner) =>
        inner.type === "Literal" ? inDoubleQuotes(scope, inner) : escapedPart(scope, inner, true, budget),
      );
      return texts.includes(undefined) ? undefined : QUOTES + texts.join("");
    }
    case "SimpleExpansion":
      return variable(part.text.slice(1));
    case "ParameterExpansion":
      if (part.text === `\${${part.parameter}}`) return variable(part.parameter);
      break;
    case "CommandExpansion":
      // `${ command; }` runs in this shell, and could change it. In a here-document, the parser lets an unclosed one pass.
      if (!/^\$\(.*\)$|^`.*`$/s.test(part.text) || !part.script?.commands.length) break;
      if (mayEndEarly(part.text)) break;
      scope.judgeInside(part.script);
      return substituted(outputOf(scope, part.script));
    case "ArithmeticExpansion":
      if (isPlainArithmetic(scope, part.expression)) return undefined;
      break;
    case "ProcessSubstitution":
      if (part.operator === ">" || !part.script || mayEndEarly(part.text)) break;
      scope.judgeInside(part.script);
      // The program gets a pipe, which like this holds nothing that is not judged already.
      return quoted("/dev/null");
  }
  scope.judgeInside(part);
  return cannotKnow(scope, part.text);
}

function inDoubleQuotes(scope: ShellScope, { text, value }: { text: string; value: string }): string | undefined {
  const bare = text.replace(/\\(.)/gs, (_pair, next) => (next === "\n" ? "" : "-"));
  return /`|\$[\w{([@*#?!$=~^+]/.test(bare) ? cannotKnow(scope, text) : quoted(value);
}

/** What `$(pwd)` prints, or `$(cat <<'EOF' ...)`, which is how agents write a commit message. */
function outputOf(scope: ShellScope, { commands }: ParsedScript): string | undefined {
  const command = commands.length === 1 ? commands[0]?.command : undefined;
  if (command?.type !== "Command" || command.prefix.length > 0 || command.suffix.length > 1) return undefined;
  const [input] = command.suffix;
  if (command.name?.text === "pwd" && !input) return scope.folder;
  if (command.name?.text !== "cat" || input?.type !== "HereDoc" || input.operator !== "<<" || input.descriptor)
    return undefined;
  const { text } = input.body;
  return input.delimiter?.quoted || !/[$`\\]/.test(text) ? text.replace(/(?<!\n)\n+$/, "") : undefined;
}
