import type { Requirement } from "./brief.js";
import type { Finding, GuardFault } from "./findings/refusals.js";
import type { Json, JsonObject } from "./json.js";

/** One fault in the arguments. */
export interface Issue {
  /** Such as `items[0].quantity`; empty for the arguments as a whole. */
  path: string;
  expected: string;
  received: string;
}

export const STATUS_OF_CODE = {
  INVALID_PARAMETERS: "VALIDATION_FAILED",
  INPUT_TOO_LARGE: "VALIDATION_FAILED",
  PERMISSION_DENIED: "FORBIDDEN",
  GUARD_VIOLATION: "FORBIDDEN",
  TENANT_VIOLATION: "FORBIDDEN",
  RULE_DENIED: "FORBIDDEN",
  POLICY_ERROR: "FORBIDDEN",
  TOOL_SUSPENDED: "FORBIDDEN",
  TOOL_CHANGED: "FORBIDDEN",
  APPROVAL_REJECTED: "FORBIDDEN",
  APPROVAL_TIMEOUT: "FORBIDDEN",
  CALL_CANCELLED: "FORBIDDEN",
  TOOL_NOT_FOUND: "ERROR",
  TOOL_FAILED: "ERROR",
  TOOL_UNAVAILABLE: "ERROR",
  LOOKUP_FAILED: "ERROR",
  OUTCOME_UNKNOWN: "ERROR",
  AUDIT_UNAVAILABLE: "ERROR",
  IDEMPOTENCY_CONFLICT: "ERROR",
} as const;

export type ErrorCode = keyof typeof STATUS_OF_CODE;

export interface CallIds {
  callId: string;
  traceId: string;
}

/** Present when something other than the request ran. */
export interface Substitution {
  /** An approver changed the arguments; these are the ones that ran. */
  edited?: { arguments: JsonObject; note?: string };
  /** Nobody answered in time, and this read-only tool ran instead. */
  fallback?: { tool: string };
}

export interface Success extends CallIds, Substitution {
  status: "SUCCESS";
  result: Json;
  /** `result` is not what the tool returned: parts of it are masked or hidden, it is cut to size, or it is `null` because it was not kept or is too large. */
  resultAltered?: "masked" | "cut" | "not_kept" | "withheld";
  /** Tells the model what ran, with `edited` or `fallback`, or why the result is cut or missing. */
  message?: string;
}

export interface Authorized extends CallIds, Substitution {
  status: "AUTHORIZED";
  arguments: JsonObject;
  /** A person approved it, now or in advance, so the caller need not ask again. */
  approved?: true;
}

export interface PendingApproval extends CallIds {
  status: "PENDING_APPROVAL";
  retryable: true;
  message: string;
  expiresAt: string;
  /** Where a person decides, when the policy has a `public_url`. */
  approvalUrl?: string;
  /** What a person runs to approve, when it has none. */
  approvalCommand?: string;
  /** The call's own user has yet to confirm it: see `approvals.confirm`. */
  awaitsRequester?: true;
  /** It has its approval, and runs when it is resumed or repeated. */
  approved?: true;
}

interface InProgress extends CallIds {
  status: "IN_PROGRESS";
  retryable: true;
  message: string;
}

export interface Failure extends CallIds, Substitution {
  status: "VALIDATION_FAILED" | "FORBIDDEN" | "ERROR";
  errorCode: ErrorCode;
  retryable: boolean;
  message: string;
  issues?: Issue[];
  /** What the tool itself answered, when it ran and reported a failure. */
  result?: Json;
}

/** How a call ended, or where it stands. Returned, never thrown. */
export type Outcome = Success | Authorized | PendingApproval | InProgress | Failure;

export type Status = Outcome["status"];

export const STATUSES = [
  "SUCCESS",
  "AUTHORIZED",
  "PENDING_APPROVAL",
  "IN_PROGRESS",
  "VALIDATION_FAILED",
  "FORBIDDEN",
  "ERROR",
] as const satisfies readonly Status[];

export function errorCodeIn(outcome: Outcome): ErrorCode | undefined {
  return "errorCode" in outcome ? outcome.errorCode : undefined;
}

/** What the policy would have done to a call that it let run. */
export interface Would extends Pick<Explanation, "decision" | "rules" | "requirements" | "finding" | "issues"> {
  code?: ErrorCode;
  /** `mode: observe`, or `approval.enabled: false`. */
  because: "observe" | "approval_off";
}

/** What would happen to a call. */
export interface Explanation {
  decision: "allow" | "ask" | "deny";
  errorCode?: ErrorCode;
  message?: string;
  issues?: Issue[];
  /** One line for each check that decided it. */
  reasons: string[];
  /** Ids of the rules that deny or ask. */
  rules: string[];
  /** For `ask`: who must agree. */
  requirements?: Requirement[];
  /** What guards put to a person. */
  findings?: GuardFault[];
  /** For `deny`: the reason as a code with parameters. */
  finding?: Finding;
  /** The earlier call that this one would join, as a repeat. */
  joins?: string;
  /** For `allow`, where the call is only observed or skips its approval. */
  would?: Would;
}
