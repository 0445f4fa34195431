import { SECOND } from "../../model/duration.js";
import { pause } from "../../model/slices.js";
import { isPostgresUrl } from "../../store/open.js";
import { STATE_FOLDER } from "../../store/private-folder.js";
import type { Code } from "../code.js";
import { driftOf, rootOf, SharedUseCheck, schemasOf } from "../drift.js";
import type { ApiDocument } from "../openapi/document.js";
import type { Policy, ToolPolicy } from "../policy.js";
import type { PolicyProblem } from "../problems.js";
import { readApis } from "./apis.js";
import { checkAskSettings } from "./ask-settings.js";
import { readAuditSettings } from "./audit-settings.js";
import { readChatApps } from "./chat-apps.js";
import { readChannels, readLookups, readUpstreams } from "./connections.js";
import { credentialsIn } from "./credentials.js";
import type { Draft } from "./draft.js";
import { readFields } from "./fields.js";
import { trustedToolsOf } from "./guards.js";
import { checkIgnoredArguments } from "./ignored-arguments.js";
import { checkNameSpelling } from "./misspelt-names.js";
import { pathFrom } from "./paths.js";
import { readPrincipals } from "./principals.js";
import { readMasker } from "./privacy-settings.js";
import { policyRecordOf } from "./record.js";
import { readRules } from "./rules.js";
import { readServiceSettings } from "./service-settings.js";
import { checkTokenLookups } from "./services.js";
import { approvalShape, breakerShape, policyShape } from "./shapes.js";
import { readTools } from "./tools.js";

/** Under the MCP client's default timeout of 60 s. */
const DEFAULT_HOLD_MS = 45 * SECOND;

type Compiled = Omit<
  Policy,
  "file" | "env" | "sourceFiles" | "sourceDigests" | "ownFiles" | "pins" | "warnings" | "gaps"
>;

/** Turns a draft into a policy. Mistakes are reported to the draft, and the result is of use only if there are none. */
export async function compile(
  draft: Draft,
  code: Code,
  place: { baseDir: string; store?: string; documents: ReadonlyMap<string, ApiDocument> },
): Promise<Compiled> {
  const { baseDir, documents } = place;
  const ownKeys = Object.entries(draft.value).filter(([key]) => !key.startsWith("x-"));
  const top = readFields(draft, policyShape, Object.fromEntries(ownKeys), []).fields;
  const {
    enabled = true,
    hold = DEFAULT_HOLD_MS,
    ...approval
  } = readFields(draft, approvalShape, top.approval, ["approval"]).fields;
  checkAskSettings(draft, approval, ["approval"]);
  const breaker =
    top.breaker === undefined ? undefined : readFields(draft, breakerShape, top.breaker, ["breaker"]).whole;

  const lookups = await readLookups(draft, code);
  const setting = { draft, baseDir, custom: code.guards, lookups };
  const upstreams = await readUpstreams(setting);
  const defaults = new Map([...upstreams].map(([name, upstream]) => [name, upstream.defaults]));
  const apis = await readApis(setting, documents);
  const toolSetting = { ...setting, apis, code, approval, askLevels: new Map() };
  const tools = await readTools(toolSetting, defaults);
  const upstreamLabels = new Map([...defaults].map(([name, { fields }]) => [name, fields.labels ?? []]));
  const rules = await readRules(toolSetting, top.rules ?? [], tools, [...upstreamLabels.values()].flat());
  for (const tool of tools.values()) checkIgnoredArguments(draft, tool, lookups);
  checkTokenLookups(draft, tools.values());
  for (const [name, api] of apis) await api.checkDefaults([...tools.values()].filter((tool) => tool.api === name));
  await checkWrittenSchemas(draft, [...tools.values()]);

  const admitted = [
    ...[...upstreams].flatMap(([name, upstream]) => [
      { roles: upstream.defaults.fields.allowed_roles, at: ["upstreams", name, "defaults", "allowed_roles"] },
      ...Object.entries(upstream.options.expose ?? {}).map(([feature, audience]) => ({
        roles: audience?.allowed_roles,
        at: ["upstreams", name, "expose", feature, "allowed_roles"],
      })),
    ]),
    ...[...apis].map(([name, api]) => ({
      roles: api.defaults.fields.allowed_roles,
      at: ["apis", name, "defaults", "allowed_roles"],
    })),
    ...[...tools.values()]
      .filter(
        ({ allowedRoles, upstream = "", api = "" }) =>
          allowedRoles !== (defaults.get(upstream) ?? apis.get(api)?.defaults)?.fields.allowed_roles,
      )
      .map((tool) => ({ roles: tool.allowedRoles, at: ["tools", tool.name, "allowed_roles"] })),
  ];
  const principals = await readPrincipals(draft, tools, admitted);
  checkNameSpelling(draft, { tools, roles: principals.roles });
  const chat = readChatApps(draft);
  const channels = await readChannels(draft, chat.chatApps);
  const store = place.store ?? storeAt(draft, top.store, baseDir);
  const credentials = credentialsIn(draft);
  await pause();
  const record = await policyRecordOf(draft, credentials, documents);
  await pause();
  return {
    ...record,
    baseDir,
    store,
    publicUrl: readPublicUrl(draft, top.public_url),
    audit: readAuditSettings(draft, store, baseDir),
    service: readServiceSettings(draft),
    upstreams: new Map([...upstreams].map(([name, upstream]) => [name, upstream.options])),
    upstreamLabels,
    tools,
    trustedTools: trustedToolsOf([...tools.values()].flatMap(({ guards }) => guards)),
    lookups,
    ...principals,
    rules,
    mode: top.mode ?? "enforce",
    approval: { enabled, holdMs: hold },
    breaker: breaker && { failures: breaker.failures, suspendForMs: breaker.suspend_for },
    ...chat,
    channels,
    masker: readMasker(draft, credentials),
    reachableChannels: [...channels.values()].filter(
      ({ name, app }) => !draft.hasUnset(["channels", name]) && !(app && draft.hasUnset(["chat_apps", app.type])),
    ),
    tests: top.tests ?? [],
    problemAt: (path, message) => draft.problemAt(path, message),
  };
}

/** The schema of an upstream's or a framework's tool arrives later, and is checked then. */
async function checkWrittenSchemas(draft: Draft, tools: readonly ToolPolicy[]): Promise<void> {
  const isWritten = (tool: ToolPolicy): boolean => tool.upstream === undefined && schemasOf(tool).length > 0;
  const written = tools.filter(isWritten);
  const problems: PolicyProblem[] = [];
  for (const tool of written) {
    problems.push(...driftOf(tool, schemasOf(tool)));
    await pause();
  }
  for (const use of new Set(written.flatMap((tool) => tool.sharedUses))) {
    if (typeof use.among === "string" || !use.among.every(isWritten)) continue;
    const check = new SharedUseCheck(use);
    for (const tool of use.among) if (!check.isSettled) check.add(rootOf(tool, schemasOf(tool)));
    problems.push(...[check.problem ?? []].flat());
    await pause();
  }
  draft.reportAll(problems);
}

export function resolveStore(store: string, baseDir: string): string {
  return store === ":memory:" || isPostgresUrl(store) ? store : pathFrom(baseDir, store);
}

function storeAt(draft: Draft, store: string | undefined, baseDir: string): string {
  if (store !== undefined && /^\w{2,}:\/\//.test(store) && !isPostgresUrl(store)) {
    draft.report(["store"], "It must be the path of a SQLite file, or a postgres:// URL.");
  }
  return resolveStore(store ?? `${STATE_FOLDER}/sallyport.db`, baseDir);
}

function readPublicUrl(draft: Draft, url: string | undefined): string | undefined {
  if (url === undefined || draft.hasUnset(["public_url"])) return undefined;
  if (/^https?:\/\/[^\s?#@]+$/i.test(url) && URL.canParse(url)) return new URL(url).href.replace(/\/+$/, "");
  draft.report(["public_url"], "It must be a URL such as https://gate.example.com, with no query.");
  return undefined;
}
