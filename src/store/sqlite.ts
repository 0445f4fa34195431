import { existsSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { DatabaseSync, type DatabaseSyncInstance, type StatementSyncInstance } from "@photostructure/sqlite";
import { messageOf } from "../model/errors.js";
import { watchForLoss } from "./lost-files.js";
import { migrateFrom, requireKnownVersion, SCHEMA_VERSION } from "./migrations.js";
import { keepOutOfGit, makePrivateFolder } from "./private-folder.js";
import {
  ENTRY_COLUMNS,
  ENTRY_FIELDS,
  ERASE,
  type Parameter,
  RESTORE_HEAD,
  sharedReads,
  UPSERT_ROW,
} from "./queries.js";
import { type Changes, LOCK_TIMEOUT_MS, type Store, type StoreReader } from "./store.js";

const POLL_MS = 20;
/** A file of this size is rewritten well within the time that a call waits for the lock. */
const QUICK_VACUUM_BYTES = 32 * 2 ** 20;
const INSERT_ENTRY = `INSERT INTO log_entries (${Object.values(ENTRY_COLUMNS)}) VALUES (${ENTRY_FIELDS.map(() => "?")})`;
const PUT_ROW = `INSERT INTO working_rows (kind, key, due_at, listed_in, session, value) VALUES (?, ?, ?, ?, ?, ?) ${UPSERT_ROW}`;

/** A statement costs more than a row does, so each handles up to this many. */
const GROUP = 16;

function forEachSize(sqlFor: (places: number[]) => string): string[] {
  return Array.from({ length: GROUP + 1 }, (_, size) => sqlFor([...Array(size).keys()]));
}

const READ_ROWS = forEachSize(
  (places) => `SELECT ${places.map(() => "(SELECT value FROM working_rows WHERE kind = ? AND key = ?)")}`,
);

function inGroups<Item>(items: readonly Item[]): Item[][] {
  const groups: Item[][] = [];
  for (let start = 0; start < items.length; start += GROUP) groups.push(items.slice(start, start + GROUP));
  return groups;
}

/** Opens the SQLite file at `path`, or `:memory:`. Any number of processes on one machine may share a file. */
export async function openSqlite(path: string): Promise<Store> {
  const isFile = path !== ":memory:";
  if (isFile) createForOwner(path);
  // The driver waits by blocking the thread, so it waits briefly and `whenUnlocked` does the rest.
  const database = new DatabaseSync(path, { timeout: 5 });
  try {
    await prepareSchema(database);
  } catch (error) {
    database.close();
    throw error;
  }
  const real = isFile ? realpathSync(path) : path;
  const lostFiles = isFile ? watchForLoss([real, `${real}-wal`, `${real}-shm`]) : (): string[] => [];

  /** Moves the WAL's records into the file. That also saves those of a deleted WAL, which is still open here. */
  function foldWal(): void {
    // Where a file has been replaced, another process may have written since, and these records are out of date.
    if (lostFiles().some((file) => file === real || existsSync(file))) return;
    try {
      database.exec("PRAGMA wal_checkpoint(TRUNCATE)");
    } catch {
      // They stay in the WAL, where the next opening finds them.
    }
  }

  const statements = new Map<string, StatementSyncInstance>();
  function statement(sql: string, rowsAs: "objects" | "arrays" = "objects"): StatementSyncInstance {
    let prepared = statements.get(sql);
    if (!prepared) {
      prepared = database.prepare(sql);
      prepared.setReturnArrays(rowsAs === "arrays");
      statements.set(sql, prepared);
    }
    return prepared;
  }

  const reader: StoreReader = {
    ...sharedReads(async (sql: string, parameters: Parameter[]) => statement(sql).all(...parameters), "sqlite"),
    async rows(ids) {
      const values: (string | undefined)[] = [];
      for (const some of inGroups(ids)) {
        const parameters: string[] = [];
        for (const { table, key } of some) parameters.push(table, key);
        const [found] = statement(READ_ROWS[some.length] as string, "arrays").all(...parameters);
        for (const value of found) values.push(value ?? undefined);
      }
      return values;
    },
    async hashes(seqs) {
      const select = statement("SELECT seq, hashes FROM log_entries WHERE seq = ?");
      return new Map(seqs.flatMap((seq) => select.all(seq)).map((row) => [row.seq, row.hashes]));
    },
  };

  function write({ entries, checkpoint, puts, deletes, erasures = [] }: Changes): void {
    // First, so that what is added takes the pages that this frees, and each is written once.
    for (const { table, key } of deletes)
      statement("DELETE FROM working_rows WHERE kind = ? AND key = ?").run(table, key);
    for (const seq of erasures) statement(`${ERASE} = ?`).run(seq);
    for (const row of entries) statement(INSERT_ENTRY).run(...ENTRY_FIELDS.map((field) => row[field]));
    for (const { table, key, dueAt, listedIn, session, value } of puts) {
      statement(PUT_ROW).run(table, key, dueAt ?? null, listedIn ?? null, session ?? null, value);
    }
    if (checkpoint !== undefined) statement("UPDATE log_head SET checkpoint = ?").run(checkpoint);
  }

  return {
    ...reader,
    address: path,
    isFile,
    now: async () => Date.now(),

    async commit(prepare, { replacesLog, reads = [] } = {}) {
      // SQLite would go on writing to a file that nobody can find any more.
      const [lost] = lostFiles();
      if (lost) {
        foldWal();
        throw new Error(`${lost} was removed or replaced while it was open. Stop every gateway, then start them again`);
      }
      await whenUnlocked(() => database.exec("BEGIN IMMEDIATE"));
      try {
        if (replacesLog) database.exec(RESTORE_HEAD);
        const [head] = statement("SELECT checkpoint FROM log_head").all();
        if (!head) throw new Error("the log's head row is missing");
        requireKnownVersion(statement("PRAGMA user_version").all()[0].user_version);
        const valuesRead = await reader.rows(reads);
        const changes = await prepare({ ...reader, checkpoint: head.checkpoint, now: Date.now(), valuesRead });
        if (replacesLog) database.exec("DELETE FROM log_entries");
        write(changes);
        database.exec("COMMIT");
      } catch (error) {
        // A statement that failed keeps its error until it is reset, which the driver does not always do.
        statements.clear();
        if (database.isTransaction) database.exec("ROLLBACK");
        throw error;
      }
    },

    purge: async ({ vacuum }) => (isFile ? purgeFile(path, vacuum) : undefined),

    watch(listener) {
      const timer = setInterval(listener, POLL_MS).unref();
      return () => clearInterval(timer);
    },

    async close() {
      if (!database.isOpen) return;
      // The driver only lets go once its statements are garbage, and until then the file alone would lack records.
      statements.clear();
      foldWal();
      database.close();
    },
  };
}

/**
 * `secure_delete` misses the odd copy left behind when rows move between pages, and only a rewrite removes those.
 * It takes a connection of its own, since the store's may be in the middle of a batch.
 */
async function purgeFile(path: string, vacuum: boolean): Promise<string | undefined> {
  const database = new DatabaseSync(path, { timeout: 5 });
  try {
    const rewrites = vacuum || statSync(path).size <= QUICK_VACUUM_BYTES;
    if (rewrites) await whenUnlocked(() => database.exec("VACUUM"));
    await whenUnlocked(() => {
      if (database.prepare("PRAGMA wal_checkpoint(TRUNCATE)").all()[0].busy) throw new Error("database is locked");
    });
    return rewrites ? undefined : "SQLite may keep stray fragments in its file until it is vacuumed (--vacuum).";
  } catch (error) {
    return `SQLite's files may still hold erased data (${messageOf(error)}). Run the same erasure again.`;
  } finally {
    database.close();
  }
}

function createForOwner(path: string): void {
  makePrivateFolder(dirname(path));
  try {
    // Only a new file may be opened here: closing a descriptor drops this process's locks on an existing one.
    writeFileSync(path, "", { flag: "wx", mode: 0o600 });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
  }
  keepOutOfGit(existsSync(path) ? realpathSync(path) : path, ["-wal", "-shm", "-journal"]);
}

async function prepareSchema(database: DatabaseSyncInstance): Promise<void> {
  const version = (): number => database.prepare("PRAGMA user_version").all()[0].user_version;
  const found = await whenUnlocked(version);
  requireKnownVersion(found);
  await whenUnlocked(() =>
    database.exec(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON",
    ),
  );
  // Folding the WAL into the file costs a call two more syncs. At the default, that is more than one call in a hundred.
  database.exec("PRAGMA wal_autocheckpoint = 4000");
  // A read opens the WAL, so that its files are there to be watched.
  if (found === SCHEMA_VERSION) return void (await whenUnlocked(version));
  await whenUnlocked(() => database.exec("BEGIN IMMEDIATE"));
  // A store that has been moved is frozen by triggers, and must still open to be read.
  const triggers = database.prepare("SELECT name, sql FROM sqlite_schema WHERE name LIKE 'moved_%'").all();
  for (const { name } of triggers) database.exec(`DROP TRIGGER ${name}`);
  // The version is read again under the lock: another process may have migrated meanwhile.
  await migrateFrom(version(), {
    dialect: "sqlite",
    exec: async (sql) => database.exec(sql),
    query: async (sql, parameters) => database.prepare(sql).all(...parameters),
  });
  for (const { sql } of triggers) database.exec(sql);
  database.exec(`PRAGMA user_version = ${SCHEMA_VERSION}; COMMIT`);
}

async function whenUnlocked<Result>(attempt: () => Result): Promise<Result> {
  const started = performance.now();
  for (;;) {
    try {
      return attempt();
    } catch (error) {
      const isBusy = error instanceof Error && error.message.includes("database is locked");
      if (!isBusy || performance.now() - started > LOCK_TIMEOUT_MS) throw error;
    }
    await sleep(1);
  }
}
