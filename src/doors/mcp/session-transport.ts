import { randomUUID } from "node:crypto";
import {
  type JSONRPCMessage,
  ProtocolErrorCode,
  type RequestId,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import { isJsonObject } from "../../model/json.js";
import { untilEnded } from "./streams.js";

/** An old client's session. It adds what the SDK leaves out: a request ends when its client goes or cancels it. */
export class SessionTransport extends WebStandardStreamableHTTPServerTransport {
  lastUsed: number = Date.now();
  readonly #unanswered: Map<RequestId, Request> = new Map();
  #streams: number = 0;

  constructor() {
    super({ sessionIdGenerator: randomUUID });
  }

  get isBusy(): boolean {
    return this.#unanswered.size > 0 || this.#streams > 0;
  }

  async serve(request: Request, parsedBody: unknown): Promise<Response> {
    this.lastUsed = Date.now();
    if (request.method === "GET") return this.#stream(request);
    const messages = [parsedBody].flat().filter(isJsonObject);
    const ids = messages.flatMap(({ id, method }) => (method && id !== undefined ? [id as RequestId] : []));
    for (const id of ids) this.#unanswered.set(id, request);
    const response = await this.handleRequest(request, { parsedBody });
    if (!response.ok) {
      for (const id of ids) this.#unanswered.delete(id);
      return response;
    }
    for (const { method, params } of messages) {
      if (method === "notifications/cancelled" && isJsonObject(params)) this.#drop(params.requestId as RequestId);
    }
    // Streams cannot be resumed here, so an answer to a client that has gone could never be delivered.
    const leave = (): void => {
      for (const id of ids) if (this.#unanswered.get(id) === request) this.#drop(id);
    };
    if (request.signal.aborted) leave();
    else if (ids.length > 0) request.signal.addEventListener("abort", leave);
    return response;
  }

  override send(message: JSONRPCMessage, options?: { relatedRequestId?: RequestId }): Promise<void> {
    if (!("method" in message) && message.id !== undefined) {
      this.#unanswered.delete(message.id);
      this.lastUsed = Date.now();
    }
    return super.send(message, options);
  }

  async #stream(request: Request): Promise<Response> {
    this.#streams++;
    return untilEnded(await this.handleRequest(request), request, () => {
      this.#streams--;
      this.lastUsed = Date.now();
    });
  }

  #drop(id: RequestId): void {
    if (!this.#unanswered.has(id)) return;
    this.onmessage?.({ jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: id } });
    this.closeSSEStream(id);
    // With the stream closed this reaches nobody, but only an answer makes the SDK forget the request.
    const error = { code: ProtocolErrorCode.InternalError, message: "Cancelled" };
    this.send({ jsonrpc: "2.0", id, error }).catch(() => {});
  }
}
