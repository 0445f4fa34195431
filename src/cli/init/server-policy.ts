import { resolve } from "node:path";
import { compileArgumentsSchema } from "../../guards/schema/arguments-schema.js";
import type { RiskLevel, ToolDefinition } from "../../model/call.js";
import { RESUME_TOOL } from "../../model/call.js";
import { SECOND } from "../../model/duration.js";
import { messageOf } from "../../model/errors.js";
import { identifierProblem } from "../../model/faithful.js";
import type { Json, JsonObject } from "../../model/json.js";
import { shorten } from "../../model/text.js";
import type { Feature, UpstreamOptions } from "../../runners/mcp/options.js";
import { CLIENT_SETTINGS, PRIVATE_FILES_ALIAS, privateFilesSection } from "./private-files.js";
import { type Proposal, type ProposedGuard, proposalFor } from "./proposals.js";
import type { ToolSettings } from "./servers-file.js";
import { surroundingsOf } from "./surroundings.js";
import { comment, heading, inline, literal, PRINCIPALS, pathInPolicy } from "./yaml-text.js";

/** Writes a policy for MCP servers. Names and descriptions come from servers, so each stays a quoted value or one line of comment. */

export interface Server {
  name: string;
  live: UpstreamOptions;
  written: UpstreamOptions;
  tools: ReadonlyMap<string, ToolDefinition>;
  /** What it offers besides tools. */
  features?: readonly Feature[];
  settings?: ToolSettings;
}

interface WrittenTool {
  name: string;
  upstream: string;
  riskLevel: RiskLevel;
}

interface WrittenPolicy {
  text: string;
  tools: WrittenTool[];
  /** By the policy's name for each tool. */
  definitions: Map<string, ToolDefinition>;
  notes: string[];
}

interface Candidate extends Proposal {
  name: string;
  /** The server's own name for it. */
  own: string;
  upstream: string;
  definition: ToolDefinition;
  /** Why it is left out, if it is. */
  problem: string | undefined;
}

/** High-risk calls ask anyway, but then the person sees why this one deserves a closer look. */
const UNTRUSTED_RULE = `
# Text from outside can talk a model into things. Once a session has read some, only low-risk calls run unasked.
# Delete this rule if you keep no tool labelled untrusted, or none above low risk.
rules:
  - id: after-untrusted
    risk_level: [medium, high]
    when: '"untrusted" in session.labels'
    effect: ask
    reason: this session has read text from outside
`;

const OPTIONAL_NOTE = "# Optional: left out, the server uses its own default, which the model cannot steer.";

/** A guard's keys as one line of YAML. */
function guardText(guard: JsonObject): string {
  return guard.type === "path" ? `${inline(guard).slice(0, -2)}, except: ${PRIVATE_FILES_ALIAS} }` : inline(guard);
}

function unusable(name: string, { inputSchema = true }: ToolDefinition): string | undefined {
  const problem = identifierProblem(name);
  if (problem) return `its name ${problem}`;
  try {
    compileArgumentsSchema([inputSchema], { allowUnknown: false });
    return undefined;
  } catch (error) {
    return `its schema cannot be used: ${messageOf(error)}`;
  }
}

/** The reference filesystem server, given no folder, works in the ones that the client has open. */
function needsRoots({ name, live }: Server): boolean {
  const words = [live.command, ...(live.args ?? [])].join(" ");
  return words.includes("server-filesystem") && surroundingsOf(name, live).folders.length === 0;
}

function upstreamLines(server: Server): string[] {
  const { name, written, features = [], settings: { timeoutMs } = {} } = server;
  const { command, args, start_timeout: startMs, ...rest } = written;
  const settings = Object.entries({ command, args, ...rest }).filter(([, value]) => value !== undefined);
  const opened = (feature: string): string => `${feature}: { allowed_roles: [assistant] }`;
  return [
    `  ${inline(name)}:`,
    ...settings.map(([key, value]) => `    ${key}: ${inline(value as Json)}`),
    ...(startMs ? [`    start_timeout: ${startMs / SECOND}s`] : []),
    `    defaults: { allowed_roles: [assistant]${timeoutMs ? `, timeout: ${timeoutMs / SECOND}s` : ""} }`,
    ...(features.length > 0 ? ["    # It also offers what is commented out below, which no guard or pin covers."] : []),
    ...(needsRoots(server)
      ? ["    expose:", `      ${opened("roots")}`]
      : features.length > 0
        ? ["    # expose:"]
        : []),
    ...features.map((feature) => `    #   ${opened(feature)}`),
  ];
}

/** One rule for each argument with which tools that otherwise only read save a file. */
function savingRules(tools: readonly Candidate[]): string[] {
  return [...new Set(tools.flatMap(({ savesTo }) => savesTo))].map((arg, index) => {
    const names = tools.filter(({ savesTo }) => savesTo.includes(arg)).map(({ name }) => literal(name));
    return `  - id: saves-a-file${index > 0 ? `-${index + 1}` : ""}
    tools: ${inline(names)}
    when: ${inline(literal(/^[a-z]\w{2,}$/i.test(arg) ? `has(args.${arg})` : `${JSON.stringify(arg)} in args`))}
    effect: ask
    reason: it writes a file, and may overwrite one
`;
  });
}

/** `clientFile` is the file that the servers came from, which holds their secrets. */
export function policyFor(servers: readonly Server[], folder: string, clientFile?: string): WrittenPolicy {
  const offered = servers.flatMap((server) => [...server.tools.keys()]);
  const taken = new Set([RESUME_TOOL, ...offered]);

  function nameFor(server: string, own: string): string {
    if (own !== RESUME_TOOL && offered.indexOf(own) === offered.lastIndexOf(own)) return own;
    let name = `${server.replace(/[^\w-]/g, "_")}__${own}`;
    while (taken.has(name)) name += "_";
    taken.add(name);
    return name;
  }

  /** Settings that several tools are likely to share are written once, so that they can be changed in one place. */
  const anchors = new Map<string, string>();
  function shared({ arg = "", optional, ...settings }: JsonObject): string {
    const text = guardText(settings);
    if (!anchors.has(text)) anchors.set(text, `${settings.type}-${anchors.size + 1}`);
    return `{ arg: ${inline(arg)}, ${optional ? "optional: true, " : ""}<<: *${anchors.get(text)} }`;
  }

  function guardLines({ guard, todo }: ProposedGuard): string[] {
    if (todo) return [`    # To use, ${todo}:`, `    # - ${guardText(guard)}`];
    return [...(guard.optional ? [`    ${OPTIONAL_NOTE}`] : []), `    - ${shared(guard)}`];
  }

  const candidates = servers.flatMap((server) => {
    const surroundings = surroundingsOf(server.name, server.live);
    surroundings.folders = surroundings.folders.map((path) => literal(pathInPolicy(folder, path)));
    surroundings.workingFolder &&= literal(pathInPolicy(folder, surroundings.workingFolder));
    return [...server.tools].map(([own, definition]): Candidate => {
      const name = nameFor(server.name, own);
      const limit = server.settings?.limitOf(own);
      const problem = limit === "off" ? "the client's settings switch it off" : unusable(name, definition);
      const proposal = proposalFor(definition, surroundings);
      const asks = limit === "ask" && ({ risk: "high", why: "the client's settings ask before it runs" } as const);
      return { name, own, upstream: server.name, definition, problem, ...proposal, ...asks };
    });
  });
  const usable = candidates.filter(({ problem }) => problem === undefined);
  // A label that no rule reads protects nothing, and a rule that can never apply fails the load.
  const hasRule = usable.some(({ untrusted }) => untrusted) && usable.some(({ risk }) => risk !== "low");

  const entries = candidates.map(({ name, own, upstream, definition, problem, ...proposal }) => {
    if (problem) return [comment(`${own} is left out: ${problem}`)];
    const { risk, readOnly, why, untrusted, guards } = proposal;
    return [
      ...(definition.description?.trim() ? [comment(definition.description)] : []),
      `${inline(name)}:`,
      `  upstream: ${inline(literal(upstream))}`,
      ...(name === own ? [] : [`  upstream_name: ${inline(literal(own))}`]),
      `  risk_level: ${risk} # ${why}`,
      ...(readOnly ? ["  read_only: true"] : []),
      ...(untrusted && hasRule ? ["  labels: [untrusted]"] : []),
      ...(guards.length > 0 ? [guards.every(({ todo }) => todo) ? "  # guards:" : "  guards:"] : []),
      ...guards.flatMap(guardLines),
    ];
  });
  const anchored = [...anchors].map(([settings, anchor]) => `  - &${anchor} ${settings}\n`);
  const hasPaths = usable.some(({ guards }) => guards.some(({ guard }) => guard.type === "path"));
  const saving = savingRules(usable.filter(({ risk }) => risk !== "high"));
  const rules = `${hasRule ? UNTRUSTED_RULE : saving.length > 0 ? "\nrules:\n" : ""}${saving.join("")}`;
  const source =
    clientFile === undefined ? [] : [literal(pathInPolicy(folder, resolve(clientFile)).replace(/[*?[\]{}(),!]/g, "?"))];
  const sections = [
    ...(hasPaths ? [privateFilesSection([...CLIENT_SETTINGS, ...source])] : []),
    ...(anchors.size > 0 ? [`# Guards that the tools below refer to.\nx-guards:\n${anchored.join("")}`] : []),
  ];
  const text = `${heading(folder)}${PRINCIPALS}${rules}
upstreams:
${servers.flatMap(upstreamLines).join("\n")}
${sections.map((section) => `\n${section}`).join("")}
# Review each tool: the levels rest on the server's own claims, and the guards on the names of arguments.
# Delete the ones that the agent does not need. A tool that is not named here does not exist for it.
#   low, medium: runs at once, unless a rule asks.   high: always waits for a person.
tools:
${entries.map((lines) => lines.map((line) => `  ${line}`).join("\n")).join("\n\n")}
`;
  return {
    text,
    tools: usable.map(({ name, upstream, risk }) => ({ name, upstream, riskLevel: risk })),
    definitions: new Map(usable.map(({ name, definition }) => [name, definition])),
    notes: candidates.flatMap(({ own, upstream, problem }) =>
      problem ? [`${shorten(own, 80)} of ${upstream} was left out: ${problem}`] : [],
    ),
  };
}
