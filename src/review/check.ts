import { type Definitions, liveDefinitions } from "../catalog/definitions.js";
import { describeObserved } from "../decision/observing.js";
import type { Policy } from "../policy/policy.js";
import { inFileOrder, type PolicyProblem } from "../policy/problems.js";
import { lint, type Unattended, unattended } from "./lints.js";
import { readTestCases } from "./policy-tests/cases.js";
import { casesOnTheClock, runTests, type TestResult } from "./policy-tests/run.js";
import { toolFaults } from "./tool-faults.js";

export interface Checkup {
  problems: PolicyProblem[];
  warnings: PolicyProblem[];
  unattended: Unattended[];
  /** Says which calls are not enforced, if any. It is no warning, so a rollout can keep `--strict`. */
  observed?: string;
  tests: TestResult[];
  /** What upstreams offer and the policy does not name. */
  unnamedTools: string[];
}

function pinnedDefinitions(policy: Policy): Definitions {
  return { found: policy.pins ?? new Map(), offers: new Map(), problems: [] };
}

/** Everything that can be known of a loaded policy without a store. `offline` takes the lock file's word for upstreams. */
export async function checkPolicy(
  policy: Policy,
  { offline, testFiles }: { offline?: boolean; testFiles: readonly string[] },
): Promise<Checkup> {
  const definitions = offline ? pinnedDefinitions(policy) : await liveDefinitions(policy);
  const { found, offers, problems } = definitions;
  const read = await readTestCases(policy, testFiles);
  const tools = [...policy.tools.values()];
  const unchecked = tools
    .filter(({ name, upstream }) => offline && upstream !== undefined && !found.has(name))
    .map(({ name }) => policy.problemAt(["tools", name], "It is not pinned, so offline its schema cannot be checked."));
  return {
    problems: inFileOrder([...problems, ...(await toolFaults(policy, definitions)), ...read.problems]),
    warnings: inFileOrder([...policy.warnings, ...lint(policy), ...unchecked, ...casesOnTheClock(policy, read.cases)]),
    unattended: unattended(policy),
    observed: describeObserved(policy),
    tests: await runTests(policy, found, read.cases),
    unnamedTools: [...offers].flatMap(([upstream, offer]) => {
      const named = new Set(tools.filter((tool) => tool.upstream === upstream).map((tool) => tool.upstreamName));
      return [...(offer.tools?.keys() ?? [])].filter((name) => !named.has(name));
    }),
  };
}
