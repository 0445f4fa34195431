import { type ReactNode, useState } from "react";
import { Link } from "wouter";
import type { Enforcement } from "../../../dist/review/policy-view.js";
import type { Unenforced, UnenforcedReason } from "../../../dist/review/report/types.js";
import { useGet } from "../api";
import { tracePath } from "../audit/paths";
import { whyLines } from "../audit/would";
import { Badge } from "../parts/badges";
import { Card } from "../parts/layout";
import { Banner } from "../parts/states";
import { Text } from "../parts/text";
import { useWords } from "../preferences";
import type { Report } from "../types";

const MOST_NAMED = 10;
const FIRST_REASONS = 8;

function useEnforcement(): Enforcement | undefined {
  return useGet<Enforcement>("v1/policy/enforcement").data;
}

/** What the policy in force does not enforce, whether or not any call has been made. */
export function NotEnforced(): ReactNode {
  const { unenforced: say } = useWords();
  const { observedTools: tools = [], observedAgents: agents = [], asksPeople = true } = useEnforcement() ?? {};
  const some = (names: string[]): string => say.some(names.slice(0, MOST_NAMED), names.length - MOST_NAMED);
  return (
    <>
      {tools.length > 0 && (
        <Banner tone="warn" title={say.onlyObserved(tools.length)}>
          <Text>{say.observedMeans(some(tools), some(agents))}</Text>
        </Banner>
      )}
      {!asksPeople && (
        <Banner tone="warn" title={say.approvalOff}>
          <Text>{say.approvalOffMeans}</Text>
        </Banner>
      )}
    </>
  );
}

/** What enforcement would have done in the period. */
export function WouldHave({ report: { observed, approvalOff, shadowErrors } }: { report: Report }): ReactNode {
  const { unenforced: say, findings } = useWords();
  const isObserving = Boolean(useEnforcement()?.observedTools.length);
  return (
    <>
      {(observed.calls > 0 || isObserving) && (
        <Reasons title={say.observedCalls} of={observed}>
          {observed.calls > 0 ? say.totals(observed.calls, observed.wouldDeny, observed.wouldAsk) : say.noneObserved}
        </Reasons>
      )}
      {approvalOff.calls > 0 && (
        <Reasons title={say.skippedCalls} of={approvalOff}>
          {say.skippedTotal(approvalOff.calls)}
        </Reasons>
      )}
      {shadowErrors.length > 0 && (
        <Card title={say.shadowErrors} note={say.shadowErrorsNote}>
          <ul className="rows">
            {shadowErrors.map(({ rule, count, example }) => (
              <li key={rule}>
                <span className="line">
                  <strong>
                    <Text>{findings.rule(rule)}</Text>
                  </strong>
                  <span className="muted">{say.calls(count)}</span>
                  <Link to={tracePath(example.callId)}>{say.example(1)}</Link>
                </span>
              </li>
            ))}
          </ul>
        </Card>
      )}
    </>
  );
}

function Reasons({ title, of, children }: { title: string; of: Unenforced; children: string }): ReactNode {
  const { unenforced: say, overview } = useWords();
  const [showsAll, setShowsAll] = useState(false);
  const shown = showsAll ? of.reasons : of.reasons.slice(0, FIRST_REASONS);
  return (
    <Card title={title}>
      <div className="stack">
        <p>{children}</p>
        <ul className="rows">
          {shown.map((reason) => (
            <Reason key={JSON.stringify({ ...reason, count: 0, examples: [] })} reason={reason} />
          ))}
        </ul>
        {shown.length < of.reasons.length ? (
          <button type="button" onClick={() => setShowsAll(true)}>
            {overview.more}
          </button>
        ) : (
          of.hasMoreReasons && <small className="muted">{say.rarerLeftOut}</small>
        )}
      </div>
    </Card>
  );
}

function Reason({ reason }: { reason: UnenforcedReason }): ReactNode {
  const { tool, decision, code, argument, rule, count, examples } = reason;
  const words = useWords();
  const { unenforced: say } = words;
  const worded = examples.map((example) => ({ ...example, why: whyLines({ code, ...example }, words).join(" ") }));
  let number = 0;
  return (
    <li>
      <div className="stack tight">
        <span className="line">
          <strong>
            <Text>{[tool, rule ? words.findings.rule(rule) : argument].filter(Boolean).join(" · ")}</Text>
          </strong>
          <Badge tone={decision === "deny" ? "bad" : "info"}>{say.wouldBe[decision]}</Badge>
          <span className="muted">{say.calls(count)}</span>
        </span>
        {[...new Set(worded.map(({ why }) => why))].map((why) => (
          <span key={why} className="line">
            <Text>{why}</Text>
            {worded
              .filter((example) => example.why === why)
              .map(({ callId }) => (
                <Link key={callId} to={tracePath(callId)}>
                  {say.example(++number)}
                </Link>
              ))}
          </span>
        ))}
      </div>
    </li>
  );
}
