import { z } from "zod";
import { type FoundCall, matchingCalls } from "../../../audit/read/call-search.js";
import { exportCalls } from "../../../audit/read/export.js";
import { findGrantMaking } from "../../../audit/read/grant-making.js";
import { traceRecords } from "../../../audit/read/reader.js";
import { type AuditFilter, attributeIn, searchRecords } from "../../../audit/read/search.js";
import type { LogReader } from "../../../gateway/door.js";
import { identifierProblem } from "../../../model/faithful.js";
import { personAsOwner } from "../../../model/turns.js";
import { buildReport } from "../../../review/report/report.js";
import type { StaffCredential } from "../../identity/credential.js";
import { Problem } from "../problems.js";
import { fillPage, type Route, type RouteRequest, route } from "../route.js";
import { anyObject, auditRecord, identifier, listOf, paging } from "../shapes.js";
import { streamed } from "../streamed.js";

const text = z.string();
const name = identifier.optional();
/** Coerced, an empty one would read as 0, and its page as the end of the list. */
const place = text
  .regex(/^\d{1,15}$/, "It must be the `next` of the previous page")
  .transform(Number)
  .optional()
  .describe("The `next` of the previous page.");
const period = z.strictObject({
  since: text.max(64).optional().describe("ISO 8601; inclusive."),
  until: text.max(64).optional(),
});
const filter = period.extend({
  ...{ agent: name, tenant: name, user: name, sessionId: name, tool: name },
  ...{ status: name, code: name, type: name, traceId: name, callId: name },
  ...{ step: name, grantId: name, parentCallId: name },
  attribute: text.max(1000).optional().describe("One of the host's `context.attributes`, as name=value."),
  inChain: name.describe("This agent made the call, or is above it in its chain."),
  value: text.min(1).max(1000).optional().describe("An argument has this value."),
  argument: name.describe("With `value`: only this argument, as in order_id or items[*].sku."),
  text: text
    .min(1)
    .max(1000)
    .optional()
    .describe("A call's id, a trace's id or the value of any argument or attribute."),
});
const callFilter = filter.omit({ type: true });

const maybe = text.optional();
const foundCall = z.object({
  ...{ seq: z.int(), callId: text, traceId: maybe, time: text.describe("When it was made.") },
  ...{ agent: maybe, tenant: maybe, user: maybe, sessionId: maybe, tool: maybe },
  ...{ chain: z.array(text).optional(), parentCallId: maybe, step: maybe, grantId: maybe },
  attributes: z.record(text, text).optional(),
  status: text.describe("How it ended, or where it stands now."),
  code: maybe,
  arguments: z.unknown().optional().describe("Those that ran, or that would have."),
  editedBy: maybe,
  originalArguments: z.unknown().optional(),
  approval: z.enum(["votes", "standing", "timeout"]).optional().describe("What let it through, if it needed approval."),
  approvedBy: z.array(text),
  rejectedBy: maybe,
  fallback: maybe.describe("The read-only tool that ran in its place."),
  review: z
    .object({ by: maybe, time: text, outcome: z.enum(["succeeded", "failed"]).optional(), note: maybe })
    .optional(),
  would: z
    .object({
      because: z.enum(["observe", "approval_off"]),
      decision: z.enum(["allow", "ask", "deny"]),
      code: maybe,
      rules: z.array(text),
    })
    .optional()
    .describe("If it was only observed, or skipped its approval: what would otherwise have happened."),
  erased: z.literal(true).optional(),
} satisfies Record<keyof FoundCall, z.ZodType>);

const MEDIA = { bundle: "application/x-ndjson", jsonl: "application/x-ndjson", csv: "text/csv" } as const;
const FILES = { bundle: "sallyport-audit.bundle.jsonl", jsonl: "sallyport-audit.jsonl", csv: "sallyport-audit.csv" };

function filterFor(
  { person }: StaffCredential,
  { value, argument: path, attribute, ...rest }: z.output<typeof filter>,
): AuditFilter {
  if (path !== undefined && value === undefined) throw new Problem("INVALID_REQUEST", "argument needs a value.");
  return {
    ...rest,
    argument: value === undefined ? undefined : { path, value },
    attributes: attributeIn(attribute),
    tenants: person.tenants,
  };
}

function logOf({ gateway, caller, http }: RouteRequest<StaffCredential, unknown, unknown>): LogReader {
  return gateway.logFor(personAsOwner(caller.person.id), http.req.raw.signal);
}

function download(type: string, file: string): Record<string, string> {
  return { "content-type": `${type}; charset=utf-8`, "content-disposition": `attachment; filename="${file}"` };
}

const unseen = (what: string): Problem => new Problem("NOT_FOUND", `There is no such ${what} among your tenants.`);

export const AUDIT: Route[] = [
  route({
    method: "GET",
    path: "/v1/traces/{id}",
    name: "getTrace",
    summary: "Everything recorded under a trace id, or a call id, oldest first",
    access: "audit",
    query: paging.extend({
      after: place,
      limit: paging.shape.limit.unwrap().default(1000),
    }),
    answer: listOf(auditRecord),
    async handle(call) {
      const { id, caller, query } = call;
      if (identifierProblem(id)) throw unseen("trace");
      const tenants = caller.person.tenants === "any" ? undefined : caller.person.tenants;
      const from = (fromSeq: number, pageSize: number): ReturnType<typeof traceRecords> =>
        traceRecords(logOf(call).store, id, { fromSeq, tenants, pageSize });
      const page = await fillPage(from((query.after ?? -1) + 1, query.limit), query.limit, ({ seq }) => String(seq));
      if (page.items.length === 0 && (await from(0, 1).next()).done) throw unseen("trace");
      return page;
    },
  }),
  route({
    method: "GET",
    path: "/v1/audit",
    name: "searchAudit",
    summary: "Search the log, newest first",
    access: "audit",
    query: filter.extend({ after: place, limit: paging.shape.limit }),
    answer: listOf(auditRecord),
    handle(call) {
      const { after, limit, ...rest } = call.query;
      const records = searchRecords(logOf(call).store, { ...filterFor(call.caller, rest), before: after, limit });
      return fillPage(records, limit, ({ seq }) => String(seq));
    },
  }),
  route({
    method: "GET",
    path: "/v1/audit/calls",
    name: "searchCalls",
    summary: "Search for calls, newest first, each with its arguments, approvers and present outcome",
    access: "audit",
    query: callFilter.extend({ after: place, limit: paging.shape.limit }),
    answer: listOf(foundCall),
    handle(call) {
      const { after, limit, ...rest } = call.query;
      const calls = matchingCalls(logOf(call).store, { ...filterFor(call.caller, rest), before: after });
      return fillPage(calls, limit, ({ seq }) => String(seq));
    },
  }),
  route({
    method: "GET",
    path: "/v1/audit/calls/export",
    name: "exportCalls",
    summary: "Every call that a search finds, as JSON Lines or CSV",
    access: "audit",
    query: callFilter.extend({ format: z.enum(["jsonl", "csv"]).default("jsonl") }),
    answer: [MEDIA.jsonl, MEDIA.csv],
    mostStreams: 8,
    exportsLog: true,
    handle(call) {
      const { format, ...rest } = call.query;
      const pieces = exportCalls(logOf(call).store, format, filterFor(call.caller, rest));
      return streamed(call, pieces, download(MEDIA[format], `sallyport-calls.${format}`));
    },
  }),
  route({
    method: "GET",
    path: "/v1/audit/grants/{id}",
    name: "getGrantMaking",
    summary: "The entry that records a grant's making",
    access: "audit",
    query: z.strictObject({ usedAt: place.describe("An entry that used it. By default, the end of the log.") }),
    answer: auditRecord,
    async handle(call) {
      const { id, caller, query } = call;
      const { store } = logOf(call);
      const tenants = caller.person.tenants === "any" ? undefined : caller.person.tenants;
      const usedAt = query.usedAt ?? ((await store.extent()).lastSeq ?? 0) + 1;
      const making = identifierProblem(id) ? undefined : await findGrantMaking(store, id, usedAt, tenants);
      if (!making) throw unseen("grant");
      return making;
    },
  }),
  route({
    method: "GET",
    path: "/v1/checkpoint",
    name: "getCheckpoint",
    summary: "The latest signed checkpoint, the key that verifies it, and how far each anchor has got",
    access: "audit",
    answer: z.object({ checkpoint: text, key: text, anchors: z.array(anyObject) }),
    handle: async ({ gateway: { audit } }) => ({
      checkpoint: await audit.checkpoint(),
      key: await audit.key(),
      anchors: await audit.anchors(),
    }),
  }),
  route({
    method: "POST",
    path: "/v1/audit/verify",
    name: "verifyAudit",
    summary:
      "Verify the whole log, and against its anchors. This is the gateway's own word; an export can be checked elsewhere",
    access: "audit",
    body: z.strictObject({ key: text.max(1000).optional(), checkpoint: text.max(10_000).optional() }),
    answer: z.looseObject({
      ...{ ok: z.boolean(), size: z.int(), badEntries: z.int() },
      problems: z.array(anyObject).describe("The first 100, each with a `message`, a `code` and its `params`."),
      warnings: z.array(text),
      caveats: z.array(anyObject).describe("The warnings as data: a `code` and its `params`."),
    }),
    handle: (call) => logOf(call).verify({ ...call.body, signal: call.http.req.raw.signal }),
  }),
  route({
    method: "GET",
    path: "/v1/audit/export",
    name: "exportAudit",
    summary: "Matching records as JSON Lines or CSV, or the whole log as a bundle that verifies offline",
    access: "audit",
    query: filter.extend({ format: z.enum(["bundle", "jsonl", "csv"]).default("jsonl") }),
    answer: [MEDIA.jsonl, MEDIA.csv],
    mostStreams: 8,
    exportsLog: true,
    handle(call) {
      const { caller } = call;
      const { format, ...rest } = call.query;
      if (format === "bundle" && caller.person.tenants !== "any") {
        throw new Problem("NOT_ALLOWED", "A bundle holds every tenant's records, so it needs tenants: any.");
      }
      if (format === "bundle" && Object.keys(rest).length > 0) {
        throw new Problem("INVALID_REQUEST", "A bundle is the whole log, and takes no filter.");
      }
      const pieces = logOf(call).export({
        format,
        filter: format === "bundle" ? undefined : filterFor(caller, rest),
      });
      return streamed(call, pieces, download(MEDIA[format], FILES[format]));
    },
  }),
  route({
    method: "GET",
    path: "/v1/audit/receipts/{id}",
    name: "proveCall",
    summary: "One call's receipt, which reveals no other call",
    access: "audit",
    answer: ["text/plain"],
    exportsLog: true,
    async handle(call) {
      const { http, caller, id } = call;
      const audit = logOf(call);
      const [seen] = identifierProblem(id)
        ? []
        : await audit.search({ callId: id, tenants: caller.person.tenants, limit: 1 });
      if (!seen) throw unseen("call");
      return http.body(await audit.prove(id), 200, download("text/plain", `${encodeURIComponent(id)}.tlog-proof`));
    },
  }),
  route({
    method: "GET",
    path: "/v1/audit/report",
    name: "getReport",
    summary: "Figures and findings for a period, for tuning the policy",
    access: "audit",
    query: period,
    answer: anyObject,
    handle: ({ gateway, http, caller, query }) =>
      buildReport(gateway, {
        ...query,
        tenants: caller.person.tenants,
        owner: personAsOwner(caller.person.id),
        signal: http.req.raw.signal,
      }),
  }),
];
