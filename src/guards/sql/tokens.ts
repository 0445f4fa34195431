import { SqlRefusal } from "./reading.js";

export type TokenDialect = "mysql" | "sqlite";

export interface Token {
  kind: "word" | "quoted" | "literal" | "variable" | "symbol";
  text: string;
  /** The text in upper case, for a symbol or for a word that could be a keyword where it stands. */
  key?: string;
}

type Rule = [kind: Token["kind"] | "skip" | SqlRefusal, pattern: RegExp];

const NAME_PART = String.raw`[\w$\p{L}\p{M}\p{N}]`;
const DECIMAL = String.raw`(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?`;
const sticky = (source: string): RegExp => new RegExp(source, "uy");

/** The number is matched in a lookahead so that it cannot give digits back. Engines split `1.0union` differently. */
const NUMBER: Rule = ["literal", sticky(String.raw`(?=(0x[\da-fA-F]+|${DECIMAL}))\1(?!${NAME_PART}|\.)`)];
const WORD: Rule = ["word", sticky(String.raw`[_\p{L}]${NAME_PART}*`)];
const SPACE: Rule = ["skip", /[ \t\n\r\f]+/y];
const BLOCK_COMMENT: Rule = ["skip", /\/\*[\s\S]*?\*\//y];
const HEX_STRING: Rule = ["literal", /x'[\da-f]*'/iy];
const QUOTED: Rule = ["quoted", /(?:'[^']*')+|(?:"[^"]*")+|(?:`[^`]*`)+/y];
const SYMBOL: Rule = ["symbol", /->>?|<=>|<[>=<]|>[=>]|[!=:]=|\|\||&&|\/(?!\*)|[-+*%=<>!~&|^(),;]|\.(?!\d)/y];

const RULES: Record<TokenDialect, readonly Rule[]> = {
  mysql: [
    SPACE,
    [new SqlRefusal({ code: "sql.executable_comment" }), /\/\*M?!/iy],
    // A hint has a lexer of its own, and SET_VAR can change how the rest is run.
    ["skip", /\/\*\+(?![^*]*(?:SET_VAR|RESOURCE_GROUP))[\w\s(),@.]*\*\//iy],
    [new SqlRefusal({ code: "sql.hint" }), /\/\*\+/y],
    BLOCK_COMMENT,
    ["skip", /(?:#|--(?![!-~\u0080-\uffff]))[^\n]*/y],
    HEX_STRING,
    ["literal", /b'[01]*'|\?/iy],
    QUOTED,
    NUMBER,
    WORD,
    ["word", sticky(String.raw`\d+(?![eE][+-]?\d)[_\p{L}]${NAME_PART}*`)],
    ["variable", sticky(String.raw`@@?\w[\w.]*(?!${NAME_PART})`)],
    SYMBOL,
  ],
  sqlite: [
    SPACE,
    BLOCK_COMMENT,
    ["skip", /--[^\n]*/y],
    HEX_STRING,
    QUOTED,
    ["quoted", /\[[^\]]*\]/y],
    NUMBER,
    WORD,
    // `$name(...)` is one token to SQLite, whatever stands in the brackets, so it matches nothing here.
    ["variable", sticky(String.raw`\?\d*|[$@:]\w+(?!${NAME_PART}|[(:])`)],
    SYMBOL,
  ],
};

/**
 * Splits text as the database itself would, and refuses whatever depends on its version or settings.
 * The parser serves many dialects, so it is shown these tokens and never the text.
 */
export function tokenize(sql: string, dialect: TokenDialect): Token[] {
  const tokens: Token[] = [];
  for (let position = 0; position < sql.length; ) {
    const [kind, text] = matchAt(sql, position, RULES[dialect]);
    position += text.length;
    if (kind instanceof SqlRefusal) throw kind;
    if (kind === "skip") continue;
    if (kind === "quoted" && dialect === "mysql") refuseEscapedQuote(text);
    const isKeyword = kind === "word" && /^\w+$/.test(text) && sql[position - text.length - 1] !== ".";
    tokens.push({ kind, text, key: isKeyword || kind === "symbol" ? text.toUpperCase() : undefined });
  }
  return tokens;
}

function matchAt(sql: string, position: number, rules: readonly Rule[]): [Rule[0], string] {
  for (const [kind, pattern] of rules) {
    pattern.lastIndex = position;
    const match = pattern.exec(sql);
    if (match) return [kind, match[0]];
  }
  const rest = sql.slice(position);
  throw new SqlRefusal({ code: /^(?:['"`]|\/\*)/.test(rest) ? "sql.unclosed" : "sql.unexpected", params: { rest } });
}

/** NO_BACKSLASH_ESCAPES and ANSI_QUOTES each change where such a string ends. */
function refuseEscapedQuote(text: string): void {
  if (text[0] !== "`" && text.replaceAll("\\\\", "").includes(`\\${text[0]}`)) {
    throw new SqlRefusal({ code: "sql.mysql_backslash" });
  }
}

/** The name that a word or a quoted token spells. */
export function unquote({ kind, text }: Token): string {
  if (kind !== "quoted") return text;
  const mark = text.charAt(0);
  return mark === "[" ? text.slice(1, -1) : text.slice(1, -1).replaceAll(mark + mark, mark);
}
