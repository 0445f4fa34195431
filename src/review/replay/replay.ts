import type { Progress } from "../../audit/read/scan.js";
import { matchingRecords, periodOf } from "../../audit/read/search.js";
import { DAY } from "../../model/duration.js";
import type { AuditRecord } from "../../model/event.js";
import type { Json } from "../../model/json.js";
import { BASE_ENVIRONMENT, type Policy } from "../../policy/policy.js";
import { giveBack } from "../../state/limits/counters.js";
import { sessionKey } from "../../state/sessions/sessions.js";
import type { StoreReader } from "../../store/store.js";
import { demandsMore, differs, type ReplayedDecision, reasonOn, STRICTNESS, verdictOn } from "./decisions.js";
import { type Admitted, Judge, type Judgement, type Obstacle } from "./judge.js";
import { type ChangeKind, ChangeKinds } from "./kinds.js";
import { outlineOf } from "./outline.js";
import { hasResult, isAttempt } from "./records.js";
import { LABELS } from "./tables.js";

/** A call that cannot be judged is taken to go as it really did. */
const UNJUDGED: Admitted = { asks: [], reservations: [] };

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
  kinds: ChangeKind[];
  /** Calls that the candidate only observes, and would otherwise refuse or hold. In their kinds, `after` says which. */
  observed: number;
  observedKinds: ChangeKind[];
  changes: (Named & { arguments?: Json; before: ReplayedDecision; after: ReplayedDecision })[];
  obstacles: Partial<Record<Obstacle, number>>;
  unjudgedCalls: (Named & { obstacle: Obstacle })[];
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
  const [kinds, observedKinds] = [new ChangeKinds(), new ChangeKinds()];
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
