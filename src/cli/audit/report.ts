import type { Command } from "commander";
import { formatDuration } from "../../model/duration.js";
import { counted, listOf, visible } from "../../model/text.js";
import { buildReport } from "../../review/report/report.js";
import type { Report, Unenforced } from "../../review/report/types.js";
import { whoseCall } from "../brief-text.js";
import { print, withGateway } from "../context.js";
import { withPeriod, withProgress } from "../log-options.js";
import { table } from "../table.js";
import { whyLines, wouldBe } from "./would-text.js";

function section(title: string, headings: string[], rows: (string | number)[][], empty: string = "None."): string {
  const all = [...(headings.length > 0 ? [headings] : []), ...rows.map((row) => row.map(String))];
  return `${title}\n${(rows.length > 0 ? table(all) : empty).replace(/^/gm, "  ")}`;
}

function time(milliseconds: number | null): string {
  return milliseconds === null ? "-" : formatDuration(milliseconds);
}

/** A row for each reason, and under it each wording that its examples have. */
function unenforcedText(title: string, { reasons, hasMoreReasons }: Unenforced): string {
  const rows = reasons.map((reason) => [
    String(reason.count),
    reason.tool,
    wouldBe(reason),
    reason.argument ?? reason.rule ?? "",
  ]);
  const [head, ...lines] = table([["CALLS", "TOOL", "WOULD BE", "ARGUMENT OR RULE"], ...rows]).split("\n");
  const blocks = reasons.flatMap(({ code, examples }, index) => {
    const whys = examples.map((example) => whyLines({ code, ...example }).join(" "));
    const callsWith = (why: string): string[] =>
      examples.filter((_, at) => whys[at] === why).map(({ callId }) => callId);
    const said = [...new Set(whys)].flatMap((why) => [visible(why), `  such as ${callsWith(why).join(", ")}`]);
    return [lines[index], ...said.map((line) => `       ${line}`)];
  });
  const more = hasMoreReasons ? ["Rarer reasons are left out; narrow it with --since or --tenant."] : [];
  return [title, ...(reasons.length > 0 ? [head, ...blocks, ...more] : [])].join("\n  ");
}

function unenforcedSections({ observed, approvalOff, shadowErrors }: Report): string[] {
  const { calls, wouldDeny, wouldAsk } = observed;
  return [
    unenforcedText(
      calls === 0
        ? "Only observed: no calls."
        : `Only observed: ${counted(calls, "call")}, of which ${wouldDeny} would have been refused and ${wouldAsk} held.`,
      observed,
    ),
    approvalOff.calls > 0 &&
      unenforcedText(`Approval off: ${counted(approvalOff.calls, "call")} ran with nobody asked.`, approvalOff),
    shadowErrors.length > 0 &&
      section(
        "Shadow rules that failed, and would refuse these calls if enforced",
        ["CALLS", "RULE", "SUCH AS", "PROBLEM"],
        shadowErrors.map(({ count, rule, example }) => [count, rule, example.callId, example.problem ?? ""]),
      ),
  ].filter((text) => text !== false);
}

function reportText(report: Report): string {
  const { totals, waiting, unused, awaitingReview: review } = report;
  const outcomes = (["succeeded", "refused", "failed", "unknown", "waiting", "running"] as const)
    .map((outcome) => `${totals[outcome]} ${outcome}`)
    .join(", ");
  const hasWould = report.rules.some(({ wouldAsk, wouldDeny }) => wouldAsk + wouldDeny > 0);
  return [
    `From ${report.since} to ${report.until}\n  Calls: ${outcomes}. Of these, ${totals.held} held for a person.`,
    ...unenforcedSections(report),
    section(
      "Tools tried without permission",
      ["TIMES", "AGENT", "TOOL", "WHY"],
      report.deniedTools.map(({ count, agent, tool, code }) => [count, agent, tool, code]),
    ),
    section(
      "Arguments that fail most",
      ["TIMES", "TOOL", "ARGUMENT", "WHY"],
      report.failingArguments.map(({ count, tool, argument, code, observed }) => [
        count,
        tool,
        argument,
        observed ? `${code} (only observed)` : code,
      ]),
    ),
    section(
      "Rules",
      [
        "RULE",
        "ASKED",
        "APPROVED",
        "REJECTED",
        "AGREED",
        "EDITED",
        "TIMED OUT",
        "MEDIAN",
        "STANDING",
        "DENIED",
        "SHADOW",
        ...(hasWould ? ["WOULD ASK", "WOULD DENY"] : []),
      ],
      report.rules.map((rule) => [
        ...[rule.rule, rule.asked, rule.approved, rule.rejected],
        rule.agreement === null ? "-" : `${Math.floor(rule.agreement * 100)}%`,
        ...[rule.edited, rule.timedOut, time(rule.medianMs), rule.byStanding, rule.denied, rule.inShadow],
        ...(hasWould ? [rule.wouldAsk, rule.wouldDeny] : []),
      ]),
    ),
    section(
      "Time to decision",
      [],
      waiting.count === 0
        ? []
        : [
            [
              `${counted(waiting.count, "decision")}: half within ${time(waiting.medianMs)}, nine in ten within ${time(waiting.p90Ms)}.`,
            ],
          ],
      "Nobody decided anything.",
    ),
    section(
      "Never used",
      [],
      [
        ...unused.permissions.map(({ role, permission }) => [`role ${role}`, `permission ${permission}`]),
        ...unused.tools.map(({ agent, tools }) => [`agent ${agent}`, listOf(tools)]),
      ],
      "Every permission and every open tool was used.",
    ),
    `Approved by timeout\n  ${counted(report.timeoutApprovals, "request")}.`,
    section(
      `Awaiting review: ${counted(review.unknownOutcomes, "unknown outcome")}, ${counted(review.timeoutApprovals, "timeout approval")}`,
      ["CALL", "TOOL", "WHY", "SINCE", "CALLER"],
      review.items.map(({ callId, tool, reason, at, principal }) => [
        callId,
        tool,
        reason.replaceAll("_", " "),
        at,
        whoseCall(principal),
      ]),
    ),
    ...(report.erased > 0
      ? [
          visible(
            `Note: ${counted(report.erased, "payload")} erased, whose arguments are not counted. Nor is what would have happened to their calls.`,
          ),
        ]
      : []),
  ].join("\n\n");
}

export function registerReport(audit: Command): void {
  withPeriod(audit.command("report"))
    .description(
      "what to tune: what enforcing would stop, refusals, rules, waiting times, unused permissions; the last 90 days by default",
    )
    .option("--tenant <name...>", "only these tenants")
    .action((options: { since?: Date; until?: Date; tenant?: string[] }, command: Command) =>
      withGateway(command, { purpose: "decisions", passive: true }, async (gateway) => {
        const report = await withProgress("Reading", (onProgress) =>
          buildReport(gateway, { ...options, tenants: options.tenant, onProgress }),
        );
        print(command, report, () => reportText(report));
      }),
    );
}
