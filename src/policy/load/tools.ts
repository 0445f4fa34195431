import type { z } from "zod";
import { slipsIn } from "../../guards/schema/slips.js";
import { RESUME_TOOL } from "../../model/call.js";
import { MINUTE } from "../../model/duration.js";
import { portableToolName } from "../../model/portable-name.js";
import type { ResultRules } from "../../model/result-rules.js";
import { createFunctionRunner } from "../../runners/function.js";
import { createHttpTool, layoutOf } from "../../runners/http/http-tool.js";
import type { Code } from "../code.js";
import { compileTemplate } from "../expression/template.js";
import type { NamedLookup, SharedUse, ToolPolicy } from "../policy.js";
import type { Path } from "../problems.js";
import type { Api } from "./apis.js";
import { checkAskSettings, checkTimeoutApproval, overlay, type PlacedSettings } from "./ask-settings.js";
import { noSuch, orReport, readFields, readNamed } from "./fields.js";
import { combineGuards, type GuardSetting, type ReadGuard, readGuard } from "./guards.js";
import { toolInEach } from "./layers.js";
import { noteReads, sharedUse } from "./references.js";
import { lookupNamed, readService } from "./services.js";
import { type AskSettings, defaultsShape, toolShape } from "./shapes.js";

/** The gateway's own tool, which MCP clients use to collect a held call. */
const DEFAULT_TIMEOUT_MS = MINUTE;

export interface ToolSetting extends GuardSetting {
  code: Code;
  apis: ReadonlyMap<string, Api>;
  approval: AskSettings;
  lookups: ReadonlyMap<string, NamedLookup>;
  /** Filled in with each tool's settings for approval, from the outermost to its own. */
  askLevels: Map<ToolPolicy, PlacedSettings[]>;
}

export interface Defaults {
  fields: Partial<z.output<typeof defaultsShape>>;
  guards: ReadGuard[];
  sharedUses: SharedUse[];
}

export type OperationTool = Pick<ToolPolicy, "definition" | "flaw" | "url" | "runner">;

/** Stands in where an operation's arguments are not known, so that the one reason is all that is reported. */
export const UNKNOWN_OPERATION: OperationTool = { definition: { inputSchema: { additionalProperties: true } } };

function readGuards(setting: GuardSetting, guards: unknown[] | undefined, at: Path): ReadGuard[] {
  return (guards ?? []).flatMap((guard, index) => readGuard(setting, guard, [...at, "guards", index]) ?? []);
}

export function readDefaults(setting: GuardSetting, value: unknown, at: Path): Defaults {
  const { draft } = setting;
  const { fields } = readFields(draft, defaultsShape, value, at);
  checkAskSettings(draft, fields.approval ?? {}, [...at, "approval"]);
  const guards = readGuards(setting, fields.guards, at);
  const among = String(at[1]);
  const sharedUses = [
    ...guards.map(({ at, paths }) => sharedUse(draft, [...at, "arg"], { paths, among })),
    ...(fields.sensitive ?? []).map((path, index) =>
      sharedUse(draft, [...at, "sensitive", index], { paths: [path], among }),
    ),
  ];
  return { fields, guards, sharedUses };
}

export async function readTools(
  setting: ToolSetting,
  defaults: ReadonlyMap<string, Defaults>,
): Promise<Map<string, ToolPolicy>> {
  const { draft } = setting;
  const tools = await readNamed(draft, "tools", (value, at, name) => readTool(setting, defaults, value, at, name));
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
  for (const name of tools.keys()) {
    const shown = portableToolName(name);
    if (shown !== name && tools.has(shown)) draft.report(["tools", shown], `Models are given this name for ${name}.`);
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
  if (name === RESUME_TOOL) draft.report(at, "This name is the gateway's own.");
  const own = readFields(draft, toolShape, value, at).fields;
  const source = own.api === undefined ? ["upstreams", own.upstream ?? ""] : ["apis", own.api];
  const defaults = own.api === undefined ? allDefaults.get(own.upstream ?? "") : setting.apis.get(own.api)?.defaults;
  if (own.upstream !== undefined && !allDefaults.has(own.upstream)) {
    draft.report([...at, "upstream"], noSuch("upstream", own.upstream, allDefaults.keys()));
  }
  const ownApproval = { settings: own.approval ?? {}, at: [...at, "approval"] };
  checkAskSettings(draft, ownApproval.settings, ownApproval.at);
  const askLevels = [
    { settings: setting.approval, at: ["approval"] },
    { settings: defaults?.fields.approval ?? {}, at: [...source, "defaults", "approval"] },
    ownApproval,
  ];
  // Each layer's schema is read alone too: a limit kept from another must not pass for the one that was misspelt.
  const schemas = new Set([...toolInEach(draft.layers, name).map((tool) => tool.parameters), own.parameters]);
  const slips = new Map([...schemas].flatMap((schema) => slipsIn(schema ?? null)).map((slip) => [`${slip.at}`, slip]));
  for (const slip of slips.values()) draft.report([...at, "parameters", ...slip.at], slip.message);

  const fields = { ...defaults?.fields, ...own };
  const ownGuards = readGuards(setting, own.guards, at);
  const { impact } = fields;
  const tool: ToolPolicy = {
    name,
    description: fields.description,
    riskLevel: fields.risk_level ?? "high",
    mode: fields.mode,
    readOnly: fields.read_only ?? false,
    allowedRoles: fields.allowed_roles,
    requiredPermissions: fields.required_permissions,
    parameters: fields.parameters,
    allowUnknown: fields.unknown_arguments === "allow",
    guards: combineGuards(draft, ownGuards, defaults?.guards ?? []),
    defaultGuardTypes: new Set(defaults?.guards.map(({ type }) => type)),
    unguarded: own.unguarded ?? [],
    ignoredArguments: (own.ignore_arguments ?? []).map(([name]) => String(name)),
    labels: [...new Set([...(defaults?.fields.labels ?? []), ...(own.labels ?? [])])],
    sensitive: [...(defaults?.fields.sensitive ?? []), ...(own.sensitive ?? [])],
    facts: new Map(Object.entries(fields.facts ?? {}).map(([fact, { lookup }]) => [fact, lookup])),
    requiredFacts: Object.entries(fields.facts ?? {}).flatMap(([fact, { required }]) => (required ? [fact] : [])),
    maskResult: fields.mask_result ?? false,
    result: joinResultRules(defaults?.fields.result, own.result),
    impact: impact === undefined ? undefined : orReport(draft, [...at, "impact"], () => compileTemplate(impact)),
    timeoutMs: fields.timeout ?? DEFAULT_TIMEOUT_MS,
    fallback: fields.fallback,
    approval: askLevels.map(({ settings }) => settings).reduce(overlay),
    rules: [],
    uses: [],
    sharedUses: [...(defaults?.sharedUses ?? [])],
    ...readRunner(setting, own, at, name),
    ...readOperation(setting, fields, at),
  };

  if (tool.result && tool.runByCaller) {
    const why = "With run: caller the host already holds the output, so the gateway cannot change what the model gets.";
    draft.report([...at, "result"], `${why} Let the gateway run the tool, or delete this.`);
  }
  setting.askLevels.set(tool, askLevels);
  checkTimeoutApproval(draft, ownApproval, [tool]);
  for (const key of ["sensitive", "unguarded", "ignore_arguments"] as const) {
    for (const [index, path] of (own[key] ?? []).entries())
      noteReads(draft, tool, [...at, key, index], { argumentPaths: [path] });
  }
  if (tool.impact) noteReads(draft, tool, [...at, "impact"], tool.impact);
  if (tool.url && own.http) noteReads(draft, tool, [...at, "http", "url"], tool.url);
  for (const [index, argument] of (own.http?.query ?? []).entries())
    noteReads(draft, tool, [...at, "http", "query", index], { argumentPaths: [[argument]] });
  for (const [fact, lookup] of tool.facts) {
    const url = checkLookup(setting, tool, lookup, [...at, "facts", fact, "lookup"])?.url;
    if (url?.usesValue) draft.report([...at, "facts", fact], `${lookup} reads {value}, which only a guard gives it.`);
  }
  for (const guard of ownGuards) {
    noteReads(draft, tool, [...guard.at, "arg"], { argumentPaths: guard.paths });
    if (guard.searchArgument)
      noteReads(draft, tool, [...guard.at, "search"], { argumentPaths: [[guard.searchArgument]] });
    for (const { expression, at: where } of guard.expressions) noteReads(draft, tool, where, expression);
  }
  for (const guard of [...ownGuards, ...(defaults?.guards ?? [])]) {
    if (guard.lookup !== undefined) checkLookup(setting, tool, guard.lookup, [...guard.at, "lookup"]);
  }
  return tool;
}

function joinResultRules(...levels: Defaults["fields"]["result"][]): ResultRules | undefined {
  const hide = [...new Set(levels.flatMap((level) => level?.hide ?? []))];
  const sizes = levels.flatMap((level) => level?.max_size ?? []);
  if (sizes.length > 0) return { hide, maxBytes: Math.min(...sizes) };
  return hide.length > 0 ? { hide } : undefined;
}

function checkLookup(setting: ToolSetting, tool: ToolPolicy, name: string, at: Path): NamedLookup | undefined {
  const lookup = lookupNamed(setting, name, at);
  if (lookup?.url) noteReads(setting.draft, tool, at, lookup.url);
  return lookup;
}

function readOperation(
  { draft, apis }: ToolSetting,
  { api, operation, unknown_arguments }: Partial<z.output<typeof toolShape>>,
  at: Path,
): OperationTool & Pick<ToolPolicy, "api"> {
  if (api === undefined) {
    if (operation !== undefined) draft.report([...at, "operation"], "It needs an api.");
    return {};
  }
  const found = apis.get(api);
  if (!found) draft.report([...at, "api"], noSuch("API", api, apis.keys()));
  if (operation === undefined) draft.report(at, 'It needs an operation: an operationId, or one such as "GET /orders".');
  const tool = operation === undefined ? undefined : found?.toolFor(operation, unknown_arguments === "allow", at);
  return { api, ...(tool ?? UNKNOWN_OPERATION) };
}

function readRunner(
  setting: ToolSetting,
  { upstream, upstream_name, api, http, run }: Partial<z.output<typeof toolShape>>,
  at: Path,
  name: string,
): Pick<ToolPolicy, "upstream" | "upstreamName" | "runByCaller" | "url" | "runner" | "refine"> {
  const { draft, code } = setting;
  const given = code.tools.get(name);
  const ways = [
    upstream && "upstream",
    api && "api",
    http && "http",
    run && "run: caller",
    given && "a function",
  ].filter(Boolean);
  if (ways.length > 1) draft.report(at, `A tool runs in one way, but this has ${ways.join(" and ")}.`);
  if (upstream_name !== undefined && upstream === undefined)
    draft.report([...at, "upstream_name"], "It needs an upstream.");
  const service = http && readService(setting, http, [...at, "http"]);
  const endpoint =
    service &&
    orReport(draft, [...at, "http"], () => createHttpTool({ ...service, method: http.method, layout: layoutOf(http) }));
  return {
    upstream,
    upstreamName: upstream_name ?? name,
    runByCaller: run === "caller",
    url: endpoint?.url,
    runner: endpoint?.runner ?? (given && createFunctionRunner(given.handler)),
    refine: given?.refine,
  };
}
