import type { Grant } from "../../decision/allowances.js";
import type { Json } from "../../model/json.js";
import type { Keyed, Table, TableWriter } from "../../store/tables.js";

const SWEEP_EVERY = 10_000;

/** Working tables in memory, on the recorded calls' own clock. Rows go when they are due, as in a store. */
export class ReplayTables implements TableWriter {
  now = 0;
  readonly #rows = new Map<string, { row: unknown; dueAt: number }>();
  #writes = 0;

  async get<Row>(table: Table<Row>, key: string): Promise<Row | undefined> {
    const held = this.#rows.get(`${table.name}/${key}`);
    return held && held.dueAt > this.now ? (held.row as Row) : undefined;
  }

  list<Row>(): Promise<Keyed<Row>[]> {
    throw new Error("A replay reads rows only by their keys.");
  }

  put<Row>(table: Table<Row>, key: string, row: Row): void {
    this.#rows.set(`${table.name}/${key}`, { row, dueAt: table.index(row).dueAt ?? Number.POSITIVE_INFINITY });
    if (++this.#writes % SWEEP_EVERY !== 0) return;
    for (const [slot, { dueAt }] of this.#rows) if (dueAt <= this.now) this.#rows.delete(slot);
  }

  delete<Row>(table: Table<Row>, key: string): void {
    this.#rows.delete(`${table.name}/${key}`);
  }
}

interface Labels {
  /** As the candidate would have given them. */
  labels: readonly string[];
  /** Those that replayed calls really gave. Any other label on record came from something that is not replayed, and stands. */
  accountedFor: readonly Json[];
  endsAt: number;
}

export const LABELS: Table<Labels> = {
  name: "labels",
  index: ({ endsAt }) => ({ dueAt: endsAt }),
};

/** A session's grants, as the log tells of them. */
export const GRANTS: Table<{ grants: Pick<Grant, "id" | "tools" | "when" | "expiresAt">[] }> = {
  name: "grants",
  index: ({ grants }) => ({ dueAt: Math.max(0, ...grants.map(({ expiresAt }) => expiresAt)) }),
};
