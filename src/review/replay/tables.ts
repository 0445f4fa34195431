import { canonicalJson } from "../../model/canonical-json.js";
import { sha256Hex } from "../../model/ids.js";
import { type Json, objectIn } from "../../model/json.js";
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

/** What a replay needs to know of a policy as it was written. */
export interface Outline {
  /** For each tool, a digest of all that decides whether arguments fit its schema. */
  schemas: Map<string, string>;
  roles: Map<string, Json[]>;
  /** For each tool, the labels that it gave. */
  labels: Map<string, Json[]>;
}

export function outlineOf(document: Json | undefined): Outline {
  const { tools, agents, upstreams, apis } = objectIn(document);
  const [schemas, labels] = [new Map<string, string>(), new Map<string, Json[]>()];
  for (const [name, written] of Object.entries(objectIn(tools))) {
    const tool = objectIn(written);
    const { parameters, upstream, upstream_name, operation } = tool;
    const api = typeof tool.api === "string" ? objectIn(objectIn(apis)[tool.api]) : {};
    const defaults =
      typeof upstream === "string"
        ? objectIn(objectIn(objectIn(upstreams)[upstream]).defaults)
        : objectIn(api.defaults);
    const others = tool.unknown_arguments ?? defaults.unknown_arguments;
    schemas.set(
      name,
      sha256Hex(
        canonicalJson({ parameters, upstream, upstream_name, operation, document: api.openapi_sha256, others }),
      ),
    );
    labels.set(name, [tool.labels ?? [], defaults.labels ?? []].flat());
  }
  const roles = Object.entries(objectIn(agents)).map(([name, agent]): [string, Json[]] => [
    name,
    [objectIn(agent).roles ?? []].flat(),
  ]);
  return { schemas, labels, roles: new Map(roles) };
}
