import type { Allowance, Grant, StandingApproval } from "../../decision/allowances.js";
import { type InSession, sharedSessionOf } from "../../model/delegation.js";
import { DAY, HOUR, MINUTE, SECOND } from "../../model/duration.js";
import { keyOf } from "../../model/ids.js";
import type { Principal } from "../../model/principal.js";
import type { Table, TableReader } from "../../store/tables.js";
import { CALLS } from "../calls/calls.js";
import { isFromFuture, REMOVAL_DELAY_MS } from "../clock.js";
import type { EndReason, EventOf } from "../events/events.js";
import { record } from "../events/record.js";
import { identityOf, type Transaction } from "../transaction.js";
import { deleteOrigins } from "./origin-rows.js";

/** A session that is idle for this long loses its grants and standing approvals. */
export const IDLE_MS: number = HOUR;
/** How long a process's word that it has a connection is good for. It renews that well before. */
export const CONNECTION_LEASE_MS: number = 30 * MINUTE;
/** Activity is noted no more often than this, and a session lasts this much longer to make up for it. */
const ACTIVITY_GRAIN_MS = SECOND;

/** A session has a row only while it holds something. */
export interface Session {
  principal: Principal;
  sessionId?: string;
  labels: string[];
  grants: Grant[];
  standing: StandingApproval[];
  /** Tools that a person has said no to, so that no timeout runs them. They are kept as long as labels are. */
  rejected?: string[];
  /** How many rows of origins it may have. They too are kept as long as labels are. */
  originSlots?: number;
  activeAt: number;
  /** For each process that has an MCP connection on this session, when its lease ends. */
  connections?: Record<string, number>;
  /** When it was last known to have one. */
  connectedAt?: number;
  /** What it had when it ended for idleness at `endedAt`. That comes back if the clock turns out to have been ahead. */
  lapsed?: { labels: string[]; rejected?: string[]; endedAt: number; removeAt: number };
}

function idleAt(session: Session): number {
  return session.activeAt + IDLE_MS + ACTIVITY_GRAIN_MS;
}

/** What a model has read stays in its conversation, which a host may take up again weeks later. */
export function labelsLastFor(sessionId: string | undefined): number {
  return sessionId === undefined ? IDLE_MS : 30 * DAY;
}

function allowancesOf({ grants, standing }: Session): Allowance[] {
  return [...grants, ...standing];
}

function isMarked({ labels, rejected = [], originSlots = 0 }: Session): boolean {
  return labels.length + rejected.length + originSlots > 0;
}

function endsAt(session: Session): number {
  const { sessionId, activeAt, connections = {}, connectedAt = 0 } = session;
  if (!isMarked(session)) return allowancesOf(session).length > 0 ? idleAt(session) : Number.POSITIVE_INFINITY;
  // Even a lease that has run out counts until `withConnections` sees to it: its process may only have been asleep.
  if (Object.keys(connections).length > 0) return Number.POSITIVE_INFINITY;
  return Math.max(activeAt, connectedAt) + labelsLastFor(sessionId) + ACTIVITY_GRAIN_MS;
}

export const SESSIONS: Table<Session> = {
  name: "session",
  index: (session) => ({
    dueAt: Math.min(
      endsAt(session),
      session.lapsed?.removeAt ?? Number.POSITIVE_INFINITY,
      ...Object.values(session.connections ?? {}),
      ...allowancesOf(session).map(({ expiresAt }) => Math.min(expiresAt, idleAt(session))),
    ),
  }),
};

export function sessionKey({ agent, tenant, user }: Principal, sessionId: string | undefined): string {
  return keyOf(agent, tenant, user, sessionId);
}

export function sharedSessionKey(call: InSession): string {
  const { principal, sessionId } = sharedSessionOf(call);
  return sessionKey(principal, sessionId);
}

export function sessionKeyOfAllowance(id: string): string {
  return String(id).split(".")[0] ?? "";
}

export function emptySession({ principal, sessionId }: InSession, now: number): Session {
  return { principal: identityOf(principal), sessionId, labels: [], grants: [], standing: [], activeAt: now };
}

/** The session with what a leap of the clock took from it, once that is undone. */
export function revived(stored: Session | undefined, now: number): Session | undefined {
  if (!stored?.lapsed) return stored;
  const { lapsed, ...session } = stored;
  if (now >= lapsed.endedAt) return now < lapsed.removeAt ? stored : session;
  const both = (one: string[] = [], other: string[] = []): string[] => [...new Set([...one, ...other])];
  return { ...session, labels: both(lapsed.labels, session.labels), rejected: both(lapsed.rejected, session.rejected) };
}

export function isLive({ madeAt, expiresAt }: Allowance, now: number): boolean {
  return expiresAt > now && !isFromFuture(madeAt, now);
}

/** What idleness has taken from a session by now. One with a call open is not idle. */
async function lostToIdleness(
  tables: TableReader,
  key: string,
  session: Session,
): Promise<"all" | "allowances" | "busy" | undefined> {
  const hasEnded = endsAt(session) <= tables.now;
  if (!hasEnded && (idleAt(session) > tables.now || allowancesOf(session).length === 0)) return undefined;
  if ((await tables.list(CALLS, { session: key, limit: 1 })).length > 0) return "busy";
  return hasEnded ? "all" : "allowances";
}

/** The session as it stands now, whether or not the passing of time has been recorded. */
export async function viewSession(tables: TableReader, key: string): Promise<Session | undefined> {
  const session = revived(await tables.get(SESSIONS, key), tables.now);
  const lost = session && (await lostToIdleness(tables, key, session));
  if (!session || lost === "all") return undefined;
  const lasts = (allowance: Allowance): boolean => isLive(allowance, tables.now) && lost !== "allowances";
  return { ...session, grants: session.grants.filter(lasts), standing: session.standing.filter(lasts) };
}

/** Renews or gives up this process's lease, and drops others' that have run out. The idle hour starts after the last. */
function withConnections({ db: { now }, connections: own }: Transaction, key: string, session: Session): Session {
  const isConnected = own?.has(key) === true;
  if (!isConnected && !session.connections) return session;
  const before = Object.entries(session.connections ?? {});
  const leases = before.filter(([id, until]) =>
    id === own?.processId ? isConnected && until > now + CONNECTION_LEASE_MS / 2 : until > now,
  );
  const needsLease = own && isConnected && !leases.some(([id]) => id === own.processId);
  if (!needsLease && leases.length === before.length) return session;
  if (needsLease) leases.push([own.processId, now + CONNECTION_LEASE_MS]);
  return { ...session, connections: leases.length > 0 ? Object.fromEntries(leases) : undefined, connectedAt: now };
}

export function saveSession(tx: Transaction, key: string, given: Session): Session {
  const session = withConnections(tx, key, given);
  if (isMarked(session) || allowancesOf(session).length > 0 || session.lapsed) tx.db.put(SESSIONS, key, session);
  else tx.db.delete(SESSIONS, key);
  return session;
}

export async function addLabels(tx: Transaction, call: InSession, labels: readonly string[]): Promise<void> {
  if (labels.length === 0) return;
  // A sub-agent with a conversation of its own takes what it has read into later tasks.
  const hasOwn = call.delegation !== undefined && call.sessionId !== call.delegation.rootSessionId;
  for (const labelled of hasOwn ? [sharedSessionOf(call), call] : [sharedSessionOf(call)]) {
    const key = sessionKey(labelled.principal, labelled.sessionId);
    const session = (await applySessionDeadlines(tx, key, true)) ?? emptySession(labelled, tx.db.now);
    if (labels.some((label) => !session.labels.includes(label)))
      saveSession(tx, key, { ...session, labels: [...new Set([...session.labels, ...labels])] });
  }
}

/** How long the log was when a session was ended. Kept while a call that began in it may still run. */
export const ENDS: Table<{ logSize: number; expiresAt: number }> = {
  name: "session-end",
  index: ({ expiresAt }) => ({ dueAt: expiresAt }),
};

export async function hasEndedSince(tables: TableReader, key: string, logSize: number): Promise<boolean> {
  return ((await tables.get(ENDS, key))?.logSize ?? -1) >= logSize;
}

/** Takes away the grants and standing approvals that `ends` picks, and records it. */
export function takeBack(
  tx: Transaction,
  key: string,
  session: Session,
  ends: (allowance: Allowance) => boolean,
  { reason, by }: { reason: EndReason; by?: string },
): Session {
  for (const { id, tools, callsLeft } of session.grants.filter(ends)) {
    record(tx, session, { type: "grant.ended", approver: by, grantId: id, tools, callsLeft, reason });
  }
  for (const { id, tool, callId, traceId, callsLeft } of session.standing.filter(ends)) {
    const subject = { ...session, tool, callId, traceId };
    record(tx, subject, { type: "standing.ended", approver: by, standingId: id, callsLeft, reason });
  }
  const stays = (allowance: Allowance): boolean => !ends(allowance);
  return saveSession(tx, key, {
    ...session,
    grants: session.grants.filter(stays),
    standing: session.standing.filter(stays),
  });
}

export function dropSession(
  tx: Transaction,
  key: string,
  session: Session,
  { reason, by }: { reason: EventOf<"session.ended">["reason"]; by?: string },
): void {
  takeBack(tx, key, session, () => true, { reason: "session_ended", by });
  tx.db.delete(SESSIONS, key);
  if (session.originSlots) deleteOrigins(tx.db, key, session.originSlots);
  if (reason !== "idle") {
    const longest = [...tx.policy.tools.values()].reduce((most, { timeoutMs }) => Math.max(most, timeoutMs), 0);
    tx.db.put(ENDS, key, { logSize: tx.db.signed.size, expiresAt: tx.db.now + longest + HOUR });
  }
  record(tx, session, { type: "session.ended", approver: by, reason, labels: session.labels });
}

/** Records what time has done to a session. `active` also notes that it is in use now. */
export async function applySessionDeadlines(
  tx: Transaction,
  key: string,
  active: boolean,
): Promise<Session | undefined> {
  const { db } = tx;
  const stored = await db.get(SESSIONS, key);
  if (!stored) return undefined;
  let session = withConnections(tx, key, revived(stored, db.now) as Session);
  const hasExpired = (allowance: Allowance): boolean => !isLive(allowance, db.now);
  if (allowancesOf(session).some(hasExpired)) session = takeBack(tx, key, session, hasExpired, { reason: "expired" });
  const lost = await lostToIdleness(db, key, session);
  if (lost === "all") {
    dropSession(tx, key, session, { reason: "idle" });
    if (!isMarked(session)) return undefined;
    const { labels, rejected } = session;
    const lapsed = { labels, rejected, endedAt: endsAt(session), removeAt: db.now + REMOVAL_DELAY_MS };
    return saveSession(tx, key, {
      ...session,
      labels: [],
      rejected: undefined,
      originSlots: undefined,
      grants: [],
      standing: [],
      lapsed,
    });
  }
  if (lost === "allowances") session = takeBack(tx, key, session, () => true, { reason: "session_ended" });
  if (lost === "busy" || (active && db.now - session.activeAt >= ACTIVITY_GRAIN_MS))
    session = { ...session, activeAt: db.now };
  return session === stored ? session : saveSession(tx, key, session);
}

/** Changes the number of calls left on a grant or a standing approval, if the session still has it. */
export async function adjustAllowance(tx: Transaction, id: string, change: 1 | -1): Promise<void> {
  const key = sessionKeyOfAllowance(id);
  const session = await tx.db.get(SESSIONS, key);
  if (!session) return;
  const adjust = <Item extends Allowance>(item: Item): Item =>
    item.id === id ? { ...item, callsLeft: item.callsLeft + change } : item;
  saveSession(tx, key, { ...session, grants: session.grants.map(adjust), standing: session.standing.map(adjust) });
}
