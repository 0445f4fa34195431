import { isDeepStrictEqual } from "node:util";
import type { Allowed, State } from "../decision/decide.js";
import type { Resolved } from "../decision/inspect.js";
import { NO_USAGE, type Usage } from "../decision/quotas.js";
import { approvalNeeded } from "../decision/requirements.js";
import type { InSession } from "../model/delegation.js";
import type { Policy } from "../policy/policy.js";
import type { RowId } from "../store/store.js";
import type { TableReader } from "../store/tables.js";
import { CALLS, type Call, REPEATS } from "./calls/calls.js";
import { RECENT, recentKey } from "./calls/recent.js";
import { BREAKERS, breakerKey, suspensionOf } from "./limits/breaker.js";
import {
  COUNTERS,
  type CountedLimit,
  countedLimitsOf,
  giveBack,
  type Reservation,
  readTotals,
  reserve,
} from "./limits/counters.js";
import { PLACES } from "./limits/places.js";
import { STOPS, STOPS_KEY, stopsIn } from "./limits/stops.js";
import { USAGE } from "./limits/usage.js";
import { adjustAllowance, SESSIONS, sessionKey, sharedSessionKey, viewSession } from "./sessions/sessions.js";
import type { Transaction } from "./transaction.js";

/** Between the evaluator and the working tables: what a decision reads, and what it spends. */

interface SessionKeys {
  /** For a sub-agent's call, its root's. */
  session: string;
  /** For a sub-agent's call: its chain, and its own session if that is not its root's. */
  child?: { chain: string[]; session?: string };
}

export function sessionKeysOf(call: InSession): SessionKeys {
  const session = sharedSessionKey(call);
  if (!call.delegation) return { session };
  const own = sessionKey(call.principal, call.sessionId);
  return { session, child: { chain: call.delegation.chain, session: own === session ? undefined : own } };
}

/** What sessions hold for a call. A sub-agent bears its root's labels, and has none of its grants or standing approvals. */
export async function sessionStateOf(
  tables: TableReader,
  { session, child }: SessionKeys,
): Promise<Pick<State, "labels" | "grants" | "standingApprovals" | "rejected">> {
  const { labels = [], grants = [], standing = [], rejected = [] } = (await viewSession(tables, session)) ?? {};
  const standingApprovals = standing.filter(({ chain }) => isDeepStrictEqual(chain, child?.chain));
  if (!child) return { labels, grants, standingApprovals, rejected };
  const own = child.session === undefined ? undefined : await viewSession(tables, child.session);
  return {
    labels: [...new Set([...labels, ...(own?.labels ?? [])])],
    grants: own?.grants ?? [],
    standingApprovals,
    rejected: [...rejected, ...(own?.rejected ?? [])],
  };
}

/** The working rows that bear on a call. */
export interface StateKeys extends SessionKeys {
  /** Absent when the policy has no breaker, or the call is only observed. */
  breaker?: string;
  /** Absent for a tool whose calls are neither held nor handed over. */
  usage?: string;
  /** Absent for a tool whose calls are never held. */
  recent?: string;
  limits: readonly CountedLimit[];
}

const MOST_REMEMBERED = 5000;
/** Each key is a hash, and a session asks for the same ones call after call. */
const remembered = new WeakMap<Policy, Map<string, StateKeys>>();

export function stateKeysOf(inspection: Resolved): StateKeys {
  const { policy, caller, tool, request, isObserved } = inspection;
  const { sessionId, delegation } = request;
  const known = remembered.get(policy) ?? new Map<string, StateKeys>();
  // No name or id is empty, or holds a line break.
  const name = [
    tool.name,
    caller.agent,
    caller.tenant,
    caller.user,
    sessionId,
    delegation?.rootSessionId,
    delegation?.chain.join("\n"),
  ].join("\n");
  let keys = known.get(name);
  if (!keys) {
    const { session, child } = sessionKeysOf({ principal: caller, sessionId, delegation });
    const breaker = policy.breaker && !isObserved ? breakerKey(caller, tool.name) : undefined;
    const recent = approvalNeeded(policy, tool) === "never" ? undefined : recentKey(caller, tool.name);
    const usage = tool.runByCaller || recent ? caller.agent : undefined;
    keys = { session, child, breaker, usage, recent, limits: countedLimitsOf(inspection, session) };
    if (known.size >= MOST_REMEMBERED) known.clear();
    remembered.set(policy, known.set(name, keys));
  }
  const dependsOnValues = tool.rules.some(({ over }) => over?.perValues.length);
  return dependsOnValues ? { ...keys, limits: countedLimitsOf(inspection, keys.session) } : keys;
}

/** What `loadState` will read, so that it can be fetched in one round trip. */
export function rowsOf({ session, child, breaker, usage, limits }: StateKeys): RowId[] {
  const rows = [
    { table: SESSIONS.name, key: session },
    { table: STOPS.name, key: STOPS_KEY },
  ];
  for (const { windowMs, key } of limits) rows.push({ table: (windowMs === undefined ? PLACES : COUNTERS).name, key });
  if (child?.session) rows.push({ table: SESSIONS.name, key: child.session });
  if (breaker) rows.push({ table: BREAKERS.name, key: breaker });
  if (usage) rows.push({ table: USAGE.name, key: usage });
  return rows;
}

/** What recording the end of a call will read. */
export function rowsToEnd(call: Call, { recent }: StateKeys): RowId[] {
  const rows = [
    { table: CALLS.name, key: call.callId },
    { table: SESSIONS.name, key: call.session },
  ];
  for (const key of call.places ?? []) rows.push({ table: PLACES.name, key });
  if (recent) rows.push({ table: RECENT.name, key: recent });
  if (call.repeatKey !== undefined) rows.push({ table: REPEATS.name, key: call.repeatKey });
  if (call.heldBytes !== undefined) rows.push({ table: USAGE.name, key: call.principal.agent });
  return rows;
}

/** All that `decide` needs, as of now. It changes nothing. `own` is what a held call has already reserved. */
export async function loadState(
  tables: TableReader,
  keys: StateKeys,
  running: Usage | undefined,
  own: readonly Reservation[] = [],
): Promise<State> {
  const { labels, grants, standingApprovals, rejected } = await sessionStateOf(tables, keys);
  const breaker = keys.breaker === undefined ? undefined : await tables.get(BREAKERS, keys.breaker);
  const totals = await readTotals(tables, keys.limits, own);
  return {
    labels,
    grants,
    standingApprovals,
    rejected,
    stops: await stopsIn(tables),
    suspension: suspensionOf(breaker, tables.now),
    totals,
    running: running ?? NO_USAGE,
    stored: keys.usage === undefined ? undefined : ((await tables.get(USAGE, keys.usage)) ?? NO_USAGE),
  };
}

/** Takes from limits and allowances what a decision says. A `held` call counts from now, in place of what it had taken. */
export async function spend(
  tx: Transaction,
  { limits }: StateKeys,
  { rules, grant, standingApproval }: Allowed,
  held?: Call,
): Promise<Pick<Call, "reservations" | "grantId">> {
  if (held) await giveBack(tx.db, held.reservations);
  if (grant && grant.id !== held?.grantId) await adjustAllowance(tx, grant.id, -1);
  if (standingApproval) await adjustAllowance(tx, standingApproval.id, -1);
  return { reservations: await reserve(tx.db, limits, rules.counts), grantId: grant?.id ?? held?.grantId };
}
