import { z } from "zod";
import { identify } from "../../../decision/access.js";
import type { Attachments } from "../../../gateway/door.js";
import { AS_REQUESTED, briefForUser } from "../../../model/brief.js";
import { MINUTE } from "../../../model/duration.js";
import { identifierProblem } from "../../../model/faithful.js";
import { isSamePrincipal, type Principal, REQUESTER } from "../../../model/principal.js";
import { traceHeadersIn } from "../../../model/trace-context.js";
import { withRealNames } from "../../frameworks/real-names.js";
import { toAnthropicTools, toOpenAiTools } from "../../frameworks/tool-formats.js";
import { type AgentCredential, actingFor, type OnBehalfOf, obstacleToActing } from "../../identity/credential.js";
import { empty, isStillOpen, LARGEST_KEPT_WHILE_WAITING } from "../../waiting.js";
import { Problem } from "../problems.js";
import { type Http, pageOf, type Route, type RouteRequest, route, signalOf } from "../route.js";
import { anyObject, brief, identifier, listOf, outcome, paging } from "../shapes.js";

/** What agents do. Every outcome is HTTP 200: an error status means that the request never became a call. */

/** Other languages write an absent value as null. */
function optional<Schema extends z.ZodType>(schema: Schema): z.ZodType<z.output<Schema> | undefined> {
  return schema.nullish().transform((value) => value ?? undefined);
}

const others = z.strictObject({ tenant: optional(identifier), user: optional(identifier) });
const othersInQuery = z.strictObject({ tenant: identifier.optional(), user: identifier.optional() });
const onBehalfOf = optional(others).describe("Only for an agent with `acts_for`.");
const wait = optional(
  z
    .number()
    .min(0)
    .max(10 * MINUTE),
).describe("Milliseconds to wait for a person.");
const words = optional(z.string());

const callRequest = z.strictObject({
  tool: z.string(),
  arguments: z
    .unknown()
    .optional()
    .describe("A JSON object. The gateway judges it, and the outcome says what is wrong."),
  context: optional(
    z.strictObject({
      traceId: words,
      sessionId: words,
      task: words,
      prompt: words,
      reasoning: words,
      parentCallId: words,
      step: optional(z.union([z.string(), z.int()])),
      attributes: optional(z.record(z.string(), z.string())),
      cwd: words,
    }),
  ),
  idempotencyKey: words,
  wait,
  onBehalfOf,
});

function attachmentsOf({ env: { incoming } }: Http): Attachments {
  return { traceHeaders: traceHeadersIn((name) => incoming.headers[name]) };
}

/** An agent that may act for others need not say again for whom it made a call. */
async function principalAt(
  call: RouteRequest<AgentCredential, unknown, unknown>,
  named: OnBehalfOf = {},
): Promise<Principal> {
  const { gateway, caller, id } = call;
  const own = caller.principal;
  const isNamed = named.tenant !== undefined || named.user !== undefined;
  if (isNamed || !gateway.policy.agents.get(own.agent)?.actsFor || identifierProblem(id)) {
    return actingFor(gateway.policy, own, named);
  }
  const [record] = await gateway
    .logFor(own.agent)
    .search({ callId: id, agent: own.agent, limit: 1 })
    .catch(() => []);
  const recorded = { tenant: record?.tenant, user: record?.payload?.user as string | undefined };
  return obstacleToActing(gateway.policy, own, recorded) ? own : actingFor(gateway.policy, own, recorded);
}

export const CALLS: Route[] = [
  route({
    method: "GET",
    path: "/v1/tools",
    name: "listTools",
    summary: "The tools that this agent may call, and a text for its system prompt",
    access: "agent",
    query: othersInQuery.extend({
      format: z.enum(["sallyport", "openai", "anthropic"]).default("sallyport"),
      sessionId: identifier.optional(),
    }),
    answer: z.object({ tools: z.array(anyObject), instructions: z.string() }),
    async handle({ gateway, caller, query }) {
      const principal = actingFor(gateway.policy, caller.principal, query);
      const listings = await gateway.listTools(principal, query);
      const format = { sallyport: undefined, openai: toOpenAiTools, anthropic: toAnthropicTools }[query.format];
      return { tools: format?.(listings) ?? listings, instructions: gateway.instructions(principal) };
    },
  }),
  route({
    method: "POST",
    path: "/v1/calls",
    name: "call",
    summary: "Make a call",
    access: "agent",
    body: z.compile(callRequest),
    answer: outcome,
    async handle({ gateway, http, caller, body, place }) {
      const { context, wait } = body;
      const principal = actingFor(gateway.policy, caller.principal, body.onBehalfOf);
      const idempotencyKey = body.idempotencyKey ?? http.req.header("idempotency-key");
      const signal = signalOf(http);
      const { tool, args } = await withRealNames(gateway, principal, body.tool, body.arguments);
      const request = { principal, tool, arguments: args, context, idempotencyKey, wait, signal };
      const attachments = attachmentsOf(http);
      if (!wait || !place || place.bytes <= LARGEST_KEPT_WHILE_WAITING) return gateway.call(request, attachments);

      const first = await gateway.call({ ...request, wait: 0 }, attachments);
      if (!isStillOpen(first) || gateway.closing.aborted) return first;
      for (const part of [body.arguments, args, context]) empty(part);
      place.shrink(0);
      return gateway.resume(first.callId, { principal, wait, signal }, attachments);
    },
  }),
  route({
    method: "GET",
    path: "/v1/calls",
    name: "listOpenCalls",
    summary: "This agent's held, keyed and handed-over calls that have not ended, oldest first",
    access: "agent",
    query: paging.extend(othersInQuery.shape),
    answer: listOf(
      z.looseObject({
        callId: z.string(),
        traceId: z.string(),
        tool: z.string(),
        state: z.enum(["pending", "approved", "running"]),
        requestedAt: z.string(),
        expiresAt: z.string(),
      }),
    ),
    async handle({ gateway, caller: { principal: own }, query: { after, limit, tenant, user } }) {
      const { policy } = gateway;
      actingFor(policy, own, { tenant, user });
      const isNamed = (owner: Principal): boolean =>
        (tenant ?? owner.tenant) === owner.tenant && (user ?? owner.user) === owner.user;
      const actingAs = (owner: Principal): Principal | undefined =>
        isNamed(owner) && !obstacleToActing(policy, own, owner) ? actingFor(policy, own, owner) : undefined;
      return pageOf(await gateway.openCalls(actingAs, { after, limit }), limit, ({ id }) => id);
    },
  }),
  route({
    method: "DELETE",
    path: "/v1/calls/{id}",
    name: "cancelCall",
    summary: "Withdraw a call that has not started, or else say where it stands",
    access: "agent",
    query: othersInQuery,
    answer: outcome,
    handle: async (call) => call.gateway.cancel(call.id, { principal: await principalAt(call, call.query) }),
  }),
  route({
    method: "GET",
    path: "/v1/calls/{id}",
    name: "getCall",
    summary: "Where a call stands. It runs nothing",
    access: "agent",
    query: othersInQuery,
    answer: outcome,
    handle: async (call) => call.gateway.status(call.id, { principal: await principalAt(call, call.query) }),
  }),
  route({
    method: "POST",
    path: "/v1/calls/{id}/resume",
    name: "resumeCall",
    summary: "Run a held call if it is approved, or else say where it stands",
    access: "agent",
    body: z.strictObject({ wait, onBehalfOf }),
    answer: outcome,
    async handle(call) {
      const { gateway, http, id, body } = call;
      const principal = await principalAt(call, body.onBehalfOf);
      return gateway.resume(id, { principal, wait: body.wait, signal: signalOf(http) }, attachmentsOf(http));
    },
  }),
  route({
    method: "GET",
    path: "/v1/calls/{id}/brief",
    name: "getOwnBrief",
    summary: "What to show the user, for a call that awaits their confirmation",
    access: "agent",
    query: othersInQuery,
    answer: brief,
    async handle(call) {
      const identity = identify(call.gateway.policy, await principalAt(call, call.query));
      const found = await call.gateway.approvals.get(call.id);
      const isForUser = found?.requirements.some(({ approvers }) => approvers.includes(REQUESTER));
      if (!found || !isForUser || "refusal" in identity || !isSamePrincipal(found, identity.caller)) {
        throw new Problem("NOT_FOUND", "You have no call with that id that asks its user.");
      }
      // A sub-agent holds a credential of its own, and is not told of its root's session or other calls.
      return briefForUser(found.chain ? { ...found, sessionId: undefined, origins: undefined } : found);
    },
  }),
  route({
    method: "POST",
    path: "/v1/calls/{id}/confirm",
    name: "confirmCall",
    summary: "Give the user's own answer to `approvers: [requester]`. It runs nothing; resume next",
    access: "agent",
    body: z.strictObject({ accept: z.boolean(), seen: words, onBehalfOf }),
    answer: outcome,
    async handle(call) {
      const { gateway, id, body } = call;
      const principal = await principalAt(call, body.onBehalfOf);
      const { accept, seen = accept ? AS_REQUESTED : undefined } = body;
      await gateway.approvals.confirm(id, { principal, accept, seen });
      return gateway.status(id, { principal });
    },
  }),
  route({
    method: "POST",
    path: "/v1/calls/{id}/complete",
    name: "completeCall",
    summary: "Report how a `run: caller` tool ended",
    access: "agent",
    owed: true,
    body: z.strictObject({ result: z.unknown().optional(), error: z.unknown().optional(), onBehalfOf }),
    answer: outcome,
    async handle(call) {
      const { result, error, onBehalfOf } = call.body;
      return call.gateway.complete(call.id, { principal: await principalAt(call, onBehalfOf), result, error });
    },
  }),
];
