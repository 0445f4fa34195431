import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import {
  type JSONRPCMessage,
  parseJSONRPCMessage,
  SdkErrorCode,
  SdkHttpError,
  SSEClientTransport,
  SseError,
  StreamableHTTPClientTransport,
  type Transport,
} from "@modelcontextprotocol/client";
import { SECOND } from "../../model/duration.js";
import { unmark, writeJson } from "../../model/long-integers.js";
import type { Outline } from "../../model/message-outline.js";
import { nextSlice } from "../../model/slices.js";
import { Turns } from "../../model/turns.js";
import { ReadingTurn } from "../large-replies.js";
import { unlessAborted, within } from "../time-limit.js";
import { boundedFetch } from "./bounded-fetch.js";
import { type Credentials, withCredentials } from "./credentials.js";
import { mend } from "./mend.js";
import { BULK_BYTES, MessageBuffer, Oversized } from "./message-reader.js";
import type { ServerProcess } from "./server-process.js";

const LAST_OUTPUT_MS = 200;
/** For a notification or an answer of ours, which the server need only accept. */
const ACCEPT_WITHIN_MS = 5 * SECOND;
/** A server that ends its stream by itself leaves the connection fit for the next request. */
const STREAM_END_MS = SECOND;
/** With this much unread, a server is taken to have stopped reading. */
const MOST_UNREAD_BYTES = 64 * 1024 * 1024;
const INTERNAL_ERROR = -32603;

/** The message certainly did not reach the server. */
export class NotSent extends Error {}

/** The `data` of the error that stands in for an answer whose stream ended without it. */
export const STREAM_LOST: object = Object.freeze({});

/** Ends the one request that an oversized message belongs to, whichever side made it. */
function settleOversized(transport: Transport, outline: Outline): void {
  const { id, kind } = outline;
  if (id === undefined) return;
  const error = { code: INTERNAL_ERROR, message: "The message is too large" };
  if (kind === "method") transport.send({ jsonrpc: "2.0", id, error }).catch(() => {});
  else transport.onmessage?.({ jsonrpc: "2.0", id, error: { ...error, data: new Oversized(outline) } });
}

function readMessage(text: string): JSONRPCMessage {
  const message = JSON.parse(text);
  mend(message, text);
  return parseJSONRPCMessage(message);
}

/** Every HTTP request of either transport. */
function fetchFor(
  transport: Transport,
  credentials: Credentials | undefined,
  target: string | URL,
  init: RequestInit | undefined,
): Promise<Response> {
  const exact = typeof init?.body === "string" ? { ...init, body: unmark(init.body) } : init;
  return withCredentials(credentials, exact, (sent) =>
    boundedFetch(target, sent, (outline) => settleOversized(transport, outline)),
  );
}

/** Unlike the SDK's own, it takes a process that is already starting and ends the whole of its group. */
export class StdioTransport implements Transport {
  onclose?: () => void;
  onerror?: (error: Error) => void;
  onmessage?: (message: JSONRPCMessage) => void;
  readonly #child: ServerProcess;
  readonly #buffer: MessageBuffer = new MessageBuffer(new ReadingTurn(randomUUID()));
  readonly #writers: Turns = new Turns({ all: 1, each: 1 });
  #waitingWriters: number = 0;

  constructor(child: ServerProcess) {
    this.#child = child;
  }

  async start(): Promise<void> {
    const { stdout, stderr } = this.#child.process;
    stdout.on("data", (chunk: Buffer) => this.#receive(chunk));
    void this.#child.ended.then(async () => {
      // Its last answer may still be in the pipe, which a process that left the group could hold open for ever.
      if (!stdout.closed) await once(stdout, "close", { signal: AbortSignal.timeout(LAST_OUTPUT_MS) }).catch(() => {});
      stdout.destroy();
      stderr.destroy();
      this.#buffer.drop();
      this.onclose?.();
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    const { stdin } = this.#child.process;
    if (!stdin.writable) throw new NotSent();
    // Requests wait for their turn, so only answers to a server that asks and never reads can pile up like this.
    if (!("method" in message) && stdin.writableLength > MOST_UNREAD_BYTES) throw new NotSent();
    // The calls of one commit start together, and a single write wakes the server once for them all.
    if (stdin.writableLength >= BULK_BYTES) stdin.uncork();
    if (!stdin.writableCorked) {
      stdin.cork();
      process.nextTick(() => stdin.uncork());
    }
    // Queued messages are written together and fail together, though the server may have read the first of them.
    // So a failed write proves nothing: the server is stopped, and its open requests end as unknown.
    stdin.write(`${writeJson(message)}\n`, (error) => error && void this.close());
  }

  /** Whether a request must wait for `turnToWrite`. */
  get isCongested(): boolean {
    return this.#waitingWriters > 0 || this.#child.process.stdin.writableNeedDrain;
  }

  /** Resolves once the pipe has room and it is `owner`'s turn. What waits here, unlike in the pipe, can be withdrawn. */
  turnToWrite(owner: string, signal: AbortSignal): Promise<void> {
    const { stdin } = this.#child.process;
    this.#waitingWriters++;
    return new Promise((go, fail) => {
      const takeTurn = async (): Promise<void> => {
        if (stdin.writableNeedDrain) await unlessAborted(this.#child.drained(), signal);
        go();
        // The SDK writes a few promises later.
        await nextTurn();
      };
      this.#writers
        .take(owner, takeTurn, signal)
        .catch(fail)
        .finally(() => this.#waitingWriters--);
    });
  }

  close(): Promise<void> {
    return this.#child.stop();
  }

  #receive(chunk: Buffer): void {
    let start = 0;
    for (let end = chunk.indexOf("\n"); end >= 0; start = end + 1, end = chunk.indexOf("\n", start)) {
      this.#buffer.add(chunk.subarray(start, end));
      const line = this.#buffer.take();
      try {
        if (!Buffer.isBuffer(line)) settleOversized(this, line);
        else if (line.includes("{")) this.onmessage?.(readMessage(line.toString()));
      } catch (error) {
        this.onerror?.(error as Error);
      }
    }
    if (start < chunk.length) this.#buffer.add(chunk.subarray(start));
    const { stdout } = this.#child.process;
    if (this.#buffer.isEndless) {
      stdout.destroy();
      void this.close();
    } else if (chunk.length >= BULK_BYTES) {
      stdout.pause();
      void Promise.all([nextSlice(), this.#buffer.mayGrow()]).then(() => stdout.resume());
    }
  }
}

/**
 * The SDK reads a reply of any size, leaves a request open when an earlier-revision call is cancelled, and leaves a call
 * waiting for its timeout when the answer's stream breaks. This ends each request with its call, and each call with its request.
 */
export class HttpTransport extends StreamableHTTPClientTransport {
  readonly #open: Map<unknown, AbortController> = new Map();

  constructor(url: URL, headers: Record<string, string>, credentials?: Credentials) {
    super(url, {
      requestInit: { headers },
      fetch: (target, init) => fetchFor(this, credentials, target, init),
    });
    // The client keeps this listener when it adds its own.
    this.onmessage = (message) => {
      if (!("method" in message) && this.#open.has(message.id))
        setTimeout(() => this.#end(message.id), STREAM_END_MS).unref();
    };
  }

  override async send(...[message, options]: Parameters<StreamableHTTPClientTransport["send"]>): Promise<void> {
    if (!("id" in message && "method" in message)) {
      if ("method" in message && message.method === "notifications/cancelled") this.#end(message.params?.requestId);
      return within(ACCEPT_WITHIN_MS, undefined, ({ signal }) =>
        super.send(message, { ...options, requestSignal: signal }),
      );
    }
    const { id } = message;
    const request = new AbortController();
    options?.requestSignal?.throwIfAborted();
    options?.requestSignal?.addEventListener("abort", () => this.#end(id), { once: true });
    this.#open.set(id, request);
    const onRequestStreamEnd = (): void => {
      this.#open.delete(id);
      // An answer to a request that has been answered already is ignored.
      const error = { code: INTERNAL_ERROR, message: "The stream ended", data: STREAM_LOST };
      if (options?.onRequestStreamEnd) options.onRequestStreamEnd();
      else this.onmessage?.({ jsonrpc: "2.0", id, error });
    };
    try {
      await super.send(message, { ...options, onRequestStreamEnd, requestSignal: request.signal });
    } catch (error) {
      this.#end(id);
      throw error;
    }
  }

  #end(id: unknown): void {
    this.#open.get(id)?.abort();
    this.#open.delete(id);
  }
}

/** HTTP with SSE, from revision 2024-11-05: requests are posted, and all answers come down one stream. */
export class SseTransport extends SSEClientTransport {
  constructor(url: URL, headers: Record<string, string>, credentials?: Credentials) {
    super(url, {
      requestInit: { headers },
      fetch: async (target, init) => {
        const response = await fetchFor(this, credentials, target, init);
        const { status } = response;
        // The SDK would give the status only in words.
        if (init?.method === "POST" && status >= 400)
          throw new SdkHttpError(SdkErrorCode.ClientHttpNotImplemented, `HTTP ${status}`, { status });
        return response;
      },
    });
    // The session ends with its stream. The SDK would open another, and use it without a handshake.
    this.onerror = (error) => {
      if (error instanceof SseError) queueMicrotask(() => void this.close());
    };
  }
}
