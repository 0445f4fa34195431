import { sharedSessionOf } from "../../model/delegation.js";
import { isoTime } from "../../model/duration.js";
import { openCallsOf } from "../../state/approvals/rejections.js";
import { CALLS, type Call, OPEN, PENDING } from "../../state/calls/calls.js";
import { applyDeadlines, isDue } from "../../state/calls/deadlines.js";
import { cancel } from "../../state/calls/lifecycle.js";
import {
  dropSession,
  emptySession,
  revived,
  SESSIONS,
  type Session,
  sessionKey,
} from "../../state/sessions/sessions.js";
import type { Transaction } from "../../state/transaction.js";
import type { SessionView } from "../../state/views.js";
import { admitSession } from "../call/admit.js";
import type { Core } from "../runtime/core.js";
import type { Actor, Gateway, ListOptions } from "../types.js";
import { requireCaller } from "./grants.js";
import { adminFor, itemsFor, listFor, requireKnownFields } from "./people.js";

/** One that is running cannot truthfully be called cancelled, so only these end with their session. */
function isWaiting({ state }: Call): boolean {
  return state === "pending" || state === "approved";
}

function viewOf(id: string, { principal, sessionId, labels, activeAt }: Session): SessionView {
  return { id, principal, sessionId, labels, waitingCalls: 0, activeAt: isoTime(activeAt) };
}

/** The stored sessions that `isShown` picks, and those with a waiting call, which need have no row. */
async function listSessions(
  core: Core,
  options: ListOptions,
  isShown: (session: Session) => boolean,
): Promise<SessionView[]> {
  const stored = await listFor(core, { table: SESSIONS }, options, ({ key, row }, now) => {
    const session = revived(row, now) ?? row;
    return isShown(session) ? [viewOf(key, session)] : [];
  });
  const views = new Map(stored.map((view) => [view.id, view]));
  const { after = "", limit } = options;
  for (const listedIn of [PENDING, OPEN]) {
    const waiting = itemsFor(core, { table: CALLS, listedIn }, { for: options.for }, ({ row: call }, now) =>
      isWaiting(call) && !isDue(call, now) && call.session > after
        ? [viewOf(call.session, emptySession(sharedSessionOf(call), call.requestedAt))]
        : [],
    );
    for await (const ofCall of waiting) {
      const view = views.get(ofCall.id) ?? ofCall;
      view.waitingCalls++;
      if (ofCall.activeAt > view.activeAt) view.activeAt = ofCall.activeAt;
      views.set(view.id, view);
    }
  }
  return [...views.values()].sort((one, other) => (one.id < other.id ? -1 : 1)).slice(0, limit);
}

/** Every session with this id or `sessionId` that has something to end, even if that is only where its values came from. */
export async function sessionsNamed(core: Core, name: string, person: Actor): Promise<SessionView[]> {
  const isNamed = ({ principal, sessionId }: Pick<Session, "principal" | "sessionId">): boolean =>
    sessionId === name || sessionKey(principal, sessionId) === name;
  return (await listSessions(core, { for: person }, isNamed)).filter(isNamed);
}

export function sessions(core: Core): Gateway["sessions"] {
  return {
    list: (options = {}) =>
      listSessions(
        core,
        options,
        ({ labels, grants, standing }) => labels.length + grants.length + standing.length > 0,
      ),

    async end(session) {
      requireKnownFields("A session", session, ["principal", "sessionId", "by"]);
      const { principal, sessionId } = admitSession(session?.principal, session?.sessionId);
      let [after, began]: [string?, number?] = [];
      // A session may have thousands of calls open, so they are cancelled in steps. What it holds goes last.
      const step = async (tx: Transaction): Promise<boolean> => {
        const { db, policy } = tx;
        const caller = requireCaller(policy, principal);
        const by = adminFor(policy, session.by, caller);
        const key = sessionKey(caller, sessionId);
        began ??= db.now;
        for await (const { callId, requestedAt } of openCallsOf(tx, key, after)) {
          const call = await applyDeadlines(tx, callId);
          if (call && isWaiting(call)) await cancel(tx, call, "session_ended", by);
          after = callId;
          if (!db.isFull) continue;
          // An agent that keeps adding calls must not put the end off.
          if (requestedAt > began) break;
          return false;
        }
        const stored = await db.get(SESSIONS, key);
        dropSession(tx, key, stored ?? emptySession({ principal: caller, sessionId }, db.now), { reason: "ended", by });
        return true;
      };
      for (let isDone = false; !isDone; ) isDone = await core.write(step);
    },
  };
}
