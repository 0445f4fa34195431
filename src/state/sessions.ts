import { HOUR, SECOND } from "../model/duration.js";
import { keyOf } from "../model/ids.js";
import type { Principal } from "../model/principal.js";
import type { Table, TableReader } from "../store/tables.js";
import { CALLS } from "./calls.js";
import { identityOf, record, type Turn } from "./turn.js";
import type { Voter } from "./votes.js";

export const IDLE_MS: number = HOUR;
/** Activity is noted no more often than this, and a session lasts this much longer to make up for it. */
const ACTIVITY_GRAIN_MS = SECOND;

/** Something given to a session for a time and a number of calls. Its id starts with its session's key. */
interface Allowance {
  id: string;
  callsLeft: number;
  expiresAt: number;
}

export interface Grant extends Allowance {
  tools: string[];
  /** Only calls made inside its `withGrant` can use it. */
  forOneTask: boolean;
  by?: string;
}

export interface Standing extends Allowance {
  tool: string;
  when?: string;
  /** The rules that it answers: those that asked about the call that it came with. */
  rules: string[];
  voter: Voter;
  callId: string;
  traceId: string;
}

/** A session has a row only while it holds something. */
export interface Session {
  principal: Principal;
  sessionId?: string;
  labels: string[];
  grants: Grant[];
  standing: Standing[];
  activeAt: number;
}

export type EndReason = "expired" | "revoked" | "used_up" | "task_ended" | "session_ended";

function idleAt(session: Session): number {
  return session.activeAt + IDLE_MS + ACTIVITY_GRAIN_MS;
}

export const SESSIONS: Table<Session> = {
  name: "session",
  index: (session) => ({
    dueAt: Math.min(idleAt(session), ...[...session.grants, ...session.standing].map(({ expiresAt }) => expiresAt)),
  }),
};

export function sessionKey({ agent, tenant, user }: Principal, sessionId: string | undefined): string {
  return keyOf(agent, tenant, user, sessionId);
}

export function sessionKeyOfAllowance(id: string): string {
  return String(id).split(".")[0] ?? "";
}

export function emptySession(principal: Principal, sessionId: string | undefined, now: number): Session {
  return { principal: identityOf(principal), sessionId, labels: [], grants: [], standing: [], activeAt: now };
}

async function hasEnded(tables: TableReader, key: string, session: Session): Promise<boolean> {
  return idleAt(session) <= tables.now && (await tables.list(CALLS, { session: key, limit: 1 })).length === 0;
}

/** The session as it stands now, whether or not the passing of time has been recorded. */
export async function viewSession(tables: TableReader, key: string): Promise<Session | undefined> {
  const session = await tables.get(SESSIONS, key);
  if (!session || (await hasEnded(tables, key, session))) return undefined;
  const lasts = ({ expiresAt }: Allowance): boolean => expiresAt > tables.now;
  return { ...session, grants: session.grants.filter(lasts), standing: session.standing.filter(lasts) };
}

export function saveSession({ step }: Turn, key: string, session: Session): Session {
  if (session.labels.length + session.grants.length + session.standing.length > 0) step.put(SESSIONS, key, session);
  else step.delete(SESSIONS, key);
  return session;
}

/** Takes away the grants and standing approvals that `ends` picks, and records it. */
export function takeBack(
  turn: Turn,
  key: string,
  session: Session,
  ends: (allowance: Allowance) => boolean,
  { reason, by }: { reason: EndReason; by?: string },
): Session {
  for (const { id, tools, callsLeft } of session.grants.filter(ends)) {
    record(turn, session, { type: "grant.ended", approver: by, own: { grantId: id, tools, callsLeft, reason } });
  }
  for (const { id, tool, callId, traceId, callsLeft } of session.standing.filter(ends)) {
    const subject = { ...session, tool, callId, traceId };
    record(turn, subject, { type: "standing.ended", approver: by, own: { standingId: id, callsLeft, reason } });
  }
  const stays = (allowance: Allowance): boolean => !ends(allowance);
  return saveSession(turn, key, {
    ...session,
    grants: session.grants.filter(stays),
    standing: session.standing.filter(stays),
  });
}

export function dropSession(
  turn: Turn,
  key: string,
  session: Session,
  { reason, by }: { reason: string; by?: string },
): void {
  takeBack(turn, key, session, () => true, { reason: "session_ended", by });
  turn.step.delete(SESSIONS, key);
  record(turn, session, { type: "session.ended", approver: by, own: { reason, labels: session.labels } });
}

/** Records what time has done to a session. `active` also notes that it is in use now. */
export async function settleSession(turn: Turn, key: string, active: boolean): Promise<Session | undefined> {
  const { step } = turn;
  let session = await step.get(SESSIONS, key);
  if (!session) return undefined;
  const hasExpired = ({ expiresAt }: Allowance): boolean => expiresAt <= step.now;
  if (session.grants.some(hasExpired) || session.standing.some(hasExpired)) {
    session = takeBack(turn, key, session, hasExpired, { reason: "expired" });
  }
  if (await hasEnded(step, key, session)) {
    dropSession(turn, key, session, { reason: "idle" });
    return undefined;
  }
  const isStale = active ? step.now - session.activeAt >= ACTIVITY_GRAIN_MS : idleAt(session) <= step.now;
  return isStale ? saveSession(turn, key, { ...session, activeAt: step.now }) : session;
}

/** Changes the number of calls left on a grant or a standing approval, if the session still has it. */
export async function adjustAllowance(turn: Turn, key: string, id: string, change: 1 | -1): Promise<void> {
  const session = await turn.step.get(SESSIONS, key);
  if (!session) return;
  const adjust = <Item extends Allowance>(item: Item): Item =>
    item.id === id ? { ...item, callsLeft: item.callsLeft + change } : item;
  saveSession(turn, key, { ...session, grants: session.grants.map(adjust), standing: session.standing.map(adjust) });
}
