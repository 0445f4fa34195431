import { MINUTE, SECOND } from "../../model/duration.js";

const FIRST_PAUSE_MS = SECOND;
const LONGEST_PAUSE_MS = MINUTE;
const SLOW_MS = 2 * SECOND;

interface RetrierSettings {
  /** The time after which a reading gives up. */
  timeoutMs: number;
  /** Whether a quick failure is also tried again in the background. */
  retriesAll: boolean;
  /** A reading has succeeded after one that failed. */
  onRecovered(): void;
}

/**
 * Reads from a server that may be down. A failure that took long is remembered, so that nobody waits for it a second
 * time, and the reading is tried again in the background. After a quick one, the next caller may as well try.
 */
export class Retrier<Value> {
  readonly #read: () => Promise<Value>;
  readonly #settings: RetrierSettings;
  #slowFailure: { error: unknown } | undefined;
  /** Zero while all is well. */
  #pauseMs: number = 0;
  /** Set until the retry has ended. */
  #retry: NodeJS.Timeout | undefined;
  #isClosed: boolean = false;

  constructor(read: () => Promise<Value>, settings: RetrierSettings) {
    this.#read = read;
    this.#settings = settings;
  }

  get(): Promise<Value> {
    return this.#slowFailure ? Promise.reject(this.#slowFailure.error) : this.#attempt(false);
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#retry);
  }

  async #attempt(isRetry: boolean): Promise<Value> {
    const { timeoutMs, retriesAll, onRecovered } = this.#settings;
    const began = performance.now();
    let value: Value;
    try {
      value = await this.#read();
    } catch (error) {
      if (isRetry) [this.#retry, this.#slowFailure] = [undefined, undefined];
      // A timer may fire a little early.
      if (performance.now() - began >= Math.min(SLOW_MS, 0.9 * timeoutMs)) this.#slowFailure = { error };
      if (this.#slowFailure || retriesAll) this.#retryLater();
      throw error;
    }
    const hadFailed = this.#pauseMs > 0;
    clearTimeout(this.#retry);
    [this.#retry, this.#slowFailure, this.#pauseMs] = [undefined, undefined, 0];
    if (hadFailed) onRecovered();
    return value;
  }

  #retryLater(): void {
    if (this.#retry || this.#isClosed) return;
    this.#pauseMs = Math.min(2 * this.#pauseMs || FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    this.#retry = setTimeout(() => this.#attempt(true).catch(() => {}), this.#pauseMs).unref();
  }
}
