import { setTimeout as sleep } from "node:timers/promises";
import type { LiveTool } from "../../catalog/catalog.js";
import type { Allowed } from "../../decision/decide.js";
import { sentIn } from "../../guards/source/note.js";
import { isoTime, SECOND } from "../../model/duration.js";
import { messageOf } from "../../model/errors.js";
import { copyJson } from "../../model/faithful.js";
import type { JsonObject } from "../../model/json.js";
import { keepsOrigins } from "../../model/origin.js";
import type { Outcome, Substitution } from "../../model/outcome.js";
import { TOO_LARGE } from "../../model/result.js";
import type { ToolPolicy } from "../../policy/policy.js";
import { fingerprintsOf } from "../../privacy/fingerprints.js";
import { isOnePiece } from "../../privacy/rewrite.js";
import { whileRecording } from "../../runners/large-replies.js";
import type { Run, Runner, RunResult } from "../../runners/runner.js";
import { withTimeLimit } from "../../runners/time-limit.js";
import { CALLS, type Call, changed } from "../../state/calls/calls.js";
import { cancel, finish, save } from "../../state/calls/lifecycle.js";
import { unknownOutcome } from "../../state/calls/outcomes.js";
import { resumeAncestors } from "../../state/calls/parents.js";
import { type AcceptedResult, acceptResult } from "../../state/calls/results.js";
import { SECRETS, SENT } from "../../state/calls/values.js";
import { rowsToEnd } from "../../state/decision-state.js";
import type { EventOf } from "../../state/events/events.js";
import { record } from "../../state/events/record.js";
import { takePlaces } from "../../state/limits/places.js";
import { rowsOfOrigins } from "../../state/sessions/origins.js";
import { addLabels, IDLE_MS } from "../../state/sessions/sessions.js";
import type { Transaction } from "../../state/transaction.js";
import type { RowId } from "../../store/store.js";
import { conversationFor } from "../mcp-features/conversation.js";
import type { Core } from "../runtime/core.js";
import type { AdmittedRequest } from "./admit.js";
import { deliver } from "./deliver.js";
import type { Evaluation } from "./evaluate.js";
import { resultNoter } from "./origins.js";

/** Record, run, record. */

/** Lets a runner that timed out say so itself, before another process records `unknown` for it. */
const REPORTING_GRACE_MS = 250;
const LONGEST_RETRY_MS = 5 * SECOND;

/** A call whose start is on disk. Only `start` makes one, from a decision to run, and only this can be run. */
export interface Started {
  call: Call;
  tool: ToolPolicy;
  args: JsonObject;
  numberPlaces?: LiveTool["numberPlaces"];
  secrets: readonly string[];
  /** Present if its result's values are to be noted. */
  sent?: string;
  substitution?: Substitution;
  by: Runner | "caller";
  /** A person approved it. */
  approved: boolean;
  /** What recording its end will read. */
  reads: readonly RowId[];
}

export async function start(
  tx: Transaction,
  call: Call,
  { runner, sensitive, fingerprintKey, keys }: Evaluation,
  { inspection: { tool, live }, scope: { args }, asks, labels: borne, rules: { counts } }: Allowed,
  event: Omit<EventOf<"call.started">, "type" | "deadline">,
  substitution?: Substitution,
): Promise<Started> {
  const { db } = tx;
  const { runByCaller: byCaller, maskResult, labels } = tool;
  const by = byCaller ? "caller" : runner;
  if (!by) throw new Error(`${tool.name} has no runner`);
  const deadline = db.now + tool.timeoutMs + (byCaller ? 0 : REPORTING_GRACE_MS);
  const fallback = substitution?.fallback?.tool;
  const status = byCaller ? "AUTHORIZED" : "IN_PROGRESS";
  const rules = asks.map((ask) => ask.rule);
  record(tx, call, { type: "call.started", status, rules, deadline: isoTime(deadline), fallback, ...event }, sensitive);
  // What a sub-agent has read goes back to its root with its answer.
  await addLabels(tx, call, call.delegation ? [...borne, ...labels] : labels);
  if (call.delegation && call.held) await resumeAncestors(tx, call);

  const { texts } = sensitive;
  // Its result may be reported to another process.
  if (byCaller && texts.length > 0)
    db.putLarge(SECRETS, call.callId, { ...(await db.get(SECRETS, call.callId)), texts });
  const sent = tx.policy.trustedTools && keepsOrigins(call) ? sentIn(args) : undefined;
  const keepsSent = (byCaller && sent !== undefined) || undefined;
  if (keepsSent) db.putLarge(SENT, call.callId, { sent });
  const running = changed(call, {
    state: "running",
    deadline,
    places: await takePlaces(db, keys.limits, counts, [call.callId, deadline]),
    kept: call.kept || byCaller,
    holdsSession: call.holdsSession || tool.timeoutMs >= IDLE_MS,
    hasSecrets: texts.length > 0 || call.hasSecrets,
    fingerprints: texts.length > 0 ? fingerprintsOf(fingerprintKey(), call.callId, texts) : undefined,
    run: {
      startedAt: db.now,
      logSize: db.signed.size,
      byCaller,
      keepsSent,
      maskResult,
      fallback,
      labels: labels.length > 0 ? labels : undefined,
    },
  });
  const approved = event.approver !== undefined || (!event.byTimeout && Boolean(event.approvedBy?.length));
  const numberPlaces = live?.numberPlaces;
  const reads = rowsToEnd(running, keys);
  if (sent !== undefined) reads.push(...rowsOfOrigins(call.session));
  return { call: save(tx, running), tool, args, numberPlaces, secrets: texts, sent, substitution, by, approved, reads };
}

/** Runs the tool and records how it ended. The caller hears nothing until that is on disk. */
export async function run(
  core: Core,
  started: Started,
  { signal, attachments }: Pick<AdmittedRequest, "signal" | "attachments">,
  onEnded?: () => void,
): Promise<Outcome> {
  const { call, tool, args, secrets, sent, substitution, by } = started;
  const { callId, traceId, principal, sessionId } = call;
  if (by === "caller") {
    const approval = started.approved ? { approved: true as const } : undefined;
    return { status: "AUTHORIZED", callId, traceId, arguments: copyJson(args), ...approval, ...substitution };
  }
  const accept = (ran: RunResult): Promise<AcceptedResult> =>
    acceptResult(core.policy.masker, ran, {
      secrets,
      maskResult: tool.maskResult,
      rules: tool.result,
      note: resultNoter(core, call, sent),
    });

  async function end(ran?: RunResult): Promise<Outcome> {
    const accepted = ran && (await accept(ran));
    try {
      return await recordEnd(core, started, accepted, (tx, ended, fresh) =>
        deliver(tx, ended, { collects: !signal?.aborted, fresh, substitution }),
      );
    } catch (error) {
      core.logger.error({ callId, cause: messageOf(error) }, "A call's outcome could not be recorded");
      void recordUntilDone(core, started, accepted);
      return { ...unknownOutcome(call, "its outcome could not be recorded"), ...substitution };
    }
  }

  if (signal?.aborted) return end();
  const { onProgress } = attachments;
  const ran = await untilCutOff(core, by, {
    callId,
    traceId,
    principal,
    sessionId,
    // A report's words cannot be searched for hidden fields.
    onProgress:
      onProgress && tool.result?.hide.length ? ({ progress, total }) => onProgress({ progress, total }) : onProgress,
    traceHeaders: attachments.traceHeaders,
    // An edited call's arguments are also in its outcome, which the tool must not be able to change.
    arguments: substitution ? copyJson(args) : args,
    numberPlaces: started.numberPlaces?.(args),
    timeoutMs: tool.timeoutMs,
    timeLeft: () => timeLeft(core, callId),
    conversation: conversationFor(core, tool.upstream, call, attachments.conversation, secrets),
    // A held or keyed call's result can be collected later, so one caller's leaving does not stop it.
    signal: call.kept ? undefined : signal,
  });
  onEnded?.();
  if (ran.ended === "unknown")
    void ran.late?.then(async (truth) => recordUntilDone(core, started, await accept(truth)));
  const result = "result" in ran ? ran.result : undefined;
  const isSmall = result === undefined || result === TOO_LARGE || isOnePiece(result);
  return isSmall ? end(ran) : whileRecording(end(ran));
}

/** How long to wait before asking again, for a call whose timeout has passed. Only a held child can have won it more time. */
export function timeLeft(core: Core, callId: string): Promise<number> {
  async function look(): Promise<number> {
    const tables = await core.log.read();
    const call = await tables.get(CALLS, callId);
    if (call?.state !== "running" || !call.pause) return 0;
    const left = call.deadline - REPORTING_GRACE_MS - tables.now;
    // The pause may end at any moment, which brings the deadline forward.
    return Math.min(left, Math.max(SECOND, call.pause.leftMs - REPORTING_GRACE_MS));
  }
  return withTimeLimit(
    look().catch(() => 0),
    LONGEST_RETRY_MS,
    () => 0,
  );
}

function untilCutOff(core: Core, runner: Runner, request: Run): Promise<RunResult> {
  return new Promise((resolve) => {
    const settle = (result: RunResult): void => {
      forget();
      resolve(result);
    };
    const forget = core.runs.add(() =>
      settle({ ended: "unknown", because: "stopped", message: "the gateway stopped while it was running" }),
    );
    const broke = (error: unknown): void =>
      settle({ ended: "unknown", message: "its runner failed", cause: messageOf(error) });
    try {
      runner(request).then(settle, broke);
    } catch (error) {
      broke(error);
    }
  });
}

/** With no `accepted`, the caller left between the record and the run. `then` is told whether this result is what stands. */
function recordEnd<Result>(
  core: Core,
  { call: started, reads }: Started,
  accepted: AcceptedResult | undefined,
  then: (tx: Transaction, ended: Call, fresh: AcceptedResult | undefined) => Promise<Result>,
): Promise<Result> {
  const end = async (tx: Transaction): Promise<Result> => {
    // Deadlines are not applied first: the real result is recorded even if its deadline has passed.
    const call = await tx.db.get(CALLS, started.callId);
    // It has been erased meanwhile, and nothing more is kept of it.
    if (!call) return then(tx, { ...started, state: "unknown", kept: false }, accepted);
    if (!accepted) return then(tx, call.state === "running" ? await cancel(tx, call, "caller_left") : call, undefined);
    const ended = await finish(tx, call, accepted);
    return then(tx, ended, ended === call ? undefined : accepted);
  };
  return core.write(end, { owner: started.principal.agent, reads, owed: true });
}

/** Only the write is tried again, never the tool. */
async function recordUntilDone(core: Core, started: Started, accepted: AcceptedResult | undefined): Promise<void> {
  for (let pause = 50; ; pause = Math.min(2 * pause, LONGEST_RETRY_MS)) {
    try {
      return await recordEnd(core, started, accepted, async () => {});
    } catch {
      if (core.closing.aborted) return;
      await sleep(pause, undefined, { ref: false });
    }
  }
}
