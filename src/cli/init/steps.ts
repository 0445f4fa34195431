import { lstatSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Command } from "commander";
import { matchesPin, pinOf } from "../../catalog/pins.js";
import { survey } from "../../catalog/survey.js";
import type { ToolDefinition } from "../../model/call.js";
import { SallyportError } from "../../model/errors.js";
import { visible } from "../../model/text.js";
import { LOCK_FILE, readLockFile } from "../../policy/lock-file.js";
import { type UpstreamOptions, upstreamProblem } from "../../runners/mcp/options.js";
import type { GlobalOptions } from "../context.js";
import { DEFAULT_FILES } from "../default-policy.js";
import type { ApiOptions } from "./api.js";
import type { Server } from "./server-policy.js";
import type { ServerList } from "./servers-file.js";
import type { Variables } from "./variables.js";
import { pathInPolicy } from "./yaml-text.js";

/** The options and steps that `init` and `add` share. */

export type Options = GlobalOptions & ApiOptions;

export function exists(path: string): boolean {
  return lstatSync(path, { throwIfNoEntry: false }) !== undefined;
}

export function refusal(lines: readonly string[]): SallyportError {
  return new SallyportError("INVALID_REQUEST", lines.map(visible).join("\n"));
}

/** A policy's relative paths start at its own folder, and what was typed started here. */
function fromFolder(folder: string, options: UpstreamOptions): UpstreamOptions {
  const { command, cwd = "." } = options;
  if (command === undefined || folder === process.cwd()) return options;
  const moved = (path: string): string => (path.includes("${") ? path : pathInPolicy(folder, resolve(path)));
  return { ...options, command: /[\\/]/.test(command) ? moved(command) : command, cwd: moved(cwd) };
}

export async function connect(
  { servers, settings }: ServerList,
  variables: Variables,
  folder: string,
): Promise<Server[]> {
  const separated = [...servers].map(([name, options]) => {
    const problem = upstreamProblem(options);
    if (problem) throw refusal([`The server ${name} ${problem}.`]);
    return { name, ...variables.separate(name, options) };
  });
  const offers = await survey(
    separated.map(({ name, live }) => [name, live]),
    process.cwd(),
  );
  const problems = [...offers.values()].flatMap(({ problem }) => problem ?? []);
  const hint = problems.length < servers.size ? " To go on with some of the servers, name them with --only." : "";
  if (problems.length > 0) throw refusal([...problems, `Nothing was written.${hint}`]);
  return separated.map(({ name, live, written }) => ({
    name,
    live,
    written: fromFolder(folder, written),
    tools: offers.get(name)?.tools ?? new Map(),
    features: offers.get(name)?.features,
    settings: settings?.get(name),
  }));
}

export function startsProgram({ servers }: ServerList): boolean {
  return [...servers.values()].some(({ command }) => command !== undefined);
}

/** The folder's pins with the new tools' added. One that is there already stays: only `pin` shows a change to a person. */
export function withPins(
  folder: string,
  definitions: ReadonlyMap<string, ToolDefinition>,
  flag: string,
  ownFile?: string,
): { pins: Map<string, ToolDefinition>; notes: string[] } {
  const earlier = readLockFile(join(folder, LOCK_FILE));
  const fresh = [...definitions].map(([name, definition]) => [name, pinOf(definition)] as const);
  const pins = new Map([...fresh, ...(earlier ?? [])]);
  const notes = fresh
    .filter(([name, pin]) => !matchesPin(pin, pins.get(name)))
    .map(
      ([name]) => `${name} differs from its pin in ${LOCK_FILE}, and is withheld until you run: sallyport pin${flag}`,
    );
  const neighbour = earlier
    ? undefined
    : DEFAULT_FILES.find((name) => exists(join(folder, name)) && join(folder, name) !== ownFile);
  if (neighbour) {
    notes.push(
      `${neighbour} shares the new ${LOCK_FILE}. Its MCP tools are withheld until you run there: sallyport pin`,
    );
  }
  return { pins, notes };
}

/** What names the policy in a command that is printed for the user to run. */
export function flagFor(config: string | undefined): string {
  if (config === undefined) return "";
  return ` -c ${/^[\w./-]+$/.test(config) ? config : `'${config.replaceAll("'", "'\\''")}'`}`;
}

/** The sources that `init` and `add` take. */
export function withSourceOptions(command: Command): Command {
  const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];
  return command
    .usage("[options] [URL | FILE | -- COMMAND...]")
    .argument("[source...]", "a server's URL, a client's JSON or TOML file of servers, or after -- a server's command")
    .option("--url <url>", "a running server")
    .option("--openapi <file>", "a Swagger 2.0 or OpenAPI 3 document, in JSON or YAML")
    .option("--base-url <url>", "where that document's API is")
    .option("--header <header>", 'for the URL or the API, as "Name: value"; may be repeated', collect)
    .option("--from <file>", "a client's JSON or TOML file of servers")
    .option("--only <server>", "take just this server from the file; may be repeated", collect)
    .option("--name <name>", "the name of the upstream or the API")
    .option(
      "--coding-agent",
      'a policy for the built-in tools of Claude Code, Codex and Gemini CLI, for "sallyport hook"',
    );
}
