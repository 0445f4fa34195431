import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import { refresh, send, useGet } from "../api";
import { useMe } from "../hooks";
import { Badge, TimeLeft, When } from "../parts/badges";
import { DecisionDialog } from "../parts/decision-dialog";
import { InForce } from "../parts/in-force";
import { Banner } from "../parts/states";
import { callerOf, Text } from "../parts/text";
import { useWords } from "../preferences";
import type { GrantView, Page, ReviewItem, Suspension } from "../types";

/** What is waiting for an admin, each with its action. */
export function Attention(): ReactNode {
  const { overview: say, request } = useWords();
  const { may } = useMe();
  const [reviewing, setReviewing] = useState<ReviewItem>();
  const lists = [
    useGet<Page<unknown>>("v1/reviews"),
    useGet<Page<unknown>>("v1/suspensions"),
    useGet<Page<unknown>>("v1/grants"),
  ];
  if (lists.every(({ data }) => data?.items.length === 0)) return <Banner tone="good" title={say.allClear} />;
  return (
    <>
      <InForce<ReviewItem>
        path="v1/reviews"
        title={say.reviews}
        describe={({ tool, principal, reason, at, traceId }) => (
          <>
            <strong className="line">
              <Text>{tool}</Text> <Badge tone="warn">{say.reasons[reason]}</Badge>
            </strong>
            <span className="meta">
              <When at={at} /> <Text>{callerOf(principal)}</Text>
              {may.includes("audit") && <Link to={`/traces/${encodeURIComponent(traceId)}`}>{request.seeTrace}</Link>}
            </span>
          </>
        )}
        otherAction={(item) =>
          may.includes("review") && (
            <button type="button" onClick={() => setReviewing(item)}>
              {say.review}
            </button>
          )
        }
      />
      <InForce<Suspension>
        path="v1/suspensions"
        title={say.suspensions}
        end={may.includes("manage") ? say.lift : undefined}
        describe={({ tool, principal, failures, until }) => (
          <>
            <strong>
              <Text>{tool}</Text>
            </strong>
            <span className="meta">
              <Text>{callerOf(principal)}</Text> <span>{say.failures(failures)}</span> <TimeLeft until={until} />
            </span>
          </>
        )}
      />
      <InForce<GrantView>
        path="v1/grants"
        title={say.grants}
        end={may.includes("manage") ? say.revoke : undefined}
        describe={({ tools, principal, callsLeft, expiresAt }) => (
          <>
            <strong>
              <Text>{tools.join(", ")}</Text>
            </strong>
            <span className="meta">
              <Text>{callerOf(principal)}</Text> <span>{say.callsLeft(callsLeft)}</span> <TimeLeft until={expiresAt} />
            </span>
          </>
        )}
      />
      {reviewing && <ReviewDialog item={reviewing} onClose={() => setReviewing(undefined)} />}
    </>
  );
}

function ReviewDialog({ item, onClose }: { item: ReviewItem; onClose(): void }): ReactNode {
  const { overview: say, request } = useWords();
  const [finding, setFinding] = useState<keyof typeof say.findings>();
  const isUnknown = item.reason === "unknown_outcome";
  async function decide(note: string): Promise<void> {
    await send("POST", `v1/reviews/${encodeURIComponent(item.id)}/close`, {
      outcome: finding === "unclear" ? undefined : finding,
      note,
    });
    await refresh("v1/reviews");
  }
  return (
    <DecisionDialog
      title={say.reasons[item.reason]}
      confirm={say.closeReview}
      isReady={!isUnknown || finding !== undefined}
      noteLabel={request.noteForRecord}
      decide={decide}
      onClose={onClose}
    >
      <p>
        <Text>{`${item.tool} · ${callerOf(item.principal)}`}</Text>
      </p>
      {isUnknown && (
        <fieldset className="stack tight">
          <legend>{say.whatHappened}</legend>
          {(["succeeded", "failed", "unclear"] as const).map((name) => (
            <label key={name} className="option">
              <input type="radio" name="finding" checked={finding === name} onChange={() => setFinding(name)} />{" "}
              {say.findings[name]}
            </label>
          ))}
        </fieldset>
      )}
    </DecisionDialog>
  );
}
