import { type Brief, hasFindingOn, type PastCall } from "../model/brief.js";
import { chainText } from "../model/delegation.js";
import { formatDuration } from "../model/duration.js";
import type { Json } from "../model/json.js";
import { shorten, visible } from "../model/text.js";
import { english } from "../model/wording/en/english.js";
import { whoDecides } from "../state/calls/outcomes.js";

const LONGEST_PROSE = 2000;
const ON_TIMEOUT = { deny: "it is denied", fallback: "its read-only fallback runs", approve: "it is approved" };

export function timeLeftText({ expiresAt }: Brief): string {
  return formatDuration(Date.parse(expiresAt) - Date.now());
}

export function whoseCall({ agent, chain, tenant, user }: Pick<Brief, "agent" | "chain" | "tenant" | "user">): string {
  return [chainText({ agent, chain }), tenant && `tenant ${tenant}`, user && `user ${user}`].filter(Boolean).join(", ");
}

export type Guarded = Partial<Pick<Brief, "findings" | "origins" | "arguments">>;

export function findingLines({ findings, arguments: args }: Guarded): string[] {
  return english.findings(findings, args).map(({ path, text }) => `${path}: ${text}`);
}

export function originLines({ origins, arguments: args }: Guarded): string[] {
  return english
    .origins(origins, args)
    .map(({ path, text, callId }) => `${path}: ${text}${callId ? ` (call ${callId})` : ""}`);
}

export function pastCall({ at, status, errorCode, impact }: PastCall): string {
  return [at, errorCode ?? status, impact].filter(Boolean).join("  ");
}

/** A brief for a terminal. Each value stays on its own line, and arguments are never cut: they are what is approved. */
export function briefText(brief: Brief): string {
  const section = (title: string, lines: (string | undefined | false)[]): string[] => {
    const present = lines.filter((line) => typeof line === "string");
    return present.length === 0 ? [] : ["", title, ...present.map((line) => `  ${line}`)];
  };
  const json = (value: Json | undefined): string => JSON.stringify(value);
  const { edited, earlierRun, rejected } = brief;
  const { step, attributes, ...agentsWords } = brief.agentSupplied;
  return [
    `${brief.tool} (${brief.riskLevel} risk), ${brief.state}${brief.stopped ? ", under a stop" : ""}: ${brief.callId}`,
    ...section("Impact", [brief.impact]),
    ...section("Already decided once", [earlierRun && `An identical call ended at ${pastCall(earlierRun)}`]),
    ...section(
      edited ? `Arguments, edited by ${edited.by}` : "Arguments, from the agent",
      brief.checks.flatMap(({ argument, passed }) => {
        const isFlagged = hasFindingOn(brief, argument);
        return [
          `${argument}: ${json(brief.arguments[argument])}`,
          (passed.length > 0 || !isFlagged) && `  passed: ${passed.join("; ") || "nothing: it is not checked"}`,
          isFlagged && "  ! see the findings below",
        ];
      }),
    ),
    ...section("Where the values came from", originLines(brief)),
    ...section("The agent had sent", [edited && json(edited.original)]),
    ...section("Caller", [
      whoseCall(brief),
      `roles: ${brief.roles.join(", ") || "none"}`,
      brief.sessionId && `session: ${brief.sessionId}`,
      brief.parentCallId && `made from the call: ${brief.parentCallId}`,
      step && `step: ${json(step)}`,
      attributes && `attributes: ${json(attributes)}`,
      brief.workingFolder && `working folder: ${brief.workingFolder}`,
    ]),
    ...section("Tool", [brief.description && shorten(brief.description, LONGEST_PROSE)]),
    ...section(
      "In the agent's own words, which nobody has checked",
      Object.entries(agentsWords).map(([name, text]) => `${name}: ${json(shorten(text, LONGEST_PROSE))}`),
    ),
    ...section(
      "Why it asks",
      brief.requirements.map(({ rule, reason, approvedBy, ...need }) => {
        return `${rule}: ${reason}. Needs ${whoDecides(need)}${approvedBy.length > 0 ? `; approved by ${approvedBy.join(", ")}` : ""}.`;
      }),
    ),
    ...section("Notes", [
      ...brief.votes.map(({ by, note }) => note && `${by}: ${json(note)}`),
      rejected && `rejected by ${rejected.by}${rejected.note ? `: ${json(rejected.note)}` : ""}`,
    ]),
    ...section("This agent's recent calls of the tool", brief.recentCalls.map(pastCall)),
    // Last, since a terminal shows the end of a long text, and the question follows it.
    ...section(
      "FINDINGS, which a yes accepts",
      findingLines(brief).map((line) => `! ${line}`),
    ),
    "",
    ...(brief.state === "pending"
      ? [`If nobody decides within ${timeLeftText(brief)}, ${ON_TIMEOUT[brief.onTimeout]}.`]
      : []),
    `digest: ${brief.digest}`,
  ]
    .map(visible)
    .join("\n");
}
