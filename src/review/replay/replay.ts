import type { Progress } from "../../audit/read/scan.js";
import { matchingRecords, periodOf } from "../../audit/read/search.js";
import type { Requirement } from "../../model/brief.js";
import { REPEAT } from "../../model/brief.js";
import { DAY } from "../../model/duration.js";
import type { AuditRecord } from "../../model/event.js";
import type { Finding, GuardFault } from "../../model/findings/refusals.js";
import type { Json } from "../../model/json.js";
import { BASE_ENVIRONMENT, type Policy } from "../../policy/policy.js";
import { giveBack } from "../../state/limits/counters.js";
import { sessionKey } from "../../state/sessions/sessions.js";
import type { StoreReader } from "../../store/store.js";
import {
  type Admitted,
  asking,
  Judge,
  type Judgement,
  LABELS,
  type Need,
  type Obstacle,
  observedOn,
  type ReplayedDecision,
} from "./judge.js";
import { type Kind, Kinds, type Reason, reasonToAsk, reasonToRefuse } from "./kinds.js";
import { outlineOf } from "./tables.js";

export type { Obstacle, ReplayedDecision };

/** A call that cannot be judged is taken to go as it really did. */
const UNJUDGED: Admitted = { asks: [], reservations: [] };
const STRICTNESS = { allow: 0, ask: 1, deny: 2 };

export interface ReplayOptions {
  since?: string | Date;
  until?: string | Date;
  /** These narrow what is reported. Every call still counts towards limits. */
  agent?: string;
  tenant?: string;
  tool?: string;
  /** How many calls to list of those that change, and of those that cannot be judged. */
  limit: number;
  onProgress?: Progress;
}

interface Named {
  callId?: string;
  time: string;
  agent?: string;
  tool: string;
}

export interface Replay {
  /** The environment that the candidate was loaded as, and those that the calls were made in. */
  candidateEnv: string;
  recordedEnvs: string[];
  calls: number;
  unchanged: number;
  changed: number;
  /** Of the changes. One that hands a decision to other people is both. */
  looser: number;
  stricter: number;
  unjudged: number;
  /** The changes by tool and reason, the most frequent first. */
  kinds: Kind[];
  /** Calls that the candidate only observes, and would otherwise refuse or hold. In their kinds, `after` says which. */
  observed: number;
  observedKinds: Kind[];
  changes: (Named & { arguments?: Json; before: ReplayedDecision; after: ReplayedDecision })[];
  obstacles: Partial<Record<Obstacle, number>>;
  unjudgedCalls: (Named & { obstacle: Obstacle })[];
}

/** What the policy of the day said. A standing approval answered an ask, and asking about a repeat was not its doing. */
function verdictOn(record: AuditRecord): ReplayedDecision {
  const { type, code, rules = [], payload } = record;
  if (observedOn(record)) return { decision: "allow", rules: [], observed: true };
  if (type === "call.refused") return { decision: "deny", code, rules: [...rules] };
  if (type === "call.started") return { decision: rules.length > 0 ? "ask" : "allow", rules: rules.toSorted() };
  return asking(((payload?.requirements ?? []) as unknown as Requirement[]).filter(({ rule }) => rule !== REPEAT));
}

/** Release 1 recorded a refusal's message, and no finding. */
function reasonOn({ type, code, rules = [], payload = {} }: AuditRecord): Reason {
  const { finding, requirements, message } = payload;
  if (finding) return reasonToRefuse(finding as Finding);
  if (type === "call.refused") return { code: String(code), text: String(message ?? code) };
  if (requirements)
    return reasonToAsk(requirements as unknown as Requirement[], payload.findings as GuardFault[] | undefined);
  return { code: "rules.asked", text: `a standing approval answered ${rules.join(", ")}` };
}

/** A call that is refused either way has not changed. One that asks has, if other rules or other people are involved. */
function differs(before: ReplayedDecision, after: ReplayedDecision): boolean {
  if (before.decision !== after.decision) return true;
  const asked = ({ rules, needs }: ReplayedDecision): string => JSON.stringify([rules, before.needs && needs]);
  return before.decision === "ask" && asked(before) !== asked(after);
}

/** Whoever meets `one` has met `other` too. An empty list is the default approvers, who are in no named group. */
function implies(one: Need, other: Need): boolean {
  const isWithin =
    one.approvers.length === 0
      ? other.approvers.length === 0
      : one.approvers.every((name) => other.approvers.includes(name));
  return isWithin && one.quorum >= other.quorum;
}

/** Whether `one` demands something that `other` does not. Under a standing approval, only the rules are on record. */
function demandsMore(one: ReplayedDecision, other: ReplayedDecision): boolean {
  if (one.decision !== other.decision) return STRICTNESS[one.decision] > STRICTNESS[other.decision];
  const { needs } = other;
  if (!one.needs || !needs) return one.rules.some((rule) => !other.rules.includes(rule));
  return one.needs.some((need) => !needs.some((met) => implies(met, need)));
}

/** A refused attempt to resume or complete a call is recorded like a call, under a name in brackets. */
function isAttempt({ type, payload }: AuditRecord): boolean {
  const isFirst = type === "call.refused" || type === "call.started" || type === "approval.requested";
  return isFirst && !payload?.recheck && !/^\((resume|complete)\)$/.test(String(payload?.claimedTool));
}

function hasResult({ status, code }: AuditRecord): boolean {
  return status === "SUCCESS" || code === "TOOL_FAILED" || code === "OUTCOME_UNKNOWN";
}

/** Runs recorded calls against a candidate policy. It reaches no tool, upstream or lookup, and writes nothing. */
export async function replay(store: StoreReader, candidate: Policy, options: ReplayOptions): Promise<Replay> {
  const { until, limit, onProgress } = options;
  const since = periodOf(options).since ?? Number.NEGATIVE_INFINITY;
  const judge = new Judge(candidate);
  const envOf = new Map<string | undefined, string>();
  for await (const records of matchingRecords(store, { type: "policy.loaded" })) {
    for (const { policy, payload } of records) {
      judge.outlines.set(policy, outlineOf(payload?.document));
      envOf.set(policy, String(payload?.env ?? BASE_ENVIRONMENT));
    }
  }

  const result: Replay = {
    candidateEnv: candidate.env ?? BASE_ENVIRONMENT,
    recordedEnvs: [],
    calls: 0,
    unchanged: 0,
    changed: 0,
    looser: 0,
    stricter: 0,
    unjudged: 0,
    kinds: [],
    observed: 0,
    observedKinds: [],
    changes: [],
    obstacles: {},
    unjudgedCalls: [],
  };
  const [kinds, observedKinds] = [new Kinds(), new Kinds()];
  /** Calls that have not ended. Undefined for one that the candidate refuses. */
  const open = new Map<string | undefined, Admitted | undefined>();
  const isHeld = (callId: string | undefined): boolean => Boolean(open.get(callId)?.asks.length);

  /** Judges a new call, an edit or a held call's start, and keeps the candidate's books. */
  async function account(record: AuditRecord): Promise<Judgement> {
    const { type, callId } = record;
    const earlier = open.get(callId);
    const judgement = await judge.judge(record, earlier);
    const admitted = "verdict" in judgement ? judgement.admitted : (earlier ?? UNJUDGED);
    if (type !== "call.refused") open.set(callId, admitted ?? earlier);
    const did = type === "call.started";
    if (did) await judge.noteStart(record, admitted);
    const runsAtOnce = admitted !== UNJUDGED && admitted?.asks.length === 0;
    await judge.noteRun(record, { did, would: runsAtOnce || (did && admitted !== undefined) });
    return judgement;
  }

  /** A call that really was held starts. */
  async function resume(record: AuditRecord): Promise<unknown> {
    if (isHeld(record.callId)) return account(record);
    const admitted = open.get(record.callId);
    await judge.noteStart(record, admitted);
    return judge.noteRun(record, { did: true, would: admitted !== undefined });
  }

  async function hear(record: AuditRecord): Promise<void> {
    const { callId, time, agent, tenant, payload } = record;
    const judgement = await account(record);
    const tool = record.tool ?? String(payload?.claimedTool ?? "(unknown)");
    const isWanted = [
      [options.agent, agent],
      [options.tenant, tenant],
      [options.tool, tool],
    ].every(([wanted, value]) => wanted === undefined || wanted === value);
    if (!isWanted || judge.tables.now < since) return;
    result.calls++;
    const env = envOf.get(record.policy);
    if (env !== undefined && !result.recordedEnvs.includes(env)) result.recordedEnvs.push(env);
    if ("obstacle" in judgement) {
      const { obstacle } = judgement;
      result.obstacles[obstacle] = (result.obstacles[obstacle] ?? 0) + 1;
      if (result.unjudged++ < limit) result.unjudgedCalls.push({ callId, time, agent, tool, obstacle });
      return;
    }
    const [before, after] = [verdictOn(record), judgement.verdict];
    const example = { callId, args: payload?.arguments };
    if (judgement.waived) {
      result.observed++;
      observedKinds.add({ tool, before, after: judgement.waived.verdict }, judgement.waived.reason, example);
    }
    if (!differs(before, after)) {
      result.unchanged++;
      return;
    }
    if (demandsMore(before, after)) result.looser++;
    if (demandsMore(after, before)) result.stricter++;
    const why = STRICTNESS[before.decision] > STRICTNESS[after.decision] ? reasonOn(record) : judgement.reason;
    kinds.add({ tool, before, after }, why, example);
    if (result.changed++ < limit)
      result.changes.push({ callId, time, agent, tool, arguments: payload?.arguments, before, after });
  }

  // From earlier, so that limits and labels stand at the start as they would have, and calls held then are known.
  const lead = Math.max(DAY, ...candidate.rules.map(({ over }) => over?.windowMs ?? 0));
  const from = Number.isFinite(since) ? new Date(since - lead) : undefined;
  for await (const records of matchingRecords(store, { since: from, until }, { onProgress })) {
    for (const record of records) {
      const { type, callId, code, agent = "", tenant, payload } = record;
      judge.tables.now = Date.parse(record.time);
      if (type === "call.finished") await judge.noteEnd(record, open.get(callId));
      if (type === "grant.created" || type === "grant.ended") {
        await judge.noteGrant(record);
      } else if (type === "session.ended" && payload?.reason !== "idle") {
        const principal = { agent, tenant, user: payload?.user as string | undefined };
        judge.tables.delete(LABELS, sessionKey(principal, payload?.sessionId as string | undefined));
      } else if (type === "call.joined") {
        if (hasResult(record)) await judge.noteRun(record, { did: true, would: true });
      } else if (!open.has(callId)) {
        if (isAttempt(record)) await hear(record);
      } else if (type === "approval.edited") {
        if (isHeld(callId)) await hear(record);
      } else if (type === "call.started") {
        await resume(record);
      } else if (type === "call.finished" && code !== "TOOL_UNAVAILABLE") {
        open.delete(callId);
      } else if (code !== undefined && (type !== "call.refused" || payload?.final)) {
        // What the candidate would have run at once is spent, whatever became of the request.
        if (isHeld(callId) || type === "call.finished")
          await giveBack(judge.tables, open.get(callId)?.reservations ?? []);
        open.delete(callId);
      }
    }
  }
  return { ...result, kinds: kinds.list(), observedKinds: observedKinds.list() };
}
