import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { refresh, send, useGet } from "../api";
import { useMe, useTitle } from "../hooks";
import { useInbox } from "../inbox/live";
import { Risk, TimeLeft, When } from "../parts/badges";
import { Back } from "../parts/layout";
import { Banner, Empty, Loaded, type Tone } from "../parts/states";
import { callerOf, Text } from "../parts/text";
import { useWords } from "../preferences";
import type { Brief, CallState } from "../types";
import { Actions, type Decide } from "./actions";
import { AgentsWords, Approvers, Arguments, Context, RecentCalls } from "./sections";

const STATE_TONES: Partial<Record<CallState, Tone>> = {
  approved: "good",
  running: "good",
  succeeded: "good",
  rejected: "bad",
  failed: "bad",
  refused: "bad",
};

/** What follows an approval is not announced, so it is looked for. */
function pollingFor(brief: Brief | undefined): number {
  return brief?.state === "approved" || brief?.state === "running" ? 1000 : brief?.state === "pending" ? 15_000 : 0;
}

export function RequestPage({ callId }: { callId: string }): ReactNode {
  const { request: say, shell } = useWords();
  const path = `v1/approvals/${encodeURIComponent(callId)}`;
  // A number and not a function, which would be asked only once if it first said 0.
  const [refreshInterval, setRefreshInterval] = useState(0);
  const answer = useGet<Brief>(path, { refreshInterval });
  if (refreshInterval !== pollingFor(answer.data)) setRefreshInterval(pollingFor(answer.data));
  useTitle(say.title);
  return (
    <>
      <Back to="/approvals">{shell.inbox}</Back>
      <Loaded answer={answer} missing={<Empty tone="none" title={say.missing} text={say.missingText} />}>
        {(latest) => <Request latest={latest} path={path} onAnswer={(brief) => answer.mutate(brief)} />}
      </Loaded>
    </>
  );
}

function Request({
  latest,
  path,
  onAnswer,
}: {
  latest: Brief;
  path: string;
  onAnswer(brief: Brief): unknown;
}): ReactNode {
  const { request: say, statuses, impactOf } = useWords();
  // The arguments never change under the reader's eyes: they ask for the new version.
  const [read, setRead] = useState(latest);
  const hasChanged = latest.state === "pending" && latest.digest !== read.digest;
  const brief = hasChanged ? read : latest;

  const decide: Decide = async (verb, body) => {
    try {
      const decided = await send<Brief>("POST", `${path}/${verb}`, { ...body, seen: brief.digest });
      setRead(decided);
      await onAnswer(decided);
      scrollTo(0, 0);
    } finally {
      void refresh("v1/");
    }
  };

  return (
    <>
      {hasChanged ? (
        <Banner tone="warn" title={say.changed}>
          <button type="button" onClick={() => setRead(latest)}>
            {say.showChanged}
          </button>
        </Banner>
      ) : (
        <Standing brief={brief} />
      )}
      <section className="card impact" data-risk={brief.riskLevel}>
        <div className="meta">
          <Risk level={brief.riskLevel} />
          <code>
            <Text>{brief.tool}</Text>
          </code>
          {brief.state === "pending" && <TimeLeft until={brief.expiresAt} />}
        </div>
        <h1 data-long={impactOf(brief).length > 120}>
          <Text>{impactOf(brief)}</Text>
        </h1>
        <p className="muted">
          <Text>{say.askedBy(callerOf(brief))}</Text> {brief.state === "pending" && say.onTimeout[brief.onTimeout]}
        </p>
      </section>
      {brief.earlierRun && (
        <Banner tone="warn" title={say.earlierRun(statuses[brief.earlierRun.status])}>
          <When at={brief.earlierRun.at} />
        </Banner>
      )}
      <div className="columns">
        <div className="stack">
          <Arguments brief={brief} />
          <AgentsWords brief={brief} />
        </div>
        <div className="stack">
          <Approvers brief={brief} />
          <Context brief={brief} />
          <RecentCalls brief={brief} />
        </div>
      </div>
      {(brief.youMay.approve || brief.youMay.reject) && (
        <Actions key={brief.digest} brief={brief} path={path} isStale={hasChanged} decide={decide} />
      )}
    </>
  );
}

/** Where the request stands, unless it simply waits for this person. */
function Standing({ brief: { state, youMay, rejected, callId, traceId } }: { brief: Brief }): ReactNode {
  const { request: say } = useWords();
  const isAuditor = useMe().may.includes("audit");
  const next = useInbox().data?.items.find((other) => other.callId !== callId && other.youMay.approve);
  if (state === "pending" && !youMay.because) return null;
  const title = youMay.because ? say.because[youMay.because] : say.states[state];
  return (
    <Banner tone={youMay.because ? "info" : (STATE_TONES[state] ?? "warn")} title={title}>
      {rejected && <Text>{[rejected.by, rejected.note].filter(Boolean).join(": ")}</Text>}
      <span className="meta">
        {next && <Link to={`/approvals/${next.callId}`}>{say.next}</Link>}
        {isAuditor && <Link to={`/traces/${encodeURIComponent(traceId)}`}>{say.seeTrace}</Link>}
      </span>
    </Banner>
  );
}
