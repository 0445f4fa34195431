import { init, parse } from "@guanmingchiu/sqlparser-ts";
import { readIntrospection } from "./introspection.js";
import { notARead, notOneStatement, type Reader, SqlRefusal, showsSecrets, unparsable, words } from "./reading.js";
import { respell } from "./respell.js";
import { isSecretMysqlVariable } from "./secrets.js";
import { readTree } from "./statement-tree.js";
import { type Token, type TokenDialect, tokenize, unquote } from "./tokens.js";

const OPENERS = words("SELECT WITH VALUES TABLE ( EXPLAIN DESCRIBE DESC SHOW PRAGMA");

const CHAINING = words("OR AND");
/** Each operator of a chain is one level of the tree, and the parser's stack overflows at about 720. */
const LONGEST_CHAIN = 1000;

/** Reads MySQL or SQLite. */
export async function loadStatementReader(dialect: TokenDialect): Promise<Reader> {
  await init();
  return (sql) => {
    const tokens = onlyStatement(tokenize(sql, dialect));
    refuseReservedWords(tokens, dialect);
    refuseLongChain(tokens);
    const reading = readIntrospection(tokens, dialect) ?? readTree(parseTokens(tokens, dialect), dialect);
    if (tokens.some(({ text }) => text.startsWith("@@"))) {
      // The name may be a token of its own, as in @@global.`name`.
      const secret = tokens.map(unquote).find(isSecretMysqlVariable);
      if (secret) throw showsSecrets(secret);
      reading.survey = { code: "sql.system_variable" };
    }
    return reading;
  };
}

function onlyStatement(tokens: Token[]): Token[] {
  const starts = tokens.filter((token, index) => token.key !== ";" && (index === 0 || tokens[index - 1]?.key === ";"));
  const [first] = starts;
  if (!first || starts.length > 1) throw notOneStatement(starts.length);
  if (first.kind === "word" && !OPENERS.has(first.key ?? "")) throw notARead(first.key ?? first.text);
  return tokens.filter(({ key }) => key !== ";");
}

/** The parser takes a reserved word for a name where it knows no better, so these never reach it. */
function refuseReservedWords(tokens: readonly Token[], dialect: TokenDialect): void {
  tokens.forEach(({ key, text }, index) => {
    const before = tokens[index - 1]?.key;
    const after = tokens[index + 1]?.key;
    if (key === "FOR" && (after === "UPDATE" || after === "SHARE")) throw new SqlRefusal({ code: "sql.lock" });
    if (key === "UPDATE" || key === "DELETE" || (key === "INSERT" && after !== "(")) throw notARead(key);
    if (key === "INTO") throw before === "REPLACE" ? notARead(before) : new SqlRefusal({ code: "sql.into" });
    if (key === ":=") throw new SqlRefusal({ code: "sql.assignment" });
    if (dialect !== "mysql") return;
    if (key === "LOCK") throw new SqlRefusal({ code: "sql.lock" });
    if (key === "PROCEDURE" && tokens[0]?.key !== "SHOW") throw notARead(key);
    const isNextValue = key === "VALUE" && before === "NEXT" && after === "FOR";
    if (isNextValue || (before === "." && /^\W?nextval\W?$/i.test(text)))
      throw new SqlRefusal({ code: "sql.sequence" });
  });
}

/** Such a statement would break the parser, and starting another takes far longer than reading any. */
function refuseLongChain(tokens: readonly Token[]): void {
  // For each open bracket, how often each operator has come since the expression began.
  const open = [new Map<string, number>()];
  for (const { key = "" } of tokens) {
    const counts = open.at(-1);
    if (key === "(") open.push(new Map());
    else if (key === ")") open.pop();
    else if (counts && CHAINING.has(key)) {
      const count = (counts.get(key) ?? 0) + 1;
      if (count > LONGEST_CHAIN) throw new SqlRefusal({ code: "sql.too_complex" });
      counts.set(key, count);
      if (key === "OR") counts.delete("AND");
    } else if (key === "," || key === "WHEN" || key === "SELECT") counts?.clear();
  }
}

function parseTokens(tokens: readonly Token[], dialect: TokenDialect): unknown {
  let statements: unknown[];
  try {
    // The parser stops without a word at a stray END. Finding a second statement proves that it read all of the first.
    statements = parse(`${respell(tokens, dialect)} ; COMMIT`, dialect);
  } catch (error) {
    // Any other error is a trap, after which the parser must be replaced. Positions refer to the respelt text.
    const detail = /^sql parser error: (.*?)(?: at Line: \d+, Column: \d+)?$/s.exec((error as Error).message)?.[1];
    throw detail === undefined ? error : unparsable(detail.replace(/found: ;$/, "found the end"));
  }
  if (statements.length !== 2) throw new SqlRefusal({ code: "sql.stray_end" });
  return statements[0];
}
