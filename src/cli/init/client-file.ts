import { basename, dirname, resolve } from "node:path";
import { type ParseError, parse, printParseErrorCode } from "jsonc-parser";
import { parse as parseToml, type TomlError, stringify as tomlOf } from "smol-toml";
import { SallyportError } from "../../model/errors.js";
import { isJsonObject, type Json, type JsonObject, memberOf, objectIn } from "../../model/json.js";
import { listOf, quote } from "../../model/text.js";
import { readText } from "../../policy/load/source.js";
import { typographyHint } from "../../policy/load/typography.js";

/** Where each MCP client keeps its servers, and how it writes one. */

interface Launch {
  command: string;
  args: string[];
  env?: Record<string, string>;
}

interface Layout {
  /** The keys that lead to its servers. */
  at: string[];
  entry(launch: Launch): object;
}

const withType = (launch: Launch): object => ({ type: "stdio", ...launch });
const asItIs = (launch: Launch): object => launch;

const USUAL_LAYOUT: Layout = { at: ["mcpServers"], entry: asItIs };

const LAYOUTS: readonly Layout[] = [
  USUAL_LAYOUT,
  // VS Code's mcp.json, its settings and a workspace file.
  { at: ["servers"], entry: withType },
  { at: ["mcp", "servers"], entry: withType },
  { at: ["settings", "mcp", "servers"], entry: withType },
  // Codex, Zed, Amp and opencode.
  { at: ["mcp_servers"], entry: asItIs },
  { at: ["context_servers"], entry: asItIs },
  { at: ["amp.mcpServers"], entry: asItIs },
  {
    at: ["mcp"],
    entry: ({ command, args, env }) => ({ type: "local", command: [command, ...args], environment: env }),
  },
];

export interface ClientFile {
  path: string;
  top: JsonObject;
  layout: Layout;
  servers: JsonObject;
  /** The folder that the client has open. */
  project: string;
}

export function mistake(file: string, message: string): SallyportError {
  return new SallyportError("INVALID_REQUEST", `${file}: ${message}`);
}

export function valueAt(value: Json | undefined, ...keys: string[]): Json | undefined {
  return keys.reduce(memberOf, value);
}

export function objectAt(value: Json | undefined, ...keys: string[]): JsonObject {
  return objectIn(valueAt(value, ...keys));
}

const isToml = (file: string): boolean => /\.toml$/i.test(file);

/** Editors allow comments and trailing commas in their JSON. */
export function readSettings(file: string): JsonObject {
  const text = readText(file);
  if (text.trim() === "") return {};
  const invalid = (line: number, format: string, cause: string): SallyportError =>
    mistake(
      `${file}:${line}`,
      `It is not valid ${format}: ${cause}.${typographyHint(text.split("\n"), line).replace("YAML", format)}`,
    );
  if (isToml(file)) {
    try {
      return parseToml(text) as JsonObject;
    } catch (error) {
      // The rest of the message quotes the file, which may hold secrets.
      const { line, message } = error as TomlError;
      throw invalid(line, "TOML", message.replace(/^Invalid TOML document: |\n.*/gs, ""));
    }
  }
  const errors: ParseError[] = [];
  const value = parse(text, errors, { allowTrailingComma: true });
  if (!errors[0]) return objectAt(value);
  const cause = printParseErrorCode(errors[0].error).replace(/(?<=.)[A-Z]/g, " $&");
  throw invalid(text.slice(0, errors[0].offset).split("\n").length, "JSON", cause.toLowerCase());
}

export function readClientFile(path: string): ClientFile {
  const top = readSettings(path);
  const folder = dirname(resolve(path));
  const project = basename(folder) === ".vscode" ? dirname(folder) : process.cwd();
  // Claude Code keeps each project's own servers in the user's file.
  const ofProject = objectAt(top, "projects", project, "mcpServers");
  for (const layout of LAYOUTS) {
    const servers = { ...objectAt(top, ...layout.at), ...ofProject };
    if (Object.values(servers).some(isJsonObject)) return { path, top, layout, servers, project };
  }
  const keys = Object.keys(top).slice(0, 10);
  const found = keys.length > 0 ? `Its keys are ${listOf(keys.map((key) => quote(key)))}.` : "It is empty.";
  throw mistake(path, `It needs "${isToml(path) ? "mcp_servers" : "mcpServers"}", a map of names to servers. ${found}`);
}

/** The entry that starts the gateway, as the client of `file` wants it. */
export function snippetFor(file: ClientFile | undefined, launch: Launch): { client: object; text: string } {
  const { layout = USUAL_LAYOUT, servers = {}, path = "" } = file ?? {};
  const uses = (test: (server: Json) => boolean): boolean => Object.values(servers).some(test);
  // Crush shares opencode's key, and Copilot CLI offers only the tools that an entry lists.
  const isCrush = layout.at.join() === "mcp" && !uses((one) => /^(local|remote)$/.test(`${valueAt(one, "type")}`));
  const listsTools = uses((one) => Array.isArray(valueAt(one, "tools")));
  const entry = listsTools ? { ...withType(launch), tools: ["*"] } : isCrush ? withType(launch) : layout.entry(launch);
  const client = layout.at.reduceRight((inner: object, key) => ({ [key]: inner }), { sallyport: entry });
  return { client, text: isToml(path) ? tomlOf(client).trimEnd() : JSON.stringify(client, null, 2) };
}
