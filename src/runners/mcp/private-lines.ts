import { MINUTE } from "../../model/duration.js";
import { UpstreamFault } from "./fault.js";
import { Line, type Server } from "./line.js";

const MOST_LINES = 32;
const IDLE_MS = 10 * MINUTE;

interface Lease {
  line: Line;
  users: number;
  idle: NodeJS.Timeout;
}

/**
 * A line for each caller. A pushed question or log message names no request and may come after its request has
 * ended, so only a connection that nobody else has ever used can say whose it is.
 */
export class PrivateLines {
  readonly #server: Server;
  readonly #main: Line;
  /** The first caller keeps the main line, so that a gateway with one caller runs one server. */
  #mainCaller: string | undefined;
  /** Least recently used first. */
  readonly #leases: Map<string, Lease> = new Map();

  constructor(server: Server, main: Line) {
    this.#server = server;
    this.#main = main;
  }

  async use<Result>(caller: string, work: (line: Line) => Promise<Result>): Promise<Result> {
    this.#mainCaller ??= caller;
    if (caller === this.#mainCaller) return work(this.#main);
    const lease = this.#leases.get(caller) ?? this.#lease(caller);
    this.#leases.delete(caller);
    this.#leases.set(caller, lease);
    lease.users++;
    try {
      return await work(lease.line);
    } finally {
      lease.users--;
      lease.idle.refresh();
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#leases.keys()].map((caller) => this.#end(caller)));
  }

  #lease(caller: string): Lease {
    if (this.#leases.size >= MOST_LINES) {
      const [unused] = [...this.#leases].find(([, { users }]) => users === 0) ?? [];
      if (unused === undefined) throw new UpstreamFault("no", "it is busy with too many other callers");
      void this.#end(unused);
    }
    const idle = setTimeout(() => lease.users === 0 && this.#end(caller), IDLE_MS).unref();
    const lease: Lease = { line: new Line(this.#server), users: 0, idle };
    return lease;
  }

  async #end(caller: string): Promise<void> {
    const lease = this.#leases.get(caller);
    this.#leases.delete(caller);
    clearTimeout(lease?.idle);
    await lease?.line.close();
  }
}
