import type { CheckedArguments } from "../../decision/arguments.js";
import type { Waived } from "../../decision/decide.js";
import type { RuleResults } from "../../decision/rules.js";
import type { Voter } from "../../decision/votes.js";
import type { Brief, CallState, PastCall, Requirement, TimeoutAction } from "../../model/brief.js";
import type { EventFields } from "../../model/event.js";
import type { Json, JsonObject } from "../../model/json.js";
import type { Principal } from "../../model/principal.js";
import type { Refusal } from "../../model/refusal.js";
import type { ResultRules } from "../../model/result-rules.js";
import type { ReviewItem } from "../views.js";

/** What each type of event holds. Values are given as they are: `record` masks them. */

type AgentsAccount = Brief["agentSupplied"];

/** Everything that a decision used, so that it can be explained and replayed. */
export interface Grounds extends AgentsAccount, Partial<Pick<RuleResults, "counts" | "shadow">> {
  arguments?: JsonObject;
  /** Only where they differ from `arguments`. */
  checkedArguments?: JsonObject;
  /** What an observed call would have run with, where that differs. */
  enforcedArguments?: JsonObject;
  guards?: readonly string[];
  facts?: JsonObject;
  owners?: CheckedArguments["owners"];
  origins?: CheckedArguments["origins"];
  /** What guards put to a person. */
  findings?: Brief["findings"];
  labels?: readonly string[];
  idempotencyKey?: string;
  grantId?: string;
  standingId?: string;
  /** It is recorded as `would`. */
  waived?: Waived;
  /** It is the second look at an approved call. */
  recheck?: true;
}

interface Attempt {
  /** The call that was repeated or resumed, where the entry has an id of its own. */
  attemptAt?: string;
}

interface FeatureAsked extends Pick<Brief["agentSupplied"], "step" | "attributes"> {
  method: string;
  params: JsonObject;
}

/** What approvers were asked. */
interface Presented {
  digest: string;
  requirements: Requirement[];
  expiresAt: string;
  onTimeout: TimeoutAction;
  impact: string;
  derivedImpact?: Brief["derivedImpact"];
  workingFolder?: string;
  earlierRun?: PastCall;
}

interface Vote {
  digest: string;
  voter: Voter;
  hostsWord?: true;
  note?: string;
}

/** A result that `acceptResult` has already masked, and cut if it is large. */
export interface LoggedResult {
  result?: Json;
  largeResult?: { head: string; bytes: number; sha256?: string };
  /** The result was past this limit, and nobody got it. */
  withheld?: { limitBytes: number };
  /** The tool's `result`, by which the caller got less than is kept here. */
  resultRules?: ResultRules;
}

/** A request that is no call. */
interface Access {
  /** A route's pattern, or a method of the library. */
  operation?: string;
  /** The id that it named. */
  target?: string;
  /** The other end of the connection. */
  address?: string;
}

export type EndReason = "expired" | "revoked" | "used_up" | "task_ended" | "session_ended";

interface Payloads {
  "policy.loaded": { previous?: string; env?: string; document: JsonObject };
  "policy.rejected": { message: string };
  "log.exported": Access & { format?: string; filters?: string[]; from?: number; follow?: boolean };
  "access.refused": Access & {
    reason: "bad_credential" | "not_allowed";
    message?: string;
    /** It stands for this many refusals that got no entry of their own, some of them from `addresses`. */
    count?: number;
    addresses?: string[];
  };
  "call.refused": Grounds &
    Attempt & {
      /** Names that the policy does not know are free text, so they stay out of the entry itself. */
      claimedPrincipal?: Principal;
      claimedTool?: string;
      claimedParent?: string;
      user?: string;
      /** It ends a held call. */
      final?: true;
    };
  "call.joined": AgentsAccount & Attempt & Pick<Grounds, "arguments">;
  "call.started": Grounds & {
    deadline: string;
    fallback?: string;
    digest?: string;
    approvedBy?: string[];
    byTimeout?: true;
  };
  "call.finished": LoggedResult & { late?: true; reportedByCaller?: true; was?: CallState };
  "call.cancelled": object;
  "call.abandoned": object;
  "call.reviewed": { reason: ReviewItem["reason"]; outcome?: "succeeded" | "failed"; note?: string };
  "approval.requested": Grounds & Presented & { because?: "changed" | "more_required" };
  "approval.edited": Grounds & Presented & { note?: string };
  "approval.voted": Vote;
  "approval.rejected": Vote;
  /** Its `durationMs` is how long its one rule had been asking. */
  "approval.escalated": { to: string[] };
  "approval.granted": { digest: string; collectBy: string };
  "approval.expired": { action: TimeoutAction; digest?: string; collectBy?: string };
  "request.refused": FeatureAsked & { claimed?: Principal };
  "request.started": FeatureAsked & { upstream: string };
  "request.finished": LoggedResult & { method: string; upstream: string };
  "input.refused": { upstream: string; questions: JsonObject };
  "input.requested": { upstream: string; questions: JsonObject };
  "input.answered": { upstream: string; answers: JsonObject };
  "standing.created": { standing: JsonObject; count: number };
  "standing.ended": { standingId: string; callsLeft: number; reason: EndReason };
  "grant.created": { grantId: string; tools: readonly string[]; maxCalls: number; expiresAt: string; when?: string };
  "grant.ended": { grantId: string; tools: readonly string[]; callsLeft: number; reason: EndReason };
  "session.ended": { reason: "ended" | "idle" | "erased"; labels: readonly string[] };
  "tool.suspended": { failures: number; until: string };
  "stop.created": { stopId: string; everyTenant?: true; note?: string };
  "stop.lifted": { stopId: string; everyTenant?: true };
  "tool.restored": { reason: "lifted" | "expired" };
}

/** With a `refusal`, the entry's status, code and rules follow from it. */
type Header = Pick<EventFields, "status" | "code" | "rules" | "approver" | "durationMs"> & { refusal?: Refusal };

/** The fields that do not go into the payload as they are. */
export const NOT_COPIED: ReadonlySet<string> = new Set<keyof Header | "type" | "waived" | "findings">([
  "waived",
  "findings",
  "type",
  "status",
  "code",
  "rules",
  "approver",
  "durationMs",
  "refusal",
]);

export type EventOf<Type extends keyof Payloads> = Type extends unknown
  ? { type: Type } & Header & Payloads[Type]
  : never;

export type GatewayEvent = EventOf<keyof Payloads>;

type FieldsOf<Each> = Each extends unknown ? keyof Each : never;

/** What the payload of a call's entry can hold. */
export type CallField = FieldsOf<Payloads[Extract<keyof Payloads, `${"call" | "approval"}.${string}`>]>;

/** The gateway's own work, which proofs and reports read as it was written. Every other field is masked. */
export const UNMASKED: ReadonlySet<string> = new Set<FieldsOf<Payloads[keyof Payloads]>>([
  "action",
  "address",
  "approvedBy",
  "attemptAt",
  "because",
  "callsLeft",
  "collectBy",
  "count",
  "counts",
  "deadline",
  "digest",
  "document",
  "earlierRun",
  "env",
  "expiresAt",
  "failures",
  "fallback",
  "grantId",
  "guards",
  "labels",
  "largeResult",
  "maxCalls",
  "method",
  "onTimeout",
  "origins",
  "outcome",
  "previous",
  "reason",
  "requirements",
  "result",
  "withheld",
  "shadow",
  "standing",
  "standingId",
  "stopId",
  "to",
  "tools",
  "until",
  "upstream",
  "user",
  "voter",
  "was",
]);
