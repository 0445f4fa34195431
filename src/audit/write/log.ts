import { setImmediate as nextTurn } from "node:timers/promises";
import { messageOf, SallyportError } from "../../model/errors.js";
import { FairQueue, restAfter } from "../../model/turns.js";
import type { Changes, LockedStore, RowId, Store } from "../../store/store.js";
import type { WorkingTables } from "../../store/tables.js";
import type { KeySource } from "../keys/key-source.js";
import type { Signer } from "../keys/keys.js";
import { Frontier } from "../tree/merkle.js";
import { edgeOf } from "../tree/stored-tree.js";
import { Batch, type LogTransaction } from "./batch.js";
import { Follower } from "./follower.js";
import { HeadKeeper, type KeeperOptions } from "./head-keeper.js";
import { distinctRows, RowCache } from "./row-cache.js";

const BATCH_SIZE = 256;
const QUEUE_LIMIT = 20_000;
/** Each owner may queue this many, however full others have made the queue. */
const ASSURED_PLACES = 256;
/** Bounded, since a replica that is not ready gets no calls that could show that it has recovered. */
const FAILURE_COUNTS_FOR_MS = 10_000;

export interface WriteOptions {
  /** The agent or person in whose turn it is applied. One owner's commands keep their order. Left out, it is the gateway's own. */
  owner?: string;
  /** Rows that the command will read, so that they come in the round trip that takes the lock. */
  reads?: readonly RowId[];
  /** Accepted even when the queue is full: it records something that has already happened. */
  owed?: boolean;
}

interface Queued extends WriteOptions {
  owner: string;
  command(db: LogTransaction): Promise<unknown>;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** The one way to write. Commands queue; each batch locks the head, applies some in turn, signs and commits. */
export class AuditLog implements WorkingTables {
  readonly store: Store;
  readonly keys: KeySource;
  readonly heads: HeadKeeper;
  readonly follower: Follower;
  readonly #queue = new FairQueue<Queued>();
  /** Owners whose last command was large, each until its timer fires. */
  readonly #resting = new Map<string, NodeJS.Timeout>();
  #draining: Promise<void> | undefined;
  #closed = false;
  #failedAppend: { error: SallyportError; at: number } | undefined;

  constructor(store: Store, options: KeeperOptions) {
    this.store = store;
    this.keys = options.keys;
    this.heads = new HeadKeeper(options);
    this.follower = new Follower(store);
  }

  /** Commands that are waiting for their batch. */
  get queued(): number {
    return this.#queue.size;
  }

  /** Why the latest entries could not be added, if that was just now. A full disk may still take a smaller write. */
  get recentFailure(): SallyportError | undefined {
    const failed = this.#failedAppend;
    return failed && performance.now() - failed.at < FAILURE_COUNTS_FOR_MS ? failed.error : undefined;
  }

  async read(): Promise<RowCache> {
    return new RowCache(this.store, await this.store.now());
  }

  /** Resolves once the command's changes are on disk under a signed checkpoint. */
  write<Result>(command: (db: LogTransaction) => Promise<Result>, options: WriteOptions = {}): Promise<Result> {
    if (this.#closed) return Promise.reject(new SallyportError("STORE_UNAVAILABLE", "The gateway is closed."));
    const { owner = "", reads, owed } = options;
    if (this.#queue.size >= QUEUE_LIMIT && this.#queue.sizeOf(owner) >= ASSURED_PLACES && !owed) {
      return Promise.reject(new SallyportError("OVERLOADED", `${QUEUE_LIMIT} writes are waiting for the audit log.`));
    }
    return new Promise((resolve, reject) => {
      this.#queue.push(owner, { owner, command, reads, resolve: resolve as Queued["resolve"], reject });
      this.#draining ??= this.#drain();
    });
  }

  /** Starts a new log in place of the one there, whatever state that is in. `choose` may throw to leave it be. */
  async replace(
    choose: (old: LockedStore) => Promise<Signer>,
    command: (db: LogTransaction) => Promise<void>,
  ): Promise<void> {
    while (this.#draining) await this.#draining;
    let announce = (): void => {};
    const prepare = async (locked: LockedStore): Promise<Changes> => {
      const batch = new Batch(locked, { checkpoint: null, tree: new Frontier(), signer: await choose(locked) });
      await command(batch);
      const { changes, head } = batch.seal();
      announce = () => this.heads.committed(head, changes.entries);
      return changes;
    };
    await this.store.commit(prepare, { replacesLog: true });
    announce();
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const owner of this.#resting.keys()) this.#endRest(owner);
    await this.#draining;
    this.follower.close();
    this.heads.close();
    await this.store.close();
  }

  #endRest(owner: string): void {
    clearTimeout(this.#resting.get(owner));
    this.#resting.delete(owner);
    this.#draining ??= this.#drain();
  }

  async #drain(): Promise<void> {
    do {
      // Lets calls that arrive together share one commit, and keeps I/O moving between batches.
      await nextTurn();
      const upcoming = this.#queue.peek(BATCH_SIZE, (owner) => !this.#resting.has(owner));
      if (upcoming.length === 0) break;
      const taken: Queued[] = [];
      try {
        await this.#commit(upcoming, taken);
      } catch (cause) {
        // Those behind would only wait their turn to meet the same fault.
        const error = unwritable(cause);
        for (const { reject } of taken) reject(error);
        while (this.#queue.size > 0) this.#queue.shift()?.reject(error);
      }
    } while (this.#queue.size > 0);
    this.#draining = undefined;
  }

  /** Applies as many of `upcoming` as fit, and adds each to `taken` as it leaves the queue. */
  async #commit(upcoming: readonly Queued[], taken: Queued[]): Promise<void> {
    let announce = (): void => {};
    let isAppending = false;
    const reads = distinctRows(upcoming.flatMap((queued) => queued.reads ?? []));
    const prepare = async (locked: LockedStore): Promise<Changes> => {
      const batch = new Batch(locked, await this.heads.trustedHead(locked), reads);
      const answers: (() => void)[] = [];
      const rests = new Map<string, number>();
      for (const queued of upcoming) {
        if (taken.length > 0 && batch.isFull) break;
        const { owner, command, resolve, reject } = queued;
        if (rests.has(owner)) continue;
        const before = batch.bytes;
        this.#queue.take(owner, queued);
        taken.push(queued);
        try {
          const result = await batch.apply(command);
          answers.push(() => resolve(result));
        } catch (error) {
          answers.push(() => reject(error));
        }
        const rest = restAfter(batch.bytes - before);
        if (rest > 0) rests.set(owner, rest);
      }
      const { changes, head } = batch.seal();
      isAppending = changes.entries.length > 0;
      announce = () => {
        this.heads.committed(head, changes.entries);
        for (const [owner, rest] of this.#closed ? [] : rests)
          this.#resting.set(
            owner,
            setTimeout(() => this.#endRest(owner), rest),
          );
        for (const answer of answers) answer();
        for (const effect of batch.effects) effect();
        this.follower.tell(changes.entries);
      };
      return changes;
    };
    try {
      await this.store.commit(prepare, { reads, knownEdge: () => edgeOf(this.heads.knownSize) });
    } catch (cause) {
      if (isAppending) this.#failedAppend = { error: unwritable(cause), at: performance.now() };
      throw cause;
    }
    if (isAppending) this.#failedAppend = undefined;
    announce();
  }
}

function unwritable(cause: unknown): SallyportError {
  if (cause instanceof SallyportError) return cause;
  return new SallyportError("STORE_UNAVAILABLE", `The audit log cannot be written: ${messageOf(cause)}.`, { cause });
}
