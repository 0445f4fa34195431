import type { AuditEvent, AuditRecord } from "../../model/event.js";
import type { Changes, EntryRow, LockedStore, RowId, StoredRow } from "../../store/store.js";
import type { Keyed, RowQuery, Table, TableWriter } from "../../store/tables.js";
import { signHandover } from "../keys/handover.js";
import type { Signer } from "../keys/keys.js";
import { signCheckpoint } from "../tree/checkpoint.js";
import { type Leaf, recordOf, rowFor, type UnhashedRow } from "../tree/entry.js";
import { leafHash } from "../tree/merkle.js";
import type { Head } from "./head.js";
import { provenHistory, requireSigned } from "./history.js";
import { RowCache, RowMap } from "./row-cache.js";

/** Everyone waits for a batch, so it takes no more work once it has had this much. */
const FULL_BYTES = 2 * 2 ** 20;
const FULL_MS = 100;

/** One command's view of the store: its changes of state and its entries are kept together or not at all. */
export interface LogTransaction extends TableWriter {
  /** The signed tree that this batch extends. */
  readonly signed: { checkpoint: string | null; size: number };
  /** The batch has had its share of the lock. A command with much to do stops here, and goes on in another. */
  readonly isFull: boolean;
  record(event: AuditEvent): void;
  /** `put` for a row that may run to megabytes. Returns its size. */
  putLarge<Row>(table: Table<Row>, key: string, row: Row): number;
  /** Counts work towards `isFull`, such as reading a large row, or deleting one, whose bytes SQLite overwrites. */
  charge(bytes: number): void;
  /** Removes the payloads of entries, given in order, and records that as `event`. Throws if any is not as signed. */
  erase(entries: readonly Pick<Leaf, "seq" | "entry">[], event: Omit<AuditEvent, "type">): Promise<void>;
  /** Records, as `event`, that the key which `choose` gives signs from here on. */
  rotateKey(choose: (current: Signer) => Signer, event: Omit<AuditEvent, "type">): void;
  /** What the signed log says of a call, up to this moment, or only in entries of `types`. Throws if any is forged. */
  history(callId: string, types?: readonly string[]): Promise<AuditRecord[]>;
  /** Rows whose time has come, earliest first. */
  due(limit: number): Promise<RowId[]>;
  /** Whether this batch has changed a row, which `due` then no longer speaks for. */
  hasWritten(table: Table<unknown>, key: string): boolean;
  /** Runs once the command is durable. */
  afterCommit(effect: () => void): void;
}

interface Write {
  table: Table<unknown>;
  key: string;
  /** Undefined deletes it. */
  row: unknown;
  /** The row as JSON, where that has been worked out already. */
  text?: string;
}

/** The commands of one transaction, applied in order over what the store held when it was locked. */
export class Batch implements LogTransaction {
  readonly now: number;
  readonly effects: (() => void)[] = [];
  readonly #store: LockedStore;
  readonly #head: Head;
  readonly #stored: RowCache;
  readonly #entries: UnhashedRow[] = [];
  readonly #writes = new RowMap<Write>();
  readonly #erasures: number[] = [];
  readonly #fullAt = performance.now() + FULL_MS;
  /** How much has been charged. */
  bytes = 0;
  #signer: Signer;
  #undo: [table: string, key: string, earlier: Write | undefined][] = [];

  /** `reads` are those that the commit was begun with. */
  constructor(store: LockedStore, head: Head, reads: readonly RowId[] = []) {
    this.now = store.now;
    this.#store = store;
    this.#head = head;
    this.#signer = head.signer;
    this.#stored = new RowCache(store, store.now);
    this.#stored.remember(reads, store.valuesRead);
    if (head.checkpoint === null) {
      const { name, text } = head.signer.verifier;
      this.record({ type: "log.created", origin: name, key: text, payload: {} });
    }
  }

  get signed(): LogTransaction["signed"] {
    return { checkpoint: this.#head.checkpoint, size: this.#head.tree.size };
  }

  get isFull(): boolean {
    return this.bytes >= FULL_BYTES || performance.now() >= this.#fullAt;
  }

  charge(bytes: number): void {
    this.bytes += bytes;
  }

  /** Runs one command. If it throws, it leaves nothing behind. */
  async apply<Result>(command: (db: LogTransaction) => Promise<Result>): Promise<Result> {
    const [entries, effects] = [this.#entries.length, this.effects.length];
    const [erasures, signer] = [this.#erasures.length, this.#signer];
    this.#undo = [];
    try {
      return await command(this);
    } catch (error) {
      this.#entries.length = entries;
      this.effects.length = effects;
      this.#erasures.length = erasures;
      this.#signer = signer;
      for (const [table, key, earlier] of this.#undo.reverse()) {
        if (earlier) this.#writes.in(table).set(key, earlier);
        else this.#writes.in(table).delete(key);
      }
      throw error;
    }
  }

  get<Row>(table: Table<Row>, key: string): Promise<Row | undefined> {
    const written = this.#writes.in(table.name).get(key);
    return written ? Promise.resolve(written.row as Row | undefined) : this.#stored.get(table, key);
  }

  async list<Row>(table: Table<Row>, query: RowQuery): Promise<Keyed<Row>[]> {
    const written = [...this.#writes.in(table.name).values()];
    const stored = await this.#stored.list(table, {
      ...query,
      limit: query.limit + written.length,
      mostBytes: undefined,
    });
    const found = stored.filter(({ key }) => !this.hasWritten(table as Table<unknown>, key));
    for (const { key, row } of written as Keyed<Row | undefined>[]) {
      if (row === undefined || (query.after !== undefined && key <= query.after)) continue;
      const { listedIn, session } = table.index(row);
      if ((query.listedIn ?? listedIn) === listedIn && (query.session ?? session) === session) found.push({ key, row });
    }
    return found.sort((one, other) => (one.key < other.key ? -1 : 1)).slice(0, query.limit);
  }

  put<Row>(table: Table<Row>, key: string, row: Row | undefined, text?: string): void {
    const writes = this.#writes.in(table.name);
    this.#undo.push([table.name, key, writes.get(key)]);
    writes.set(key, { table, key, row, text });
  }

  putLarge<Row>(table: Table<Row>, key: string, row: Row): number {
    const text = JSON.stringify(row);
    const bytes = Buffer.byteLength(text);
    this.put(table, key, row, text);
    this.charge(bytes);
    return bytes;
  }

  delete<Row>(table: Table<Row>, key: string): void {
    this.put(table, key, undefined);
  }

  record(event: AuditEvent): void {
    const row = rowFor(event, this.#head.tree.size + this.#entries.length, this.now);
    this.#entries.push(row);
    this.charge(row.payload?.length ?? 0);
  }

  async erase(entries: readonly Pick<Leaf, "seq" | "entry">[], event: Omit<AuditEvent, "type">): Promise<void> {
    const { tree } = this.#head;
    await requireSigned(this.#store, entries, { size: tree.size, root: tree.root() });
    const runs: [first: number, last: number][] = [];
    for (const { seq } of entries) {
      const run = runs.at(-1);
      if (run?.[1] === seq - 1) run[1] = seq;
      else runs.push([seq, seq]);
      this.#erasures.push(seq);
    }
    this.record({ ...event, type: "payloads.erased", erased: runs });
  }

  rotateKey(choose: (current: Signer) => Signer, event: Omit<AuditEvent, "type">): void {
    const tree = this.#head.tree.copy();
    for (const row of this.#entries) tree.append(leafHash(row.entry));
    const next = choose(this.#signer);
    const handover = signHandover({ size: tree.size, root: tree.root() }, this.#signer, next);
    this.record({ ...event, type: "key.rotated", key: next.verifier.text, handover });
    this.#signer = next;
  }

  async history(callId: string, types?: readonly string[]): Promise<AuditRecord[]> {
    const { tree } = this.#head;
    const signed = await provenHistory(this.#store, { callId, types }, { size: tree.size, root: tree.root() });
    return [...signed, ...this.#entries.filter((row) => row.callId === callId).map(recordOf)];
  }

  async due(limit: number): Promise<RowId[]> {
    const due = await this.#store.dueRows(this.now, limit);
    await this.#stored.load(due);
    return due;
  }

  hasWritten(table: Table<unknown>, key: string): boolean {
    return this.#writes.in(table.name).has(key);
  }

  afterCommit(effect: () => void): void {
    this.effects.push(effect);
  }

  /** Extends the tree and signs it. Returns what to write, and the head once that is committed. */
  seal(): { changes: Changes; head: Head } {
    const puts: StoredRow[] = [];
    const deletes: RowId[] = [];
    for (const writes of this.#writes.tables.values()) {
      for (const { table, key, row, text } of writes.values()) {
        if (row !== undefined) {
          const { dueAt, listedIn, session } = table.index(row);
          puts.push({ table: table.name, key, value: text ?? JSON.stringify(row), dueAt, listedIn, session });
        } else if (!this.#stored.isAbsent(table.name, key)) deletes.push({ table: table.name, key });
      }
    }
    if (this.#entries.length === 0) return { changes: { entries: [], puts, deletes }, head: this.#head };

    const signer = this.#signer;
    const tree = this.#head.tree.copy();
    const entries = this.#entries.map(
      (row): EntryRow => Object.assign(row, { hashes: Buffer.concat(tree.append(leafHash(row.entry))) }),
    );
    const checkpoint = signCheckpoint({ size: tree.size, root: tree.root() }, signer);
    return {
      changes: { entries, checkpoint, puts, deletes, erasures: this.#erasures },
      head: { checkpoint, tree, signer },
    };
  }
}
