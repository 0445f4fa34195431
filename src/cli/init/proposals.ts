import { argumentsLike } from "../../catalog/guessed-arguments.js";
import { type ArgumentPath, formatPath } from "../../model/argument-path.js";
import type { RiskLevel, ToolDefinition } from "../../model/call.js";
import { isJsonObject, type Json, type JsonObject } from "../../model/json.js";
import { snakeCase } from "../../model/text.js";
import { objectAt } from "./client-file.js";
import type { Surroundings } from "./surroundings.js";
import { literal } from "./yaml-text.js";

/** First guesses at a tool's risk and guards, from its server's own claims and the names of its arguments. */

/** In a path's name or description, these say that the tool writes there, whatever it claims. */
const WRITTEN_TO =
  /(^|[^a-z])(save|saving|write|writing|out|output|export|dest|destination|download|dump)s?([^a-z]|$)|be (saved|written|stored)|保存|输出|导出/i;

export interface ProposedGuard {
  /** A path guard's `except` is left for the writer to add. */
  guard: JsonObject;
  /** Present when it cannot be used until a person fills something in. */
  todo?: string;
}

export interface Proposal {
  risk: RiskLevel;
  readOnly: boolean;
  why: string;
  /** What it returns may have been written by strangers. */
  untrusted: boolean;
  guards: ProposedGuard[];
  /** Optional arguments with which an otherwise read-only tool writes a file. */
  savesTo: string[];
}

/** Whether the schema plainly lets no call leave this argument out, or send null for it. */
function isRequired(schema: Json | undefined, [step, ...rest]: ArgumentPath): boolean {
  if (!isJsonObject(schema) || typeof schema.type !== "string" || schema.nullable === true) return false;
  if (step === undefined) return true;
  if (typeof step !== "string") return isRequired(schema.items, rest);
  const { required, properties } = schema;
  const isListed = Array.isArray(required) && required.includes(step);
  return isListed && isJsonObject(properties) && isRequired(properties[step], rest);
}

function propose(paths: readonly ArgumentPath[], guard: JsonObject, todo?: string): ProposedGuard[] {
  const args = [...new Set(paths.map((path) => literal(formatPath(path))))];
  return args[0] === undefined ? [] : [{ guard: { arg: args.length > 1 ? args : args[0], ...guard }, todo }];
}

function guardsFor(
  tool: ToolDefinition,
  paths: ArgumentPath[],
  readOnly: boolean,
  where: Surroundings,
): ProposedGuard[] {
  const { folders, workingFolder = ".", dialect } = where;
  const required = paths.filter((path) => isRequired(tool.inputSchema, path));
  const optional = paths.filter((path) => !required.includes(path));
  // With no folder to go by, it may be a path in a repository or a vault, so it is judged but never changed.
  const pathGuard: JsonObject =
    folders.length > 0
      ? { type: "path", within: folders }
      : { type: "path", within: [workingFolder], rewrite: false, on_violation: "ask" };
  const sqlTodo = readOnly ? (dialect ? undefined : "set the dialect") : "if this tool should only read";
  return [
    ...propose(required, pathGuard),
    ...propose(optional, { optional: true, ...pathGuard }),
    ...propose(argumentsLike("url", tool), { type: "url", hosts: ["*"], schemes: ["https"] }),
    ...propose(argumentsLike("sql", tool), { type: "sql", dialect: dialect ?? "postgres" }, sqlTodo),
  ];
}

function isWrittenTo({ inputSchema }: ToolDefinition, path: ArgumentPath): boolean {
  const name = snakeCase(formatPath(path));
  const { description } = objectAt(inputSchema, "properties", String(path[0]));
  if (typeof description === "string") return WRITTEN_TO.test(`${name} ${description}`);
  // A tool that can do without a file's name has no need to read one.
  return WRITTEN_TO.test(name) || (/^file_?name$/.test(name) && !isRequired(inputSchema, path));
}

export function proposalFor(tool: ToolDefinition, surroundings: Surroundings): Proposal {
  const annotations = isJsonObject(tool.extras?.annotations) ? tool.extras.annotations : {};
  const paths = argumentsLike("path", tool, { hasFolders: surroundings.folders.length > 0 });
  const saved = annotations.readOnlyHint === true ? paths.filter((path) => isWrittenTo(tool, path)) : [];
  const alwaysSaves = saved.some(([name = ""]) => isRequired(tool.inputSchema, [name]));
  const onlyReads = annotations.readOnlyHint === true && !alwaysSaves;
  const guards = guardsFor(tool, surroundings.workingFolder === undefined ? [] : paths, onlyReads, surroundings);
  const takesUrl = guards.some(({ guard }) => guard.type === "url");
  const facts = {
    readOnly: onlyReads && saved.length === 0,
    guards,
    // In MCP, a tool deals with the outside world unless it says otherwise.
    untrusted: takesUrl || annotations.openWorldHint !== false,
    savesTo: onlyReads ? [...new Set(saved.map(([name]) => String(name)))] : [],
  };
  if (alwaysSaves) return { ...facts, risk: "high", why: "marked read-only, but it writes a file" };
  if (!onlyReads) return { ...facts, risk: "high", why: "not marked read-only" };
  if (guards.some(({ todo }) => todo)) {
    return {
      ...facts,
      risk: "high",
      why: "marked read-only; lower this once the guard below is in use, or not needed",
    };
  }
  if (takesUrl) return { ...facts, risk: "medium", why: "marked read-only, but an address can carry data out" };
  const why =
    saved.length > 0 ? "marked read-only; a rule asks before it saves a file" : "the server says that it only reads";
  return { ...facts, risk: "low", why };
}
