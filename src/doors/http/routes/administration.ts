import { z } from "zod";
import type { DoorGateway, ListOptions } from "../../../gateway/door.js";
import { pageOf, type Route, route } from "../route.js";
import { identifier, listOf, note, paging, principal, ttl } from "../shapes.js";

/** Sessions, grants, suspensions and reviews. */

const text = z.string();
const about = { id: text, principal };
const session = { principal, sessionId: identifier.optional() };
const grant = z.object({
  ...about,
  ...session,
  tools: z.array(text),
  callsLeft: z.int(),
  expiresAt: text,
  madeAt: text.optional(),
  forOneTask: z.literal(true).optional(),
  when: text.optional(),
  condition: z.looseObject({ is: text }).optional(),
  by: text.optional(),
});

function listing(things: "sessions" | "grants" | "suspensions" | "reviews", summary: string, item: z.ZodType): Route {
  return route({
    method: "GET",
    path: `/v1/${things}`,
    name: `list${things[0]?.toUpperCase()}${things.slice(1)}`,
    summary,
    access: "oversee",
    query: paging,
    answer: listOf(item),
    async handle({ gateway, caller, query }) {
      const source: { list(options: ListOptions): Promise<{ id: string }[]> } =
        gateway[things satisfies keyof DoorGateway];
      return pageOf(await source.list({ ...query, for: caller.actor }), query.limit, ({ id }) => id);
    },
  });
}

export const ADMINISTRATION: Route[] = [
  listing(
    "sessions",
    "Sessions that hold a label, a grant, a standing approval or a waiting call",
    z.object({ ...about, ...session, labels: z.array(text), waitingCalls: z.int(), activeAt: text }),
  ),
  route({
    method: "POST",
    path: "/v1/sessions/end",
    name: "endSession",
    summary: "End a session: cancel its open calls, and drop its labels, grants and standing approvals",
    access: "manage",
    body: z.strictObject(session),
    answer: 204,
    handle: ({ gateway, caller, body }) => gateway.sessions.end({ ...body, by: caller.actor }),
  }),

  listing("grants", "Grants in force", grant),
  route({
    method: "POST",
    path: "/v1/grants",
    name: "createGrant",
    summary: "Open grantable tools to one session, for a time and a number of calls",
    access: "manage",
    body: z.strictObject({
      ...session,
      tools: z.array(identifier).min(1).max(1000),
      ttl,
      maxCalls: z.int().min(1),
      when: text.optional(),
    }),
    answer: grant,
    handle: ({ gateway, caller, body }) => gateway.grants.create({ ...body, by: caller.actor }),
  }),
  route({
    method: "DELETE",
    path: "/v1/grants/{id}",
    name: "revokeGrant",
    summary: "Take a grant back",
    access: "manage",
    answer: 204,
    handle: ({ gateway, caller, id }) => gateway.grants.revoke(id, { by: caller.actor }),
  }),

  listing(
    "suspensions",
    "Tools that the breaker has suspended",
    z.object({ ...about, tool: text, failures: z.int(), until: text }),
  ),
  route({
    method: "DELETE",
    path: "/v1/suspensions/{id}",
    name: "liftSuspension",
    summary: "Lift a suspension",
    access: "manage",
    answer: 204,
    handle: ({ gateway, caller, id }) => gateway.suspensions.lift(id, { by: caller.actor }),
  }),

  listing(
    "reviews",
    "Unknown outcomes and calls approved by timeout, until an admin has looked at them",
    z.object({
      ...about,
      callId: text,
      traceId: text,
      tool: text,
      reason: z.enum(["unknown_outcome", "approved_by_timeout"]),
      at: text,
    }),
  ),
  route({
    method: "POST",
    path: "/v1/reviews/{id}/close",
    name: "closeReview",
    summary: "Record that a call has been looked into, and what really happened",
    access: "review",
    body: z.strictObject({ outcome: z.enum(["succeeded", "failed"]).optional(), note }),
    answer: 204,
    handle: ({ gateway, caller, id, body }) => gateway.reviews.close(id, { ...body, by: caller.actor }),
  }),
];
