import pg from "pg";
import { messageOf } from "../model/errors.js";
import { migrateFrom, requireKnownVersion, SCHEMA_VERSION } from "./migrations.js";
import { textArray } from "./postgres-array.js";
import { connectionFor } from "./postgres-connection.js";
import { listenForChanges } from "./postgres-listener.js";
import { Pools } from "./postgres-pools.js";
import { ENTRY_COLUMNS, ENTRY_FIELDS, ERASE, RESTORE_HEAD, type Select, sharedReads, UPSERT_ROW } from "./queries.js";
import {
  type Changes,
  type CommitOptions,
  LOCK_TIMEOUT_MS,
  type LockedStore,
  type Store,
  type StoreReader,
} from "./store.js";

const CHANNEL = "sallyport_log";
const MIGRATION_LOCK = 0x53616c6c;
const QUERY_TIMEOUT_MS = 30_000;
const NOW = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint AS now";
const FROZEN_AFTER_MS = 2 * LOCK_TIMEOUT_MS;

// Two limits free the head when a replica freezes while holding it. The server is not idle while it waits to send an
// answer, so that takes the TCP limit, which needs PostgreSQL 12 and Linux: elsewhere each use is logged.
// The clock is read once the lock is held.
const LOCK_HEAD = `
  BEGIN ISOLATION LEVEL READ COMMITTED;
  SET LOCAL lock_timeout = ${LOCK_TIMEOUT_MS};
  SET LOCAL idle_in_transaction_session_timeout = ${FROZEN_AFTER_MS};
  SELECT checkpoint FROM log_head FOR UPDATE;
  SELECT ${NOW}, (SELECT version FROM sallyport_schema),
    CASE WHEN version() LIKE '%linux%' AND current_setting('tcp_user_timeout', true) IS NOT NULL
      THEN set_config('tcp_user_timeout', '${FROZEN_AFTER_MS}', true) END,
    CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`;

/** Every other field is text. */
const COLUMN_TYPES: Partial<Record<string, string>> = {
  seq: "bigint",
  time: "bigint",
  dueAt: "bigint",
  hashes: "bytea",
};

// One statement for the whole batch, so that it costs one round trip.
const WRITE = `
  WITH put AS (
    INSERT INTO working_rows (kind, key, due_at, listed_in, session, value)
    SELECT * FROM unnest($2::text[], $3::text[], $4::bigint[], $5::text[], $6::text[], $7::text[]) ${UPSERT_ROW}
  ), deleted AS (
    DELETE FROM working_rows USING unnest($8::text[], $9::text[]) AS gone (kind, key)
    WHERE working_rows.kind = gone.kind COLLATE "C" AND working_rows.key = gone.key COLLATE "C"
  ), appended AS (
    INSERT INTO log_entries (${Object.values(ENTRY_COLUMNS)})
    SELECT * FROM unnest(${ENTRY_FIELDS.map((field, index) => `$${index + 10}::${COLUMN_TYPES[field] ?? "text"}[]`)})
  )
  UPDATE log_head SET checkpoint = $1 WHERE $1::text IS NOT NULL RETURNING pg_notify('${CHANNEL}', '')`;

const ROWS = `
  SELECT (SELECT value FROM working_rows WHERE kind = wanted.kind COLLATE "C" AND key = wanted.key COLLATE "C")
  FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS wanted (kind, key, position) ORDER BY position`;

// One key at a time, as above: a plan is kept, and one made for a list while the log was short would read all of it.
const hashesOf = (wanted: string): string =>
  `SELECT seq, (SELECT hashes FROM log_entries WHERE seq = wanted.seq) FROM (${wanted}) AS wanted (seq)`;

const HASHES = hashesOf("SELECT unnest($1::bigint[])");

/** A writer that is further behind than this asks for the hashes that it lacks. */
const MOST_ENTRIES_AHEAD = 1024;
const HASHES_SINCE = hashesOf(`
  SELECT unnest($1::bigint[] || ARRAY(SELECT generate_series($2::bigint + 1, least(last, $2 + ${MOST_ENTRIES_AHEAD}))))
  FROM (SELECT max(seq) AS last FROM log_entries) AS extent WHERE last > $2`);

type Query = (text: string, values: unknown[], name?: string) => Promise<pg.QueryResultRow[]>;

const types: pg.CustomTypesConfig = {
  getTypeParser: ((id: number, format?: "text") =>
    id === pg.types.builtins.INT8 ? Number : pg.types.getTypeParser(id, format)) as typeof pg.types.getTypeParser,
};

/** Opens a PostgreSQL store, which any number of replicas may share. */
export async function openPostgres(url: string): Promise<Store> {
  const { servers, address } = connectionFor(url);
  const pools = new Pools(servers, {
    application_name: "sallyport",
    connectionTimeoutMillis: LOCK_TIMEOUT_MS,
    query_timeout: QUERY_TIMEOUT_MS,
    keepAlive: true,
    allowExitOnIdle: true,
    // Statements are sent without waiting for the answer to the one before.
    pipeline: true,
    types,
  });
  try {
    await pools.write(migrate);
  } catch (error) {
    await pools.close();
    throw error;
  }

  // A named statement is planned once, but it belongs to a session.
  const queryOn =
    (client: pg.PoolClient): Query =>
    async (text, values, name) =>
      (await client.query({ text, values, name: pools.ownsSession(client) ? name : undefined })).rows;
  const read: Query = (...statement) => pools.read((client) => queryOn(client)(...statement));

  return {
    ...readerOn(read),
    address,
    isFile: false,
    now: async () => (await read(`SELECT ${NOW}`, []))[0]?.now,

    // Two round trips, and the lock is held for one: lock and read, then write and commit.
    commit: (prepare, how = {}) =>
      pools.write(async (client) => {
        const { replacesLog, clearsRows } = how;
        const query = queryOn(client);
        if (replacesLog) await client.query(RESTORE_HEAD);
        const changes = await prepare(await lockAndRead(client, query, how));
        const { entries, puts, deletes, checkpoint, erasures = [] } = changes;
        if (replacesLog) await client.query("TRUNCATE log_entries");
        if (clearsRows) await client.query("TRUNCATE working_rows");
        if (erasures.length > 0) await client.query(`${ERASE} = ANY ($1::bigint[])`, [erasures]);
        const hasChanges = checkpoint !== undefined || entries.length + puts.length + deletes.length > 0;
        const written = hasChanges && query(WRITE, writeParameters(changes), "write");
        // A statement that the driver fails to send aborts nothing, and what was removed above must not be committed alone.
        if (replacesLog || clearsRows || erasures.length > 0) await written;
        const [, { command }] = await Promise.all([written, client.query("COMMIT")]);
        // After a failed statement PostgreSQL answers COMMIT with a rollback, and no error.
        if (command !== "COMMIT") throw new Error("the transaction was rolled back");
      }),

    async purge({ vacuum }) {
      const elsewhere = "its write-ahead log, replicas and backups keep copies until they expire.";
      if (!vacuum) return `PostgreSQL keeps the old rows in its files until VACUUM FULL (--vacuum), and ${elsewhere}`;
      const client = new pg.Client({ ...pools.settings, query_timeout: undefined });
      // A role that may not vacuum a table is only warned.
      let warning: string | undefined;
      client.on("notice", ({ message }) => (warning ??= message)).on("error", () => {});
      try {
        await client.connect();
        await client.query("VACUUM FULL log_entries, working_rows");
      } catch (error) {
        // The erasure itself has been committed, so this is only a warning.
        warning = messageOf(error);
      } finally {
        await client.end();
      }
      return `PostgreSQL ${warning ? `did not rewrite its tables (${warning}), and` : "has rewritten its tables, but"} ${elsewhere}`;
    },

    watch: (listener) => listenForChanges(pools, CHANNEL, listener),
    close: () => pools.close(),
  };
}

async function lockHead(client: pg.PoolClient): Promise<Pick<LockedStore, "checkpoint" | "now">> {
  const results = (await client.query(LOCK_HEAD)) as unknown as pg.QueryResult[];
  const [head, clock] = results.slice(-2).map((result) => result.rows[0]);
  if (!head) throw new Error("the log's head row is missing");
  requireKnownVersion(clock.version);
  return { checkpoint: head.checkpoint, now: clock.now };
}

/** The server runs the statements in order, each on a new snapshot, so the reads see all that was committed before the lock. */
async function lockAndRead(client: pg.PoolClient, query: Query, how: CommitOptions): Promise<LockedStore> {
  const reader = readerOn(query);
  const edge = how.knownEdge?.() ?? [];
  const sent = [
    lockHead(client),
    how.reads?.length ? reader.rows(how.reads) : [],
    edge.length > 0 ? query(HASHES_SINCE, [edge, edge.at(-1)], "hashes-since") : [],
  ] satisfies [unknown, unknown, unknown];
  // The first to fail says why, and those behind it only that it did. Once all have ended, `all` throws the first.
  await Promise.allSettled(sent);
  const [head, valuesRead, hashRows] = await Promise.all(sent);
  const atHand = hashesBySeq(hashRows);
  return {
    ...reader,
    ...head,
    valuesRead,
    hashes: async (seqs) => (seqs.every((seq) => atHand.has(seq)) ? atHand : reader.hashes(seqs)),
  };
}

function hashesBySeq(rows: pg.QueryResultRow[]): Map<number, Uint8Array> {
  return new Map(rows.filter(({ hashes }) => hashes !== null).map(({ seq, hashes }) => [seq, hashes]));
}

async function migrate(client: pg.PoolClient): Promise<void> {
  await client.query(`BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(${MIGRATION_LOCK})`);
  const [{ found }] = (await client.query("SELECT to_regclass('sallyport_schema') AS found")).rows;
  if (!found) {
    await client.query(
      "CREATE TABLE sallyport_schema (version INTEGER NOT NULL); INSERT INTO sallyport_schema VALUES (0)",
    );
  }
  const [{ version }] = (await client.query("SELECT version FROM sallyport_schema")).rows;
  // Waits for a batch that another gateway is writing, and keeps the next one out until the new version shows.
  if (version > 0 && version < SCHEMA_VERSION) await client.query("SELECT FROM log_head FOR UPDATE");
  const query = selectOn(async (text, values) => (await client.query(text, values)).rows);
  await migrateFrom(version, { dialect: "postgres", exec: (sql) => client.query(sql), query });
  if (version < SCHEMA_VERSION) await client.query("UPDATE sallyport_schema SET version = $1", [SCHEMA_VERSION]);
  await client.query("COMMIT");
}

function selectOn(query: Query): Select {
  return (sql, parameters) => {
    let position = 0;
    const numbered = sql.replaceAll("?", () => `$${++position}`);
    return query(numbered, parameters) as never;
  };
}

function readerOn(query: Query): StoreReader {
  return {
    ...sharedReads(selectOn(query), "postgres"),
    async rows(ids) {
      const found = await query(ROWS, [ids.map((id) => id.table), ids.map((id) => id.key)], "rows");
      return found.map((row) => row.value ?? undefined);
    },
    hashes: async (seqs) => hashesBySeq(await query(HASHES, [seqs], "hashes")),
  };
}

function writeParameters({ entries, checkpoint, puts, deletes }: Changes): unknown[] {
  return [
    checkpoint ?? null,
    ...columnsOf(puts, ["table", "key", "dueAt", "listedIn", "session", "value"]),
    ...columnsOf(deletes, ["table", "key"]),
    ...columnsOf(entries, ENTRY_FIELDS),
  ];
}

function columnsOf<Row>(rows: readonly Row[], fields: readonly (keyof Row & string)[]): unknown[] {
  return fields.map((field) => {
    const values = rows.map((row) => row[field] ?? null);
    return COLUMN_TYPES[field] ? values : textArray(values as (string | null)[]);
  });
}
