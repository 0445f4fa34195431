import { join } from "node:path";
import type { Command } from "commander";
import { liveDefinitions } from "../catalog/definitions.js";
import { matchesPin, pinOf } from "../catalog/pins.js";
import { SallyportError } from "../model/errors.js";
import { listOf, visible } from "../model/text.js";
import { noSuch } from "../policy/load/fields.js";
import { loadPolicy } from "../policy/load/load.js";
import { LOCK_FILE, writeLockFile } from "../policy/lock-file.js";
import type { Policy } from "../policy/policy.js";
import { PolicyError } from "../policy/problems.js";
import { type GlobalOptions, policyOptions, print, sendConsoleToStderr } from "./context.js";
import { diffOf } from "./pin-diff.js";
import { agrees } from "./terminal.js";

interface Options extends GlobalOptions {
  yes?: boolean;
  prune?: boolean;
}

interface Change {
  tool: string;
  change: "added" | "changed";
  diff: string[];
}

/** The policy cut down to the tools to pin and their servers, so that another server's trouble is no obstacle. */
function narrowed(policy: Policy, names: readonly string[]): Policy {
  const all = new Map([...policy.tools].filter(([, tool]) => tool.upstream !== undefined));
  const unknown = names.find((name) => !all.has(name));
  if (unknown !== undefined) throw new SallyportError("NOT_FOUND", noSuch("upstream tool", unknown, all.keys()));
  if (all.size === 0) throw new SallyportError("INVALID_REQUEST", "The policy names no upstream's tool to pin.");
  const tools = new Map([...all].filter(([name]) => names.length === 0 || names.includes(name)));
  const needed = new Set([...tools.values()].map((tool) => tool.upstream));
  const gaps = policy.gaps.filter(({ path }) => [...needed].some((name) => path.startsWith(`upstreams.${name}.`)));
  if (gaps.length > 0) throw new PolicyError(gaps);
  return { ...policy, tools, upstreams: new Map([...policy.upstreams].filter(([name]) => needed.has(name))) };
}

function changesText(changes: readonly Change[]): string {
  return changes
    .map(
      ({ tool, change, diff }) =>
        `${visible(tool)} ${change === "added" ? "is new" : "has changed"}:\n${diff.join("\n")}\n\n`,
    )
    .join("");
}

async function pin(names: string[], { yes, prune, json }: Options, command: Command): Promise<void> {
  const policy = await loadPolicy(policyOptions(command), "decisions");
  const { found, problems } = await liveDefinitions(narrowed(policy, names));
  if (problems.length > 0) throw new PolicyError(problems);

  const pins = new Map(policy.pins);
  const changes: Change[] = [];
  for (const [tool, definition] of found) {
    const before = pins.get(tool);
    if (matchesPin(definition, before)) continue;
    pins.set(tool, pinOf(definition));
    changes.push({ tool, change: before ? "changed" : "added", diff: diffOf(before, pinOf(definition)) });
  }
  // Another environment, or another policy in this folder, may name what this one does not.
  const removed = prune ? [...pins.keys()].filter((tool) => policy.tools.get(tool)?.upstream === undefined) : [];
  for (const tool of removed) pins.delete(tool);

  // The first lock file holds everything, and is read as a file.
  if (policy.pins && !json) process.stdout.write(changesText(changes));
  const canAsk = !json && process.stdin.isTTY && process.stdout.isTTY && process.stderr.isTTY;
  const ok =
    yes ||
    changes.every(({ change }) => change === "added") ||
    (canAsk === true && (await agrees("Pin these definitions?")));
  const file = join(policy.baseDir, LOCK_FILE);
  if (ok && changes.length + removed.length > 0) writeLockFile(file, pins);
  if (!ok) process.exitCode = 1;

  print(command, { ok, file, changes, removed: ok ? removed : [] }, () => {
    if (!ok) return `Nothing was pinned, and the changed tools stay withheld. To accept the changes, add --yes.`;
    const pinned = changes.length === 1 ? "1 tool" : `${changes.length} tools`;
    const dropped = removed.length > 0 ? ` Dropped ${listOf(removed)}.` : "";
    const advice = policy.pins ? "" : " Read it, and keep it with the policy.";
    return visible((changes.length > 0 ? `Pinned ${pinned} in ${file}.${advice}` : "Nothing has changed.") + dropped);
  });
}

export function register(program: Command): void {
  program
    .command("pin")
    .description("record the upstream tools' definitions in sallyport.lock, and show what has changed")
    .argument("[tools...]", "only these")
    .option("--yes", "accept changed definitions without asking")
    .option("--prune", "drop the pins of tools that the policy does not name")
    .action((names: string[], _options: Options, command: Command) => {
      sendConsoleToStderr();
      return pin(names, command.optsWithGlobals(), command);
    });
}
