import { isoTime, MINUTE, SECOND } from "../../model/duration.js";
import { messageOf } from "../../model/errors.js";
import { keyOf } from "../../model/ids.js";
import type { Logger } from "../../model/logger.js";
import type { AnchorSettings } from "../../policy/load/audit-settings.js";
import { withTimeLimit } from "../../runners/time-limit.js";
import type { Table } from "../../store/tables.js";
import { sizeOf } from "../read/scan.js";
import { logIdOf } from "../verify/walk.js";
import type { AuditLog } from "../write/log.js";
import type { KnownHead } from "../write/rollback.js";
import { anchoredHeads } from "./heads.js";
import { publish } from "./publish.js";
import { openVault, type Vault } from "./vault.js";

const TICK_MS = SECOND;
const FIRST_READ_MS = 3 * SECOND;
const LAST_TRY_MS = 3 * SECOND;
/** The log is held against this many of an anchor's latest checkpoints. `audit verify` takes them all. */
const MOST_HEADS = 20;

export interface AnchorStatus {
  name: string;
  anchoredSize: number;
  lagEntries: number;
  /** The age of the oldest entry that it lacks. */
  lagSeconds: number;
  anchoredAt?: string;
  /** Why the last attempt failed. */
  error?: string;
}

/** How far one log has got in one place. Processes share it, so that only one of them sends in each period. */
interface AnchorProgress {
  size: number;
  /** Entries sent, which during a backlog is more than a checkpoint covers. */
  sent: number;
  triedAt: number;
  anchoredAt?: number;
  error?: string;
}

const PROGRESS: Table<AnchorProgress> = { name: "anchor", index: () => ({}) };
const UNTRIED: AnchorProgress = { size: 0, sent: 0, triedAt: 0 };

/** One anchor, kept up to date off the path of any call. */
class Anchor {
  readonly settings: AnchorSettings;
  readonly #log: AuditLog;
  readonly #logger: Logger;
  /** For a failure that could not be written to the store. */
  #error: string | undefined;
  #notBefore = 0;
  #running: Promise<void> | undefined;
  #readAt = Number.NEGATIVE_INFINITY;
  #reading: Promise<void> | undefined;
  #isRead = false;

  constructor(settings: AnchorSettings, log: AuditLog, logger: Logger) {
    this.settings = settings;
    this.#log = log;
    this.#logger = logger;
  }

  async status(): Promise<AnchorStatus> {
    const { progress, size, now } = await this.#look();
    const [oldest] = await this.#log.store.entries({ fromSeq: progress.size, limit: 1, largestPayload: 0 });
    const error = this.#error ?? progress.error;
    return {
      name: this.settings.name,
      anchoredSize: progress.size,
      lagEntries: Math.max(0, size - progress.size),
      lagSeconds: oldest ? Math.max(0, now - oldest.time) / SECOND : 0,
      ...(progress.anchoredAt !== undefined && { anchoredAt: isoTime(progress.anchoredAt) }),
      ...(error !== undefined && { error }),
    };
  }

  /** One that is known to be down is left to the next tick, since a hook starts a process for every call. */
  async readAtStart(signal: AbortSignal): Promise<void> {
    const { progress, now } = await this.#look();
    const isDown = progress.error !== undefined && Math.abs(now - progress.triedAt) < this.settings.every;
    if (!isDown) await this.#read(signal);
  }

  /** Tells the log which heads it must contain. Never throws. */
  #read(signal: AbortSignal): Promise<void> {
    const { name } = this.settings;
    this.#readAt = performance.now();
    this.#reading ??= this.#latestHeads(signal)
      .then((heads) => {
        this.#log.heads.require(name, heads);
        this.#isRead = true;
      })
      .catch((error) => {
        this.#isRead = false;
        if (signal.aborted) return;
        const fields = { anchor: name, cause: messageOf(error) };
        this.#logger.error(fields, "The anchor cannot be read, so calls go on without its check for a restored backup");
      })
      .finally(() => {
        this.#reading = undefined;
      });
    return this.#reading;
  }

  async #latestHeads(signal: AbortSignal): Promise<KnownHead[]> {
    const { logId, progress, size } = await this.#look();
    const startOf = (id: string): number => (id === logId ? Math.min(progress.size, size) : Infinity);
    const own: KnownHead[] = [];
    const others: KnownHead[] = [];
    for await (const head of anchoredHeads(await openVault(this.settings), startOf, signal)) {
      if (head.logId !== logId) others.push(head);
      else if (own.push(head) > MOST_HEADS) own.shift();
      // One beyond the store's end settles it, and after an old backup there are thousands more.
      if (head.logId === logId && head.size > size) break;
    }
    return [...own, ...others];
  }

  tick(signal: AbortSignal): void {
    if (performance.now() - this.#readAt >= this.settings.every) void this.#read(signal);
    if (this.#running || performance.now() < this.#notBefore) return;
    void this.send(({ triedAt }, now) => Math.abs(now - triedAt) >= this.settings.every, signal);
  }

  /** Sends what the anchor lacks, if `isDue`, after any attempt that is under way. Never throws. */
  send(isDue: (progress: AnchorProgress, now: number) => boolean, signal: AbortSignal): Promise<void> {
    const running = Promise.resolve(this.#running)
      .then(() => this.#attempt(isDue, signal))
      .catch((error) => {
        this.#error = messageOf(error);
        this.#notBefore = performance.now() + this.settings.every;
        this.#logger.error({ anchor: this.settings.name, cause: this.#error }, "The log could not be anchored");
      })
      .finally(() => {
        if (this.#running === running) this.#running = undefined;
      });
    this.#running = running;
    return running;
  }

  async #look(): Promise<{ logId: string; key: string; progress: AnchorProgress; size: number; now: number }> {
    const { settings } = this;
    const { store } = this.#log;
    const [first] = await store.entries({ limit: 1 });
    const logId = logIdOf(first?.entry ?? "");
    const place = settings.type === "s3" ? [settings.endpoint, settings.bucket, settings.prefix] : [settings.path];
    const key = keyOf(logId, ...place);
    const tables = await this.#log.read();
    const progress = (await tables.get(PROGRESS, key)) ?? UNTRIED;
    return { logId, key, progress, size: sizeOf(await store.extent()), now: tables.now };
  }

  async #attempt(isDue: (progress: AnchorProgress, now: number) => boolean, signal: AbortSignal): Promise<void> {
    const log = this.#log;
    const { logId, key, progress, size, now } = await this.#look();
    if (progress.error === undefined) this.#error = undefined;
    if (progress.size === size || size === 0 || signal.aborted || !isDue(progress, now)) return;

    const claim = await log.write(async (db) => {
      const stored = (await db.get(PROGRESS, key)) ?? UNTRIED;
      const { checkpoint: note, size: signedSize } = db.signed;
      if (note === null || !isDue(stored, db.now)) return undefined;
      // More than the log has means that the row is wrong, and it must not keep the anchor from being fed.
      const before = stored.sent > signedSize ? UNTRIED : stored;
      db.put(PROGRESS, key, { ...before, triedAt: db.now });
      return { note, size: signedSize, from: before.sent };
    });
    if (!claim) return;
    const update = (change: (before: AnchorProgress, now: number) => Partial<AnchorProgress>): Promise<void> =>
      log.write(async (db) => {
        const before = (await db.get(PROGRESS, key)) ?? UNTRIED;
        db.put(PROGRESS, key, { ...before, ...change(before, db.now) });
      });
    const onSent = (sent: number): Promise<void> =>
      update((before, triedAt) => ({ sent: Math.max(before.sent, sent), triedAt }));

    try {
      // A log that has forked from the anchor must not be added to it. The write is what compares the two.
      await (this.#isRead ? this.#reading : this.#read(signal));
      await log.write(async () => {});
      signal.throwIfAborted();
      await publish(log.store, await openVault(this.settings), { logId, ...claim, onSent }, signal);
    } catch (cause) {
      const error = signal.aborted ? "the gateway closed before it was done" : messageOf(cause);
      await update(() => ({ error }));
      throw new Error(error);
    }
    this.#error = undefined;
    await update((before, anchoredAt) => {
      const [size, sent] = [Math.max(before.size, claim.size), Math.max(before.sent, claim.size)];
      return { size, sent, anchoredAt, error: undefined };
    });
  }
}

/** The policy's anchors. */
export class Anchors {
  readonly #anchors: Anchor[];
  readonly #stop = new AbortController();
  #timer: NodeJS.Timeout | undefined;
  #startedAt = 0;

  constructor(log: AuditLog, settings: readonly AnchorSettings[], logger: Logger) {
    this.#anchors = settings.map((each) => new Anchor(each, log, logger));
  }

  vaults(): Promise<Vault[]> {
    return Promise.all(this.#anchors.map(({ settings }) => openVault(settings)));
  }

  status(): Promise<AnchorStatus[]> {
    return Promise.all(this.#anchors.map((anchor) => anchor.status()));
  }

  /** Brings every anchor up to date, whatever its schedule. */
  async sendNow(): Promise<AnchorStatus[]> {
    await Promise.all(this.#anchors.map((anchor) => anchor.send(() => true, this.#stop.signal)));
    return this.status();
  }

  /** Gives the anchors a moment to say that the store is behind them. A later answer stops calls from then on. */
  async readAtStart(): Promise<void> {
    const reading = Promise.allSettled(this.#anchors.map((anchor) => anchor.readAtStart(this.#stop.signal)));
    await withTimeLimit<unknown>(reading, FIRST_READ_MS, () => {});
  }

  start(): void {
    if (this.#anchors.length === 0) return;
    this.#startedAt = performance.now();
    this.#timer = setInterval(() => {
      for (const anchor of this.#anchors) anchor.tick(this.#stop.signal);
    }, TICK_MS).unref();
  }

  /** One last try, of bounded length. */
  async close(): Promise<void> {
    if (!this.#timer) return this.#stop.abort();
    clearInterval(this.#timer);
    // A process that lives for one call must not wait, each time, for an anchor that is known to be down.
    const isBrief = performance.now() - this.#startedAt < MINUTE;
    const sending = Promise.all(
      this.#anchors.map((anchor) => {
        const isDue = ({ error, triedAt }: AnchorProgress, now: number): boolean =>
          !isBrief || error === undefined || Math.abs(now - triedAt) >= anchor.settings.every;
        return anchor.send(isDue, this.#stop.signal);
      }),
    ).then(() => {});
    await withTimeLimit(sending, LAST_TRY_MS, () => {});
    this.#stop.abort();
    // Long enough to note the failure. A file system that hangs takes no notice of the signal.
    await withTimeLimit(sending, SECOND, () => {});
  }
}
