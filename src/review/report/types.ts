import type { ErrorCode, Explanation } from "../../model/outcome.js";
import type { ReviewItem } from "../../state/views.js";
import type { Waiting } from "./counts.js";

/** Each call counts once, by its present outcome, at the time when it was made. Only `held` overlaps the others. */
export interface CallCounts {
  succeeded: number;
  /** It did not run: refused by a check, or rejected, expired, abandoned or cancelled. */
  refused: number;
  failed: number;
  unknown: number;
  /** For a person, or for its agent to come back for it. */
  waiting: number;
  running: number;
  /** How many of all these were ever held for a person. */
  held: number;
}

export interface RuleFindings {
  rule: string;
  asked: number;
  approved: number;
  rejected: number;
  /** Nobody answered in time. */
  timedOut: number;
  /** An approver changed the arguments. */
  edited: number;
  /** A standing approval answered, and nobody was asked. */
  byStanding: number;
  denied: number;
  /** Calls that it would have held or refused, if only by failing, but which were observed or ran with approval off. */
  wouldAsk: number;
  wouldDeny: number;
  /** What a shadow rule would have asked about or denied. */
  inShadow: number;
  /** The share of people's decisions that were approvals, from 0 to 1; null when there were none. */
  agreement: number | null;
  medianMs: number | null;
}

/** One call, with the part of its record that is about the reason. That is absent if it is very large. */
export type UnenforcedExample = { callId: string } & Pick<Explanation, "finding" | "findings" | "requirements">;

export interface UnenforcedReason {
  tool: string;
  decision: "ask" | "deny";
  code?: ErrorCode;
  /** For `deny`, the code of the finding, such as `url.host` or `rules.denied`. */
  fault?: string;
  argument?: string;
  rule?: string;
  /** A call with several reasons counts under each. */
  count: number;
  examples: UnenforcedExample[];
}

export interface Unenforced {
  calls: number;
  wouldDeny: number;
  wouldAsk: number;
  /** The 100 most frequent, with each tool's together. */
  reasons: UnenforcedReason[];
  hasMoreReasons: boolean;
}

/** Plain JSON. Times are ISO 8601, and each list with counts has the most frequent first. */
export interface Report {
  since: string;
  until: string;
  totals: CallCounts;
  /** The length of each of the timeline's 24 to 48 buckets. */
  bucketMs: number;
  timeline: (CallCounts & { start: string })[];
  topRefusals: { tool: string; code: ErrorCode; count: number }[];
  /** Tools that agents tried without permission, or that the policy does not name. */
  deniedTools: { agent: string; tool: string; code: ErrorCode; count: number }[];
  /** Calls that were `observed`, and so ran all the same, have rows of their own. */
  failingArguments: { tool: string; argument: string; code: ErrorCode; observed?: true; count: number }[];
  /** Every call that ran under `mode: observe`. */
  observed: Unenforced;
  /** Other calls that needed approval, and ran because it was off. */
  approvalOff: Unenforced;
  /** Shadow rules that could not be evaluated. */
  shadowErrors: { rule: string; count: number; example: { callId: string; problem?: string } }[];
  /** Every rule of the policy in force, and any other that acted in the period. */
  rules: RuleFindings[];
  /** From a request to people's decision. */
  waiting: Waiting;
  /** What the policy in force gives and nothing used in the period. */
  unused: { permissions: { role: string; permission: string }[]; tools: { agent: string; tools: string[] }[] };
  /** Requests that were approved because nobody answered. */
  timeoutApprovals: number;
  /** As of now, whatever the period. `items` are the oldest 100. */
  awaitingReview: { unknownOutcomes: number; timeoutApprovals: number; items: ReviewItem[] };
  /** Entries whose payload is erased. Failing arguments, timeout approvals and all that was not enforced leave them out. */
  erased: number;
}
