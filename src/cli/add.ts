import { existsSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Command } from "commander";
import type { ToolDefinition } from "../model/call.js";
import { messageOf } from "../model/errors.js";
import type { JsonObject } from "../model/json.js";
import { counted, didYouMean, listOf, visible } from "../model/text.js";
import { loadPolicy } from "../policy/load/load.js";
import { readText } from "../policy/load/source.js";
import { LOCK_FILE, writeLockFile } from "../policy/lock-file.js";
import type { Policy } from "../policy/policy.js";
import { valueIn } from "../review/suggest/document.js";
import { policyOptions, print } from "./context.js";
import { apiPolicy } from "./init/api.js";
import { codingAgentPolicy } from "./init/coding-agent.js";
import { graft } from "./init/graft.js";
import { policyFor } from "./init/server-policy.js";
import { serversFrom } from "./init/source.js";
import { connect, flagFor, type Options, refusal, startsProgram, withPins, withSourceOptions } from "./init/steps.js";
import { Variables } from "./init/variables.js";
import { inline } from "./init/yaml-text.js";
import { searchPath } from "./launcher.js";

/** What `init` would write. */
interface Addition {
  text: string;
  notes: string[];
  definitions?: ReadonlyMap<string, ToolDefinition>;
}

async function additionFor(words: string[], options: Options, folder: string): Promise<Addition> {
  const api = await apiPolicy(words, options, folder);
  if (api) return api;
  const list = serversFrom(words, options);
  if (list && options.codingAgent) throw refusal(["--coding-agent takes no server. Add one after the other."]);
  if (options.codingAgent) return { text: codingAgentPolicy(folder), notes: [] };
  if (!list) throw refusal(["Say what to add: --openapi FILE, a server's URL, a client's file, or -- COMMAND."]);
  const variables = new Variables();
  const written = policyFor(await connect(list, variables, folder), folder, list.file?.path);
  const notes = [...list.notes, ...written.notes];
  if (written.tools.length === 0) throw refusal([...notes, "There is no tool to add. Nothing was written."]);
  const secrets = [...variables.origins].map(
    ([name, origin]) => `Set ${name} in the gateway's environment, to ${origin}.`,
  );
  const path = `So that a desktop client finds the server, its entry for Sallyport needs this under env: "PATH": ${JSON.stringify(searchPath())}`;
  return { ...written, notes: [...notes, ...secrets, ...(startsProgram(list) ? [path] : [])] };
}

/** Where it is not plain whom the new tools are for, they are for nobody. */
function rolesFor({ agents, roles }: Policy, asked: readonly string[] | undefined): readonly string[] {
  const held = new Set([...agents.values()].flatMap((agent) => agent.roles));
  const known = new Set([...held, ...roles.keys()]);
  const unknown = asked?.find((role) => !known.has(role));
  if (unknown !== undefined) throw refusal([`The policy has no role ${unknown}.${didYouMean(unknown, known)}`]);
  return asked ?? (held.size === 1 ? [...held] : held.has("assistant") ? ["assistant"] : []);
}

async function add(words: string[], options: Options & { role?: string[] }, command: Command): Promise<void> {
  const file = policyOptions(command).policy;
  if (/\.json$/i.test(file)) throw refusal([`${file} is JSON, and only a policy in YAML can be added to.`]);
  const folder = dirname(resolve(file));
  const flag = flagFor(options.config);
  // The shell that edits a policy need not hold its secrets.
  const load = (policy: string | object): Promise<Policy> =>
    loadPolicy({ policy }, "decisions", ({ isUnset }) => isUnset === true, folder);
  const before = await load(file);
  const roles = rolesFor(before, options.role);
  const { notes, definitions, ...addition } = await additionFor(words, options, folder);

  const opened = addition.text.replaceAll("allowed_roles: [assistant]", () => `allowed_roles: ${inline([...roles])}`);
  const { text, renamed, rules } = graft(readText(file), opened, before.tools.keys());
  const after = await load(valueIn(text) as JsonObject).catch((error) => {
    throw refusal([...messageOf(error).split("\n"), `With the new tools ${file} would not load. Nothing was written.`]);
  });
  const tools = [...after.tools.values()]
    .filter(({ name }) => !before.tools.has(name))
    .map(({ name, upstream, api, riskLevel }) => ({ name, upstream, api, riskLevel }));

  const lockFile = join(folder, LOCK_FILE);
  // A first lock file would withhold the MCP tools that the policy has already.
  const mayPin = definitions && (existsSync(lockFile) || before.upstreams.size === 0);
  const named = [...(definitions ?? [])].map(([name, definition]) => [renamed.get(name) ?? name, definition] as const);
  const pinned = mayPin ? withPins(folder, new Map(named), flag, resolve(file)) : undefined;
  if (pinned) writeLockFile(lockFile, pinned.pins);
  writeFileSync(file, text);

  notes.push(
    ...[...renamed].map(([name, given]) => `The name ${name} is taken, so the new tool is ${given}.`),
    ...rules.map((id) => `Added the rule ${id}.`),
    ...(pinned?.notes ?? (definitions ? [`Nothing is pinned yet. To pin every tool, run: sallyport pin${flag}`] : [])),
  );
  const audience =
    roles.length > 0 ? `for the role ${listOf(roles)}` : "for nobody yet: fill in their allowed_roles, which is empty";
  print(command, { ok: true, file: resolve(file), tools, roles, notes }, () =>
    [
      `Added ${counted(tools.length, "tool")} to ${file}, ${audience}.`,
      ...notes,
      `Review their risk levels and guards, then run: sallyport check${flag}`,
    ]
      .map(visible)
      .join("\n"),
  );
}

export function register(program: Command): void {
  withSourceOptions(program.command("add"))
    .description("add an API's or an MCP server's tools to the policy, and keep its comments")
    .option("--role <role>", "who may call them; may be repeated", (role, earlier: string[] = []) => [...earlier, role])
    .action((words: string[], _options: Options, command: Command) => add(words, command.optsWithGlobals(), command));
}
