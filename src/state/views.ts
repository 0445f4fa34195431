import type { StopScope } from "../decision/stops.js";
import type { CallState } from "../model/brief.js";
import type { Condition, Involved } from "../model/findings/reasons.js";
import type { Principal } from "../model/principal.js";

/** What hosts and admins see of the state between calls. Times are ISO 8601. */

export interface GrantView {
  id: string;
  principal: Principal;
  sessionId?: string;
  tools: string[];
  callsLeft: number;
  expiresAt: string;
  /** Absent from a grant that release 1 stored. */
  madeAt?: string;
  /** Only the calls of one `withGrant` task can use it. */
  forOneTask?: true;
  when?: string;
  /** `when` as data, to be put into words. */
  condition?: Condition | Involved;
  /** The admin who made it; absent when the host did. */
  by?: string;
}

export interface StandingView {
  id: string;
  principal: Principal;
  sessionId?: string;
  /** If it is for a sub-agent: the agents from the session's own down to that one. */
  chain?: string[];
  tool: string;
  when?: string;
  callsLeft: number;
  expiresAt: string;
  by: string;
  /** The call whose approval it came with. */
  callId: string;
}

export interface SessionView {
  id: string;
  principal: Principal;
  sessionId?: string;
  labels: string[];
  /** Its calls that are pending, or approved and not yet started. */
  waitingCalls: number;
  activeAt: string;
}

export interface Suspension {
  id: string;
  principal: Principal;
  tool: string;
  failures: number;
  until: string;
}

export interface ReviewItem {
  /** The same as `callId`. */
  id: string;
  callId: string;
  traceId: string;
  principal: Principal;
  tool: string;
  reason: "unknown_outcome" | "approved_by_timeout";
  at: string;
}

export interface StopView extends StopScope {
  id: string;
  /** It covers tenants that are not its reader's, who cannot lift it. */
  isWider?: true;
  at: string;
  /** The admin who made it; absent when the host did. */
  by?: string;
  reason?: string;
}

export interface OpenCall {
  /** The same as `callId`. */
  id: string;
  callId: string;
  traceId: string;
  tool: string;
  state: CallState;
  tenant?: string;
  user?: string;
  sessionId?: string;
  requestedAt: string;
  /** When its present state ends by itself. */
  expiresAt: string;
}
