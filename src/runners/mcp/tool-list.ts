import { isDeepStrictEqual } from "node:util";
import type { ToolDefinition } from "../../model/call.js";
import { MINUTE } from "../../model/duration.js";
import type { JsonObject, JsonSchema } from "../../model/json.js";
import { within } from "../time-limit.js";
import type { Connection } from "./connection.js";
import { type Connector, startTimeout, type UpstreamConfig } from "./connector.js";
import { UpstreamFault } from "./fault.js";
import { readList } from "./lists.js";
import { Retrier } from "./retrier.js";

type Definitions = ReadonlyMap<string, ToolDefinition>;

// A remote server can be redeployed with other tools and send no notification.
const REMOTE_LIST_TTL = MINUTE;

/** A server's tools, read again only when they may have changed. */
export class ToolList {
  /** As last read. */
  known: Definitions = new Map();
  readonly #config: UpstreamConfig;
  readonly #connector: Connector;
  readonly #onChanged: () => void;
  readonly #retrier: Retrier<Definitions>;
  #readFrom: Connection | undefined;
  #listeningTo: Connection | undefined;
  #freshUntil: number = 0;
  #changes: number = 0;
  #reading: Promise<Definitions> | undefined;

  constructor(config: UpstreamConfig, connector: Connector, onChanged: () => void) {
    this.#config = config;
    this.#connector = connector;
    this.#onChanged = onChanged;
    const settings = { timeoutMs: startTimeout(config), retriesAll: true, onRecovered: onChanged };
    this.#retrier = new Retrier(() => this.#read(), settings);
  }

  async get(): Promise<Definitions> {
    if (this.#readFrom?.isUsable && performance.now() < this.#freshUntil) return this.known;
    this.#reading ??= this.#retrier.get().finally(() => {
      this.#reading = undefined;
    });
    return this.#reading;
  }

  close(): void {
    this.#retrier.close();
  }

  invalidate(): void {
    this.#freshUntil = 0;
    this.#changes++;
  }

  async #read(attemptsLeft: number = 2): Promise<Definitions> {
    const connection = await this.#connector.connect();
    const changes = this.#changes;
    let tools: Map<string, JsonObject>;
    try {
      tools = await within(startTimeout(this.#config), undefined, async ({ signal }) => {
        await this.#listen(connection);
        return readList(connection, "tools/list", signal).catch((fault) => {
          throw signal.aborted ? new UpstreamFault("no", "it did not list its tools in time") : fault;
        });
      });
    } catch (error) {
      const { httpStatus, answer, message } = error as UpstreamFault;
      // Listing changes nothing, so it may be repeated on a new connection whatever the server did with it.
      if (httpStatus !== undefined && !connection.isUsable && attemptsLeft > 0) return this.#read(0);
      throw new UpstreamFault("no", answer ? `it refused to list its tools (${answer.code})` : message);
    }
    const changedMeanwhile = changes !== this.#changes;
    if (changedMeanwhile && attemptsLeft > 0) return this.#read(attemptsLeft - 1);
    const wasRead = this.#readFrom !== undefined;
    this.#readFrom = connection;
    const life = this.#config.options.url ? REMOTE_LIST_TTL : Number.POSITIVE_INFINITY;
    this.#freshUntil = changedMeanwhile ? 0 : performance.now() + life;
    const definitions = new Map([...tools].map(([name, tool]) => [name, definitionOf(tool)]));
    if (!isDeepStrictEqual(definitions, this.known)) {
      this.known = definitions;
      if (wasRead) this.#onChanged();
    }
    return this.known;
  }

  /** Before the list is read, so that no change falls between the two. */
  async #listen(connection: Connection): Promise<void> {
    if (!connection.isModern || this.#listeningTo === connection) return;
    const { tools, prompts, resources } = connection.capabilities;
    if (![tools, prompts, resources].some((offer) => offer?.listChanged)) return;
    const filter = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true };
    const subscription = await connection.listen(filter, { timeout: startTimeout(this.#config) }).catch(() => {});
    if (!subscription) return;
    this.#listeningTo = connection;
    void subscription.closed.then(() => {
      this.#listeningTo = undefined;
      this.invalidate();
    });
  }
}

function definitionOf({ name: _, description, inputSchema, ...extras }: JsonObject): ToolDefinition {
  return {
    ...(typeof description === "string" && { description }),
    ...(inputSchema != null && { inputSchema: inputSchema as JsonSchema }),
    ...(Object.keys(extras).length > 0 && { extras }),
  };
}
