import { Console } from "node:console";
import { pipeline } from "node:stream/promises";
import { type Command, InvalidArgumentError } from "commander";
import { createLogger } from "../gateway/runtime/logger.js";
import type { OperatorGateway } from "../gateway/runtime/open.js";
import { type GatewayOptions, type OpenOptions, openGateway } from "../gateway/runtime/open.js";
import { parseDuration } from "../model/duration.js";
import { SallyportError } from "../model/errors.js";
import type { Principal } from "../model/principal.js";
import { didYouMean, listOf, quote } from "../model/text.js";
import type { Policy } from "../policy/policy.js";
import { defaultPolicy } from "./default-policy.js";

/** What every command shares: its global options, its gateway and its way of printing. */

export interface GlobalOptions {
  config?: string;
  env?: string;
  json?: boolean;
}

/** The policy that `-c` and `--env` choose. */
export function policyOptions(command: Command): { policy: string; env?: string } {
  const { config, env } = command.optsWithGlobals<GlobalOptions>();
  const policy = config ?? defaultPolicy();
  if (policy !== undefined) return { policy, env };
  throw new SallyportError(
    "INVALID_POLICY",
    'There is no sallyport.yaml here. Name a policy with -c, or write one with "sallyport init".',
  );
}

/** Opens the gateway for the length of `work`. Unless told otherwise, it neither watches the policy nor logs warnings. */
export async function withGateway<Result>(
  command: Command,
  opening: OpenOptions & Pick<GatewayOptions, "logger" | "watch">,
  work: (gateway: OperatorGateway) => Promise<Result>,
): Promise<Result> {
  const { logger = createLogger("error"), watch = false } = opening;
  const gateway = await openGateway({ ...policyOptions(command), logger, watch }, opening);
  try {
    return await work(gateway);
  } finally {
    await gateway.close();
  }
}

/** JSON.stringify leaves C1 controls and direction marks as they are, and a terminal would obey them. */
function jsonText(value: unknown): string {
  return JSON.stringify(value, null, 2).replace(/[\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g, (character) => {
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });
}

/** Prints `value` under `--json`, and otherwise `text`. Whatever `text` quotes must have been through `visible`. */
export function print(command: Command, value: unknown, text: () => string): void {
  const output = command.optsWithGlobals<GlobalOptions>().json ? jsonText(value) : text();
  process.stdout.write(output.endsWith("\n") ? output : `${output}\n`);
}

/** The same for a list that may not fit in memory. */
export async function printList<Item>(
  command: Command,
  items: AsyncIterable<Item>,
  text: (items: AsyncIterable<Item>) => Promise<string>,
): Promise<void> {
  async function* asJson(): AsyncGenerator<string> {
    let isFirst = true;
    for await (const item of items) {
      yield (isFirst ? "[" : ",") + jsonText([item]).slice(1, -2);
      isFirst = false;
    }
    yield isFirst ? "[]\n" : "\n]\n";
  }
  await printPieces(command.optsWithGlobals<GlobalOptions>().json ? asJson() : [`${await text(items)}\n`]);
}

/** For a command whose standard output a program may read, since the policy's module may well print. */
export function sendConsoleToStderr(): void {
  globalThis.console = new Console(process.stderr);
}

/** A reader that leaves early, such as `head`, is no error. */
export function printPieces(pieces: AsyncIterable<string> | string[]): Promise<void> {
  return pipeline(pieces, process.stdout, { end: false }).catch((error) => {
    if (error.code !== "EPIPE") throw error;
  });
}

export interface PrincipalOptions {
  agent?: string;
  tenant?: string;
  user?: string;
}

export function withPrincipalOptions(command: Command): Command {
  return command
    .option("--agent <name>", "the agent to act as; needed when the policy has several")
    .option("--tenant <name>", "the tenant to act for")
    .option("--user <name>", "the user to act for");
}

/** With no `--agent`, the policy's only agent. */
export function principalOf({ agents }: Policy, { agent, tenant, user }: PrincipalOptions): Principal {
  const names = [...agents.keys()];
  const chosen = agent ?? (names.length === 1 ? names[0] : undefined);
  if (chosen !== undefined && agents.has(chosen)) return { agent: chosen, tenant, user };
  const problem =
    names.length === 0
      ? "The policy has no agents, so nothing may be called."
      : chosen === undefined
        ? `Choose an agent with --agent: ${listOf(names, "or")}.`
        : `The policy has no agent ${quote(chosen)}.${didYouMean(chosen, names)}`;
  throw new SallyportError("INVALID_REQUEST", problem);
}

/** For an option that chooses what to act on, where keeping only the last value would leave the rest undone. */
export function onlyOnce(text: string, earlier: string | undefined): string {
  if (earlier !== undefined) throw new InvalidArgumentError("Give this option once, and run the command for each.");
  return text;
}

export function waitOption(text: string): number {
  const milliseconds = parseDuration(text);
  if (milliseconds === undefined) throw new InvalidArgumentError("Give a length of time, such as 30s or 5m.");
  return milliseconds;
}
