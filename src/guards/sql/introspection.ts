import { foldAscii, type Name, notARead, type Reading, SqlRefusal, showsSecrets, words } from "./reading.js";
import { startsSecretMysqlVariable } from "./secrets.js";
import { type Token, type TokenDialect, unquote } from "./tokens.js";

const TABLE_PRAGMAS = words("table_info table_xinfo index_list foreign_key_list");
const SCHEMA_PRAGMAS = words("table_list index_info index_xinfo database_list collation_list function_list");

/** Pragmas that only describe the schema, whatever their argument. */
export const READ_PRAGMAS: ReadonlySet<string> = new Set([...TABLE_PRAGMAS, ...SCHEMA_PRAGMAS]);

/** These show password hashes, or the text of other sessions' statements. */
const SECRET_SHOW = /^(?:CREATE (?:USER|SERVER)|GRANTS|(?:FULL )?PROCESSLIST|BINLOG|RELAYLOG|ENGINE|EXPLAIN|ANALYZE) /;

/** Reads the statements that describe a database, where the parser skips tokens or gives up. */
export function readIntrospection(tokens: readonly Token[], dialect: TokenDialect): Reading | undefined {
  const first = tokens[0]?.key;
  if (first === "PRAGMA" && dialect === "sqlite") return readPragma(tokens.slice(1));
  if (first === "SHOW" && dialect === "mysql") return readShow(tokens.slice(1));
  return undefined;
}

/** `[schema.]name`, then perhaps `(argument)` or `= argument`. */
function readPragma(tokens: readonly Token[]): Reading {
  const [name, rest] = takeName(tokens);
  const pragma = foldAscii(name.at(-1) ?? "");
  if (!READ_PRAGMAS.has(pragma)) throw notARead(`PRAGMA ${pragma}`);
  const [open, argument, close, extra] = rest;
  const isWhole = open?.key === "(" ? close?.key === ")" && !extra : open?.key === "=" && !close;
  if (!TABLE_PRAGMAS.has(pragma) || !argument || !isWhole) return survey(`PRAGMA ${pragma}`);
  return { tables: [[...name.slice(0, -1), unquote(argument)].map(foldAscii)], functions: [] };
}

/** Every SHOW only reads. A call or a subquery in its WHERE might not, and either needs brackets. */
function readShow(tokens: readonly Token[]): Reading {
  if (tokens.some(({ key }) => key === "(")) throw new SqlRefusal({ code: "sql.show_brackets" });
  const keys = tokens.slice(0, 4).map(({ key }) => `${key} `);
  const secret = SECRET_SHOW.exec(keys.join(""));
  if (secret) throw showsSecrets(`SHOW ${secret[0].trim()}`);
  if (/^(?:(?:GLOBAL|SESSION|LOCAL) )?VARIABLES /.test(keys.join(""))) refuseSecretVariables(tokens);
  const opening = /^(?:CREATE (?:TABLE|VIEW)|(?:FULL )?(?:COLUMNS|FIELDS|INDEX|INDEXES|KEYS) (?:FROM|IN)) /;
  const length = opening.exec(keys.join(""))?.[0].trim().split(" ").length;
  if (length === undefined) return survey("SHOW");
  const [name, rest] = takeName(tokens.slice(length));
  const [database, tail] = rest[0]?.key === "FROM" || rest[0]?.key === "IN" ? takeName(rest.slice(1)) : [[], rest];
  if (name.length === 0 || (tail[0] && tail[0].key !== "LIKE" && tail[0].key !== "WHERE")) return survey("SHOW");
  return { tables: [[...database, ...name]], functions: [] };
}

function refuseSecretVariables(tokens: readonly Token[]): void {
  const [like, pattern, extra] = tokens.slice(tokens.findIndex(({ key }) => key === "VARIABLES") + 1);
  const text = like?.key === "LIKE" && pattern && !extra ? unquote(pattern) : "";
  // Only the letters before the first wildcard are certain, and LIKE may take an accented letter for a plain one.
  if (startsSecretMysqlVariable(/^[a-z\d]*/i.exec(text)?.[0] ?? "")) {
    throw new SqlRefusal({ code: "sql.secret_variables" });
  }
}

function takeName(tokens: readonly Token[]): [name: Name, rest: readonly Token[]] {
  const [first, dot, second] = tokens;
  if (!first || first.kind === "symbol") return [[], tokens];
  if (dot?.key === "." && second) return [[unquote(first), unquote(second)], tokens.slice(3)];
  return [[unquote(first)], tokens.slice(1)];
}

function survey(construct: string): Reading {
  return { tables: [], functions: [], survey: { code: "sql.survey", params: { construct } } };
}
