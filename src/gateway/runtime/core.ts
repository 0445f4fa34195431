import { EventEmitter, setMaxListeners } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { AuditLog, WriteOptions } from "../../audit/write/log.js";
import { Catalog } from "../../catalog/catalog.js";
import { describeObserved } from "../../decision/observing.js";
import { messageOf, SallyportError } from "../../model/errors.js";
import { InFlight } from "../../model/in-flight.js";
import type { Logger } from "../../model/logger.js";
import { Turns } from "../../model/turns.js";
import type { Policy } from "../../policy/policy.js";
import { recordPolicy } from "../../state/events/policy.js";
import type { Transaction } from "../../state/transaction.js";
import type { Store } from "../../store/store.js";
import type { Answered } from "../door.js";
import { AccessLog } from "./access-log.js";
import { Connections } from "./connections.js";
import { LargeValues } from "./large-values.js";
import { RunningCalls } from "./running-calls.js";

/** Half of PostgreSQL's readers, so that the inbox and calls always find one. */
const SEARCHES = { all: 2, each: 1 };

class Rehearsed {
  readonly result: unknown;

  constructor(result: unknown) {
    this.result = result;
  }
}

/** The parts that every operation of a gateway shares. */
export class Core {
  readonly log: AuditLog;
  readonly logger: Logger;
  readonly catalog: Catalog;
  /** `tools`: some tool list may have changed. `mail`: the outbox has something new. `answered`: a call has its answer. */
  readonly events = new EventEmitter<{ tools: []; mail: []; answered: [Answered] }>().setMaxListeners(0);
  readonly access: AccessLog = new AccessLog(this);
  readonly connections: Connections = new Connections(this);
  /** For each tool that is running, the way to stop waiting for it. */
  readonly runs = new InFlight<() => void>();
  /** No call is accepted, and nobody waits, once this has fired. */
  readonly closing: AbortSignal;
  readonly #closer = new AbortController();
  /** For each caller that is waiting for a person, the way to wake it. A set, since a signal's listeners are a list. */
  readonly waiters = new Set<() => void>();
  readonly running: RunningCalls = new RunningCalls();
  readonly largeValues: LargeValues = new LargeValues();
  readonly #searches = new Turns(SEARCHES);
  #policy: Policy;
  /** The policy in force, while the log does not have it yet. */
  #unrecorded: Policy | undefined;
  #fingerprintKey: Uint8Array | undefined;
  #busy = 0;
  #whenIdle: (() => void)[] = [];

  constructor(policy: Policy, log: AuditLog, logger: Logger) {
    this.closing = this.#closer.signal;
    setMaxListeners(0, this.closing);
    this.#policy = policy;
    this.log = log;
    this.logger = logger;
    this.catalog = new Catalog(logger, () => this.events.emit("tools"));
    this.catalog.adopt(policy);
  }

  get policy(): Policy {
    return this.#policy;
  }

  /**
   * A stricter policy must not wait for the store, so it is in force at once. If the log cannot take it now, it goes in
   * ahead of whatever is next written under it.
   */
  async adopt(policy: Policy): Promise<void> {
    this.#policy = policy;
    this.#unrecorded = policy;
    this.catalog.adopt(policy);
    this.events.emit("tools");
    const observed = describeObserved(policy);
    if (observed) this.logger.warn({}, observed);
    await this.write(async () => {}).catch((error) =>
      this.logger.error({ cause: messageOf(error) }, "No call will run until the audit log can be written"),
    );
  }

  /** Queues a transition. It sees the policy that is in force when it is applied. */
  write<Result>(transition: (tx: Transaction) => Promise<Result>, options?: WriteOptions): Promise<Result> {
    const { logger, connections, running } = this;
    return this.log.write(async (db) => {
      const tx = { db, policy: this.#policy, logger, connections, running, wakeOutboxSender: this.#wakeOutboxSender };
      if (this.#unrecorded) {
        await recordPolicy(tx);
        db.afterCommit(() => {
          if (this.#unrecorded === tx.policy) this.#unrecorded = undefined;
        });
      }
      return transition(tx);
    }, options);
  }

  /** Applies a transition to see what comes of it, and keeps nothing. */
  rehearse<Result>(transition: (tx: Transaction) => Promise<Result>, options?: WriteOptions): Promise<Result> {
    // A command that throws leaves nothing behind.
    const discarded = this.write(async (tx) => Promise.reject(new Rehearsed(await transition(tx))), options);
    return discarded.catch((error) => (error instanceof Rehearsed ? (error.result as Result) : Promise.reject(error)));
  }

  /** The store for one agent's or person's searches of the log, which take turns with everyone else's. */
  readerFor(owner: string, signal?: AbortSignal): Store {
    const { store } = this.log;
    // SQLite answers on this thread, so a turn lasts until calls have had theirs.
    return {
      ...store,
      entries: (query) => this.#searches.take(owner, () => nextTurn().then(() => store.entries(query)), signal),
    };
  }

  /** A key that every replica derives alike from the log's signing key, and that nobody with only the store can. */
  deriveKey(purpose: "sign-in" | "fingerprint"): Uint8Array {
    const signer = this.log.keys.read().at(-1) ?? this.log.heads.signer;
    if (!signer) throw new SallyportError("STORE_UNAVAILABLE", "The log's signing key is missing.");
    // Ed25519 is deterministic. With no newline, this text is no checkpoint.
    return signer.sign(`sallyport ${purpose} key, version 1`);
  }

  readonly fingerprintKey = (): Uint8Array => {
    this.#fingerprintKey ??= this.deriveKey("fingerprint");
    return this.#fingerprintKey;
  };

  startClosing(): void {
    this.#closer.abort();
    for (const wake of this.waiters) wake();
  }

  /** Keeps `close` from cutting `work` short. */
  async track<Result>(work: Promise<Result>): Promise<Result> {
    this.#busy++;
    try {
      return await work;
    } finally {
      if (--this.#busy === 0) for (const resolve of this.#whenIdle.splice(0)) resolve();
    }
  }

  idle(): Promise<void> {
    return this.#busy === 0 ? Promise.resolve() : new Promise((resolve) => this.#whenIdle.push(resolve));
  }

  readonly #wakeOutboxSender = (): void => void this.events.emit("mail");
}
