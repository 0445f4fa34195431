import type { ReactNode } from "react";
import { refresh, send } from "../api";
import { Risk } from "../parts/badges";
import { DecisionDialog } from "../parts/decision-dialog";
import { Banner } from "../parts/states";
import { callerOf, Text, Value } from "../parts/text";
import { useWords } from "../preferences";
import type { BatchResult, Brief } from "../types";
import { Flags } from "./group";

export type Decision = "approve" | "reject";

export interface Decided {
  decision: Decision;
  briefs: Brief[];
  results: BatchResult[];
}

export function BatchDialog(
  props: Omit<Decided, "results"> & { onDecided(decided: Decided): void; onClose(): void },
): ReactNode {
  const { inbox: say, request, impactOf } = useWords();
  const { decision, briefs } = props;
  async function decide(note: string): Promise<void> {
    const calls = briefs.map(({ callId, digest }) => ({ callId, seen: digest }));
    const { results } = await send<{ results: BatchResult[] }>("POST", "v1/approvals/batch", { decision, calls, note });
    await refresh("v1/approvals");
    props.onDecided({ decision, briefs, results });
  }
  const title = say.decideMany[decision](briefs.length);
  const isApproval = decision === "approve";
  return (
    <DecisionDialog
      title={title}
      confirm={title}
      look={isApproval ? "primary" : "danger"}
      noteLabel={isApproval ? request.noteForRecord : request.noteForAgent}
      decide={decide}
      onClose={props.onClose}
    >
      <ul className="rows">
        {briefs.map((brief) => (
          <li key={brief.callId}>
            <details className="stack tight">
              <summary>
                <strong>
                  <Text>{impactOf(brief)}</Text>
                </strong>
                <span className="meta">
                  <Risk level={brief.riskLevel} /> <Text>{callerOf(brief)}</Text> <Flags brief={brief} />
                </span>
              </summary>
              <Value value={brief.arguments} />
            </details>
          </li>
        ))}
      </ul>
    </DecisionDialog>
  );
}

export function BatchOutcome({ decision, briefs, results }: Decided): ReactNode {
  const { inbox: say, problems, impactOf } = useWords();
  const stillWaiting = results.filter((result) => result.ok && result.state === "pending").length;
  const failures = results.flatMap((result, index) =>
    result.ok ? [] : [{ ...result, impact: briefs[index] && impactOf(briefs[index]) }],
  );
  return (
    <Banner
      tone={failures.length > 0 ? "warn" : "good"}
      title={say.decidedMany[decision](results.length - failures.length, results.length)}
    >
      {stillWaiting > 0 && <span>{say.stillWaiting(stillWaiting)}</span>}
      {failures.map(({ callId, code, impact }) => (
        <Text key={callId}>{`${impact}: ${problems[code] ?? problems.OTHER}`}</Text>
      ))}
    </Banner>
  );
}
