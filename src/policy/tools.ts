import type { z } from "zod";
import { MINUTE } from "../model/duration.js";
import { createFunctionRunner } from "../runners/function.js";
import { createHttpTool } from "../runners/http/http-tool.js";
import type { Code } from "./code.js";
import { compileTemplate } from "./expression/template.js";
import { attempt, namesIn, noSuch, readFields, readNamed } from "./fields.js";
import { type GuardSetting, type ReadGuard, readGuard } from "./guards.js";
import type { NamedLookup, ToolPolicy } from "./policy.js";
import type { Path } from "./problems.js";
import { checkAskSettings, noteReads } from "./references.js";
import { type AskSettings, defaultsShape, toolShape } from "./shapes.js";

/** The gateway's own tool, which MCP clients use to collect a held call. */
export const RESERVED_NAME = "sallyport_resume";
const DEFAULT_TIMEOUT_MS = MINUTE;

export interface ToolSetting extends GuardSetting {
  code: Code;
  approval: AskSettings;
  lookups: ReadonlyMap<string, NamedLookup>;
}

export interface Defaults {
  fields: Partial<z.output<typeof defaultsShape>>;
  guards: ReadGuard[];
}

function readGuards(setting: GuardSetting, guards: unknown[] | undefined, at: Path): ReadGuard[] {
  return (guards ?? []).flatMap((guard, index) => readGuard(setting, guard, [...at, "guards", index]) ?? []);
}

export function readDefaults(setting: GuardSetting, value: unknown, at: Path): Defaults {
  const { fields } = readFields(setting.draft, defaultsShape, value, at);
  checkAskSettings(setting.draft, fields.approval ?? {}, [...at, "approval"]);
  return { fields, guards: readGuards(setting, fields.guards, at) };
}

export function readTools(setting: ToolSetting, defaults: ReadonlyMap<string, Defaults>): Map<string, ToolPolicy> {
  const { draft } = setting;
  const tools = readNamed(draft, "tools", (value, at, name) => readTool(setting, defaults, value, at, name));
  for (const { name, fallback, riskLevel } of tools.values()) {
    if (fallback === undefined) continue;
    const at = ["tools", name, "fallback"];
    const substitute = tools.get(fallback);
    if (!substitute) draft.report(at, noSuch("tool", fallback, tools.keys()), "calls");
    else if (!substitute.readOnly)
      draft.report(at, `A fallback runs unattended, so ${fallback} must be read_only.`, "calls");
    else if (substitute.runByCaller)
      draft.report(at, `A fallback is run by the gateway, but ${fallback} has run: caller.`);
    else if (riskLevel !== "medium")
      draft.warn(at, `It never runs: only medium risk falls back, and this is ${riskLevel}.`);
  }
  for (const name of setting.code.tools.keys()) {
    if (!tools.has(name)) draft.warn(["tools"], `The function ${name} is never called: the policy does not name it.`);
  }
  return tools;
}

function readTool(
  setting: ToolSetting,
  allDefaults: ReadonlyMap<string, Defaults>,
  value: unknown,
  at: Path,
  name: string,
): ToolPolicy {
  const { draft } = setting;
  if (name === RESERVED_NAME) draft.report(at, "This name is the gateway's own.");
  const own = readFields(draft, toolShape, value, at).fields;
  const defaults = own.upstream === undefined ? undefined : allDefaults.get(own.upstream);
  if (own.upstream !== undefined && !defaults) {
    draft.report([...at, "upstream"], noSuch("upstream", own.upstream, allDefaults.keys()));
  }
  checkAskSettings(draft, own.approval ?? {}, [...at, "approval"]);

  const fields = { ...defaults?.fields, ...own };
  const ownGuards = readGuards(setting, own.guards, at);
  const { impact } = fields;
  const tool: ToolPolicy = {
    name,
    description: fields.description,
    riskLevel: fields.risk_level ?? "high",
    readOnly: fields.read_only ?? false,
    allowedRoles: fields.allowed_roles,
    requiredPermissions: fields.required_permissions,
    parameters: fields.parameters,
    allowUnknown: fields.unknown_arguments === "allow",
    // What protects is added to, never replaced. The tool's own guards come first, so that their `base` applies.
    guards: [
      ...ownGuards.map((guard) => ({ ...guard, inherited: false })),
      ...(defaults?.guards ?? []).map((guard) => ({ ...guard, inherited: true })),
    ],
    labels: [...new Set([...(defaults?.fields.labels ?? []), ...(own.labels ?? [])])],
    sensitive: [...(defaults?.fields.sensitive ?? []), ...(own.sensitive ?? [])],
    facts: new Map(Object.entries(fields.facts ?? {}).map(([fact, { lookup }]) => [fact, lookup])),
    maskResult: fields.mask_result ?? false,
    impact: impact === undefined ? undefined : attempt(draft, [...at, "impact"], () => compileTemplate(impact)),
    timeoutMs: fields.timeout ?? DEFAULT_TIMEOUT_MS,
    fallback: fields.fallback,
    approval: { ...setting.approval, ...defaults?.fields.approval, ...own.approval },
    rules: [],
    uses: [],
    ...readRunner(setting, own, at, name),
  };

  noteReads(draft, tool, [...at, "sensitive"], { argumentPaths: own.sensitive ?? [] });
  if (tool.impact) noteReads(draft, tool, [...at, "impact"], tool.impact);
  if (tool.url) noteReads(draft, tool, [...at, "http", "url"], tool.url);
  for (const [fact, lookup] of tool.facts) {
    const url = checkLookup(setting, tool, lookup, [...at, "facts", fact, "lookup"])?.url;
    if (url?.usesValue) draft.report([...at, "facts", fact], `${lookup} reads {value}, which only a guard gives it.`);
  }
  for (const guard of ownGuards) {
    noteReads(draft, tool, [...guard.at, "arg"], { argumentPaths: guard.paths });
    for (const { expression, at: where } of guard.expressions) noteReads(draft, tool, where, expression);
  }
  for (const guard of [...ownGuards, ...(defaults?.guards ?? [])]) {
    if (guard.lookup !== undefined) checkLookup(setting, tool, guard.lookup, [...guard.at, "lookup"]);
  }
  return tool;
}

function checkLookup(
  { draft, lookups }: ToolSetting,
  tool: ToolPolicy,
  name: string,
  at: Path,
): NamedLookup | undefined {
  const lookup = lookups.get(name);
  if (lookup?.url) noteReads(draft, tool, at, lookup.url);
  const declared = namesIn(draft, "lookups");
  if (!lookup && !declared.includes(name))
    draft.report(at, noSuch("lookup", name, [...lookups.keys(), ...declared]), "calls");
  return lookup;
}

function readRunner(
  { draft, code }: ToolSetting,
  { upstream, upstream_name, http, run }: Partial<z.output<typeof toolShape>>,
  at: Path,
  name: string,
): Pick<ToolPolicy, "upstream" | "upstreamName" | "runByCaller" | "url" | "runner" | "refine"> {
  const given = code.tools.get(name);
  const ways = [upstream && "upstream", http && "http", run && "run: caller", given && "a function"].filter(Boolean);
  if (ways.length > 1) draft.report(at, `A tool runs in one way, but this has ${ways.join(" and ")}.`);
  if (upstream_name !== undefined && upstream === undefined)
    draft.report([...at, "upstream_name"], "It needs an upstream.");
  const endpoint = http && attempt(draft, [...at, "http"], () => createHttpTool(http));
  return {
    upstream,
    upstreamName: upstream_name ?? name,
    runByCaller: run === "caller",
    url: endpoint?.url,
    runner: endpoint?.runner ?? (given && createFunctionRunner(given.handler)),
    refine: given?.refine,
  };
}
