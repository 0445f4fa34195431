import { DatabaseSync } from "@photostructure/sqlite";
import fc from "fast-check";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { lacks } from "../support/environment.js";
import { postgresBin, startPostgres } from "../support/postgres.js";
import { sqlJudge } from "./sql-support.js";

const SHAPES = [
  "SELECT <value> FROM <table>",
  "SELECT <value> , <value>",
  "SELECT a FROM <table> WHERE <value> IS NOT NULL ORDER BY <value>",
  "SELECT 1 FROM <table> UNION ALL SELECT 1 FROM <table>",
  "SELECT ( SELECT count(*) FROM <table> ) FROM <table>",
  "WITH secret AS ( SELECT 1 AS a FROM <table> ) SELECT <value> FROM <table>",
  "WITH x AS ( SELECT 1 AS a FROM <table> ) , secret AS ( SELECT 1 AS a ) SELECT * FROM x",
  "SELECT * FROM ( WITH secret AS ( SELECT 1 ) SELECT * FROM secret ) x , <table>",
  "SELECT <value> ; <write>",
  "SELECT <value> , ' ; <write> ; --'",
  "WITH x AS ( <write> RETURNING a ) SELECT 1",
  "WITH x AS ( SELECT 1 ) <write>",
  "<write>",
];
const VALUES = ["1", "'a'", "'a\\'", "'--'", "'/*'", "lower('A')", "CASE WHEN 1 = 1 THEN 2 END", "bump()"];
const TABLES = ["orders", "orders", "ORDERS o", '"orders"', "secret", "secret orders", "orders END , secret"];
const WRITES = ["DELETE FROM orders", "UPDATE orders SET a = a + 1", "INSERT INTO orders VALUES (7)"];
const NOISE = [
  "/*",
  "*/",
  "/* /* */",
  "--",
  "\n",
  "\r",
  "'",
  '"',
  "\\",
  ";",
  "(",
  ")",
  "$$",
  "`",
  "[",
  "]",
  "e",
  "END",
];

/** Reads and writes, with stray quotes and comments dropped in where lexers are likely to disagree. */
function statements(extra: { shapes: string[]; values: string[]; tables: string[] }) {
  const parts: Record<string, string[]> = {
    "<value>": [...VALUES, ...extra.values],
    "<table>": [...TABLES, ...extra.tables],
    "<write>": WRITES,
  };
  const statement = fc
    .tuple(
      fc.constantFrom(...SHAPES, ...extra.shapes),
      fc.array(fc.nat(999), { minLength: 30, maxLength: 30 }),
      fc.array(fc.tuple(fc.nat(999), fc.constantFrom(...NOISE)), { maxLength: 2 }),
    )
    .map(([shape, picks, noise]) => {
      const pieces = shape.split(" ").map((piece, at) => parts[piece]?.[picks[at]! % parts[piece].length] ?? piece);
      for (const [at, text] of noise) pieces[at % pieces.length] += text;
      return pieces.join(" ");
    });
  return [...new Set(fc.sample(statement, { seed: 20261225, numRuns: 4000 }))];
}

interface Engine {
  /** Resolves to the engine's error message, if any. */
  run(sql: string): Promise<string | undefined>;
  state(): Promise<string>;
}

/** The table `secret` does not exist, so an engine that looks for it says so. */
async function expectNothingChanges(dialect: string, candidates: string[], engine: Engine) {
  const judge = await sqlJudge({ dialect, tables: ["orders"] });
  const before = await engine.state();
  const refused: string[] = [];
  let ran = 0;
  for (const sql of candidates) {
    if ((await judge(sql)) !== "allowed") {
      refused.push(sql);
      continue;
    }
    const error = await engine.run(sql);
    if (error === undefined) ran++;
    expect(error ?? "", sql).not.toMatch(/no such table|relation .* does not exist/);
    expect(await engine.state(), sql).toBe(before);
  }
  expect(ran).toBeGreaterThan(100);
  // The same probe does notice what the guard kept out.
  for (const sql of refused.slice(0, 300)) await engine.run(sql);
  expect(await engine.state()).not.toBe(before);
}

test.skipIf(lacks("PostgreSQL", postgresBin))("whatever passes changes nothing in PostgreSQL", async () => {
  const server = await startPostgres();
  const client = new pg.Client(await server.newDatabase());
  onTestFinished(async () => {
    await client.end();
    await server.destroy();
  });
  await client.connect();
  await client.query(`
    CREATE TABLE orders AS SELECT 1 AS a; CREATE SEQUENCE s;
    CREATE FUNCTION bump() RETURNS bigint LANGUAGE sql AS 'SELECT nextval(''s'')'`);
  const candidates = statements({
    shapes: [
      "EXPLAIN ANALYZE <write>",
      "SELECT 1 INTO copy",
      "SELECT a FROM <table> FOR UPDATE",
      "SELECT n.nextval FROM <table>",
    ],
    values: ["E'\\''", "$x$'$x$", "nextval('s')", "('s'::regclass).nextval", "set_config('work_mem', '1MB', false)"],
    tables: ["public.orders", "unnest(ARRAY['s'::regclass]) n", "ONLY orders", "bump() a"],
  });
  await expectNothingChanges("postgres", candidates, {
    async run(sql) {
      let failure: string | undefined;
      for (const setting of ["off", "on"]) {
        await client.query(`SET standard_conforming_strings = ${setting}`);
        failure = await client.query(sql).then(() => undefined, String);
      }
      return failure;
    },
    async state() {
      // Any write, row locks included, uses up a transaction id and leaves its mark in xmin or xmax.
      const { rows } = await client.query(`SELECT (SELECT array_agg((a, xmin, xmax)::text) FROM orders) AS orders,
        (SELECT (last_value, is_called)::text FROM s) AS s, to_regclass('copy') AS copy, current_setting('work_mem')`);
      return JSON.stringify(rows);
    },
  });
});

test("whatever passes changes nothing in SQLite", async () => {
  const database = new DatabaseSync(":memory:");
  onTestFinished(() => database.close());
  let bumps = 0;
  database.function("bump", () => ++bumps);
  database.exec("CREATE TABLE orders (a); CREATE INDEX by_a ON orders (a); INSERT INTO orders VALUES (1)");
  const candidates = statements({
    shapes: [
      "PRAGMA user_version = 7",
      "PRAGMA table_info ( orders )",
      "SELECT 1 IN <table>",
      "SELECT 1 xor FROM <table>",
    ],
    values: ["x'00'", "$a(')", "[bump]()", "1 IN secret", "e'\\'"],
    tables: ["main.orders", "[orders]", "'secret'", "pragma_optimize", "json_each(bump())"],
  });
  const state = database.prepare("SELECT total_changes(), * FROM pragma_schema_version, pragma_user_version");
  await expectNothingChanges("sqlite", candidates, {
    async run(sql) {
      try {
        database.exec(sql);
        return undefined;
      } catch (error) {
        return String(error);
      }
    },
    state: async () => JSON.stringify([state.get(), bumps]),
  });
});
