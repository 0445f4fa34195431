import type { JsonObject } from "./json.js";
import type { ErrorCode, Status, Would } from "./outcome.js";

export const EVENT_TYPES = [
  "log.created",
  "log.recovered",
  "key.rotated",
  "payloads.erased",
  "policy.loaded",
  "policy.rejected",
  "log.exported",
  "access.refused",
  "call.refused",
  "call.joined",
  "call.started",
  "call.finished",
  "call.cancelled",
  "call.abandoned",
  "call.reviewed",
  "approval.requested",
  "approval.voted",
  "approval.edited",
  "approval.escalated",
  "approval.granted",
  "approval.rejected",
  "approval.expired",
  "request.refused",
  "request.started",
  "request.finished",
  "input.refused",
  "input.requested",
  "input.answered",
  "standing.created",
  "standing.ended",
  "grant.created",
  "grant.ended",
  "session.ended",
  "tool.suspended",
  "tool.restored",
  "stop.created",
  "stop.lifted",
] as const;

export type EventType = (typeof EVENT_TYPES)[number];

/** The part of an event that is kept for ever, so it holds no free text and nothing about the user. */
export interface EventFields {
  type: EventType;
  traceId?: string;
  callId?: string;
  /** Only an agent that the policy names; anything else that was claimed goes in the payload. So too for `tool`. */
  agent?: string;
  roles?: readonly string[];
  tenant?: string;
  tool?: string;
  status?: Status;
  code?: ErrorCode;
  rules?: readonly string[];
  approver?: string;
  durationMs?: number;
  /** Digest of the policy in force. */
  policy?: string;
  /** In `log.created`: the log's name. */
  origin?: string;
  /** In `log.created` and `key.rotated`: the verifier key from here on. */
  key?: string;
  /** In `key.rotated`: a note that the old key and the new one have both signed. */
  handover?: string;
  /** In `payloads.erased`: runs of entries, each from its first to its last. */
  erased?: readonly (readonly [first: number, last: number])[];
  /** In `log.recovered`: the ids of the logs that came before, and the SHA-256 of the file that keeps the last one. */
  replaces?: readonly string[];
  evidence?: string;
}

/** The part that can be erased. It must be JSON, and already masked. */
export interface Payload {
  user?: string;
  sessionId?: string;
  [detail: string]: unknown;
}

export interface AuditEvent extends EventFields {
  payload: Payload;
}

/** An event as the log holds it. */
export interface AuditRecord extends EventFields {
  seq: number;
  time: string;
  /** Absent once erased. */
  payload?: JsonObject;
}

/** What would have become of a call that was only observed, or that skipped its approval. */
export function wouldIn({ payload }: AuditRecord): Would | undefined {
  return payload?.would as Would | undefined;
}
