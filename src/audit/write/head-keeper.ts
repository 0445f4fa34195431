import { messageOf, SallyportError } from "../../model/errors.js";
import type { Logger } from "../../model/logger.js";
import type { EntryRow, LockedStore, StoreReader } from "../../store/store.js";
import type { KeySource } from "../keys/key-source.js";
import { parseCheckpoint } from "../tree/checkpoint.js";
import { Frontier } from "../tree/merkle.js";
import { tampered } from "../tree/stored-tree.js";
import { logIdOf } from "../verify/walk.js";
import { type Head, signedHead } from "./head.js";
import type { Mark, MarkedHead } from "./mark.js";
import { type KnownHead, type LogIdentity, readIdentity, type StoredLog, shortfall } from "./rollback.js";

const UNKNOWN_KEY = "00000000";

export interface KeeperOptions {
  keys: KeySource;
  /** A store in memory has none. */
  mark: Mark | undefined;
  /** With an anchor, calls go on even where there is no disk for the mark. */
  hasAnchor: boolean;
  /** As the operator should type it. */
  recoverCommand: string;
  logger: Logger;
}

/**
 * Gives each batch the head that it may extend: one that is signed, and contains every head known to this process, the
 * mark and the anchors. A store that has gone back would otherwise run again what it has forgotten.
 */
export class HeadKeeper {
  readonly #options: KeeperOptions;
  /** The last head that this process signed or checked. It contains every head that has been checked before. */
  #last: (MarkedHead & LogIdentity & { head: Head }) | undefined;
  /** The roots in the mark that `#last` is known to contain, which need no second proof. */
  #contained = new Set<string>();
  /** The mark as it was when it last agreed with `#last`. While neither changes, there is nothing to compare. */
  #agreedMark: string | undefined;
  /** By anchor: its heads that the store has not yet been seen to contain. */
  readonly #anchored = new Map<string, readonly KnownHead[]>();
  #hasWarned = false;

  constructor(options: KeeperOptions) {
    this.#options = options;
  }

  /** The key that this process signs with, which outlasts its file. */
  get signer(): Head["signer"] | undefined {
    return this.#last?.head.signer;
  }

  /** How long the log was when this process last saw it. */
  get knownSize(): number {
    return this.#last?.size ?? 0;
  }

  /** No batch commits until the store is seen to contain these. */
  require(anchor: string, heads: readonly KnownHead[]): void {
    if (heads.length > 0) this.#anchored.set(anchor, heads);
  }

  async trustedHead(store: LockedStore): Promise<Head> {
    const { keys, mark } = this.#options;
    const last = this.#last;
    // Taken with the store locked, so whatever they hold was committed before what is read here.
    const markText = this.#withMark((mark) => mark.read()) ?? "";
    const anchored = [...this.#anchored];
    const isUnchanged = last !== undefined && store.checkpoint === last.head.checkpoint;
    if (isUnchanged && markText === this.#agreedMark && anchored.length === 0) return last.head;
    this.#agreedMark = undefined;
    const log = isUnchanged ? last : await this.#logIn(store);
    const marked = mark?.headsIn(markText, log?.logId) ?? [];

    if (last && !isUnchanged) await this.#requireIn(store, log, { ...last, source: "this gateway" });
    for (const head of marked) {
      if (head.logId === last?.logId && (head.root.equals(last.root) || this.#contained.has(rootOf(head)))) continue;
      await this.#requireIn(store, log, { ...head, source: `the mark ${mark?.file}` });
    }
    for (const head of anchored.flatMap(([, heads]) => heads)) {
      await this.#requireIn(store, log, head).catch((error) => {
        // The other processes on this machine then stop too, and so does a restart while the anchor is down.
        const isVerdict = error instanceof SallyportError && head.logId === log?.logId;
        if (isVerdict) this.#withMark((mark) => mark.write({ ...head, keyId: UNKNOWN_KEY }, markText));
        throw error;
      });
    }
    if (!log) return this.#emptyHead();

    const head = isUnchanged ? last.head : await signedHead(store, last?.head.signer, keys);
    const trusted = isUnchanged ? last : this.#remember(head, log);
    this.#contained = new Set(marked.map(rootOf));
    for (const [anchor, heads] of anchored) if (this.#anchored.get(anchor) === heads) this.#anchored.delete(anchor);
    // Usually done already, after the last commit. If it cannot be done, this is where calls stop.
    const isMarked = !mark || marked.some(({ root }) => root.equals(trusted.root));
    this.#agreedMark = isMarked ? markText : this.#withMark((mark) => mark.advance(trusted, markText));
    return head;
  }

  /** To be called once a batch is durable, and before anything acts on it. `entries` may start a new log. */
  committed(head: Head, [first, second]: readonly EntryRow[]): void {
    if (!first) return;
    const identity =
      first.seq === 0
        ? { logId: logIdOf(first.entry), replaces: (second && JSON.parse(second.entry).replaces) ?? [] }
        : (this.#last as LogIdentity);
    const last = this.#remember(head, identity);
    try {
      const checked = first.seq === 0 ? undefined : this.#agreedMark;
      this.#agreedMark = this.#options.mark ? this.#options.mark.advance(last, checked) : "";
    } catch {
      this.#agreedMark = undefined;
      // The batch stands. The next one tries again before it commits, and reports the failure.
    }
  }

  /** What the mark holds of this store, or of the log with this id. */
  marked(logId: string | undefined): (KnownHead & MarkedHead)[] {
    const heads = this.#withMark((mark) => mark.headsIn(mark.read(), logId)) ?? [];
    return heads.map((head) => ({ ...head, source: `the mark ${this.#options.mark?.file}` }));
  }

  close(): void {
    this.#options.mark?.close();
  }

  #remember(head: Head, { logId, replaces }: LogIdentity): MarkedHead {
    if (!this.#last) this.#options.keys.noteInUse();
    const { tree, signer } = head;
    this.#last = {
      head,
      logId,
      replaces,
      size: tree.size,
      root: tree.root(),
      keyId: signer.verifier.id.toString("hex"),
    };
    return this.#last;
  }

  /** What the checkpoint claims. Its signature comes later: a backup may be older than the key, and is no forgery. */
  async #logIn(store: LockedStore): Promise<StoredLog | undefined> {
    if (store.checkpoint === null) {
      if ((await store.extent()).lastSeq !== null) throw tampered("its checkpoint is missing");
      return undefined;
    }
    const claimed = parseCheckpoint(store.checkpoint);
    if (!claimed) throw tampered("its checkpoint is damaged");
    return { ...(this.#last ?? (await readIdentity(store, claimed))), size: claimed.size, root: claimed.root };
  }

  async #requireIn(store: StoreReader, log: StoredLog | undefined, known: KnownHead): Promise<void> {
    if (!(await shortfall(store, log, known))) return;
    // This process takes the store to hold the log that it knows. Now that something is wrong, it looks.
    const actual = log && { ...log, ...(await readIdentity(store, log)) };
    const problem = await shortfall(store, actual, known);
    if (problem) throw this.#rolledBack(problem, actual?.logId !== known.logId);
    throw new SallyportError("LOG_TAMPERED", '"audit recover" has started a new log. Restart this gateway.');
  }

  #emptyHead(): Head {
    const { keys } = this.#options;
    const keyFile = keys.leftBehind();
    if (keyFile) throw this.#rolledBack(`it is empty, but ${keyFile} holds the key of an earlier log`, true);
    this.#withMark((mark) => mark.create());
    return { checkpoint: null, tree: new Frontier(), signer: keys.forNewLog() };
  }

  #rolledBack(problem: string, mayBeAnotherStore: boolean): SallyportError {
    const otherwise = '\nIf this is meant to be a separate log, give it its own "store", "audit.key" and anchors.';
    return new SallyportError(
      "LOG_TAMPERED",
      `The store has lost records, so a call could run twice: ${problem}. Put the up-to-date store back, or stop ` +
        `every gateway and run: ${this.#options.recoverCommand}${mayBeAnotherStore ? otherwise : ""}`,
    );
  }

  #withMark<Result>(use: (mark: Mark) => Result): Result | undefined {
    const { mark, hasAnchor, logger } = this.#options;
    try {
      return mark && use(mark);
    } catch (cause) {
      const message =
        `The mark ${mark?.file} cannot be kept (${Object(cause).code ?? messageOf(cause)}). Name a place that this ` +
        'gateway can write to, as in "audit: { mark: /var/lib/sallyport/log.mark }"';
      if (!hasAnchor) throw new SallyportError("STORE_UNAVAILABLE", `${message}, or add "audit.anchors".`, { cause });
      if (!this.#hasWarned) logger.warn({}, `${message}. Until then, only the anchors show a restored backup.`);
      this.#hasWarned = true;
      return undefined;
    }
  }
}

function rootOf({ root }: MarkedHead): string {
  return root.toString("hex");
}
