import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Command } from "commander";
import { RISK_LEVELS } from "../model/call.js";
import { counted, listOf, visible } from "../model/text.js";
import { LOCK_FILE, writeLockFile } from "../policy/lock-file.js";
import { keepOutOfGit } from "../store/private-folder.js";
import { print } from "./context.js";
import { DEFAULT_FILES } from "./default-policy.js";
import { type ApiPolicy, apiPolicy } from "./init/api.js";
import { blankPolicy } from "./init/blank.js";
import { snippetFor } from "./init/client-file.js";
import { codingAgentPolicy } from "./init/coding-agent.js";
import { policyFor } from "./init/server-policy.js";
import type { ServerList } from "./init/servers-file.js";
import { serversFrom } from "./init/source.js";
import {
  connect,
  exists,
  flagFor,
  type Options,
  refusal,
  startsProgram,
  withPins,
  withSourceOptions,
} from "./init/steps.js";
import { Variables } from "./init/variables.js";
import { launcher, searchPath } from "./launcher.js";
import { visibleLines } from "./terminal.js";

function write(file: string, text: string): void {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, text, { flag: "wx" });
}

async function fromServers(list: ServerList, file: string, flag: string, command: Command): Promise<void> {
  const folder = dirname(resolve(file));
  const variables = new Variables();
  const written = policyFor(await connect(list, variables, folder), folder, list.file?.path);
  const { tools } = written;
  const notes = [...list.notes, ...written.notes];
  if (tools.length === 0) throw refusal([...notes, "There is no tool to write a policy for. Nothing was written."]);
  const pinned = withPins(folder, written.definitions, flag);
  write(file, written.text);
  writeLockFile(join(folder, LOCK_FILE), pinned.pins);
  notes.push(...pinned.notes);

  const origins = [...variables.origins];
  const env = {
    ...Object.fromEntries(origins.map(([name, origin]) => [name, `<${origin}>`])),
    ...(startsProgram(list) && { PATH: searchPath() }),
  };
  const launch = { ...launcher("mcp", file), ...(Object.keys(env).length > 0 && { env }) };
  const { client, text: snippet } = snippetFor(list.file, launch);
  const counts = RISK_LEVELS.map((level) => [tools.filter((tool) => tool.riskLevel === level).length, level] as const);
  const levels = listOf(counts.filter(([count]) => count > 0).map((count) => count.join(" ")));
  const secrets = `Secrets were kept out of it. Set ${listOf(origins.map(([name]) => name))} in your shell, and below.`;
  print(command, { ok: true, file: resolve(file), tools, notes, client }, () =>
    [
      `Wrote ${file}, with ${tools.length === 1 ? "1 tool" : `${tools.length} tools`}: ${levels} risk.`,
      `Pinned their definitions in ${LOCK_FILE}. A tool that changes is withheld until you run: sallyport pin${flag}`,
      ...notes,
      ...(origins.length > 0 ? [secrets] : []),
      "",
      `1. Review its risk levels and guards, then run: sallyport check${flag}`,
      `2. Put this in your MCP client's configuration, in place of ${listOf([...list.servers.keys()])}:`,
      "",
      ...snippet.split("\n"),
      "",
      `3. If the client cannot ask you to confirm a call, answer in: sallyport approvals watch${flag}`,
    ]
      .map(visible)
      .join("\n"),
  );
}

function fromApi({ text, tools, leftOut, notes }: ApiPolicy, file: string, flag: string, command: Command): void {
  write(file, text);
  const low = tools.filter(({ riskLevel }) => riskLevel === "low").length;
  print(command, { ok: true, file: resolve(file), tools, leftOut, notes }, () =>
    [
      `Wrote ${file}, with ${counted(tools.length, "tool")}: ${low} low and ${tools.length - low} high risk.`,
      ...notes,
      "",
      `1. Delete the tools that the agent does not need, review the rest, then run: sallyport check${flag}`,
      "2. Put this in your MCP client's configuration:",
      "",
      ...snippetFor(undefined, launcher("mcp", file)).text.split("\n"),
    ]
      .map(visible)
      .join("\n"),
  );
}

async function init(words: string[], options: Options, command: Command): Promise<void> {
  const { config, codingAgent } = options;
  const file = config ?? "sallyport.yaml";
  // A new sallyport.yaml would take the place of either of the others.
  const existing = (config === undefined ? DEFAULT_FILES : [file]).find(exists);
  if (existing) throw refusal([`${existing} exists already, and was left as it is. Name another file with -c.`]);
  if (/\.json$/i.test(file)) throw refusal(["-c names the policy to write, which is YAML. Give servers with --from."]);

  const flag = flagFor(config);
  const api = await apiPolicy(words, options, dirname(resolve(file)));
  if (api) return fromApi(api, file, flag, command);
  const list = serversFrom(words, options);
  if (list && codingAgent) throw refusal(["--coding-agent takes no server. Write that policy to a file of its own."]);
  if (list) return fromServers(list, file, flag, command);

  write(file, (codingAgent ? codingAgentPolicy : blankPolicy)(dirname(resolve(file))));
  // Listed there, it is also out of ripgrep's way, so a search of the whole project need not ask.
  if (codingAgent) keepOutOfGit(resolve(file));
  const next = codingAgent
    ? `It names this machine's folders, so it is listed in .gitignore.\nReview it, then print your agent's settings with: sallyport hook --settings --skip-host-prompt${flag}\nAdd --host codex or --host gemini for those.`
    : "It names no tools yet. To start from an MCP server instead, delete it and run: sallyport init -- COMMAND";
  print(command, { ok: true, file: resolve(file) }, () => `${visible(`Wrote ${file}.`)}\n${visibleLines(next)}`);
}

export function register(program: Command): void {
  withSourceOptions(program.command("init"))
    .description("write a first policy from an MCP server's tools or an OpenAPI document; it overwrites nothing")
    .action((words: string[], _options: Options, command: Command) => init(words, command.optsWithGlobals(), command));
}
