import type { WriteOptions } from "../../audit/write/log.js";
import type { Allowed, Decision } from "../../decision/decide.js";
import { withProgress } from "../../decision/escalation.js";
import { hasSeenFindings } from "../../decision/findings.js";
import type { Request } from "../../decision/inspect.js";
import type { Prior } from "../../decision/requirements.js";
import { validVoters } from "../../decision/votes.js";
import type { ErrorCode, Failure } from "../../model/outcome.js";
import { errorCodeOf, type Refusal } from "../../model/refusal.js";
import { joinSensitive, type Sensitive } from "../../privacy/mask.js";
import { present, sendCards } from "../../state/approvals/approval.js";
import { digestOf } from "../../state/approvals/brief.js";
import { type Evidence, evidenceIn } from "../../state/approvals/evidence.js";
import { idsOfAttempt } from "../../state/calls/attempts.js";
import { CALLS, type HeldCall, isHeld } from "../../state/calls/calls.js";
import { abandon, applyDeadlines, timedOut } from "../../state/calls/deadlines.js";
import { endWithoutRun, flagForReview, save } from "../../state/calls/lifecycle.js";
import { pauseAncestors } from "../../state/calls/parents.js";
import type { ApproverView, Views } from "../../state/calls/values.js";
import { rowsOf, spend } from "../../state/decision-state.js";
import type { Grounds } from "../../state/events/events.js";
import type { Transaction } from "../../state/transaction.js";
import { viewsOf } from "../approval/approver-view.js";
import type { Attachments } from "../door.js";
import type { Core } from "../runtime/core.js";
import type { ReadViews } from "../runtime/large-values.js";
import type { AdmittedRequest } from "./admit.js";
import { decideNow, type Evaluation, evaluate } from "./evaluate.js";
import { groundsOf, refuse } from "./refusals.js";
import { type Started, start } from "./run.js";

/** The second look at an approved call, just before it runs: the current policy, fresh facts, and the log's own word. */

/** Undefined when the call has moved on, and must be looked at afresh. */
type Rechecked = { started: Started } | { outcome: Failure } | undefined;

/** The call keeps its approval through these, and can be resumed again. */
const PASSING_TROUBLE: ReadonlySet<ErrorCode> = new Set(["TOOL_UNAVAILABLE", "LOOKUP_FAILED"]);

export function requestOf(call: HeldCall, view: ApproverView): Request {
  const { principal, tool, sessionId, delegation, grantId, heldBytes } = call;
  const usersWords = call.held.hasUsersWords && view.agentSupplied.prompt;
  return {
    usersWords,
    principal,
    tool,
    args: view.given ?? view.arguments,
    sessionId,
    delegation,
    grantId,
    bytes: heldBytes,
  };
}

/** The call as it is now, if it is still the one that was read, and still approved. */
async function stillApproved(tx: Transaction, { callId, held }: HeldCall): Promise<HeldCall | undefined> {
  const call = await applyDeadlines(tx, callId);
  const isSame = isHeld(call) && call.held.digest === held.digest && call.held.timedOut === held.timedOut;
  return isSame && call.state === "approved" ? call : undefined;
}

/** Applies the step that needs the lock. `explain` only rehearses it. */
type Commit<Result> = (step: (tx: Transaction) => Promise<Rechecked>, options: WriteOptions) => Promise<Result>;
type Resumer = Pick<AdmittedRequest, "attachments" | "signal">;

/** Many may be waiting for one call. They look one at a time, and those after the first find that it has started. */
export function recheck<Result>(
  core: Core,
  approved: HeldCall,
  waiter: Resumer,
  commit: Commit<Result>,
): Promise<Result> {
  return core.largeValues.loading(approved.principal.agent, approved, (read) =>
    lookAgain(core, approved, waiter, commit, read),
  );
}

async function lookAgain<Result>(
  core: Core,
  approved: HeldCall,
  waiter: Resumer,
  commit: Commit<Result>,
  read: ReadViews,
): Promise<Result> {
  const owner = approved.principal.agent;
  const tables = await core.log.read();
  if ((await tables.get(CALLS, approved.callId))?.state !== "approved") return commit(async () => undefined, { owner });
  const views = await read(tables);
  if (!views) {
    return commit(
      async (tx) => {
        const call = await stillApproved(tx, approved);
        return call && disprove(tx, call);
      },
      { owner },
    );
  }
  // A framework may keep its user's no to itself, so silence is not enough.
  if (approved.held.timedOut && approved.held.pausedRun && waiter.attachments.pause !== "answered_yes") {
    return commit(
      async (tx) => {
        const call = await stillApproved(tx, approved);
        return call && abandon(tx, call).then(() => undefined);
      },
      { owner },
    );
  }
  const digest = digestOf(approved, views.plain);
  const { wrapped = views.plain.wrapped, workingFolder = views.plain.workingFolder } = waiter.attachments;
  // The same command in another folder is not what was approved.
  const shown = { ...views.plain, workingFolder: views.plain.workingFolder && workingFolder };
  let request = requestOf(approved, views.plain);
  let attachments: Attachments = { ...waiter.attachments, wrapped, workingFolder };
  if (approved.held.timedOut === "fallback") {
    const tool = core.policy.tools.get(approved.tool)?.fallback ?? "";
    request = { ...request, tool, grantId: undefined };
    attachments = { ...waiter.attachments, wrapped: waiter.attachments.wrappedFallback?.(tool) };
  }

  return evaluate(core, request, attachments, (inspected) => {
    const evaluation = { ...inspected, sensitive: joinSensitive(views.sensitive, inspected.sensitive) };
    const reads = [{ table: CALLS.name, key: approved.callId }, ...rowsOf(evaluation.keys)];
    const decideAgain = async (tx: Transaction): Promise<Rechecked> => {
      const call = waiter.signal?.aborted ? undefined : await stillApproved(tx, approved);
      if (!call) return undefined;
      // A row that says `approved` proves nothing.
      const evidence = evidenceIn(await tx.db.history(call.callId));
      const { isSpent, presented, approval, voters } = evidence;
      if (isSpent || presented?.digest !== digest) return disprove(tx, call);
      if (!approval) return restoreToPending(tx, call, evidence);
      if (approval.timedOut !== call.held.timedOut) return disprove(tx, call);
      if (approval.collectBy <= tx.db.now) return abandon(tx, call).then(() => undefined);

      const { timedOut } = call.held;
      const asks = call.held.asks.map((ask) =>
        withProgress(ask, ask.progress && { ...ask.progress, reachedMs: evidence.escalated.get(ask.rule) ?? 0 }),
      );
      const prior: Prior =
        timedOut === "fallback"
          ? { is: "fallback", of: call.tool }
          : { is: "recheck", asks, voters, byTimeout: timedOut === "approve" };
      const decision = await decideNow(tx, evaluation, prior, call.reservations);
      return act(tx, call, { evaluation, decision, shown, evidence });
    };
    return commit(decideAgain, { owner, reads });
  });
}

function unproven(tx: Transaction, { callId, tool }: HeldCall): Refusal {
  tx.db.afterCommit(() => tx.logger.error({ callId }, "A held call disagrees with the audit log"));
  return { code: "approval.unproven", params: { tool } };
}

async function disprove(tx: Transaction, call: HeldCall): Promise<undefined> {
  await endWithoutRun(tx, call, "refused", { type: "call.refused", refusal: unproven(tx, call), final: true });
  return undefined;
}

/** The request is genuine and only its approval is not, so it goes back to waiting, with the votes that are on record. */
async function restoreToPending(tx: Transaction, call: HeldCall, { presented, voters }: Evidence): Promise<undefined> {
  await refuse(tx, call, { refusal: unproven(tx, call) });
  const expiresAt = presented?.expiresAt ?? tx.db.now;
  const votes = call.held.votes.filter(({ voter }) => voters.some(({ id }) => id === voter.id));
  const held = { ...call.held, digest: presented?.digest ?? "", expiresAt, votes, timedOut: undefined };
  save(tx, { ...call, state: "pending", deadline: expiresAt, held });
  return undefined;
}

async function refuseApproved(
  tx: Transaction,
  call: HeldCall,
  event: Grounds & { refusal: Refusal },
  sensitive: Sensitive,
  isStopped: boolean = false,
): Promise<Rechecked> {
  if (isStopped || event.refusal.code === "rules.busy" || PASSING_TROUBLE.has(errorCodeOf(event.refusal))) {
    save(tx, { ...call, held: { ...call.held, stalledBy: errorCodeOf(event.refusal) } });
    const { callId, attemptAt } = await idsOfAttempt(tx, call.callId, call.heldBytes ?? 0);
    const outcome = await refuse(tx, { ...call, callId }, { ...event, attemptAt }, sensitive);
    return { outcome: { ...outcome, callId: call.callId } };
  }
  const told = call.held.timedOut === "fallback" ? timedOut(call, true) : undefined;
  const final = { type: "call.refused", ...event, final: true } as const;
  await endWithoutRun(tx, call, told ? "expired" : "refused", final, { sensitive, told });
  return undefined;
}

interface SecondLook {
  evaluation: Evaluation;
  decision: Decision;
  /** What the approvers were shown, in the folder where it would now run. */
  shown: ApproverView;
  evidence: Evidence;
}

async function act(tx: Transaction, call: HeldCall, look: SecondLook): Promise<Rechecked> {
  const { evaluation, decision, evidence } = look;
  const { inspection, keys, sensitive } = evaluation;
  const { held } = call;
  const grounds: Grounds = { ...groundsOf(inspection, decision), recheck: true };
  if (decision.effect === "refuse")
    return refuseApproved(tx, call, { ...grounds, refusal: decision.refusal }, sensitive, decision.isStopped);

  const counted: HeldCall = { ...call, ...(await spend(tx, keys, decision, call)) };
  if (held.timedOut === "fallback") {
    const fallback = { tool: decision.inspection.tool.name };
    return { started: await start(tx, counted, evaluation, decision, grounds, { fallback }) };
  }

  const views = viewsOf(decision, sensitive, call.requestedAt, look.shown);
  const differs = (view: ApproverView): boolean => digestOf(call, view) !== evidence.presented?.digest;
  // A finding that has gone away needs no second yes.
  const { findings } = hasSeenFindings(look.shown, views.plain) ? look.shown : views.plain;
  if (differs({ ...views.plain, findings }) || decision.effect === "hold")
    return askAgain(tx, counted, decision, views, grounds, differs(views.plain));

  const approval = {
    digest: evidence.presented?.digest,
    approvedBy: validVoters(tx.policy, call.principal, evidence.voters).map(({ id }) => id),
    byTimeout: held.timedOut && (true as const),
  };
  const { arguments: args } = decision.inspection.tool.maskResult ? views.masked : views.plain;
  const substitution = held.edited && { edited: { arguments: args, note: held.edited.note } };
  // From now on its brief names only those whose votes counted.
  counted.held = { ...held, votes: held.votes.filter(({ voter }) => approval.approvedBy.includes(voter.id)) };
  const started = await start(tx, counted, evaluation, decision, { ...grounds, ...approval }, substitution);
  if (held.timedOut) flagForReview(tx, started.call, "approved_by_timeout");
  return { started };
}

/** Votes stand only if the call is still what their voters saw. */
async function askAgain(
  tx: Transaction,
  call: HeldCall,
  { asks }: Allowed,
  views: Views,
  grounds: Grounds,
  hasChanged: boolean,
): Promise<undefined> {
  const expiresAt = tx.db.now + Math.min(...asks.map((ask) => ask.timeoutMs));
  const voided = hasChanged ? { revision: call.held.revision + 1, votes: [] } : {};
  const held = { ...call.held, ...voided, asks, expiresAt, timedOut: undefined, stalledBy: undefined };
  const because = hasChanged ? "changed" : "more_required";
  const pending = present(tx, { ...call, held }, views, { type: "approval.requested", ...grounds, because });
  sendCards(tx, pending, views);
  await pauseAncestors(tx, pending, false);
  return undefined;
}
