import type { Completed } from "../catalog/absent-arguments.js";
import type { LiveTool, Resolution } from "../catalog/catalog.js";
import { TooBusy } from "../guards/threads/pool.js";
import type { Delegation } from "../model/delegation.js";
import { messageOf } from "../model/errors.js";
import type { JsonObject } from "../model/json.js";
import { keepsOrigins } from "../model/origin.js";
import type { Caller, Principal } from "../model/principal.js";
import type { Refusal } from "../model/refusal.js";
import type { Scope } from "../policy/expression/expression.js";
import type { NamedLookup, OriginFinder, Policy, ToolPolicy } from "../policy/policy.js";
import { LOOKUP_TIMEOUT_MS } from "../runners/lookup.js";
import { withTimeLimit } from "../runners/time-limit.js";
import { delegationRefusal, identify, isGrantable, isObserved, isOpenTo, notPermitted, unknownTool } from "./access.js";
import { type Grant, type GrantClaim, grantFor, type Target } from "./allowances.js";
import { type CheckedArguments, checkArguments, scopeOf, tooManyValues } from "./arguments.js";
import { type InTurn, shareOfLoop } from "./loop-share.js";
import { barrierTo } from "./observing.js";
import { type Answers, answerAhead } from "./rules.js";

/** The evaluator's first phase: access, schema and guards. It may wait for servers and lookups, so it holds no lock. */

export interface Request extends GrantClaim {
  principal?: Principal;
  tool: string;
  args: JsonObject;
  sessionId?: string;
  delegation?: Delegation;
  /** Its prompt, if the user is known to have written that. */
  usersWords?: string;
  /** The user's other turns, which may have caused no call. */
  userTurns?: readonly string[];
  /** The size of its arguments and context. */
  bytes?: number;
  /** The request as a whole cannot be used. */
  refusal?: Refusal;
  /** The arguments cannot be used, and `args` only describes them. Said after access is checked. */
  argumentsRefusal?: Refusal;
}

/** All that differs between a real call, an edit, a policy test and a replay. */
interface Sources {
  schemaOf(tool: ToolPolicy): Promise<Resolution> | Resolution;
  /** Asked only where a grant or a guard needs it. */
  sessionOf(caller: Caller): Promise<{ labels: readonly string[]; grants: readonly Grant[] }>;
  /** Asked only for a tool with a `source` guard. */
  originsFor(caller: Caller): Promise<OriginFinder>;
  now: number;
  /** In place of the policy's own. */
  lookupsFor?(tool: ToolPolicy): ReadonlyMap<string, NamedLookup>;
  /** Keeps a stopped agent from reaching the systems behind lookups. The stop itself is `decide`'s to apply. */
  isStopped?(caller: Caller): Promise<boolean>;
  /** Whether this process could run the tool. Left out where nothing will run. */
  canRun?(tool: ToolPolicy): boolean;
  /** Judges the call as if nothing were only observed. */
  enforces?: boolean;
  /** The caller cannot run tools itself, so `run: caller` tools do not exist for it. */
  hidesCallerTools?: boolean;
  /** Where a coding agent's own tool looks when it is given no path. */
  workingFolder?: string;
}

/** A request that cannot be used, or whose agent or tool the policy does not know. */
interface Unresolved {
  policy: Policy;
  request: Request;
  caller?: Caller;
  tool?: undefined;
  refusal: Refusal;
}

export interface Resolved extends Target {
  request: Request;
  needsGrant: boolean;
  canRun: boolean;
  /** Under `mode: observe`. */
  isObserved: boolean;
  /** For an observed call: why it cannot run all the same. */
  barrier?: Refusal;
  workingFolder?: string;
  /** The session's labels, where a guard read them. */
  labelsRead?: readonly string[];
  live?: LiveTool;
  /** Present once the arguments fit the schema. */
  checked?: CheckedArguments;
  answers?: Answers;
  refusal?: Refusal;
}

export type Inspection = Unresolved | Resolved;

export function sessionScope(
  { policy, caller, request }: Pick<Resolved, "policy" | "caller" | "request">,
  labels: readonly string[],
): Scope["session"] {
  return { id: request.sessionId, type: policy.agents.get(caller.agent)?.sessionType ?? "automated", labels };
}

/** The arguments with their defaults, if they fit the schema. */
async function checkSchema(
  { request: { args }, tool: { name: tool }, caller: { agent }, workingFolder }: Resolved,
  { validate, refine, complete }: LiveTool,
  inTurn: InTurn,
): Promise<Completed | Refusal> {
  try {
    let issues = await inTurn(() => validate(args, agent));
    if (issues.length === 0 && refine) {
      issues = await inTurn(() =>
        withTimeLimit(refine(structuredClone(args)), LOOKUP_TIMEOUT_MS, () => {
          throw new Error("the schema's own check gave no answer in time");
        }),
      );
    }
    if (issues.length > 0) return { code: "arguments.invalid", params: { tool, issues } };
    return await inTurn(() => complete(args, agent, workingFolder));
  } catch (error) {
    if (error instanceof TooBusy) return { code: "guards.too_busy", params: error.limits };
    return { code: "schema.failed", params: { tool }, cause: messageOf(error) };
  }
}

export async function inspect(policy: Policy, request: Request, sources: Sources): Promise<Inspection> {
  const identity = identify(policy, request.principal ?? { agent: "" });
  if ("refusal" in identity) return { policy, request, refusal: request.refusal ?? identity.refusal };
  const { caller } = identity;
  const tool = policy.tools.get(request.tool);
  if (request.refusal || !tool || (tool.runByCaller && sources.hidesCallerTools))
    return { policy, request, caller, refusal: request.refusal ?? unknownTool(policy, caller, request.tool) };

  const undelegated = request.delegation && delegationRefusal(policy, request.delegation);
  if (undelegated) return { policy, request, caller, refusal: undelegated };

  const needsGrant = !isOpenTo(policy, caller, tool);
  const canRun = sources.canRun?.(tool) ?? true;
  const inspection: Resolved = {
    policy,
    request,
    caller,
    tool,
    needsGrant,
    canRun,
    isObserved: !sources.enforces && isObserved(policy, tool, caller.agent),
    workingFolder: sources.workingFolder,
  };
  const refused = (refusal: Refusal | undefined): Resolved => Object.assign(inspection, { refusal });

  // A caller without access must not be able to start a server or ask a lookup.
  const readsLabels = tool.guards.some((guard) => guard.readsSession);
  const needsSession = needsGrant ? isGrantable(policy, caller, tool.name) : readsLabels;
  const { labels = [], grants = [] } = needsSession ? await sources.sessionOf(caller) : {};
  if (needsGrant && !grantFor(inspection, grants, request)) return refused(notPermitted(policy, caller, tool.name));
  // Until the arguments have been looked at, nothing says that they can run as they were sent.
  const barred = (refusal: Refusal | undefined): Resolved => Object.assign(refused(refusal), { barrier: refusal });
  if (request.argumentsRefusal) return barred(request.argumentsRefusal);

  const { live, refusal: unusable } = await sources.schemaOf(tool);
  if (!live) return barred(unusable);
  inspection.live = live;
  const inTurn = shareOfLoop(caller.agent);
  const tooMany = tooManyValues(tool, request.args);
  if (tooMany) return barred(tooMany);
  if (inspection.isObserved) inspection.barrier = await barrierTo(inspection, inTurn);
  const completed = await checkSchema(inspection, live, inTurn);
  if ("code" in completed) return refused(completed);

  if (readsLabels) inspection.labelsRead = labels;
  const session = sessionScope(inspection, labels);
  const setting = {
    caller,
    chain: request.delegation?.chain,
    session,
    now: sources.now,
    findOrigins: () => sources.originsFor(caller),
    hasSession: keepsOrigins({ principal: caller, sessionId: request.sessionId, delegation: request.delegation }),
    workingFolder: sources.workingFolder,
    lookups: sources.lookupsFor?.(tool),
    isStopped: () => sources.isStopped?.(caller),
  };
  const checked = await checkArguments(policy, tool, completed, setting, inTurn);
  inspection.checked = checked;
  if (!checked.refusal && tool.rules.length > 0)
    inspection.answers = await answerAhead(tool, scopeOf(tool, checked, setting), inTurn);
  return refused(checked.refusal);
}
