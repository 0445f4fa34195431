import { SallyportError } from "../model/errors.js";
import type { AuditRecord } from "../model/event.js";
import type { EntryQuery, StoreReader } from "../store/store.js";
import { recordOf } from "./entry.js";
import type { KeySource } from "./key-source.js";
import { type AuditFilter, searchLog } from "./search.js";
import { type Verification, type VerifyOptions, verifyLog } from "./verify.js";

const PAGE = 1000;

export interface AuditReader {
  /** Everything recorded under a trace id, or under one call's id, oldest first. */
  trace(id: string): Promise<AuditRecord[]>;
  /** Newest first. */
  search(filter?: AuditFilter): Promise<AuditRecord[]>;
  /** The latest signed checkpoint. Keep copies elsewhere: they are what shows a rollback. */
  checkpoint(): Promise<string>;
  /** The verifier key, which is public. */
  key(): Promise<string>;
  verify(options?: VerifyOptions): Promise<Verification>;
}

/** Every matching record, oldest first, a page at a time. */
export async function* readRecords(store: StoreReader, query: Omit<EntryQuery, "limit">): AsyncGenerator<AuditRecord> {
  for (let { fromSeq } = query; ; ) {
    const rows = await store.entries({ ...query, fromSeq, limit: PAGE });
    for (const row of rows) yield recordOf(row);
    if (rows.length < PAGE) return;
    fromSeq = (rows.at(-1)?.seq ?? 0) + 1;
  }
}

export function auditReader(store: StoreReader, keys: KeySource): AuditReader {
  const empty = (): SallyportError => new SallyportError("NOT_FOUND", "The audit log is empty: nothing has run yet.");
  return {
    async trace(id) {
      if (typeof id !== "string") throw new SallyportError("INVALID_REQUEST", "A trace id or call id is required.");
      const records: AuditRecord[] = [];
      for await (const record of readRecords(store, { traceId: id })) records.push(record);
      if (records.length === 0) for await (const record of readRecords(store, { callId: id })) records.push(record);
      return records;
    },
    search: (filter = {}) => searchLog(store, filter),
    async checkpoint() {
      const { checkpoint } = await store.extent();
      if (checkpoint === null) throw empty();
      return checkpoint;
    },
    async key() {
      const key = keys.read()?.verifier.text ?? (await store.entries({ limit: 1 })).map(recordOf)[0]?.key;
      if (key === undefined) throw empty();
      return key;
    },
    verify: (options = {}) => verifyLog(store, keys, options),
  };
}
