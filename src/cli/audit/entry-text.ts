import type { PastCall, Requirement } from "../../model/brief.js";
import { delegationIn } from "../../model/delegation.js";
import { formatDuration } from "../../model/duration.js";
import type { AuditRecord, EventType } from "../../model/event.js";
import { wouldIn } from "../../model/event.js";
import { sha256Hex } from "../../model/ids.js";
import { isJsonObject, type Json, type JsonObject } from "../../model/json.js";
import type { Would } from "../../model/outcome.js";
import { listOf, shorten } from "../../model/text.js";
import { whoDecides } from "../../state/calls/outcomes.js";
import type { CallField } from "../../state/events/events.js";
import { findingLines, type Guarded, originLines, pastCall, whoseCall } from "../brief-text.js";
import { whyLines, wouldBe } from "./would-text.js";

/** One entry of the log in words. Whatever an agent or a tool wrote is quoted as JSON on one line, so it cannot pass for ours. */

const TITLES: Partial<Record<EventType, string>> = {
  "call.refused": "refused",
  "call.joined": "repeated, and joined",
  "call.started": "started",
  "call.cancelled": "cancelled",
  "call.abandoned": "abandoned",
  "call.reviewed": "reviewed",
  "approval.requested": "held for approval",
  "approval.voted": "vote to approve",
  "approval.edited": "arguments edited",
  "approval.escalated": "escalated",
  "approval.granted": "approved",
  "approval.rejected": "rejected",
  "approval.expired": "nobody decided in time",
};

/**
 * The payload's fields in the order in which they are told, each with its label. The type asks for every field of a call's
 * entries, so that a new one is not printed raw. Those of other entries follow under their own names.
 */
const LABELS: Record<CallField, string | null> & Record<string, string | null> = {
  parentCallId: "made from",
  claimedParent: "claimed parent",
  step: "step",
  attributes: "attributes",
  task: "task",
  prompt: "prompt",
  reasoning: "reasoning",
  arguments: "arguments",
  checkedArguments: "as checked",
  enforcedArguments: "if enforced",
  workingFolder: "in folder",
  facts: "facts",
  owners: "owners",
  labels: "session labels",
  impact: "impact",
  note: "note",
  message: "told",
  cause: "cause",
  result: "result",
  withheld: "result withheld",
  resultRules: "kept from the model",
  largeResult: "result, cut",
  expiresAt: "waits until",
  collectBy: "collect by",
  idempotencyKey: "key",
  grantId: "under grant",
  to: "may now decide",
  standingId: "standing",
  attemptAt: "attempt at",
  fallback: "ran instead",
  because: "asks again",
  was: "had been",
  reason: "reason",
  outcome: "outcome",
  // Told in other words, or of use only to a program.
  user: null,
  sessionId: null,
  guards: null,
  counts: null,
  shadow: null,
  requirements: null,
  issues: null,
  finding: null,
  digest: null,
  voter: null,
  hostsWord: null,
  deadline: null,
  recheck: null,
  final: null,
  approvedBy: null,
  onTimeout: null,
  claimedTool: null,
  claimedPrincipal: null,
  action: null,
  byTimeout: null,
  late: null,
  would: null,
  waived: null,
  chain: null,
  rootSessionId: null,
  findings: null,
  origins: null,
  derivedImpact: null,
  earlierRun: null,
  reportedByCaller: null,
};

const STAGES = ["access", "schema", "guards", "rules"];

const FAILED_STAGE: Partial<Record<string, string>> = {
  PERMISSION_DENIED: "access",
  TOOL_NOT_FOUND: "access",
  INVALID_PARAMETERS: "schema",
  GUARD_VIOLATION: "guards",
  TENANT_VIOLATION: "guards",
  RULE_DENIED: "rules",
};

const AT_TIMEOUT: Partial<Record<string, string>> = {
  approve: "and so it is approved by timeout",
  fallback: "and so its fallback may run instead",
};

/** For a call that ran without the policy being enforced. */
export function unenforcedNote(record: AuditRecord): string | undefined {
  const would = wouldIn(record);
  if (!would) return undefined;
  const why = would.because === "observe" ? "only observed" : "approval is off, so nobody was asked";
  return `(${why}: it would have been ${wouldBe(would)})`;
}

export function titleOf(record: AuditRecord): string {
  const { type, status, code, approver, durationMs, payload } = record;
  const ending = status === "SUCCESS" ? "succeeded" : code === "OUTCOME_UNKNOWN" ? "outcome unknown" : "failed";
  const title = type === "call.finished" ? ending : (TITLES[type] ?? type.replace(".", " "));
  // Neither the time nor the name is the run's own.
  if (type === "call.finished" && approver !== undefined) return `${approver} found that it had ${ending}`;
  return [
    status === "AUTHORIZED" && type === "call.started" ? "handed to its caller to run" : title,
    approver !== undefined && (type === "call.started" ? `under a standing approval by ${approver}` : `by ${approver}`),
    payload?.hostsWord && "(the host's word)",
    Array.isArray(payload?.approvedBy) &&
      payload.approvedBy.length > 0 &&
      `with the approval of ${listOf(payload.approvedBy.map(String))}`,
    durationMs !== undefined && `after ${formatDuration(durationMs)}`,
    type === "approval.expired" && AT_TIMEOUT[String(payload?.action)],
    payload?.byTimeout && "with nobody's approval",
    unenforcedNote(record),
    payload?.reportedByCaller && "(its caller's word)",
    payload?.late && "(reported late)",
    code && `[${code}]`,
  ]
    .filter(Boolean)
    .join(" ");
}

function checksOf(record: AuditRecord): string | undefined {
  const { type, payload = {} } = record;
  const would = wouldIn(record);
  const code = would?.code ?? record.code;
  const rules = (would?.rules.length ? would.rules : record.rules) ?? [];
  const found = String((would?.finding ?? (payload.finding as JsonObject | undefined))?.code);
  if (/^(request|principal)\./.test(found)) return "none: the host's request could not be used";
  const isJudged = ["call.started", "approval.requested", "approval.edited"].includes(type);
  // A tenant that the agent may not act for is refused before any guard runs.
  const isAtAccess = code === "TENANT_VIOLATION" && !payload.guards && !would;
  const failed = isAtAccess ? "access" : found === "fact.not_found" ? undefined : FAILED_STAGE[code ?? ""];
  if (!isJudged && !(type === "call.refused" && failed)) return undefined;
  if (would?.code && !failed) return "access ok, the rest could not be completed";
  const guards = Array.isArray(payload.guards) ? `guards (${payload.guards.join("; ")})` : undefined;
  const stages = STAGES.slice(0, failed ? STAGES.indexOf(failed) + 1 : undefined).flatMap((stage) => {
    const name = stage === "guards" ? (guards ?? (stage === failed ? stage : undefined)) : stage;
    if (name === undefined) return [];
    if (stage !== "rules" || rules.length === 0)
      return `${name} ${stage === failed ? "FAILED" : stage === "guards" && payload.findings ? "ASK" : "ok"}`;
    if (failed) return `${would ? "would be " : ""}denied by ${listOf(rules)}`;
    return `approval needed by ${listOf(rules)}${would?.decision === "ask" ? ", and SKIPPED" : ""}`;
  });
  return `${payload.recheck ? "again: " : ""}${stages.join(", ")}`;
}

export function detailsOf(
  record: AuditRecord,
  told: Map<string, string>,
  length: number,
): [label: string, text: string][] {
  const { payload } = record;
  if (!payload) return [["details", "(erased, or left out)"]];
  const list = (name: string): JsonObject[] => [payload[name] ?? []].flat().filter(isJsonObject);
  const quoted = (name: string): [string, string][] => {
    const text = JSON.stringify(payload[name] as Json);
    // The arguments are recorded again at each step, and are told again only when they differ.
    if (text === undefined) return [];
    const digest = sha256Hex(text);
    if (name !== "note" && name !== "message" && told.get(name) === digest) return [];
    told.set(name, digest);
    // A copy, since a slice would keep the whole text in memory.
    return [[LABELS[name] ?? name, structuredClone(shorten(text, length))]];
  };
  const names = Object.keys(LABELS).filter((name) => LABELS[name]);
  const [before, after] = [names.slice(0, names.indexOf("impact")), names.slice(names.indexOf("impact"))];
  const checks = checksOf(record);
  const guarded = { ...payload, arguments: payload.checkedArguments ?? payload.arguments } as Guarded;
  const worded = (label: string, lines: string[]): [string, string][] => {
    const digest = sha256Hex(lines.join());
    if (lines.length === 0 || told.get(label) === digest) return [];
    told.set(label, digest);
    return lines.map((line) => [label, shorten(line, length)]);
  };
  return [
    ...before.flatMap(quoted),
    ...(checks ? [["checks", checks] as [string, string]] : []),
    ...worded("origin", originLines(guarded)),
    ...worded("finding", findingLines(guarded)),
    ...worded(
      "earlier run",
      isJsonObject(payload.earlierRun) ? [pastCall(payload.earlierRun as unknown as PastCall)] : [],
    ),
    ...whyLines((payload.would ?? {}) as Partial<Would>).map((line): [string, string] => [
      "because",
      shorten(line, length),
    ]),
    ...list("counts").map(({ rule, before, amount }): [string, string] => [
      "limit",
      `${rule} had counted ${before}; this adds ${amount}`,
    ]),
    ...list("shadow").map(({ rule, effect, problem }): [string, string] => [
      "shadow",
      `${rule} would ${effect === "error" ? "fail" : effect}${problem ? `: ${shorten(JSON.stringify(problem), length)}` : ""}`,
    ]),
    ...(list("requirements") as unknown as Requirement[]).map((need): [string, string] => [
      "needs",
      `${whoDecides(need)}: ${need.reason} (${need.rule})`,
    ]),
    ...after.flatMap(quoted),
    ...Object.keys(payload)
      .filter((name) => !Object.hasOwn(LABELS, name))
      .flatMap(quoted),
  ];
}

export function toolOf({ tool, payload }: AuditRecord): string | undefined {
  if (typeof payload?.method === "string") return tool ?? payload.method;
  return tool ?? (payload?.claimedTool === undefined ? undefined : shorten(JSON.stringify(payload.claimedTool), 80));
}

export function callerOf({ agent, tenant, payload }: AuditRecord): string {
  const claimed =
    payload?.claimedPrincipal && `unknown agent ${shorten(JSON.stringify(payload.claimedPrincipal), 200)}`;
  return agent === undefined
    ? String(claimed ?? "")
    : whoseCall({
        agent,
        chain: delegationIn(payload ?? {})?.chain,
        tenant,
        user: payload?.user as string | undefined,
      });
}
