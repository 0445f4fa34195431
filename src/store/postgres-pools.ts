import pg from "pg";
import { messageOf } from "../model/errors.js";
import type { Server } from "./postgres-connection.js";

const READ_TIMEOUT_MS = 25_000;
/** The writer has a pool of its own, so that slow searches cannot keep calls from being recorded. */
const SIZES = { writer: 1, readers: 4 };

type Use = keyof typeof SIZES;

/** The connections to a store. Of several servers, they go to the one that takes writes. */
export class Pools {
  /** The one that last answered is first. */
  #servers: (Server & Record<Use, pg.Pool>)[];
  readonly #pooled = new WeakSet<pg.ClientBase>();
  #isBehindPooler = false;

  constructor(servers: readonly Server[], shared: pg.PoolConfig) {
    this.#servers = servers.map((server) => {
      const settings = { ...server.settings, ...shared };
      const open = (use: Use): pg.Pool =>
        openPool({ ...settings, max: SIZES[use], onConnect: (client) => this.#greet(client, use) });
      return { ...server, settings, writer: open("writer"), readers: open("readers") };
    });
  }

  /** For a connection of one's own to the server in use. */
  get settings(): pg.ClientConfig {
    return (this.#servers[0] as Server).settings;
  }

  /** As of the newest connection. */
  get isBehindPooler(): boolean {
    return this.#isBehindPooler;
  }

  /** Behind a pooler such as PgBouncer, each transaction may get another session, which other programs use too. */
  ownsSession(client: pg.ClientBase): boolean {
    return !this.#pooled.has(client);
  }

  write<Result>(work: (client: pg.PoolClient) => Promise<Result>): Promise<Result> {
    return this.#withClient("writer", work);
  }

  /** `send` must send its one statement at once, since the end of its transaction may be sent right behind it. */
  read<Result>(send: (client: pg.PoolClient) => Promise<Result>): Promise<Result> {
    return this.#withClient("readers", async (client) => {
      if (this.ownsSession(client)) return send(client);
      const begin = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = ${READ_TIMEOUT_MS}`;
      const [, result] = await Promise.all([client.query(begin), send(client), client.query("COMMIT")]);
      return result;
    });
  }

  async close(): Promise<void> {
    await Promise.all(this.#servers.flatMap(({ writer, readers }) => [writer.end(), readers.end()]));
  }

  async #greet(client: pg.ClientBase, use: Use): Promise<void> {
    const greeting = "SELECT pg_backend_pid() AS pid, current_setting('transaction_read_only') AS read_only";
    const [{ pid, read_only }] = (await client.query(greeting)).rows;
    if (read_only === "on" && this.#servers.length > 1) throw new Error("it takes no writes");
    // A pooler makes up the process id that it gives at login, since it has not chosen a session yet.
    this.#isBehindPooler = pid !== Object(client).processID;
    if (this.#isBehindPooler) this.#pooled.add(client);
    // The driver's timeout only stops waiting, and would leave the server at work.
    else if (use === "readers") await client.query(`SET statement_timeout = ${READ_TIMEOUT_MS}`);
  }

  async #connect(use: Use): Promise<pg.PoolClient> {
    const failures: string[] = [];
    for (const server of this.#servers) {
      try {
        const client = await server[use].connect();
        if (failures.length > 0) this.#servers = [server, ...this.#servers.filter((other) => other !== server)];
        return client;
      } catch (error) {
        if (this.#servers.length === 1) throw server.explain(error);
        failures.push(`${server.host}:${server.port} (${messageOf(server.explain(error))})`);
      }
    }
    throw new Error(`none of its servers can be used: ${failures.join(", ")}`);
  }

  async #withClient<Result>(use: Use, work: (client: pg.PoolClient) => Promise<Result>): Promise<Result> {
    const client = await this.#connect(use);
    try {
      const result = await work(client);
      client.release();
      return result;
    } catch (error) {
      // Dropping the connection rolls back, whatever state it is in.
      client.release(true);
      throw error;
    }
  }
}

function openPool(settings: pg.PoolConfig): pg.Pool {
  // A lost connection also fails the query that needs it, which is where it is reported.
  const ignore = (): void => {};
  return new pg.Pool(settings).on("error", ignore).on("connect", (client) => client.on("error", ignore));
}
