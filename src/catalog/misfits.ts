import { SchemaPlace } from "../guards/schema/declared.js";
import { type ArgumentPath, covers, formatPath } from "../model/argument-path.js";
import type { ToolDefinition } from "../model/call.js";
import { isJsonObject } from "../model/json.js";
import { foldFieldName, parseResultPath } from "../model/result-rules.js";
import { pause } from "../model/slices.js";
import { nearMiss, quote } from "../model/text.js";
import { driftOf, rootOf, SharedUseCheck, schemasOf } from "../policy/drift.js";
import type { Policy, SharedUse, ToolPolicy } from "../policy/policy.js";
import type { PolicyProblem } from "../policy/problems.js";
import { argumentsLike, coveredArguments } from "./guessed-arguments.js";

/** Where the policy and a tool's own definition disagree, so that something would go unchecked. Such a tool is withheld. */

/** What can be found out about the other tools. */
export interface Peers {
  /** All that an upstream offers, by its own names. Undefined if it cannot be asked. */
  offeredBy(upstream: string): Promise<ReadonlyMap<string, ToolDefinition> | undefined>;
  /** A tool's definition from elsewhere: a pin, or a framework. */
  definitionOf(tool: ToolPolicy): ToolDefinition | undefined;
  /** Whether `definitionOf` knows any from a framework, which may bring others next time. */
  hasFrameworkTools?: boolean;
}

/** A framework's own tool brings its schema with each call, so none is known beforehand. */
export function bringsOwnSchema({ upstream, api, parameters, runner, runByCaller }: ToolPolicy): boolean {
  return upstream === undefined && api === undefined && parameters === undefined && !runner && !runByCaller;
}

/** A default guard on `path` says that the server's paths are to be guarded, whatever each tool calls them. */
function unguardedArguments(policy: Policy, tool: ToolPolicy, definition: ToolDefinition): PolicyProblem[] {
  const covered = coveredArguments(tool);
  return [...tool.defaultGuardTypes].flatMap((type) =>
    argumentsLike(type, definition)
      .filter((path) => !covered.some((outer) => covers(outer, path)))
      .map((path) => {
        const arg = path.length === 1 ? formatPath(path) : JSON.stringify(formatPath(path));
        const message =
          `Its argument ${arg} looks like one for the default ${type} guard of ${tool.upstream ?? tool.api}, which does not name it. ` +
          `Add ${arg} to that guard's arg, or if it is no ${type}, add to this tool: unguarded: [${arg}]`;
        return policy.problemAt(["tools", tool.name], message);
      }),
  );
}

/** The policy's `parameters` would limit a name that the tool never reads, and leave the real one free. */
function misspeltParameters(policy: Policy, tool: ToolPolicy, { inputSchema }: ToolDefinition): PolicyProblem[] {
  if (tool.parameters === undefined || inputSchema === undefined) return [];
  const [written, own] = [SchemaPlace.rootOf([tool.parameters]), SchemaPlace.rootOf([inputSchema])];
  return written.everyPlace().flatMap(({ path }) => {
    const { meant, why } = own.fit(path);
    const isSlip = meant?.length === path.length && written.fit(meant).is !== "declared";
    return isSlip && why
      ? [policy.problemAt(["tools", tool.name, "parameters"], `${why} If they are two, list both here.`)]
      : [];
  });
}

/** A path of `result.hide` would miss the field that it was meant for. */
function misspeltHiddenFields(policy: Policy, tool: ToolPolicy, { extras }: ToolDefinition): PolicyProblem[] {
  if (!tool.result || !isJsonObject(extras?.outputSchema)) return [];
  const namesIn = (path: ArgumentPath = []): string[] => path.filter((step) => typeof step === "string");
  const places = SchemaPlace.rootOf([extras.outputSchema]).everyPlace();
  const declared = new Set(places.flatMap(({ path }) => namesIn(path)));
  const written = new Set(tool.result.hide.flatMap((text) => namesIn(parseResultPath(text))));
  const has = (names: Set<string>, name: string): boolean =>
    [...names].some((one) => foldFieldName(one) === foldFieldName(name));
  return [...written].flatMap((name) => {
    const meant = has(declared, name) ? undefined : nearMiss(name, declared);
    if (meant === undefined || has(written, meant)) return [];
    const message = `The tool's output has no field ${quote(name)}. Did you mean ${quote(meant)}? If they are two, hide both.`;
    return [policy.problemAt(["tools", tool.name, "result", "hide"], message)];
  });
}

export function misfitsOf(policy: Policy, tool: ToolPolicy, given: ToolDefinition | undefined): PolicyProblem[] {
  const definition = tool.definition ?? given;
  const drift = driftOf({ ...tool, uses: tool.uses.filter(({ isShadow }) => !isShadow) }, schemasOf(tool, definition));
  if (!definition) return drift;
  return [
    ...drift,
    ...unguardedArguments(policy, tool, definition),
    ...misspeltParameters(policy, tool, definition),
    ...misspeltHiddenFields(policy, tool, definition),
  ];
}

interface Verdict {
  problem: PolicyProblem | undefined;
  /** What each upstream offered when it was reached. It stands for as long as they offer the same. */
  offers: Map<string, Awaited<ReturnType<Peers["offeredBy"]>>>;
}

/** The tools that share a use need not each search all the others for its names. */
const settled = new WeakSet<SharedUse>();
const verdicts = new WeakMap<SharedUse, Verdict>();
const PEERS_BETWEEN_PAUSES = 64;

async function stillStands({ offers }: Verdict, peers: Peers): Promise<boolean> {
  for (const [upstream, offered] of offers) if ((await peers.offeredBy(upstream)) !== offered) return false;
  return true;
}

/** Other upstreams are asked only if need be. */
async function judge(policy: Policy, tool: ToolPolicy, use: SharedUse, peers: Peers): Promise<Verdict> {
  const offers: Verdict["offers"] = new Map();
  async function offeredBy(upstream: string): ReturnType<Peers["offeredBy"]> {
    offers.set(upstream, await peers.offeredBy(upstream));
    return offers.get(upstream);
  }

  async function rootFor(peer: ToolPolicy): Promise<SchemaPlace | undefined> {
    const offered = peer.upstream === undefined ? undefined : await offeredBy(peer.upstream);
    const definition = offered?.get(peer.upstreamName) ?? peers.definitionOf(peer);
    const isUnknown = !definition && (peer.upstream !== undefined || bringsOwnSchema(peer));
    return isUnknown ? undefined : rootOf(peer, schemasOf(peer, definition));
  }

  const { among } = use;
  const check = new SharedUseCheck(use);
  let seen = 0;
  async function add(root: SchemaPlace | undefined): Promise<void> {
    check.add(root);
    if (++seen > PEERS_BETWEEN_PAUSES) await pause();
  }

  const named =
    typeof among === "string" ? [...policy.tools.values()].filter(({ upstream }) => upstream === among) : among;
  const isFar = ({ upstream }: ToolPolicy): number => Number(upstream !== undefined && upstream !== tool.upstream);
  for (const peer of [tool, ...named.toSorted((one, other) => isFar(one) - isFar(other))]) {
    if (!check.isSettled) await add(await rootFor(peer));
  }
  // An author who leaves some of a server's tools out need not also trim its defaults.
  const offered = typeof among === "string" ? await offeredBy(among) : new Map<string, ToolDefinition>();
  if (!offered) check.add(undefined);
  for (const { inputSchema = true } of offered?.values() ?? []) {
    if (!check.isSettled) await add(SchemaPlace.rootOf([inputSchema]));
  }
  if (check.isSettled) settled.add(use);
  return { problem: check.problem, offers };
}

/** The uses that `tool` shares with others, and that fit none of them. */
export async function sharedMisfitsOf(policy: Policy, tool: ToolPolicy, peers: Peers): Promise<PolicyProblem[]> {
  const problems: PolicyProblem[] = [];
  for (const use of tool.sharedUses) {
    if (use.isShadow || settled.has(use)) continue;
    const known = peers.hasFrameworkTools ? undefined : verdicts.get(use);
    const verdict = known && (await stillStands(known, peers)) ? known : await judge(policy, tool, use, peers);
    if (!peers.hasFrameworkTools) verdicts.set(use, verdict);
    if (verdict.problem) problems.push(verdict.problem);
  }
  return problems;
}
