import { setMaxListeners } from "node:events";
import type { Socket } from "node:net";
import type { HttpBindings } from "@hono/node-server";
import type { Context } from "hono";
import type { z } from "zod";
import type { DoorGateway } from "../../gateway/door.js";
import { jsonBytes } from "../../model/json-text.js";
import type { AgentCredential, StaffCredential } from "../identity/credential.js";
import type { Power } from "../identity/powers.js";
import type { SignIns } from "../identity/sign-ins.js";
import type { McpEndpoint } from "../mcp/http.js";
import type { Load, Place } from "./load.js";
import type { Metrics } from "./metrics.js";
import type { PacedResponse } from "./paced-response.js";
import type { Problem } from "./problems.js";

/** One row of the table from which requests are authorised and validated, and the OpenAPI document is written. */

export type Bindings = HttpBindings & { outgoing: PacedResponse };
export type Http = Context<{ Bindings: Bindings }>;

/** Nobody in particular, an agent, any member of staff, or one with a power. */
export type Access = "open" | "agent" | "staff" | Power;

export interface Service {
  gateway: DoorGateway;
  signIns: SignIns;
  mcp: McpEndpoint;
  metrics: Metrics;
  load: Load;
  /** Fires when the service starts to drain. */
  draining: AbortSignal;
}

export interface RouteRequest<Who, Query, Body> extends Service {
  http: Http;
  caller: Who;
  /** What the request holds of the service. A stranger holds nothing. */
  place?: Place;
  /** Set for a request that may go on only if it just ends or answers one that is open: why any other may not. */
  refusal?: Problem;
  /** The `{id}` of the path. */
  id: string;
  query: Query;
  body: Body;
}

type CallerWith<A extends Access> = A extends "open"
  ? undefined
  : A extends "agent"
    ? AgentCredential
    : StaffCredential;

export interface Route<A extends Access = Access, Query = unknown, Body = unknown> {
  method: "GET" | "POST" | "DELETE";
  path: string;
  /** OpenAPI's `operationId`. */
  name: string;
  summary: string;
  access: A;
  query?: z.ZodObject & z.ZodType<Query>;
  body?: z.ZodType<Body>;
  /** The schema of a JSON answer, the media types of any other, or the status of one with no body. */
  answer: z.ZodType | readonly string[] | 204 | 302;
  /** It has room of its own, and is accepted during a drain: it reports something that has already happened. */
  owed?: true;
  /** Every open console asks for it every few seconds. It is small, waits behind no other read, and is not worth a log line. */
  heartbeat?: true;
  /** Asked only of a request that would be turned away: whether it might just end or answer one that is open. */
  mayFollowUp?(http: Http): boolean;
  /** How many of its answers one caller may have open, where they are streams. */
  mostStreams?: number;
  /** Its answer is a copy of records, and the log says who took it. */
  exportsLog?: true;
  /** Returns a `Response`, the value of a JSON answer, or nothing for 204. */
  handle(call: RouteRequest<CallerWith<A>, Query, Body>): unknown;
}

export function route<A extends Access, Query = undefined, Body = undefined>(row: Route<A, Query, Body>): Route {
  return row as Route;
}

export interface Page<Item> {
  items: Item[];
  /** Present when there may be more. Pass it back as `after`. */
  next?: string;
}

export function pageOf<Item>(items: Item[], limit: number, cursorOf: (item: Item) => string): Page<Item> {
  return { items, next: items.length === limit ? cursorOf(items.at(-1) as Item) : undefined };
}

const signals = new WeakMap<Socket, AbortSignal>();

/** Fires when the client goes away, so that nothing starts for it. A signal is slow to make, so a connection has one. */
export function signalOf({ env: { incoming } }: Http): AbortSignal {
  const { socket } = incoming;
  if (socket.destroyed) return AbortSignal.abort();
  let signal = signals.get(socket);
  if (!signal) {
    const gone = new AbortController();
    socket.once("close", () => gone.abort());
    signal = gone.signal;
    // A client may send several requests before the first is answered.
    setMaxListeners(0, signal);
    signals.set(socket, signal);
  }
  return signal;
}

/** A page ends with the item that brings it to this size. */
const PAGE_BYTES = 2 * 2 ** 20;

/** A page of items that may be large. It takes no more from `source` than it holds. */
export async function fillPage<Item>(
  source: AsyncIterable<Item>,
  limit: number,
  cursorOf: (item: Item) => string,
  mostBytes: number = PAGE_BYTES,
): Promise<Page<Item>> {
  const items: Item[] = [];
  let bytes = 0;
  for await (const item of source) {
    bytes += jsonBytes(item);
    if (items.push(item) >= limit || bytes >= mostBytes) return { items, next: cursorOf(item) };
  }
  return { items };
}

/** Calls `leave` if the client disconnects before it has its answer. */
export function whenGone({ env: { outgoing } }: Http, leave: () => void): void {
  if (outgoing.closed) leave();
  else outgoing.once("close", () => outgoing.writableFinished || leave());
}
