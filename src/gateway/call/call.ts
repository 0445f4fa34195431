import { randomUUID } from "node:crypto";
import type { Allowed, Decision } from "../../decision/decide.js";
import type { CallRequest } from "../../model/call.js";
import { type ErrorCode, errorCodeIn, type Outcome } from "../../model/outcome.js";
import { errorCodeOf, type Refusal } from "../../model/refusal.js";
import { present, sendCards } from "../../state/approvals/approval.js";
import { idsOfAttempt } from "../../state/calls/attempts.js";
import { type Call, type HeldCall, isHeld, isOpen, REPEATS } from "../../state/calls/calls.js";
import { pauseAncestors, pauseLaterParent } from "../../state/calls/parents.js";
import { RECENT, recentKey } from "../../state/calls/recent.js";
import { spend } from "../../state/decision-state.js";
import type { Grounds } from "../../state/events/events.js";
import { record } from "../../state/events/record.js";
import { BREAKERS, countFailure, resetBreaker } from "../../state/limits/breaker.js";
import { changeUsage } from "../../state/limits/usage.js";
import { rowsOfOrigins, saveOrigin } from "../../state/sessions/origins.js";
import type { Transaction } from "../../state/transaction.js";
import { recentImpactOf, viewsOf } from "../approval/approver-view.js";
import type { Attachments } from "../door.js";
import type { Core } from "../runtime/core.js";
import { type AdmittedRequest, admit, contextBytes } from "./admit.js";
import { joinTask } from "./delegate.js";
import { deliver } from "./deliver.js";
import { decideNow, type Evaluation, evaluate } from "./evaluate.js";
import { observe } from "./observe.js";
import { originsOfPrompts } from "./origins.js";
import { groundsOf, outOfReach, refuse, refuseUnresolved, unrecorded } from "./refusals.js";
import { findEarlier, ignoredIn, pastCallOf, priorOf, type RepeatId, repeatIdOf, rowsToDecide } from "./repeats.js";
import { run, type Started, start } from "./run.js";
import { waitAndRun } from "./wait-and-run.js";

/**
 * The way of a call:
 *
 *     admit ─► inspect ─► join or decide ─► record ─► run ─► record ─► deliver
 *                 ▲             │
 *                 └─ recheck ◄─ hold
 */

const TRIPS_BREAKER: ReadonlySet<ErrorCode> = new Set([
  "INVALID_PARAMETERS",
  "INPUT_TOO_LARGE",
  "GUARD_VIOLATION",
  "TENANT_VIOLATION",
]);

type Next = { outcome: Outcome } | { started: Started } | { open: Call };

export function call(core: Core, given: CallRequest, attachments: Attachments): Promise<Outcome> {
  const request = admit(given, attachments);
  return observe(core, request, request.tool, async () => {
    let next: Next;
    const place = core.running.placeFor(request.principal?.agent ?? "", request.bytes ?? 0);
    try {
      if (core.closing.aborted) throw new Error("The gateway is closing.");
      if (request.parentCallId ?? attachments.inferredParent) await joinTask(core, request);
      next = await evaluate(core, request, request.attachments, (evaluation) => {
        evaluation.sensitive = core.policy.masker.maskAhead(request.args, evaluation.sensitive);
        const repeat = repeatIdOf(evaluation, request);
        const reads = rowsToDecide(evaluation.keys, repeat);
        const { caller } = evaluation.inspection;
        const { sessionId, traceId, refusal } = request;
        const asker = caller && !refusal && { principal: caller, sessionId, traceId };
        const prompts = asker ? originsOfPrompts(core, asker, request) : [];
        if (prompts.length > 0) reads.push(...rowsOfOrigins(evaluation.keys.session));
        // Read only if it is held or refused, but then under the lock.
        if (evaluation.keys.recent) reads.push({ table: RECENT.name, key: evaluation.keys.recent });
        const decide = async (tx: Transaction): Promise<Next> => {
          if (asker) for (const prompt of prompts) await saveOrigin(tx, asker, prompt);
          const decided = await joinOrDecide(tx, request, evaluation, repeat);
          if ("started" in decided && decided.started.by !== "caller") place.take();
          return decided;
        };
        return core.write(decide, { owner: request.principal?.agent, reads });
      });
    } catch (error) {
      place.leave();
      // With a key, this may be the repeat of a call that has run.
      return (request.idempotencyKey === undefined ? unrecorded : outOfReach)(core, request, error);
    }
    if ("outcome" in next) return next.outcome;
    if ("started" in next) return run(core, next.started, request, place.leave).finally(place.leave);
    // The store has them now, and the wait may be long.
    Object.assign(request, { args: {}, agentSupplied: {}, usersWords: undefined });
    return waitAndRun(core, next.open, request);
  });
}

async function joinOrDecide(
  tx: Transaction,
  request: AdmittedRequest,
  evaluation: Evaluation,
  repeat: RepeatId | undefined,
): Promise<Next> {
  const { db } = tx;
  const { inspection, keys, sensitive } = evaluation;
  if (!inspection.tool) return { outcome: await refuseUnresolved(tx, request, inspection.refusal, sensitive) };

  // A repeat is answered before the checks are heard: its own first run may be why they would now fail.
  const earlier = await findEarlier(tx, repeat, inspection);
  if (earlier.joins) return join(tx, request, evaluation, earlier.joins);

  const decision = await decideNow(tx, evaluation, priorOf(earlier));
  const { callId, traceId, sessionId, delegation, idempotencyKey, agentSupplied } = request;
  const impact = recentImpactOf(inspection, decision, sensitive);
  const subject = {
    callId,
    traceId,
    principal: inspection.caller,
    sessionId,
    delegation,
    tool: inspection.tool.name,
    impact,
  };
  const grounds = Object.assign(groundsOf(inspection, decision), agentSupplied, { idempotencyKey });
  const refused = async (refusal: Refusal): Promise<Next> => {
    const outcome = await refuse(tx, subject, { ...grounds, refusal: earlier.refusal ?? refusal }, sensitive);
    await updateBreaker(tx, keys.breaker, decision, subject);
    return { outcome };
  };
  if (decision.effect === "refuse") return refused(decision.refusal);
  if (earlier.refusal || request.signal?.aborted)
    return refused({ code: "call.cancelled", params: { tool: subject.tool, because: "caller_left" } });
  await updateBreaker(tx, keys.breaker, decision, subject);

  const holds = decision.effect === "hold";
  const repeatable = holds || repeat?.keyed ? repeat : undefined;
  if (repeatable) db.put(REPEATS, repeatable.key, { callId, fingerprint: repeatable.fingerprint });
  const { reservations, grantId } = await spend(tx, keys, decision);
  const heldBytes = holds || inspection.tool.runByCaller ? (request.bytes ?? 0) : undefined;
  if (heldBytes !== undefined) await changeUsage(db, inspection.caller.agent, 1, heldBytes);
  const opened: Call = {
    reservations,
    grantId,
    heldBytes,
    session: keys.session,
    state: "pending",
    requestedAt: db.now,
    deadline: db.now,
    kept: repeatable !== undefined,
    holdsSession: holds,
    repeatKey: repeatable?.key,
    ...subject,
  };
  if (holds) return { open: await hold(tx, opened, { request, evaluation, decision, grounds }, earlier.justEnded) };
  const approver = decision.standingApproval?.voter.id;
  return { started: await start(tx, opened, evaluation, decision, { approver, ...grounds }) };
}

async function join(
  tx: Transaction,
  request: AdmittedRequest,
  { inspection, sensitive }: Evaluation,
  earlier: Call,
): Promise<Next> {
  const outcome = await deliver(tx, earlier, { collects: !request.signal?.aborted });
  const ignored = ignoredIn(inspection, request.args);
  const bytes = contextBytes(request) + Buffer.byteLength(JSON.stringify(ignored) ?? "");
  const { callId, attemptAt } = await idsOfAttempt(tx, earlier.callId, bytes);
  // Under the repeat's own trace if it has one, so that each trace shows all that was attempted in it.
  const subject = {
    ...earlier,
    callId,
    delegation: request.delegation,
    traceId: request.hasOwnTrace ? request.traceId : earlier.traceId,
  };
  const event = { status: outcome.status, code: errorCodeIn(outcome), attemptAt, ...request.agentSupplied };
  record(tx, subject, { type: "call.joined", arguments: ignored, ...event }, sensitive);
  if (!isOpen(earlier)) return { outcome };
  if (request.delegation && isHeld(earlier)) await pauseLaterParent(tx, earlier, request.delegation.parentCallId);
  return { open: earlier };
}

/** Counts a failed check towards the circuit breaker. A call that gets as far as the rules ends the run of failures. */
async function updateBreaker(
  tx: Transaction,
  key: string | undefined,
  decision: Decision,
  subject: Parameters<typeof countFailure>[3],
): Promise<void> {
  if (key === undefined) return;
  const breaker = await tx.db.get(BREAKERS, key);
  if (decision.effect === "refuse" && TRIPS_BREAKER.has(errorCodeOf(decision.refusal)))
    countFailure(tx, key, breaker, subject);
  else if (breaker && decision.rules) resetBreaker(tx, key, breaker);
}

interface Holding {
  request: AdmittedRequest;
  evaluation: Evaluation;
  decision: Allowed;
  grounds: Grounds;
}

async function hold(tx: Transaction, opened: Call, holding: Holding, justEnded: HeldCall | undefined): Promise<Call> {
  const { request, evaluation, decision, grounds } = holding;
  const { asks } = decision;
  const { wrapped, workingFolder } = request.attachments;
  const views = viewsOf(decision, evaluation.sensitive, opened.requestedAt, {
    agentSupplied: request.agentSupplied,
    workingFolder,
    wrapped: wrapped && { description: wrapped.description, inputSchema: wrapped.inputSchema },
  });
  const held = {
    salt: randomUUID(),
    revision: 0,
    asks,
    votes: [],
    expiresAt: tx.db.now + Math.min(...asks.map((ask) => ask.timeoutMs)),
    recentCalls: (await tx.db.get(RECENT, recentKey(opened.principal, opened.tool)))?.calls ?? [],
    pausedRun: request.attachments.pause === "begins" || undefined,
    hasUsersWords: request.usersWords !== undefined || undefined,
    earlierRun: justEnded && pastCallOf(justEnded),
  };
  const pending = present(tx, { ...opened, held }, views, { type: "approval.requested", ...grounds });
  sendCards(tx, pending, views);
  await pauseAncestors(tx, pending, true);
  return pending;
}
