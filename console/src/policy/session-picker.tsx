import type { ReactNode } from "react";
import type { SessionView } from "../../../dist/state/views.js";
import { useGet } from "../api";
import { callerOf, spelt } from "../parts/text";
import { useWords } from "../preferences";
import type { Page } from "../types";

interface Place {
  tenant: string;
  user: string;
  sessionId: string;
}

function placeOf({ principal: { tenant = "", user = "" }, sessionId = "" }: SessionView): Place {
  return { tenant, user, sessionId };
}

/** Offers the sessions of an agent in which a label, a grant, a standing approval or a waiting call may change the answer. */
export function SessionPicker({
  agent,
  place,
  onPick,
}: {
  agent: string;
  place: Place;
  onPick(place: Place): void;
}): ReactNode {
  const { policy: say } = useWords();
  const { data } = useGet<Page<SessionView>>("v1/sessions?limit=1000", { refreshInterval: 15_000 });
  const sessions = data?.items.filter(({ principal }) => principal.agent === agent) ?? [];
  if (sessions.length === 0) return null;
  const isChosen = (session: SessionView): boolean =>
    Object.entries(placeOf(session)).every(([name, value]) => place[name as keyof Place] === value);
  function pick(id: string): void {
    const session = sessions.find((one) => one.id === id);
    onPick(session ? placeOf(session) : { ...place, sessionId: "" });
  }
  return (
    <label className="field">
      <span>{say.liveSessions}</span>
      <select value={sessions.find(isChosen)?.id ?? ""} onChange={(event) => pick(event.target.value)}>
        <option value="">—</option>
        {sessions.map(({ id, principal: { tenant, user }, sessionId = say.unnamedSession, labels }) => (
          <option key={id} value={id}>
            {spelt([sessionId, callerOf({ tenant, user }), labels.join(", ")].filter(Boolean).join(" · "))}
          </option>
        ))}
      </select>
    </label>
  );
}
