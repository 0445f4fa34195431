import type { RowId, StoreReader } from "../../store/store.js";
import type { Keyed, RowQuery, Table, TableReader } from "../../store/tables.js";

/** Something for each row, by its table and key. */
export class RowMap<Value> {
  readonly tables = new Map<string, Map<string, Value>>();

  in(table: string): Map<string, Value> {
    let rows = this.tables.get(table);
    if (!rows) {
      rows = new Map();
      this.tables.set(table, rows);
    }
    return rows;
  }
}

/** Each row once. No stored key holds NUL, and neither database takes it faithfully as a parameter. */
export function distinctRows(ids: readonly RowId[]): RowId[] {
  const seen = new RowMap<true>();
  return ids.filter(({ table, key }) => {
    const keys = seen.in(table);
    return !keys.has(key) && !key.includes("\0") && keys.set(key, true);
  });
}

/** Reads each working row from the store at most once. */
export class RowCache implements TableReader {
  readonly now: number;
  readonly #store: StoreReader;
  readonly #rows = new RowMap<unknown>();

  constructor(store: StoreReader, now: number) {
    this.#store = store;
    this.now = now;
  }

  /** Reads many rows in one round trip. */
  async load(ids: readonly RowId[]): Promise<void> {
    const wanted = distinctRows(ids.filter(({ table, key }) => !this.#rows.in(table).has(key)));
    if (wanted.length > 0) this.remember(wanted, await this.#store.rows(wanted));
  }

  remember(ids: readonly RowId[], values: readonly (string | undefined)[]): void {
    for (const [index, { table, key }] of ids.entries()) this.#rows.in(table).set(key, values[index]);
  }

  /** Whether the store is known not to have this row. */
  isAbsent(table: string, key: string): boolean {
    const rows = this.#rows.in(table);
    return rows.has(key) && rows.get(key) === undefined;
  }

  async get<Row>(table: Table<Row>, key: string): Promise<Row | undefined> {
    const rows = this.#rows.in(table.name);
    if (!rows.has(key)) await this.load([{ table: table.name, key }]);
    const row = rows.get(key);
    // Parsed on first use, so that a damaged row fails only the command that reads it.
    if (typeof row === "string") rows.set(key, JSON.parse(row));
    return rows.get(key) as Row | undefined;
  }

  async list<Row>(table: Table<Row>, query: RowQuery): Promise<Keyed<Row>[]> {
    return (await this.#store.listRows(table.name, query)).map(({ key, value, inCutPage }) => ({
      key,
      row: JSON.parse(value),
      inCutPage,
    }));
  }
}
