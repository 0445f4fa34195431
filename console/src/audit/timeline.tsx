import { Check } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import type { RuleResults } from "../../../dist/decision/rules.js";
import { wouldIn } from "../../../dist/model/event";
import type { Finding } from "../../../dist/model/findings/refusals.js";
import { isJsonObject } from "../../../dist/model/json";
import type { ResultRules } from "../../../dist/model/result-rules.js";
import { Badge, durationText, Ending, toneOf, When } from "../parts/badges";
import { WhyRefused } from "../parts/findings";
import { FindingList, type Guarded, Origins } from "../parts/guarded";
import { Facts } from "../parts/layout";
import { Opens } from "../parts/opens";
import { attributesText, Text, Value } from "../parts/text";
import { useWords } from "../preferences";
import { Change } from "../request/change";
import type { AuditRecord, Brief, Json, Requirement } from "../types";
import { entriesPath } from "./paths";
import { WouldBadge, whyLines } from "./would";

/** One call, from the prompt to the result. */

const AGENTS_WORDS = ["task", "prompt", "reasoning"];
const TOLD = ["claimedParent", "facts", "note", "cause", "result", "largeResult"];

/** Only what the entry proves. It does not say whether the tool has a schema, nor how far a refused call got. */
function Checks({ record }: { record: AuditRecord }): ReactNode {
  const { type, rules, payload } = record;
  const { trace: say } = useWords();
  if (!["call.started", "approval.requested", "approval.edited"].includes(type)) return null;
  // An erased entry no longer says whether its call was only observed.
  const { decision = "allow", code } = wouldIn(record) ?? {};
  const passed = [
    say.stages.access,
    payload?.guards && !payload.findings && (!code || code === "RULE_DENIED") && say.stages.guards,
    payload && !rules && decision === "allow" && say.stages.rules,
  ];
  return (
    <span className="meta">
      {payload?.recheck && <span>{say.again}</span>}
      {passed.map(
        (stage) =>
          typeof stage === "string" && (
            <span key={stage} className="passed">
              <Check aria-label={say.passed} /> {stage}
            </span>
          ),
      )}
    </span>
  );
}

function ArgumentChanges({ from, to }: { from: Json; to: Json }): ReactNode {
  if (!isJsonObject(from) || !isJsonObject(to)) return <Change from={from} to={to} />;
  const [before, after] = [new Map(Object.entries(from)), new Map(Object.entries(to))];
  return [...new Set([...before.keys(), ...after.keys()])]
    .filter((name) => JSON.stringify(before.get(name)) !== JSON.stringify(after.get(name)))
    .map((name) => (
      <div key={name}>
        <Text>{name}</Text>
        <Change from={before.get(name)} to={after.get(name)} />
      </div>
    ));
}

function Lines({ lines }: { lines: string[] }): ReactNode {
  return (
    <span className="stack tight">
      {lines.map((line) => (
        <Text key={line}>{line}</Text>
      ))}
    </span>
  );
}

function Step({ record, earlier }: { record: AuditRecord; earlier: readonly AuditRecord[] }): ReactNode {
  const words = useWords();
  const { trace: say, fields, events } = words;
  const { seq, type, time, status, code, approver, durationMs, rules, payload } = record;
  const lastOf = (name: string): Json | undefined =>
    earlier
      .map((step) => step.payload?.[name])
      .filter((value) => value !== undefined)
      .at(-1);
  // Arguments and facts are recorded again at each step, and are told again only when they differ.
  const isNews = (name: string): boolean =>
    payload?.[name] !== undefined &&
    (name === "note" || JSON.stringify(payload[name]) !== JSON.stringify(lastOf(name)));
  const row = (name: string): [string, ReactNode] => [
    fields[name] ?? name,
    isNews(name) && <Value value={payload?.[name]} />,
  ];
  const before = lastOf("arguments");
  const needs = (Array.isArray(payload?.requirements) ? payload.requirements : []) as unknown as Requirement[];
  const tone = toneOf(status, code) ?? (type === "approval.granted" ? "good" : "");
  const isRefusal = code && type !== "call.joined" && type !== "call.reviewed" && type !== "tool.suspended";
  const would = wouldIn(record);
  const shadow = (payload?.shadow ?? []) as RuleResults["shadow"];
  const withheld = payload?.withheld as { limitBytes: number } | undefined;
  const kept = payload?.resultRules as ResultRules | undefined;
  const guarded = { ...payload, arguments: payload?.checkedArguments ?? payload?.arguments } as Guarded;
  const grantId = String(payload?.grantId);
  const found = payload?.outcome as "succeeded" | "failed" | undefined;
  return (
    <li className={tone}>
      <div className="line">
        <h3>
          {events[type] ?? type}
          {approver && <Text>{say.by(approver)}</Text>}
        </h3>
        {(code || status === "SUCCESS") && <Ending status={status} code={code} />}
        {payload?.hostsWord && <Badge>{say.hostsWord}</Badge>}
        {payload?.byTimeout && <Badge tone="warn">{words.audit.byTimeout}</Badge>}
        <WouldBadge would={would} />
        {!payload && <Badge>{say.erased}</Badge>}
      </div>
      <span className="meta">
        <When at={time} /> {durationMs !== undefined && <span>{say.after(durationText(durationMs, words))}</span>}{" "}
        <span>#{seq}</span>
      </span>
      {AGENTS_WORDS.some(isNews) && (
        <div className="quoted">
          <small className="muted">{say.agentsWords}</small>
          <Facts rows={AGENTS_WORDS.map(row)} />
        </div>
      )}
      <Facts
        rows={[
          before !== undefined && isNews("arguments")
            ? [say.changes, <ArgumentChanges key="changes" from={before} to={payload?.arguments ?? null} />]
            : row("arguments"),
          [
            fields.to ?? "",
            Array.isArray(payload?.to) && <Text>{payload.to.map(String).map(words.findings.role).join(", ")}</Text>,
          ],
          [say.origins, isNews("origins") && <Origins of={guarded} />],
          [say.findings, isNews("findings") && <FindingList of={guarded} />],
          [
            say.why,
            needs.length > 0 &&
              needs.map((need) => (
                <Text key={need.rule}>{`${words.findings.reason(need)} · ${words.findings.whoDecides(need)}`}</Text>
              )),
          ],
          [
            say.reason,
            isRefusal && <WhyRefused refused={{ errorCode: code, finding: payload?.finding as Finding | undefined }} />,
          ],
          [
            would && would.decision !== "allow" ? words.unenforced.wouldBe[would.decision] : "",
            would && would.decision !== "allow" && <Lines lines={whyLines(would, words)} />,
          ],
          [
            words.unenforced.shadowRules,
            isNews("shadow") && (
              <Lines lines={shadow.map(({ rule, effect }) => words.unenforced.shadow[effect](rule))} />
            ),
          ],
          [say.stages.rules, code === "RULE_DENIED" && <Text>{rules?.map(words.findings.rule).join(", ")}</Text>],
          [
            say.found,
            type === "call.reviewed" &&
              payload?.reason === "unknown_outcome" &&
              words.overview.findings[found ?? "unclear"],
          ],
          [
            fields.impact ?? "",
            isNews("impact") && <Text lines>{words.findings.impact(payload as unknown as Brief)}</Text>,
          ],
          [
            fields.attributes ?? "",
            isNews("attributes") && <Text>{attributesText(payload?.attributes as object)}</Text>,
          ],
          [
            fields.grantId ?? "",
            isNews("grantId") && (
              <Link to={entriesPath({ grantId })}>
                <Text>{grantId}</Text>
              </Link>
            ),
          ],
          ...TOLD.map(row),
          [say.withheld, withheld && words.findings.withheld(withheld.limitBytes)],
          [say.hiddenFields, kept && kept.hide.length > 0 && <Text>{kept.hide.join(", ")}</Text>],
          [say.maxSize, kept?.maxBytes !== undefined && say.bytes(kept.maxBytes)],
        ]}
      />
      <Checks record={record} />
      <Opens title={say.whole}>
        <Value value={record as unknown as Json} />
      </Opens>
    </li>
  );
}

export function Timeline({ records }: { records: readonly AuditRecord[] }): ReactNode {
  return (
    <ol className="timeline">
      {records.map((record, index) => (
        <Step key={record.seq} record={record} earlier={records.slice(0, index)} />
      ))}
    </ol>
  );
}
