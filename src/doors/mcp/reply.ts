import type { UnderlyingSource } from "node:stream/web";
import type { JSONRPCMessage } from "@modelcontextprotocol/server";
import { SECOND } from "../../model/duration.js";
import { writeJson } from "../../model/long-integers.js";
import { MOST_UNREAD_BYTES } from "./arrival.js";

const STREAM_AFTER_MS = SECOND;
const KEEP_ALIVE_MS = 15 * SECOND;
const NOTHING = (): number => 0;

/**
 * The answer to one HTTP request of a session. A quick one is plain JSON, which costs far less than a stream. It
 * becomes a stream when there is something to say first, or when silence would make a proxy give up.
 */
export class Reply {
  readonly response: Promise<Response>;
  readonly #sessionId: string;
  #onGone: () => void;
  #unread: () => number;
  #respond: (response: Response) => void = () => {};
  #stream: ReadableStreamDefaultController<Uint8Array> | undefined;
  #timer: NodeJS.Timeout;
  #hasEnded = false;

  constructor(sessionId: string, onGone: () => void, unread: () => number) {
    this.#unread = unread;
    this.#sessionId = sessionId;
    this.#onGone = onGone;
    this.response = new Promise((resolve) => {
      this.#respond = resolve;
    });
    this.#timer = setTimeout(() => this.open(), STREAM_AFTER_MS);
  }

  open(): void {
    if (this.#stream || this.#hasEnded) return;
    const source: UnderlyingSource<Uint8Array> = {
      start: (controller) => {
        this.#stream = controller as ReadableStreamDefaultController<Uint8Array>;
      },
      cancel: () => {
        const onGone = this.#onGone;
        this.#finish();
        onGone();
      },
    };
    const body = new ReadableStream(source);
    const headers = {
      "content-type": "text/event-stream",
      "cache-control": "no-cache, no-transform",
      "x-accel-buffering": "no",
      "mcp-session-id": this.#sessionId,
    };
    this.#respond(new Response(body, { headers }));
    // So that proxies and clients see the stream open before there is anything to say.
    this.#write(": open");
    clearTimeout(this.#timer);
    this.#timer = setInterval(() => this.#write(":"), KEEP_ALIVE_MS).unref();
  }

  send(message: JSONRPCMessage): void {
    this.open();
    if ("id" in message || this.#unread() < MOST_UNREAD_BYTES)
      this.#write(`event: message\ndata: ${writeJson(message)}`);
  }

  /** With no `last` message, the client gets a stream that just ends. */
  end(last?: JSONRPCMessage): void {
    if (this.#hasEnded) return;
    if (last && !this.#stream) {
      const headers = { "content-type": "application/json", "mcp-session-id": this.#sessionId };
      this.#respond(new Response(writeJson(last), { headers }));
    } else {
      this.open();
      if (last) this.send(last);
      this.#stream?.close();
    }
    this.#finish();
  }

  #write(event: string): void {
    if (!this.#hasEnded) this.#stream?.enqueue(Buffer.from(`${event}\n\n`));
  }

  #finish(): void {
    this.#hasEnded = true;
    clearTimeout(this.#timer);
    // These hold the whole request, and the session's former tables hold this: see `InFlight`.
    this.#onGone = NOTHING;
    this.#unread = NOTHING;
  }
}
