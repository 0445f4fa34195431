import { distance } from "fastest-levenshtein";
import { findingsIn } from "../../decision/arguments.js";
import type { Allowed, Decision, Refused } from "../../decision/decide.js";
import { riskOf } from "../../decision/requirements.js";
import type { ToolDefinition } from "../../model/call.js";
import { messageOf } from "../../model/errors.js";
import { wordFault } from "../../model/findings/refusals.js";
import type { ErrorCode } from "../../model/outcome.js";
import { errorCodeOf, messageFor, rulesIn } from "../../model/refusal.js";
import { listOf, nearest, quote } from "../../model/text.js";
import { noSuch } from "../../policy/load/fields.js";
import type { Policy } from "../../policy/policy.js";
import type { Location, PolicyProblem } from "../../policy/problems.js";
import type { Expectation, TestCase } from "./cases.js";
import { decideCase } from "./decide.js";

export interface TestResult extends Location {
  name: string;
  /** Absent when it passed. */
  failure?: string;
  durationMs: number;
}

/** These refusals say that something is broken, so they pass only for a case that names them. */
const BREAKAGE: ReadonlySet<ErrorCode> = new Set(["POLICY_ERROR", "TOOL_CHANGED"]);

const DECISIONS = { refuse: "deny", hold: "ask", run: "allow" } as const;

function sameNames(one: readonly string[], other: readonly string[]): boolean {
  return one.every((name) => other.includes(name)) && other.every((name) => one.includes(name));
}

function mismatch(expected: Expectation, decided: Decision): string | undefined {
  const { refusal, asks = [] } = decided as Partial<Pick<Refused, "refusal"> & Pick<Allowed, "asks">>;
  const { shadow = [] } = decided.rules ?? {};
  const decision = DECISIONS[decided.effect];
  const rules = refusal ? rulesIn(refusal) : asks.map((ask) => ask.rule);
  const findings = (decided.effect !== "refuse" && findingsIn(decided.inspection.checked)) || [];
  const reasons = [...asks.map(({ rule, reason }) => `${rule}: ${reason}`), ...findings.map(wordFault)];
  const message = refusal ? messageFor(refusal) : reasons.join("; ");
  const code = refusal && errorCodeOf(refusal);
  const isCodeWrong = expected.code ? expected.code !== code : code !== undefined && BREAKAGE.has(code);
  if (expected.decision !== decision || isCodeWrong) {
    const name = (word: string, detail: string | undefined): string => (detail ? `${word} (${detail})` : word);
    const why = [message, refusal?.cause].filter(Boolean).join(" ").replaceAll("\n", " ");
    return `Expected ${name(expected.decision, expected.code)}, but got ${name(decision, code)}. ${why}`.trim();
  }
  const lists = {
    rules,
    shadow: shadow.filter(({ effect }) => effect !== "error").map(({ rule }) => rule),
    approvers: asks.flatMap((ask) => ask.approvers),
  };
  for (const key of ["rules", "shadow", "approvers"] as const) {
    const wanted = expected[key];
    if (wanted && !sameNames(wanted, lists[key]))
      return `Expected ${key} ${listOf(wanted) || "none"}, but got ${listOf([...new Set(lists[key])]) || "none"}.`;
  }
  // One person may answer for several rules, so the largest quorum is the fewest people who can let the call run.
  const quorum = Math.max(0, ...asks.map((ask) => ask.quorum));
  if (expected.quorum !== undefined && expected.quorum !== quorum)
    return `Expected a quorum of ${expected.quorum}, but ${quorum === 0 ? "nobody is asked" : `got ${quorum}`}.`;
  const risk = decided.effect === "refuse" ? undefined : riskOf(decided.inspection.tool, asks);
  if (expected.risk_level !== undefined && expected.risk_level !== risk)
    return `Expected ${expected.risk_level} risk, but ${risk ? `got ${risk}` : "the call is refused"}.`;
  if (expected.message === undefined || message.includes(expected.message)) return undefined;
  return `Expected the message to hold ${quote(expected.message)}, but it is ${quote(message, 1000)}.`;
}

/** What the policy does not name is denied, so a slip of the finger would pass as a test of that. */
function misspelling(policy: Policy, { tool, principal, expect }: TestCase): string | undefined {
  if (expect.code) return undefined;
  if (!policy.agents.has(principal.agent)) return noSuch("agent", principal.agent, policy.agents.keys());
  const near = policy.tools.has(tool) ? undefined : nearest(tool, policy.tools.keys());
  if (near === undefined || distance(near.toLowerCase(), tool.toLowerCase()) > 2) return undefined;
  return `${noSuch("tool", tool, [near])} If not, expect the code TOOL_NOT_FOUND.`;
}

export async function runTests(
  policy: Policy,
  definitions: ReadonlyMap<string, ToolDefinition>,
  cases: readonly TestCase[],
): Promise<TestResult[]> {
  const results: TestResult[] = [];
  for (const test of cases) {
    const started = performance.now();
    const failure =
      misspelling(policy, test) ??
      (await decideCase(policy, definitions, test).then((decision) => mismatch(test.expect, decision), messageOf));
    const { name, file, line } = test;
    results.push({ name, file, line, failure, durationMs: Math.round(performance.now() - started) });
  }
  return results;
}

/** Cases that could pass by day and fail by night. */
export function casesOnTheClock(policy: Policy, cases: readonly TestCase[]): PolicyProblem[] {
  return cases.flatMap(({ time, tool, expect, file, line }) => {
    const rules = time === undefined && expect.decision !== "deny" ? (policy.tools.get(tool)?.rules ?? []) : [];
    const rule = rules.find(({ isOutsideHours, when }) => isOutsideHours || when?.readsClock);
    const message = `This case has no time, and the rule ${rule?.id} reads the clock. Give it one.`;
    return rule ? [{ file, line, path: "", message }] : [];
  });
}
