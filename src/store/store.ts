import type { Keyed, RowIndex, RowQuery } from "./tables.js";

/** Copies of an entry's fields that queries filter on. `user` and `session` come from the payload. */
export interface EntryColumns {
  time: number;
  type: string;
  traceId: string | null;
  callId: string | null;
  agent: string | null;
  tenant: string | null;
  tool: string | null;
  status: string | null;
  code: string | null;
  user: string | null;
  session: string | null;
}

export interface EntryRow extends EntryColumns {
  seq: number;
  entry: string;
  payload: string | null;
  /** The leaf's hash, then the hash of each complete subtree that ends at this leaf. */
  hashes: Uint8Array;
}

/** Enough of an entry to tell who should wake up. */
export type EntryHeader = Pick<EntryRow, "seq" | "type" | "callId" | "agent" | "tenant" | "user">;

export interface EntryQuery extends Partial<Record<Exclude<keyof EntryColumns, "time">, string>> {
  /** `fromSeq` and `since` are inclusive; `beforeSeq` and `until` are not. */
  fromSeq?: number;
  beforeSeq?: number;
  since?: number;
  until?: number;
  /** Only these tenants; an empty list means entries with no tenant. */
  tenants?: readonly string[];
  types?: readonly string[];
  /** Entries of these calls, which come in the order of their ids and then of the log. */
  callIds?: readonly string[];
  /** Only entries of calls that had this status or code at some point, or that a review may have given it. */
  callHad?: { status?: string; code?: string };
  /** A `WITHHELD` payload is not looked into, and passes. */
  payloadContains?: string;
  /** An entry with this call id or trace id need not have `payloadContains`. */
  orId?: string;
  /** Leaves out entries whose payload is erased. */
  hasPayload?: true;
  /** A payload of more bytes than this comes as `WITHHELD`, so that a page has a known size. */
  largestPayload?: number;
  newestFirst?: boolean;
  /** Passes over this many matches first. */
  skip?: number;
  limit: number;
}

export const WITHHELD = "";

/** The head and the extent of the log, read at one instant. */
export interface LogExtent {
  checkpoint: string | null;
  firstSeq: number | null;
  lastSeq: number | null;
}

export interface RowId {
  table: string;
  key: string;
}

export interface StoredRow extends RowId, RowIndex {
  value: string;
}

export type ListedRow = RowId & Pick<StoredRow, "value"> & Pick<Keyed<unknown>, "inCutPage">;

export interface EntryReader {
  extent(): Promise<LogExtent>;
  entries(query: EntryQuery): Promise<EntryRow[]>;
}

export interface StoreReader extends EntryReader {
  headers(fromSeq: number, limit: number): Promise<EntryHeader[]>;
  hashes(seqs: readonly number[]): Promise<Map<number, Uint8Array>>;
  /** The stored value for each id, in order. */
  rows(ids: readonly RowId[]): Promise<(string | undefined)[]>;
  listRows(table: string, query: RowQuery): Promise<ListedRow[]>;
  countRows(table: string, listedIn?: string): Promise<number>;
  dueRows(now: number, limit: number): Promise<RowId[]>;
}

export interface Changes {
  entries: readonly EntryRow[];
  /** Present whenever there are entries. */
  checkpoint?: string;
  puts: readonly StoredRow[];
  deletes: readonly RowId[];
  /** Entries that lose their payload, and the columns that were copied from it. */
  erasures?: readonly number[];
}

/** The store with its head locked. */
export interface LockedStore extends StoreReader {
  readonly checkpoint: string | null;
  readonly now: number;
  /** The stored value for each of the commit's `reads`, in order. */
  readonly valuesRead: readonly (string | undefined)[];
}

export interface CommitOptions {
  /** Rows to read as soon as the lock is held, in the same round trip. */
  reads?: readonly RowId[];
  /**
   * The entries whose hashes hold the right edge of the tree that the writer last saw, in order. With those of the entries
   * that others have added since, they are all that it needs to catch up, so they may come with the lock too.
   */
  knownEdge?: () => readonly number[];
  /** The changes take the place of the whole log. */
  replacesLog?: boolean;
  /** Empties the working tables first. Only for the PostgreSQL store that a move fills. */
  clearsRows?: boolean;
}

export interface Store extends StoreReader {
  /** Tells this store from any other: its file's path, or its server and database. */
  readonly address: string;
  readonly isFile: boolean;
  now(): Promise<number>;
  /** Locks the head, runs `prepare`, then writes what it returns and commits durably. One at a time. */
  commit(prepare: (locked: LockedStore) => Promise<Changes>, how?: CommitOptions): Promise<void>;
  /** Removes what the database's own files still hold of erased data, as far as it can. Resolves to what is left. */
  purge(how: { vacuum: boolean }): Promise<string | undefined>;
  /** Calls `listener` soon after another process may have added entries. Returns the way to stop. */
  watch(listener: () => void): () => void;
  close(): Promise<void>;
}

/** How long a batch waits for the head's lock before its calls are refused. */
export const LOCK_TIMEOUT_MS = 5000;
