import type { AuditRecord } from "../../model/event.js";
import type { Json, JsonObject } from "../../model/json.js";
import type { ErrorCode, Status, Would } from "../../model/outcome.js";
import type { EntryReader } from "../../store/store.js";
import { recordOf } from "../tree/entry.js";
import { LARGE_PAYLOAD_BYTES, PAGE, scan, withPayloads } from "./scan.js";

/** What a call's entries add up to. Searches, exports and reports all take a call's outcome from here. */

const CALLS_PER_QUERY = 50;

export interface CallSummary {
  callId: string;
  traceId?: string;
  /** When it was made. */
  time: string;
  agent?: string;
  tenant?: string;
  user?: string;
  sessionId?: string;
  /** For a sub-agent's call: the agents from the root down, and the call that it was made from. */
  chain?: string[];
  parentCallId?: string;
  /** From the host's `context`. */
  step?: string;
  attributes?: Record<string, string>;
  /** The grant that opened the tool. */
  grantId?: string;
  tool?: string;
  /** How it ended, or where it stands now. */
  status: Status;
  code?: ErrorCode;
  /** Those that ran, or that would have. */
  arguments?: Json;
  editedBy?: string;
  /** If it was edited: what the agent sent. */
  originalArguments?: Json;
  /** What let it through. Absent if nobody was asked, or while the votes are too few. */
  approval?: "votes" | "standing" | "timeout";
  /** Whose yes covers `arguments`. */
  approvedBy: string[];
  rejectedBy?: string;
  /** The read-only tool that ran in its place. */
  fallback?: string;
  review?: { by?: string; time: string; outcome?: "succeeded" | "failed"; note?: string };
  /** If it was only observed, or skipped its approval: what would otherwise have happened. */
  would?: Pick<Would, "because" | "decision" | "code" | "rules">;
  /** Some of its payloads are gone. */
  erased?: true;
}

export type CallStatus = Pick<CallSummary, "status" | "code">;

const FOUND = { succeeded: { status: "SUCCESS" }, failed: { status: "ERROR", code: "TOOL_FAILED" } } as const;

export function statusAfterReview(outcome: keyof typeof FOUND | undefined): CallStatus | undefined {
  return outcome && FOUND[outcome];
}

/** Where an entry leaves its call, if it moves it at all. */
export function statusAfter({ type, status, code, payload }: AuditRecord, isFirst: boolean): CallStatus | undefined {
  if (!/^(call|approval)\./.test(type) || type === "call.joined" || payload?.attemptAt) return undefined;
  // A held call outlasts a refusal that is not final, as when a lookup is down at its recheck.
  if (type === "call.refused" && !isFirst && payload && !payload.final) return undefined;
  if (status) return { status, code };
  return type === "call.reviewed" ? statusAfterReview(payload?.outcome as keyof typeof FOUND) : undefined;
}

function argumentsIn(payload: JsonObject | undefined): Json | undefined {
  return payload?.checkedArguments ?? payload?.arguments;
}

export interface CallHistory {
  summary: CallSummary;
  firstSeq: number;
  wasHeld: boolean;
  /** The entry that gave it its present status. */
  latest: AuditRecord;
}

function begin(record: AuditRecord, current: CallStatus): CallHistory {
  const { seq, callId = "", traceId, time, agent, tenant, payload } = record;
  const { user, sessionId, claimedTool } = (payload ?? {}) as Record<string, string | undefined>;
  const caller = { agent, tenant, user, sessionId, tool: record.tool ?? claimedTool };
  const { chain, parentCallId, step, attributes } = (payload ?? {}) as Partial<CallSummary>;
  const summary = {
    callId,
    traceId,
    time,
    ...caller,
    chain,
    parentCallId,
    step,
    attributes,
    ...current,
    approvedBy: [],
  };
  return { summary, firstSeq: seq, wasHeld: false, latest: record };
}

function noteApproval(call: CallSummary, { type, approver, code, payload }: AuditRecord): void {
  if (type === "approval.requested" || type === "approval.edited") call.approval = undefined;
  if (type === "approval.edited" || payload?.because === "changed") call.approvedBy = [];
  if (type === "approval.voted" && approver && !call.approvedBy.includes(approver)) call.approvedBy.push(approver);
  if (type === "approval.granted") call.approval = "votes";
  if (type === "approval.rejected") call.rejectedBy = approver;
  if (type === "approval.expired" && !code && payload?.action === "approve") call.approval = "timeout";
  if (type !== "call.started") return;
  if (approver) Object.assign(call, { approval: "standing", approvedBy: [approver] });
  // Without the votes of people who had lost their role by then.
  else if (Array.isArray(payload?.approvedBy)) call.approvedBy = payload.approvedBy as string[];
  call.fallback = payload?.fallback as string | undefined;
  const would = payload?.would as Would | undefined;
  if (would) call.would = { because: would.because, decision: would.decision, code: would.code, rules: would.rules };
}

/** Takes a call's entries oldest first. Undefined until one of them shows that it is a call. */
export function withEntry(earlier: CallHistory | undefined, record: AuditRecord): CallHistory | undefined {
  const current = statusAfter(record, !earlier);
  const history = earlier ?? (current && begin(record, current));
  if (!history) return undefined;
  const { summary } = history;
  const { type, time, approver, payload } = record;
  if (current) {
    Object.assign(summary, { code: undefined }, current);
    history.latest = record;
  }
  if (type === "approval.requested") history.wasHeld = true;
  if (type === "approval.edited") {
    if (summary.editedBy === undefined) summary.originalArguments = summary.arguments;
    summary.editedBy = approver;
  }
  if (current) summary.arguments = argumentsIn(payload) ?? summary.arguments;
  if (current && typeof payload?.grantId === "string") summary.grantId = payload.grantId;
  noteApproval(summary, record);
  if (type === "call.reviewed") {
    const { outcome, note } = (payload ?? {}) as Partial<NonNullable<CallSummary["review"]>>;
    summary.review = { by: approver, time, outcome, note };
  }
  if (!payload) summary.erased = true;
  return history;
}

/**
 * Each call's entries, in the order of `callIds`. Many calls share a query, and a large payload is read only when its
 * turn comes.
 */
export async function* entriesOfCalls(
  store: EntryReader,
  callIds: readonly string[],
): AsyncGenerator<[callId: string, records: AsyncIterable<AuditRecord>]> {
  for (let from = 0; from < callIds.length; from += CALLS_PER_QUERY) {
    const some = callIds.slice(from, from + CALLS_PER_QUERY);
    const rows = await store.entries({ callIds: some, limit: PAGE, largestPayload: LARGE_PAYLOAD_BYTES });
    async function* recordsOf(callId: string): AsyncGenerator<AuditRecord> {
      const own = rows.filter((row) => row.callId === callId);
      // A full page may have left some out.
      const pages = rows.length < PAGE ? withPayloads(store, own) : scan(store, { callId });
      for await (const page of pages) yield* page.map(recordOf);
    }
    for (const callId of some) yield [callId, recordsOf(callId)];
  }
}

/** Where each of these calls stands now. */
export async function presentStatuses(
  store: EntryReader,
  callIds: readonly string[],
): Promise<Map<string, CallStatus>> {
  const statuses = new Map<string, CallStatus>();
  for await (const [callId, records] of entriesOfCalls(store, [...new Set(callIds)])) {
    for await (const record of records) {
      const current = statusAfter(record, !statuses.has(callId));
      if (current) statuses.set(callId, current);
    }
  }
  return statuses;
}
