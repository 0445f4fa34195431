import { type ReactNode, useState } from "react";
import useSWR from "swr";
import { type ApiError, gatewayTime, send, withQuery } from "../api";
import { useMe } from "../hooks";
import { durationText } from "../parts/badges";
import { Card, PageHead } from "../parts/layout";
import { Loaded } from "../parts/states";
import { useWords } from "../preferences";
import type { Report } from "../types";
import { Attention } from "./attention";
import { Bars, OUTCOMES, OutcomeChart } from "./charts";
import { Findings } from "./findings";

const MINUTE = 60_000;
/** Each period's length, and the unit on which it ends, so that bars start on the minute or the hour. */
const PERIODS = { hour: [60, 1], day: [1440, 60], week: [7 * 1440, 60], quarter: [90 * 1440, 60] } as const;
type Period = keyof typeof PERIODS;

function fetchReport([, period]: [string, Period]): Promise<Report> {
  const [length, unit] = PERIODS[period];
  const until = Math.ceil(gatewayTime() / (unit * MINUTE)) * unit * MINUTE;
  return send(
    "GET",
    withQuery("v1/audit/report", {
      since: new Date(until - length * MINUTE).toISOString(),
      until: new Date(until).toISOString(),
    }),
  );
}

export function OverviewPage(): ReactNode {
  const { overview: say, shell } = useWords();
  const isAuditor = useMe().may.includes("audit");
  const [period, setPeriod] = useState<Period>("day");
  // A report reads the whole period, so it is not fetched again unasked.
  const report = useSWR<Report, ApiError>(isAuditor ? ["report", period] : null, fetchReport, {
    revalidateOnFocus: false,
    shouldRetryOnError: false,
  });
  return (
    <>
      <PageHead title={shell.overview} lead={say.lead}>
        {isAuditor && (
          <fieldset className="segments" aria-label={say.period}>
            {(Object.keys(PERIODS) as Period[]).map((name) => (
              <button key={name} type="button" aria-pressed={name === period} onClick={() => setPeriod(name)}>
                {say.periods[name]}
              </button>
            ))}
          </fieldset>
        )}
      </PageHead>
      {isAuditor && <Loaded answer={report}>{(data) => <Calls report={data} />}</Loaded>}
      <Attention />
      {report.data && <Findings report={report.data} />}
    </>
  );
}

function Calls({ report }: { report: Report }): ReactNode {
  const words = useWords();
  const { overview: say, codes, locale } = words;
  const { totals, topRefusals, waiting } = report;
  const length = (milliseconds: number | null): string => durationText(milliseconds ?? 0, words);
  return (
    <>
      <Card title={say.calls}>
        <dl className="totals">
          {OUTCOMES.map((outcome) => (
            <div key={outcome}>
              <dt>
                <i className={`swatch ${outcome}`} /> {say.outcomes[outcome]}
              </dt>
              <dd>{totals[outcome].toLocaleString(locale)}</dd>
            </div>
          ))}
        </dl>
        <OutcomeChart report={report} />
      </Card>
      <div className="columns even">
        <Card title={say.refusals}>
          <Bars
            look="refused"
            none={say.noRefusals}
            bars={topRefusals
              .slice(0, 6)
              .map(({ tool, code, count }) => ({ label: `${tool} · ${codes[code]}`, count }))}
          />
        </Card>
        <Card
          title={say.waiting}
          note={waiting.count > 0 && say.medians(length(waiting.medianMs), length(waiting.p90Ms))}
        >
          <Bars
            look="held"
            none={say.noDecisions}
            bars={waiting.histogram.map(({ toMs, count }) => ({
              label: toMs === null ? say.longer : say.within(length(toMs)),
              count,
            }))}
          />
        </Card>
      </div>
    </>
  );
}
