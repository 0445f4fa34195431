import { isAbsolute, relative, sep } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { compileArgumentsSchema } from "../../guards/schema/arguments-schema.js";
import type { RiskLevel, ToolDefinition } from "../../model/call.js";
import { messageOf } from "../../model/errors.js";
import { identifierProblem } from "../../model/faithful.js";
import { isJsonObject, type Json, type JsonObject } from "../../model/json.js";
import { shorten, visible } from "../../model/text.js";
import { RESERVED_NAME } from "../../policy/tools.js";
import type { UpstreamOptions } from "../../runners/mcp/options.js";
import { proposalFor, surroundingsOf } from "./proposals.js";
import { literal } from "./variables.js";

/** Writes the first policy. Names and descriptions come from servers, so each stays a quoted value or one line of comment. */

export interface Server {
  name: string;
  live: UpstreamOptions;
  written: UpstreamOptions;
  tools: ReadonlyMap<string, ToolDefinition>;
}

export interface WrittenTool {
  name: string;
  upstream: string;
  riskLevel: RiskLevel;
}

/** A value on one line of YAML. */
export function inline(value: Json): string {
  if (Array.isArray(value)) return `[${value.map(inline).join(", ")}]`;
  if (isJsonObject(value)) {
    const members = Object.entries(value).map(([key, member]) => `${inline(key)}: ${inline(member)}`);
    return `{ ${members.join(", ")} }`;
  }
  const isPlain = typeof value === "string" && /^(?!(true|false|null)$)([A-Za-z_]|\.{0,2}\/)[\w./-]*$/i.test(value);
  if (isPlain) return value;
  return JSON.stringify(value).replace(/[^ -~]/gu, (character) =>
    visible(character) === character ? character : character.split("").map(visible).join(""),
  );
}

/** Relative where that survives moving the project. */
export function pathFrom(folder: string, path: string): string {
  const below = relative(folder, path);
  if (below === "") return ".";
  return below.split(sep)[0] === ".." || isAbsolute(below) ? path : `./${below.replaceAll(sep, "/")}`;
}

export function heading(folder: string): string {
  const schema = pathFrom(folder, fileURLToPath(new URL("../../policy.schema.json", import.meta.url)));
  return `# yaml-language-server: $schema=${isAbsolute(schema) ? pathToFileURL(schema) : encodeURI(schema)}
# What this file does not allow does not run. After a change, run: sallyport check
version: 1
`;
}

export const PRINCIPALS = `
agents:
  assistant: { roles: [assistant], session_type: interactive }

roles:
  assistant: {}

# A high-risk call waits for the person who is using the agent. Where the client cannot ask, they answer in a
# terminal, with: sallyport approvals watch
approval:
  approvers: [requester]
  timeout: 5m
`;

function comment(text: string): string {
  return `# ${visible(shorten(text.replace(/\s+/g, " ").trim(), 110))}`;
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

function upstreamLines({ name, written }: Server): string[] {
  const { command, args, ...rest } = written;
  const settings = Object.entries({ command, args, ...rest }).filter(([, value]) => value !== undefined);
  return [
    `  ${inline(name)}:`,
    ...settings.map(([key, value]) => `    ${key}: ${inline(value as Json)}`),
    "    defaults: { allowed_roles: [assistant] }",
  ];
}

export function policyFor(
  servers: readonly Server[],
  folder: string,
): { text: string; tools: WrittenTool[]; notes: string[] } {
  const offered = servers.flatMap((server) => [...server.tools.keys()]);
  const taken = new Set([RESERVED_NAME, ...offered]);
  const tools: WrittenTool[] = [];
  const notes: string[] = [];

  function nameFor(server: string, own: string): string {
    if (own !== RESERVED_NAME && offered.indexOf(own) === offered.lastIndexOf(own)) return own;
    let name = `${server.replace(/[^\w-]/g, "_")}__${own}`;
    while (taken.has(name)) name += "_";
    taken.add(name);
    return name;
  }

  /** Settings that several tools are likely to share are written once, so that they can be changed in one place. */
  const anchors = new Map<string, string>();
  function shared({ arg = "", ...settings }: JsonObject): string {
    const text = inline(settings);
    if (!anchors.has(text)) anchors.set(text, `${settings.type}-${anchors.size + 1}`);
    return `{ arg: ${inline(arg)}, <<: *${anchors.get(text)} }`;
  }

  const entries = servers.flatMap((server) => {
    const surroundings = surroundingsOf(server.name, server.live);
    surroundings.folders = surroundings.folders.map((path) => literal(pathFrom(folder, path)));
    return [...server.tools].map(([own, definition]) => {
      const name = nameFor(server.name, own);
      const problem = unusable(name, definition);
      if (problem) {
        notes.push(`${shorten(own, 80)} of ${server.name} was left out: ${problem}`);
        return [comment(`${own} is left out: ${problem}`)];
      }
      const { risk, readOnly, why, guards } = proposalFor(definition, surroundings);
      tools.push({ name, upstream: server.name, riskLevel: risk });
      const guardLines = guards.flatMap(({ guard, todo }) =>
        todo ? [`    # To use, ${todo}:`, `    # - ${inline(guard)}`] : [`    - ${shared(guard)}`],
      );
      return [
        ...(definition.description?.trim() ? [comment(definition.description)] : []),
        `${inline(name)}:`,
        `  upstream: ${inline(literal(server.name))}`,
        ...(name === own ? [] : [`  upstream_name: ${inline(literal(own))}`]),
        `  risk_level: ${risk} # ${why}`,
        ...(readOnly ? ["  read_only: true"] : []),
        ...(guards.length > 0 ? [guards.every(({ todo }) => todo) ? "  # guards:" : "  guards:", ...guardLines] : []),
      ];
    });
  });
  const anchored = [...anchors].map(([settings, anchor]) => `  - &${anchor} ${settings}\n`);
  const text = `${heading(folder)}${PRINCIPALS}
upstreams:
${servers.flatMap(upstreamLines).join("\n")}
${anchors.size > 0 ? `\n# Guards that the tools below refer to.\nx-guards:\n${anchored.join("")}` : ""}
# Review each tool: the levels rest on the server's own claims, and the guards on the names of arguments.
# Delete the ones that the agent does not need. A tool that is not named here does not exist for it.
#   low, medium: runs at once, unless a rule asks.   high: always waits for a person.
tools:
${entries.map((lines) => lines.map((line) => `  ${line}`).join("\n")).join("\n\n")}
`;
  return { text, tools, notes };
}
