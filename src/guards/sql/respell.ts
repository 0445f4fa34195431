import { words } from "./reading.js";
import type { Token, TokenDialect } from "./tokens.js";

type Equivalent = readonly [keys: readonly string[], text: string];

const COMPOUND_UNITS = words(`
  YEAR_MONTH DAY_HOUR DAY_MINUTE DAY_SECOND DAY_MICROSECOND HOUR_MINUTE HOUR_SECOND HOUR_MICROSECOND MINUTE_SECOND
  MINUTE_MICROSECOND SECOND_MICROSECOND`);

/** Forms that the parser lacks, each with one that it knows and that touches the same tables and functions. */
const EQUIVALENTS: Record<TokenDialect, readonly Equivalent[]> = {
  mysql: [
    [["TABLE"], "SELECT * FROM"],
    [["WITH", "ROLLUP"], ""],
    [["MOD", "("], "MOD ("],
    [["MOD"], "%"],
    [["!"], "-"],
    ...[...COMPOUND_UNITS].map((unit): Equivalent => [[unit], "DAY"]),
  ],
  sqlite: [
    [["AS", "MATERIALIZED", "("], "AS ("],
    [["AS", "NOT", "MATERIALIZED", "("], "AS ("],
    [["NOT", "GLOB"], "NOT LIKE"],
    [["AS", "DOUBLE", "PRECISION"], "AS REAL"],
  ],
};

/** The keywords of SQLite's SELECT and EXPLAIN. To SQLite any other word is a name, even INTERVAL or XOR. */
const SQLITE_KEYWORDS = words(`
  ALL AND AS ASC BETWEEN BY CASE CAST COLLATE CROSS CURRENT CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP DESC DISTINCT
  ELSE END ESCAPE EXCEPT EXISTS EXPLAIN FILTER FIRST FOLLOWING FROM FULL GLOB GROUP GROUPS HAVING IN INDEXED INNER
  INTERSECT IS ISNULL JOIN LAST LEFT LIKE LIMIT MATCH NATURAL NOT NOTNULL NULL NULLS OFFSET ON OR ORDER OUTER OVER
  PARTITION PLAN PRECEDING QUERY RANGE RECURSIVE REGEXP RIGHT ROW ROWS SELECT THEN UNBOUNDED UNION USING VALUES WHEN
  WHERE WINDOW WITH`);

/** Keywords of other databases, which to MySQL are names. */
const FOREIGN_TO_MYSQL = words(
  "TOP PRIOR SAMPLE SETTINGS PREWHERE SORT CLUSTER DISTRIBUTE CONNECT MINUS PIVOT UNPIVOT",
);

/** The tokens as text that the parser can split in only one way: no comments, and a space after each token. */
export function respell(tokens: readonly Token[], dialect: TokenDialect): string {
  const parts: string[] = [];
  for (let index = 0; index < tokens.length; ) {
    const match = EQUIVALENTS[dialect].find(([keys]) => keys.every((key, ahead) => tokens[index + ahead]?.key === key));
    parts.push(match?.[1] ?? spell(tokens[index] as Token, tokens[index + 1], dialect));
    index += match?.[0].length ?? 1;
  }
  return parts.join(" ");
}

function spell({ kind, text, key = "" }: Token, next: Token | undefined, dialect: TokenDialect): string {
  if (kind === "variable") return "?";
  if (kind !== "word") return text;
  if (dialect === "sqlite") return SQLITE_KEYWORDS.has(key) ? text : `\`${text}\``;
  // A character set before a string, as in N'...' or _utf8mb4'...'.
  if (/^(?:N|_UTF8\w*|_BINARY|_LATIN1)$/.test(key) && next?.text.startsWith("'")) return "BINARY";
  return /^[A-Z_]/.test(key) && !FOREIGN_TO_MYSQL.has(key) ? text : `\`${text}\``;
}
