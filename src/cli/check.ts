import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { Command } from "commander";
import { sendTestCard } from "../channels/test-card.js";
import { messageOf, SallyportError } from "../model/errors.js";
import type { Mistake } from "../policy/load/draft.js";
import { loadPolicy } from "../policy/load/load.js";
import { readText } from "../policy/load/source.js";
import type { Policy } from "../policy/policy.js";
import { formatProblem, PolicyError, type PolicyProblem } from "../policy/problems.js";
import { checkPolicy } from "../review/check.js";
import { junitOf } from "../review/policy-tests/junit.js";
import type { TestResult } from "../review/policy-tests/run.js";
import { mentionsIn } from "../review/prompt-mentions.js";
import { type CheckReport, checkText } from "./check-text.js";
import { policyOptions, principalOf, print, sendConsoleToStderr } from "./context.js";

interface Options {
  offline?: boolean;
  strict?: boolean;
  notify?: boolean;
  junit?: string;
  prompt?: string;
  agent?: string;
}

const BECAUSE = {
  not_in_policy: "the policy does not name it",
  closed: "its roles do not open it",
  needs_grant: "it needs a grant first",
};

function promptProblems(policy: Policy, { prompt: file, agent }: Options, unnamed: string[]): PolicyProblem[] {
  if (file === undefined) return [];
  const principal = principalOf(policy, { agent });
  const caller = { ...principal, roles: policy.agents.get(principal.agent)?.roles ?? [] };
  return mentionsIn(readText(file), policy, caller, unnamed).map(({ tool, line, because }) => {
    const message = `The prompt mentions ${tool}, which ${caller.agent} may not use: ${BECAUSE[because]}.`;
    return { file, line, path: "", message };
  });
}

function testChannels(policy: Policy): Promise<CheckReport["channels"]> {
  if (policy.channels.size === 0) throw new SallyportError("INVALID_REQUEST", "The policy has no channels to notify.");
  return Promise.all(
    [...policy.channels.values()].map((channel) =>
      sendTestCard(channel).then(
        () => ({ name: channel.name, hasButtons: channel.app && true }),
        (error) => ({ name: channel.name, failure: messageOf(error) }),
      ),
    ),
  );
}

/** A build server that reads only this file must see every reason for which the check failed. */
function writeJunit(path: string | undefined, problems: readonly PolicyProblem[], tests: TestResult[] = []): void {
  if (path === undefined) return;
  const faults = problems.map((problem): TestResult => {
    const { file, line } = problem;
    return { name: problem.path || "the file", file, line, failure: formatProblem(problem), durationMs: 0 };
  });
  const sound = faults.length > 0 ? faults : [{ name: "the policy has no mistakes", durationMs: 0 }];
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, junitOf([...sound, ...tests]));
  } catch (cause) {
    throw new SallyportError("INVALID_REQUEST", `--junit needs a file that can be written, and ${path} is not one.`, {
      cause,
    });
  }
}

async function check(testFiles: string[], options: Options, command: Command): Promise<void> {
  const { offline, strict, notify, junit } = options;
  // Tokens and the store's secrets are seldom at hand where a policy is edited, and no check uses them.
  const isExcused = ({ isUnset, awaitsCode, neededBy, path }: Mistake): boolean =>
    Boolean(awaitsCode) ||
    (Boolean(isUnset) &&
      (/^(channels|chat_apps)/.test(path) ? !notify : offline || neededBy === "service" || neededBy === "audit"));
  const policy = await loadPolicy(policyOptions(command), "service", isExcused).catch((error) => {
    if (error instanceof PolicyError) writeJunit(junit, error.problems);
    throw error;
  });

  const { unnamedTools, ...checkup } = await checkPolicy(policy, { offline, testFiles });
  const warnings = [...checkup.warnings, ...promptProblems(policy, options, unnamedTools)];
  const channels = notify ? await testChannels(policy) : [];
  const faults = [
    ...checkup.problems,
    ...(strict ? warnings : []),
    ...channels.flatMap(({ name, failure }) => (failure ? [policy.problemAt(["channels", name], failure)] : [])),
  ];
  const ok = faults.length === 0 && checkup.tests.every(({ failure }) => failure === undefined);
  const report: CheckReport = { ok, ...checkup, warnings, channels };
  print(command, report, () => checkText(report, policy));
  writeJunit(junit, faults, checkup.tests);
  if (!ok) process.exitCode = 1;
}

export function register(program: Command): void {
  program
    .command("check")
    .description("check the policy against its upstreams and run its tests; it calls no tool and opens no store")
    .argument("[files...]", "run these files of tests, rather than those that the policy names")
    .option("--junit <file>", "also write the results as JUnit XML")
    .option("--prompt <file>", "name the tools that this system prompt mentions but the agent may not use")
    .option("--agent <name>", "whose prompt it is; needed when the policy has several agents")
    .option("--notify", "send a test card to every channel, with buttons where it has them")
    .option("--offline", "start no upstream and need no secret: take tool definitions from sallyport.lock")
    .option("--strict", "fail on warnings too")
    .action((testFiles: string[], options: Options, command: Command) => {
      sendConsoleToStderr();
      return check(testFiles, options, command);
    });
}
