import type { Completed } from "../catalog/absent-arguments.js";
import { TooBusy } from "../guards/threads/pool.js";
import { countAt, givenAt, type Place, parseArgumentPath, replaceAt } from "../model/argument-path.js";
import { messageOf } from "../model/errors.js";
import type { GuardFault } from "../model/findings/refusals.js";
import { isSchemaIssue } from "../model/findings/schema.js";
import { type Json, type JsonObject, setOwn } from "../model/json.js";
import type { ValueOrigins } from "../model/origin.js";
import type { Caller } from "../model/principal.js";
import type { Refusal } from "../model/refusal.js";
import type { Expression, Scope } from "../policy/expression/expression.js";
import type { BoundGuard, GuardInput, NamedLookup, OriginFinder, Policy, ToolPolicy } from "../policy/policy.js";
import { formatProblem } from "../policy/problems.js";
import type { RequestReads, UrlScope } from "../runners/http/url-template.js";
import { LookupFailure } from "../runners/lookup.js";
import { isWrongType, MOST_FINDINGS } from "./findings.js";
import type { InTurn } from "./loop-share.js";
import { expressionsOf } from "./rules.js";

const MOST_LOOKUPS = 256;
const MOST_FAULTS = 10;

/** What the guards found out, whether or not the call passed. It is recorded, so that the call can be replayed. */
export interface CheckedArguments {
  /** As the tool will receive them. */
  args: JsonObject;
  facts: JsonObject;
  /** The answers that `owner` guards got. */
  owners: { lookup: string; value: Json; owner: Json }[];
  /** The answers that `source` guards got. */
  origins: ValueOrigins[];
  /** What guards put to a person, by the guard's type. */
  asked: { type: string; fault: GuardFault }[];
  refusal?: Refusal;
}

interface CheckSetting {
  caller: Caller;
  /** For a sub-agent's call. */
  chain?: readonly string[];
  session: Scope["session"];
  now: number;
  workingFolder?: string;
  /** Asked only for a tool with a `source` guard. */
  findOrigins(): Promise<OriginFinder>;
  /** The call is in a session that keeps origins. */
  hasSession: boolean;
  /** In place of the policy's own lookups, for tests and replays. */
  lookups?: ReadonlyMap<string, NamedLookup>;
  /** Asked once, before the first lookup. */
  isStopped?(): Promise<boolean> | undefined;
}

class Refused extends Error {
  readonly refusal: Refusal;

  constructor(refusal: Refusal) {
    super(refusal.code);
    this.refusal = refusal;
  }
}

export function scopeOf(
  tool: ToolPolicy,
  { args, facts }: Pick<CheckedArguments, "args" | "facts">,
  { caller, chain = [caller.agent], session, now }: Pick<CheckSetting, "caller" | "chain" | "session" | "now">,
): Scope {
  const { name, riskLevel, readOnly, labels } = tool;
  return {
    args,
    facts,
    principal: { chain, ...caller },
    tool: { name, risk_level: riskLevel, read_only: readOnly, labels },
    session,
    now: new Date(now),
  };
}

/** Asked before anything else is done with the arguments, so that the refusal costs little. */
export function tooManyValues(tool: ToolPolicy, args: JsonObject): Refusal | undefined {
  for (const { arg, paths, mostValues: most } of tool.guards) {
    const count = paths.reduce((sum, path) => sum + countAt(args, path), 0);
    if (count > most) return { code: "guards.too_many_values", params: { arg, count, most } };
  }
  return undefined;
}

/** Why these values cannot go into the URL of a tool or a lookup, if they cannot. */
export function urlRefusal(tool: ToolPolicy, url: RequestReads | undefined, scope: UrlScope): Refusal | undefined {
  const problem = url?.problem(scope);
  if (!problem) return undefined;
  const code = problem.subject.startsWith("principal.") ? "guards.not_owned" : "guards.refused";
  const place = parseArgumentPath(problem.subject.replace(/^args\.?/, "")) as Place;
  return { code, params: { tool: tool.name, faults: [{ place, finding: problem.finding }] } };
}

/** Whether only shadow rules read a fact, so that a call does not depend on its lookup. */
function isForShadowRules(tool: ToolPolicy, fact: string): boolean {
  const reads = ({ inputs }: Pick<Expression, "inputs">): boolean =>
    inputs.some(([variable, name = fact]) => variable === "facts" && (name === fact || typeof name !== "string"));
  const readers = tool.rules.filter((rule) => expressionsOf(rule).some(reads));
  const isNeeded =
    tool.requiredFacts.includes(fact) ||
    tool.impact?.factNames.includes(fact) ||
    tool.guards.some((guard) => reads(guard) || guard.allowed.code === "allowed.custom");
  return !isNeeded && readers.length > 0 && readers.every(({ shadow }) => shadow);
}

/** Runs a tool's guards and lookups on arguments that fit its schema. It touches no store, and never throws. */
export async function checkArguments(
  policy: Policy,
  tool: ToolPolicy,
  completed: Completed,
  setting: CheckSetting,
  inTurn: InTurn,
): Promise<CheckedArguments> {
  const checked: CheckedArguments = { args: completed.args, facts: {}, owners: [], origins: [], asked: [] };
  if (completed.issues.length > 0) return { ...checked, refusal: incomplete(tool, completed) };
  const { caller: principal, lookups = policy.lookups, workingFolder, hasSession } = setting;
  let originsOf: OriginFinder = () => [];

  function requireUrl(url: RequestReads | undefined, value?: Json): void {
    const refusal = urlRefusal(tool, url, { args: checked.args, principal, value });
    if (refusal) throw new Refused(refusal);
  }

  let stopped: Promise<boolean> | undefined;
  async function find(name: string, value?: Json): Promise<Json> {
    const lookup = lookups.get(name);
    if (!lookup) throw new LookupFailure(`the lookup ${name} is not available`);
    requireUrl(lookup.url, value);
    stopped ??= setting.isStopped?.();
    // Heard only if the stop is lifted before the decision.
    if (stopped && (await stopped)) throw new LookupFailure("a stop was in force");
    return lookup.find({ value, args: checked.args, principal });
  }

  async function lookUp(lookup: string, value: Json): Promise<Json> {
    const known = checked.owners.find((answer) => answer.lookup === lookup && answer.value === value);
    if (known) return known.owner;
    if (checked.owners.length >= MOST_LOOKUPS)
      throw new Refused({ code: "guards.too_many_lookups", params: { most: MOST_LOOKUPS } });
    const owner = await find(lookup, value);
    checked.owners.push({ lookup, value, owner });
    return owner;
  }

  let scope: Scope | undefined;
  async function runStage(stage: BoundGuard["stage"]): Promise<void> {
    const faults: GuardFault[] = [];
    for (const guard of tool.guards) {
      if (guard.stage !== stage) continue;
      if (scope?.args !== checked.args) scope = scopeOf(tool, checked, setting);
      const input = {
        args: checked.args,
        principal,
        tool,
        ownFiles: policy.ownFiles,
        workingFolder,
        originsOf,
        hasSession,
        scope,
        lookUp,
      };
      checked.args = await runGuard(guard, input, checked, faults, inTurn);
    }
    const code = stage === "owner" ? "guards.not_owned" : "guards.refused";
    if (faults.length > 0) throw new Refused({ code, params: { tool: tool.name, faults } });
  }

  async function findFacts(): Promise<void> {
    async function findOne([fact, lookup]: [string, string]): Promise<[string, Json | undefined]> {
      try {
        return [fact, await find(lookup)];
      } catch (error) {
        if (!isForShadowRules(tool, fact)) throw error;
        return [fact, undefined];
      }
    }
    for (const [fact, value] of await Promise.all([...tool.facts].map(findOne)))
      if (value !== undefined) setOwn(checked.facts, fact, value);
    const fact = tool.requiredFacts.find((name) => checked.facts[name] === null);
    if (fact !== undefined) throw new Refused({ code: "fact.not_found", params: { tool: tool.name, fact } });
  }

  try {
    if (tool.guards.some(({ stage }) => stage === "source")) {
      originsOf = await setting.findOrigins();
      await runStage("source");
    }
    await runStage("text");
    requireUrl(tool.url);
    await runStage("owner");
    if (tool.facts.size > 0) await findFacts();
    await runStage("facts");
  } catch (error) {
    checked.refusal = refusalFor(error, tool);
  }
  return checked;
}

/** Adds what the guard objects to to `faults` or `asked`, and returns the arguments with the values that it checked. */
async function runGuard(
  guard: BoundGuard,
  input: GuardInput,
  { asked, origins }: CheckedArguments,
  faults: GuardFault[],
  inTurn: InTurn,
): Promise<JsonObject> {
  const { allowed } = guard;
  const changes: { place: Place; value: Json }[] = [];
  for (const path of guard.paths) {
    for (const { place, value, expected } of givenAt(input.args, path)) {
      if (faults.length >= MOST_FAULTS) break;
      if (expected) {
        faults.push({
          place,
          allowed,
          finding: { code: expected === "a list" ? "argument.not_list" : "argument.not_object" },
        });
        continue;
      }
      const verdict = await inTurn(() => guard.check(value, input, place));
      if (verdict.origins) origins.push({ place, origins: verdict.origins });
      const checked = verdict.value !== undefined && verdict.value !== value ? [{ place, value: verdict.value }] : [];
      if (verdict.ok) {
        changes.push(...checked);
        for (const [name, other] of Object.entries(verdict.others ?? {})) changes.push({ place: [name], value: other });
        continue;
      }
      const { finding, effect = guard.onViolation } = verdict;
      const mayAsk = effect === "ask" && !isWrongType(finding) && asked.length < MOST_FINDINGS;
      // A guard stops at its first finding, and "outside the folders" may hide that it is the gateway's own file.
      const ownFile = mayAsk && (await inTurn(() => guard.ownFileAt?.(value as string, [], input)));
      if (mayAsk && !ownFile) {
        asked.push({ type: guard.type, fault: { place, allowed, finding } });
        changes.push(...checked);
      } else faults.push({ place, allowed, finding: ownFile || finding });
    }
  }
  return changes.length === 0 ? input.args : inTurn(() => replaceAt(input.args, changes));
}

export function findingsIn(checked: CheckedArguments | undefined): GuardFault[] | undefined {
  return checked?.asked.length ? checked.asked.map(({ fault }) => fault) : undefined;
}

function incomplete({ name: tool }: ToolPolicy, { issues, guard }: Completed): Refusal {
  if (!guard) {
    const isNearMiss = issues.some((issue) => isSchemaIssue(issue) && issue.finding.code === "schema.unknown");
    const cause = `The policy names nearly the same argument. If they are two, list both under tools.${tool}.parameters.`;
    return { code: "arguments.invalid", params: { tool, issues }, cause: isNearMiss ? cause : undefined };
  }
  const { type, arg } = guard;
  const cause = formatProblem(guard.problem('Its argument was left out. If that is safe, give it "optional: true".'));
  return { code: "arguments.invalid", params: { tool, issues, neededBy: { type, arg } }, cause };
}

function refusalFor(error: unknown, { name: tool }: ToolPolicy): Refusal {
  if (error instanceof Refused) return error.refusal;
  if (error instanceof TooBusy) return { code: "guards.too_busy", params: error.limits };
  const code = error instanceof LookupFailure ? "lookup.failed" : "guards.failed";
  return { code, params: { tool }, cause: messageOf(error) };
}
