import { resolve } from "node:path";
import { isPathName } from "../catalog/guessed-arguments.js";
import { absoluteFrom } from "../guards/path/locate.js";
import type { Found } from "../model/argument-path.js";
import type { Json } from "../model/json.js";
import type { Refusal } from "../model/refusal.js";
import { listOf, nearMiss } from "../model/text.js";
import type { Mode, Policy } from "../policy/policy.js";
import { urlRefusal } from "./arguments.js";
import type { Resolved } from "./inspect.js";
import type { InTurn } from "./loop-share.js";

/** `mode: observe`: which calls it covers, what it lets pass, and what holds all the same. */

const MOST_NAMED = 10;

/** The refusals of schemas, guards and rules. Any other, and any new one, holds under `observe` too. */
const ONLY_RECORDED: ReadonlySet<Refusal["code"]> = new Set([
  "arguments.invalid",
  "schema.failed",
  "guards.refused",
  "guards.not_owned",
  "guards.failed",
  "lookup.failed",
  "fact.not_found",
  "rules.denied",
  "rules.busy",
  "rules.failed",
] as const);

export function isOnlyRecorded({ code }: Refusal): boolean {
  return ONLY_RECORDED.has(code);
}

/** For `check` and the process log. Undefined if everything is enforced. */
export function describeObserved(policy: Policy): string | undefined {
  const some = (names: string[]): string =>
    listOf(names.length > MOST_NAMED ? [...names.slice(0, MOST_NAMED), `${names.length - MOST_NAMED} more`] : names);
  const toolsWith = (mode: Mode): string[] =>
    [...policy.tools.values()].filter((tool) => tool.mode === mode).map(({ name }) => name);
  const agents = [...policy.agents].filter(([, { mode = policy.mode }]) => mode === "observe").map(([name]) => name);
  const [observed, enforced] = [toolsWith("observe"), toolsWith("enforce")];
  const except = enforced.length > 0 ? `, apart from ${some(enforced)}` : "";
  const parts = [
    ...(agents.length > 0 && enforced.length < policy.tools.size ? [`calls by ${some(agents)}${except}`] : []),
    ...(observed.length > 0 ? [`calls of ${some(observed)}`] : []),
  ];
  if (parts.length === 0) return undefined;
  return `Only observed: ${parts.join("; ")}. Their schemas, guards, rules and approval are recorded, and not enforced.`;
}

/** Some servers parse text that is given for a list or an object. These are the texts that they would find in it. */
function textsPackedIn(text: string): string[] {
  const texts: string[] = [];
  try {
    if (/^\s*[[{]/.test(text)) JSON.parse(text, (_key, value) => typeof value === "string" && texts.push(value));
  } catch {
    // It is only text.
  }
  return texts;
}

/** Text that the tool may take for a path. The schema is not enforced, so it can be under another name, or in another shape. */
function* pathsIn(value: Json, place: Found["place"], isPath: boolean, guarded: ReadonlySet<string>): Generator<Found> {
  if (typeof value === "string" && isPath) {
    yield { place, value };
    for (const text of textsPackedIn(value)) yield { place, value: text };
  }
  if (typeof value !== "object" || value === null) return;
  const isGuarded = place.some((step) => typeof step === "string" && guarded.has(step));
  for (const [step, inner] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
    const isNamed =
      typeof step === "number"
        ? isPath
        : isGuarded || guarded.has(step) || isPathName(step) || !!nearMiss(step, guarded);
    yield* pathsIn(inner, [...place, step], isNamed, guarded);
  }
}

async function ownFilesRefusal(inspection: Resolved, inTurn: InTurn): Promise<Refusal | undefined> {
  const { policy, tool, caller, request, workingFolder } = inspection;
  const guards = tool.guards.filter(({ ownFileAt }) => ownFileAt);
  if (guards.length === 0) return undefined;
  const names = new Set(
    guards.flatMap(({ paths }) => paths.map((path) => String(path.findLast((step) => typeof step === "string")))),
  );
  const most = guards.reduce((sum, { mostValues }) => sum + mostValues, 0);
  const found = await inTurn(() => [...pathsIn(request.args, [], false, names)]);
  if (found.length > most)
    return { code: "guards.too_many_values", params: { arg: [...names].join(", "), count: found.length, most } };

  const serverFolder = resolve(absoluteFrom(policy.baseDir, policy.upstreams.get(tool.upstream ?? "")?.cwd ?? "."));
  const folders = [workingFolder ?? (tool.upstream === undefined ? process.cwd() : serverFolder)];
  const context = { args: request.args, principal: caller, tool, ownFiles: policy.ownFiles };
  for (const { place, value } of found) {
    for (const guard of guards) {
      const finding = await inTurn(() => guard.ownFileAt?.(value as string, folders, context));
      if (finding) return { code: "guards.refused", params: { tool: tool.name, faults: [{ place, finding }] } };
    }
  }
  return undefined;
}

/** Why the arguments cannot run as they were sent, whatever the policy's checks say. */
export async function barrierTo(inspection: Resolved, inTurn: InTurn): Promise<Refusal | undefined> {
  const { tool, caller, request, live } = inspection;
  if (live?.objections) return { code: "arguments.invalid", params: { tool: tool.name, issues: live.objections } };
  try {
    return (
      urlRefusal(tool, tool.url, { args: request.args, principal: caller }) ??
      (await ownFilesRefusal(inspection, inTurn))
    );
  } catch {
    return { code: "guards.failed", params: { tool: tool.name } };
  }
}
