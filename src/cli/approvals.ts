import { type Command, InvalidArgumentError } from "commander";
import type { OperatorGateway } from "../gateway/runtime/open.js";
import type { Approval, BatchResult } from "../gateway/types.js";
import type { Brief } from "../model/brief.js";
import { messageOf, SallyportError } from "../model/errors.js";
import { counted, quote, shorten, visible } from "../model/text.js";
import { briefText, findingLines, timeLeftText, whoseCall } from "./brief-text.js";
import { print, printList, withGateway } from "./context.js";
import { castVote, describeDecision, operator } from "./operator.js";
import { table } from "./table.js";
import { agrees, visibleLines } from "./terminal.js";
import { watch } from "./watch.js";

interface DecisionOptions {
  as?: string;
  note?: string;
  seen?: string;
  arguments?: unknown;
  allowMore?: string;
  for?: string;
  when?: string;
}

const AS = ["--as <name>", "decide as one of the policy's people, rather than as an admin"] as const;

function jsonOption(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new InvalidArgumentError("It is not valid JSON.");
  }
}

function termsOf({ allowMore, for: ttl, when, ...terms }: DecisionOptions): Omit<Approval, "by"> & { as?: string } {
  if (allowMore !== undefined) return { ...terms, allowMore: { count: Number(allowMore), ttl: ttl ?? "10m", when } };
  if (ttl === undefined && when === undefined) return terms;
  throw new SallyportError("INVALID_REQUEST", "--for and --when go with --allow-more.");
}

/** The command may be one that the agent passed on, so nobody accepts findings without having been shown them. */
async function showFindings(gateway: OperatorGateway, callId: string, as: string | undefined): Promise<void> {
  const brief = await gateway.approvals.get(callId, { for: operator(gateway, as) });
  if (brief?.state !== "pending" || !brief.findings) return;
  const lines = [`${brief.tool} (${callId}) has findings:`, ...findingLines(brief).map((line) => `  ! ${line}`)];
  process.stderr.write(`${lines.map(visible).join("\n")}\n`);
  if (!process.stdin.isTTY) {
    const advice = `To accept the findings, run the command for this call again with --seen ${brief.digest}`;
    throw new SallyportError("INVALID_REQUEST", `Nothing was decided. ${advice}`);
  }
  if (!(await agrees("Accept them?"))) throw new SallyportError("INVALID_REQUEST", "Nothing was decided.");
}

async function decideAll(
  gateway: OperatorGateway,
  callIds: string[],
  accept: boolean,
  command: Command,
): Promise<void> {
  const terms = termsOf(command.opts());
  async function decide(callId: string): Promise<Brief> {
    if (accept && terms.seen === undefined) await showFindings(gateway, callId, terms.as);
    return castVote(gateway, callId, accept, terms);
  }
  const [only] = callIds;
  if (only !== undefined && callIds.length === 1) {
    const brief = await decide(only);
    print(command, brief, () => describeDecision(brief));
    return;
  }
  if (terms.seen !== undefined || terms.arguments !== undefined || terms.allowMore) {
    throw new SallyportError("INVALID_REQUEST", "--seen, --arguments and --allow-more are for one call at a time.");
  }
  const lines: string[] = [];
  const results: BatchResult[] = [];
  for (const callId of callIds) {
    try {
      const brief = await decide(callId);
      results.push({ callId, ok: true, state: brief.state });
      lines.push(describeDecision(brief));
    } catch (error) {
      if (!(error instanceof SallyportError)) throw error;
      results.push({ callId, ok: false, code: error.code, message: messageOf(error) });
      lines.push(`${callId}: ${messageOf(error)}`);
      process.exitCode = 1;
    }
  }
  print(command, results, () => visibleLines(lines.join("\n")));
}

async function* waitingBriefs(gateway: OperatorGateway, as: string | undefined): AsyncGenerator<Brief> {
  for await (const waiting of gateway.waitingRequests({ for: operator(gateway, as) })) {
    const brief = await waiting.read();
    if (brief) yield brief;
  }
}

async function listText(briefs: AsyncIterable<Brief>): Promise<string> {
  const rows: string[][] = [];
  for await (const brief of briefs) {
    const { callId, tool, riskLevel, findings } = brief;
    const impact = (findings ? `[${counted(findings.length, "finding")}] ` : "") + brief.impact;
    // A copy, since a slice would keep the whole impact in memory.
    rows.push([callId, tool, riskLevel, timeLeftText(brief), whoseCall(brief), structuredClone(shorten(impact, 100))]);
  }
  return rows.length === 0
    ? "Nothing is waiting."
    : table([["CALL", "TOOL", "RISK", "LEFT", "CALLER", "IMPACT"], ...rows]);
}

export function register(program: Command): void {
  const approvals = program.command("approvals").description("read and decide the calls that are waiting for a person");
  const open = <Result>(
    command: Command,
    work: (gateway: OperatorGateway) => Promise<Result>,
    watching = false,
  ): Promise<Result> => withGateway(command, { purpose: "decisions", watch: watching }, work);

  approvals
    .command("list", { isDefault: true })
    .description("the requests that are waiting, oldest first")
    .option("--as <name>", "only those of this person's tenants")
    .action((options: { as?: string }, command: Command) =>
      open(command, (gateway) => printList(command, waitingBriefs(gateway, options.as), listText)),
    );

  approvals
    .command("show")
    .description("everything about one request")
    .argument("<callId>")
    .option("--as <name>", "only if it is of this person's tenants")
    .action((callId: string, options: { as?: string }, command: Command) =>
      open(command, async (gateway) => {
        const brief = await gateway.approvals.get(callId, { for: operator(gateway, options.as) });
        if (!brief) throw new SallyportError("NOT_FOUND", `There is no request ${quote(callId)}.`);
        print(command, brief, () => briefText(brief));
      }),
    );

  const decision = (name: string, description: string): Command =>
    approvals
      .command(name)
      .description(description)
      .argument("<callId...>")
      .option(...AS)
      .option("--note <text>", "recorded, and given to the model with a rejection or an edit")
      .option(
        "--seen <digest>",
        "the digest of the request as you read it, findings included; refuse if it has changed",
      )
      .action((callIds: string[], _options: DecisionOptions, command: Command) =>
        open(command, (gateway) => decideAll(gateway, callIds, name === "approve", command)),
      );
  decision("approve", "let calls run")
    .option("--arguments <json>", "replace the arguments; they pass every check again", jsonOption)
    .option(
      "--allow-more <count>",
      "below high risk: also approve this many more with the same arguments, in the session",
    )
    .option("--for <time>", "how long --allow-more lasts (default: 10m)")
    .option("--when <condition>", "a CEL condition that those calls must meet, in place of having the same arguments");
  decision("reject", "refuse calls");

  approvals
    .command("watch")
    .description("show each request as it arrives, and ask")
    .option(...AS)
    .action((options: { as?: string }, command: Command) =>
      open(command, (gateway) => watch(gateway, options.as), true),
    );
}
