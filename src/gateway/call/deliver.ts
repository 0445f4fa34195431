import type { Outcome, Substitution } from "../../model/outcome.js";
import { type Call, isOpen, mayHaveRun } from "../../state/calls/calls.js";
import { save } from "../../state/calls/lifecycle.js";
import { openOutcome, outcomeOfRun, unknownOutcome, withSubstitution } from "../../state/calls/outcomes.js";
import type { AcceptedResult } from "../../state/calls/results.js";
import { MASKED_VIEWS, OUTCOMES } from "../../state/calls/values.js";
import { addLabels } from "../../state/sessions/sessions.js";
import type { Transaction } from "../../state/transaction.js";

interface Delivery {
  /** The caller takes it as the call's end, so an unkeyed repeat is from now on a new call. Not so for `status`. */
  collects: boolean;
  /** The result that has just been recorded, and what ran, if they are at hand. */
  fresh?: AcceptedResult;
  substitution?: Substitution;
}

/** A result is about to reach a model. Its session may have ended and begun again since the tool started. */
export function labelSession(
  tx: Transaction,
  call: Pick<Call, "principal" | "sessionId" | "delegation" | "tool"> & { run?: Partial<Call["run"]> },
): Promise<void> {
  const { labels = [], fallback } = call.run ?? {};
  return addLabels(tx, call, [...labels, ...(tx.policy.tools.get(fallback ?? call.tool)?.labels ?? [])]);
}

async function storedSubstitution(
  { db }: Transaction,
  { callId, held, heldBytes, run }: Call,
): Promise<Substitution | undefined> {
  if (run?.fallback !== undefined) return { fallback: { tool: run.fallback } };
  if (held?.edited) db.charge(heldBytes ?? 0);
  const view = held?.edited && (await db.get(MASKED_VIEWS, callId));
  return view && { edited: { arguments: view.arguments, note: held?.edited?.note } };
}

/** The one way out for an outcome: after a run, or for a join, `resume`, `complete` or `status`. */
export async function deliver(tx: Transaction, call: Call, delivery: Delivery): Promise<Outcome> {
  if (isOpen(call)) return openOutcome(tx.policy, call);
  const { collects, fresh, substitution } = delivery;
  if (collects && call.kept && !call.handedOver) save(tx, { ...call, handedOver: true });
  if (!fresh) tx.db.charge(call.outcomeBytes ?? 0);
  const outcome = fresh
    ? outcomeOfRun(call, fresh, fresh.forCaller.message)
    : ((await tx.db.get(OUTCOMES, call.callId)) ?? unknownOutcome(call, "its record has been changed"));
  if (!mayHaveRun(call)) return outcome;
  await labelSession(tx, call);
  return withSubstitution(outcome, call.tool, substitution ?? (await storedSubstitution(tx, call)));
}
