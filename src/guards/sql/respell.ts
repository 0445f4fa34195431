import type { Token, TokenDialect } from "./tokens.js";

/** Forms that the parser lacks, each with one that it knows and that touches the same tables and functions. */
const EQUIVALENTS: Record<TokenDialect, readonly (readonly [keys: string[], text: string])[]> = {
  mysql: [
    [["CREATE", "TABLE"], "CREATE TABLE"],
    [["TABLE"], "SELECT * FROM"],
    [["WITH", "ROLLUP"], ""],
  ],
  sqlite: [
    [["AS", "MATERIALIZED", "("], "AS ("],
    [["AS", "NOT", "MATERIALIZED", "("], "AS ("],
  ],
};

/** The tokens as text that the parser can split in only one way: no comments, and a space after each token. */
export function respell(tokens: readonly Token[], dialect: TokenDialect): string {
  const parts: string[] = [];
  for (let index = 0; index < tokens.length; ) {
    const match = EQUIVALENTS[dialect].find(([keys]) => keys.every((key, ahead) => tokens[index + ahead]?.key === key));
    parts.push(match?.[1] ?? spell(tokens[index] as Token, tokens[index + 1]));
    index += match?.[0].length ?? 1;
  }
  return parts.join(" ");
}

function spell({ kind, text, key }: Token, next: Token | undefined): string {
  if (kind === "variable") return "?";
  if (kind !== "word") return text;
  // A character set before a string, as in N'...' or _utf8mb4'...'.
  if (/^(?:N|_UTF8\w*|_BINARY|_LATIN1)$/.test(key ?? "") && next?.text.startsWith("'")) return "BINARY";
  return /^[A-Z_]/.test(key ?? "") ? text : `\`${text}\``;
}
