import type { ReactNode } from "react";
import { Link } from "wouter";
import { wouldIn } from "../../../dist/model/event";
import { placeInTask } from "../../../dist/model/task-tree";
import { Ending, When } from "../parts/badges";
import { Opens } from "../parts/opens";
import { attributesText, callerOf, summaryOf, Text, Value } from "../parts/text";
import { useWords } from "../preferences";
import type { AuditRecord, Json } from "../types";
import { CallArguments, type CallSummary, mayChange, Outcome, People, useCallInView } from "./call";
import { tracePath } from "./paths";
import { WouldBadge } from "./would";

/** What a search lists. */

function InTask({ step, attributes, grantId }: Pick<CallSummary, "step" | "attributes" | "grantId">): ReactNode {
  const { trace: say } = useWords();
  const lines = [step !== undefined && say.step(step), attributesText(attributes), grantId && say.underGrant];
  return lines.map((line) => line && <Text key={line}>{line}</Text>);
}

export function CallRow({ found }: { found: CallSummary }): ReactNode {
  const { call: latest, ref } = useCallInView(mayChange(found) ? found.callId : undefined);
  const call = (mayChange(found) && latest) || found;
  return (
    <li ref={ref}>
      <Link to={tracePath(call.callId)}>
        <span className="line">
          <strong>
            <Text>{call.tool}</Text>
          </strong>
          <Outcome call={call} />
        </span>
        <CallArguments call={call} />
        <People call={call} />
        <span className="meta">
          <When at={call.time} /> <Text>{callerOf(call)}</Text> <InTask {...call} />
        </span>
      </Link>
    </li>
  );
}

export function toolOf({ tool, payload }: AuditRecord): string | undefined {
  return tool ?? ((payload?.claimedTool ?? payload?.method) as string | undefined);
}

export function EntryRow({ record }: { record: AuditRecord }): ReactNode {
  const { events, trace } = useWords();
  const { seq, type, time, traceId, status, code, approver, payload } = record;
  const summary = summaryOf(payload?.arguments);
  return (
    <li>
      <div>
        <span className="line">
          <strong>
            <Text>{[toolOf(record), events[type] ?? type].filter(Boolean).join(" · ")}</Text>
          </strong>
          {(code || status === "SUCCESS") && <Ending status={status} code={code} />}
          <WouldBadge would={wouldIn(record)} />
        </span>
        {summary && (
          <code className="arguments">
            <Text>{summary}</Text>
          </code>
        )}
        <span className="meta">
          <span>#{seq}</span> <When at={time} />
          <Text>{callerOf({ ...record, ...placeInTask(record), user: payload?.user as string | undefined })}</Text>
          <InTask {...payload} grantId={type.startsWith("grant.") ? undefined : (payload?.grantId as string)} />
          {approver && <Text>{approver}</Text>}
          {traceId && <Link to={tracePath(traceId)}>{trace.title}</Link>}
        </span>
        <Opens title={trace.whole}>
          <Value value={record as unknown as Json} />
        </Opens>
      </div>
    </li>
  );
}
