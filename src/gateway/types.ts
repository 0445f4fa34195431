import type { AuditReader } from "../audit/read/reader.js";
import type { ArgumentTerm, Leeway } from "../decision/likeness.js";
import type { Brief } from "../model/brief.js";
import type { CallRequest, ToolListing } from "../model/call.js";
import type { FailureCode } from "../model/errors.js";
import type { Explanation, Outcome } from "../model/outcome.js";
import type { Person, Principal } from "../model/principal.js";
import type { GrantView, ReviewItem, SessionView, StandingView, StopView, Suspension } from "../state/views.js";

/** The name of one of the policy's `people`, or a person whom the host vouches for. */
export type Actor = string | Person;

/** Milliseconds, or text such as `5m`. */
export type Duration = number | string;

export interface ListOptions {
  /** Only what belongs to this person's tenants. */
  for?: Actor;
  /** The id of the last item of the previous page. */
  after?: string;
  limit?: number;
}

export interface Rejection {
  by: Actor;
  /** The `digest` of the brief that they read. The decision is refused if the call has changed since. */
  seen?: string;
  /** The model receives it. */
  note?: string;
}

export interface Approval extends Rejection {
  /** Replaces the arguments. They pass every check again, and earlier votes are void. */
  arguments?: unknown;
  /** The digest of the brief that `explainEdit` gave. The edit is refused if it would now be shown otherwise. */
  previewed?: string;
  /**
   * Below high risk: also approves later calls of this principal, session and tool. Each argument must be the same as in
   * this call, unless `arguments` gives it leeway. `when` is a CEL condition, and without `arguments` it is the only bound.
   */
  allowMore?: { count: number; ttl: Duration; arguments?: Readonly<Record<string, Leeway>>; when?: string };
}

/** Without `arguments`, it covers any that meet its `when`. */
export type StandingTerms = StandingView & { arguments?: ArgumentTerm[] };

/** Unless the edit would be refused, `brief` is the request as it would stand after it, with the editor's vote. */
export type EditPreview = Explanation & { brief?: Brief };

interface BatchDecision {
  by: Actor;
  decision: "approve" | "reject";
  calls: readonly (string | { callId: string; seen?: string })[];
  note?: string;
}

export type BatchResult =
  | { callId: string; ok: true; state: Brief["state"]; alreadyVoted?: true }
  | { callId: string; ok: false; code: FailureCode; message: string };

/** Decisions resolve to the brief as it then stands, and throw a `SallyportError` when they are refused. */
export interface Approvals {
  /** Pending requests, oldest first. */
  list(options?: ListOptions): Promise<Brief[]>;
  get(callId: string, options?: { for?: Actor }): Promise<Brief | undefined>;
  approve(callId: string, approval: Approval): Promise<Brief>;
  reject(callId: string, rejection: Rejection): Promise<Brief>;
  batch(batch: BatchDecision): Promise<BatchResult[]>;
  /** The host's word that the call's own user agreed or declined. Only for `approvers: [requester]`. */
  confirm(
    callId: string,
    answer: { principal: Principal; accept: boolean } & Omit<Approval, "by" | "previewed">,
  ): Promise<Brief>;
  /** What the checks would say to an edit. Changes nothing. */
  explainEdit(callId: string, edit: { by: Actor; arguments: unknown }): Promise<EditPreview>;
  standing: {
    list(options?: ListOptions): Promise<StandingTerms[]>;
    revoke(id: string, options: { by: Actor }): Promise<void>;
  };
}

interface SessionRef {
  principal: Principal;
  sessionId?: string;
}

export interface GrantRequest extends SessionRef {
  tools: readonly string[];
  ttl: Duration;
  maxCalls: number;
  /** A condition, as in a rule. Only calls for which it holds can use the grant. */
  when?: string;
  /** The admin who makes it; left out, it is the host. */
  by?: Actor;
}

/** Any of `agent`, `tool` and `tenant`, or else `all`. */
export interface StopRequest {
  agent?: string;
  tool?: string;
  tenant?: string;
  all?: boolean;
  /** The admin who makes it, for their own tenants only; left out, it is the host. */
  by?: Actor;
  /** Staff see it, and agents do not. */
  reason?: string;
}

export interface ResumeOptions {
  principal: Principal;
  wait?: number;
  signal?: AbortSignal;
}

/** One of `user`, `traceId` and `before`. */
export interface ErasureRequest {
  user?: string;
  /** With `user`: that tenant's user of the name, or with `null`, the one who has no tenant. Needed if there are several. */
  tenant?: string | null;
  traceId?: string;
  before?: string | Date;
  /** Counts what would go, and changes nothing. */
  dryRun?: boolean;
  /** Also rewrites the database's files. Calls are refused while that holds the store. */
  vacuum?: boolean;
  /** The admin who asks; left out, it is the host. */
  by?: Actor;
  /** Kept with the record of the erasure, so it should name nobody. */
  note?: string;
}

export interface Erasure {
  payloads: number;
  /** Rows of the working tables that were removed or stripped. */
  rows: number;
  /** Calls that were waiting, and will now never run. */
  cancelled: number;
  /** Calls that were left alone because they are running, or were made during the erasure. Erase again once they end. */
  running: number;
  /** What the database may still hold. */
  warnings: string[];
}

export interface Audit extends AuditReader {
  /** Removes payloads from the log and from every working table, and records that. The log still verifies. */
  erase(request: ErasureRequest): Promise<Erasure>;
  /** Hands the log over to a new signing key. Resolves to the verifier keys. */
  rotateKey(options?: { by?: Actor }): Promise<{ key: string; previous: string }>;
}

export interface Gateway {
  call(request: CallRequest): Promise<Outcome>;
  resume(callId: string, options: ResumeOptions): Promise<Outcome>;
  /** Where a call stands. Unlike `resume`, it runs nothing. */
  status(callId: string, options: { principal: Principal }): Promise<Outcome>;
  /** Withdraws a call that has not started. For any other, it says where the call stands. */
  cancel(callId: string, options: { principal: Principal }): Promise<Outcome>;
  /** Reports how a `run: caller` tool ended. */
  complete(callId: string, report: { principal: Principal; result?: unknown; error?: unknown }): Promise<Outcome>;
  /** Runs and records nothing. */
  explain(request: CallRequest): Promise<Explanation>;
  listTools(principal: Principal, options?: { sessionId?: string }): Promise<ToolListing[]>;
  /** A short text for the system prompt: what is allowed, what needs approval and what to do when refused. */
  instructions(principal: Principal): string;
  approvals: Approvals;
  /** A grant that only calls made inside `task` can use, taken back when it returns or throws. */
  withGrant<Result>(grant: GrantRequest, task: () => Promise<Result> | Result): Promise<Result>;
  grants: {
    /** A grant for every call of the session, until it is used up, expires or is revoked. */
    create(grant: GrantRequest): Promise<GrantView>;
    list(options?: ListOptions): Promise<GrantView[]>;
    revoke(id: string, options?: { by?: Actor }): Promise<void>;
  };
  sessions: {
    /** Sessions that hold a label, a grant, a standing approval or a waiting call. */
    list(options?: ListOptions): Promise<SessionView[]>;
    /** Cancels the session's open calls and drops its labels, grants and standing approvals. */
    end(session: SessionRef & { by?: Actor }): Promise<void>;
  };
  /** Once `create` has resolved, no call that the stop covers is started by any gateway on the store. */
  stops: {
    create(stop: StopRequest): Promise<StopView>;
    list(options?: ListOptions): Promise<StopView[]>;
    lift(id: string, options?: { by?: Actor }): Promise<void>;
  };
  suspensions: {
    list(options?: ListOptions): Promise<Suspension[]>;
    /** Takes a suspension's id, an item of `list`, or its principal and tool. */
    lift(which: string | { principal: Principal; tool: string }, options?: { by?: Actor }): Promise<void>;
  };
  /** Unknown outcomes and calls approved by timeout, until an admin has looked at them. */
  reviews: {
    list(options?: ListOptions): Promise<ReviewItem[]>;
    /** For an unknown outcome, `outcome` records what really happened. */
    close(callId: string, review: { by: Actor; outcome?: "succeeded" | "failed"; note?: string }): Promise<void>;
  };
  audit: Audit;
  /** Reads the policy file again. A broken one throws and leaves the old policy in force. */
  reload(): Promise<void>;
  close(): Promise<void>;
}
