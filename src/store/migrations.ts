import { SallyportError } from "../model/errors.js";

export type Dialect = "sqlite" | "postgres";

const TYPES = {
  sqlite: { integer: "INTEGER", bytes: "BLOB", name: "TEXT" },
  postgres: { integer: "BIGINT", bytes: "BYTEA", name: 'TEXT COLLATE "C"' },
};

// No table is WITHOUT ROWID: held calls are large rows, and would deepen the tree that every call searches.

/** Migration N takes a store from version N - 1 to N. A released migration never changes. */
const MIGRATIONS: readonly ((types: (typeof TYPES)[Dialect]) => string)[] = [
  ({ integer, bytes, name }) => `
    CREATE TABLE log_head (id INTEGER PRIMARY KEY CHECK (id = 1), checkpoint TEXT);
    INSERT INTO log_head (id) VALUES (1);

    CREATE TABLE log_entries (
      seq ${integer} PRIMARY KEY,
      time ${integer} NOT NULL,
      type TEXT NOT NULL,
      trace_id ${name},
      call_id ${name},
      agent TEXT,
      tenant TEXT,
      tool TEXT,
      status TEXT,
      code TEXT,
      user_id TEXT,
      session_id TEXT,
      hashes ${bytes} NOT NULL,
      entry TEXT NOT NULL,
      payload TEXT
    );
    CREATE INDEX log_entries_by_trace ON log_entries (trace_id);
    CREATE INDEX log_entries_by_call ON log_entries (call_id);
    CREATE INDEX log_entries_rotations ON log_entries (seq) WHERE type = 'key.rotated';

    CREATE TABLE working_rows (
      kind ${name} NOT NULL,
      key ${name} NOT NULL,
      due_at ${integer},
      shelf ${name},
      session ${name},
      value TEXT NOT NULL,
      PRIMARY KEY (kind, key)
    );
    CREATE INDEX working_rows_by_due ON working_rows (due_at) WHERE due_at IS NOT NULL;
    CREATE INDEX working_rows_by_shelf ON working_rows (kind, shelf, key) WHERE shelf IS NOT NULL;
    CREATE INDEX working_rows_by_session ON working_rows (kind, session, key) WHERE session IS NOT NULL;`,
];

export const SCHEMA_VERSION: number = MIGRATIONS.length;

/** The SQL that brings a store at `version` up to date. */
export function migrationsFrom(version: number, dialect: Dialect): string[] {
  if (version > SCHEMA_VERSION) {
    throw new SallyportError(
      "STORE_UNAVAILABLE",
      `it has schema version ${version}, and this release knows only up to ${SCHEMA_VERSION}. ` +
        "A newer Sallyport wrote it; upgrade to open it",
    );
  }
  return MIGRATIONS.slice(version).map((migration) => migration(TYPES[dialect]));
}
