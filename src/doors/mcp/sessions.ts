import { isDeepStrictEqual } from "node:util";
import { type InitializeRequest, isInitializeRequest } from "@modelcontextprotocol/server";
import type { DoorGateway } from "../../gateway/door.js";
import { MINUTE } from "../../model/duration.js";
import { jsonBytes } from "../../model/json-text.js";
import { isSamePrincipal, type Principal } from "../../model/principal.js";
import type { Arrival } from "./arrival.js";
import { errorResponse } from "./errors.js";
import { Quota } from "./quota.js";
import type { Rounds } from "./rounds.js";
import { lastingServer } from "./server.js";
import { SessionTransport } from "./session-transport.js";

const IDLE_MS = 30 * MINUTE;
/** A session keeps what its client says of itself. */
const LARGEST_INTRODUCTION = 16 * 1024;

interface Session {
  principal: Principal;
  transport: SessionTransport;
}

/** Drops the client's icons, which may be whole pictures, and says whether the rest is small enough to keep. */
function keepsLittle({ params }: InitializeRequest): boolean {
  delete params.clientInfo.icons;
  try {
    return jsonBytes(params) <= LARGEST_INTRODUCTION;
  } catch {
    return false;
  }
}

/** The HTTP sessions of old clients. Without one, a cancellation or an answer could not find its call. */
export class Sessions {
  readonly #gateway: DoorGateway;
  readonly #rounds: Rounds;
  readonly #quota: Quota = new Quota();
  /** Least recently used first. */
  readonly #sessions: Map<string, Session> = new Map();
  readonly #sweeper: NodeJS.Timeout = setInterval(() => this.#sweep(), MINUTE).unref();

  constructor(gateway: DoorGateway, rounds: Rounds) {
    this.#gateway = gateway;
    this.#rounds = rounds;
  }

  /** Whether the request names an open session and an old revision, which settles its generation at a glance. */
  isContinuedBy({ headers }: Request): boolean {
    const version = headers.get("mcp-protocol-version");
    return (
      version !== null && this.#sessions.get(headers.get("mcp-session-id") ?? "")?.transport.speaks(version) === true
    );
  }

  async handle(arrival: Arrival, principal: Principal): Promise<Response> {
    const { request, body } = arrival;
    if (Object(body).method === "initialize" && isInitializeRequest(body)) return this.#open(arrival, principal);
    const id = request.headers.get("mcp-session-id");
    // Clients take 405 to mean that there is no stream to listen to.
    if (id === null && request.method !== "POST") return errorResponse(405, "Without a session, only POST is allowed.");
    if (id === null) return errorResponse(400, "Send initialize first, then its Mcp-Session-Id with every request.");
    const session = this.#sessions.get(id);
    // Someone else's session looks like none. New roles need a new session too, since it keeps its first ones.
    const isOwn = session && isSamePrincipal(session.principal, principal);
    if (!isOwn || !isDeepStrictEqual(session.principal.roles, principal.roles)) {
      return errorResponse(404, "Session not found");
    }
    if (!session.transport.speaks(request.headers.get("mcp-protocol-version"))) {
      return errorResponse(400, "The MCP-Protocol-Version header names a revision that a session cannot speak.");
    }
    if ([body].flat().some((message) => Object(message).method === "initialize")) {
      return errorResponse(400, "This session has been initialized already.");
    }
    this.#sessions.delete(id);
    this.#sessions.set(id, session);
    return session.transport.serve(arrival);
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper);
    await Promise.all([...this.#sessions.values()].map(({ transport }) => transport.close()));
  }

  async #open(arrival: Arrival, principal: Principal): Promise<Response> {
    if (!keepsLittle(arrival.body as InitializeRequest)) {
      return errorResponse(413, `The params of initialize may have at most ${LARGEST_INTRODUCTION} bytes.`);
    }
    const server = await lastingServer({ gateway: this.#gateway, principal, rounds: this.#rounds, isModern: false });
    const transport = new SessionTransport();
    const release = this.#quota.take(principal) ?? this.#makeRoom(principal);
    transport.onclose = () => {
      this.#sessions.delete(transport.sessionId);
      release?.();
    };
    await server.connect(transport);
    const response = release
      ? await transport.serve(arrival)
      : errorResponse(429, this.#quota.refusal(principal, "sessions in use"));
    if (response.ok) this.#sessions.set(transport.sessionId, { principal, transport });
    else await transport.close();
    return response;
  }

  /** Most clients never end their session, so the one unused for longest gives way. */
  #makeRoom(principal: Principal): (() => void) | undefined {
    const reached = this.#quota.reached(principal);
    for (const { transport, principal: holder } of this.#sessions.values()) {
      const isOwn = reached === "principal" ? isSamePrincipal(holder, principal) : holder.agent === principal.agent;
      if (transport.isBusy || !(isOwn || reached === "all")) continue;
      void transport.close();
      if (!this.#quota.reached(principal)) break;
    }
    return this.#quota.take(principal);
  }

  #sweep(): void {
    for (const { transport } of this.#sessions.values()) {
      if (!transport.isBusy && Date.now() - transport.lastUsed >= IDLE_MS) void transport.close();
    }
  }
}
