import { statusAfterReview } from "../../audit/read/call-history.js";
import { SallyportError } from "../../model/errors.js";
import { valuesIn } from "../../privacy/fingerprints.js";
import type { RunResult } from "../../runners/runner.js";
import { withoutSecrets } from "../../state/approvals/approval.js";
import { CALLS, isOpen, REPEATS, REVIEWS } from "../../state/calls/calls.js";
import { applyDeadlines } from "../../state/calls/deadlines.js";
import { finish, keepRepeat } from "../../state/calls/lifecycle.js";
import { acceptResult } from "../../state/calls/results.js";
import { record } from "../../state/events/record.js";
import { BREAKERS, breakerKey, resetBreaker, SUSPENDED, suspensionOf } from "../../state/limits/breaker.js";
import { admitSession } from "../call/admit.js";
import type { Core } from "../runtime/core.js";
import type { Gateway } from "../types.js";
import { requireCaller } from "./grants.js";
import { adminFor, invalid, listFor, noteOf, personOf } from "./people.js";

export function suspensions(core: Core): Gateway["suspensions"] {
  return {
    list: (options = {}) =>
      listFor(core, { table: BREAKERS, listedIn: SUSPENDED }, options, ({ key, row }, now) => {
        const suspension = suspensionOf(row, now);
        return suspension ? [{ id: key, principal: row.principal, tool: row.tool, ...suspension }] : [];
      }),

    lift: (which, options = {}) =>
      core.write(async (tx) => {
        const key =
          typeof which === "string"
            ? which
            : breakerKey(requireCaller(tx.policy, admitSession(which?.principal).principal), which.tool);
        const breaker = await tx.db.get(BREAKERS, key);
        if (!breaker || !suspensionOf(breaker, tx.db.now))
          throw new SallyportError("NOT_FOUND", "There is no such suspension.");
        resetBreaker(tx, key, breaker, { by: adminFor(tx.policy, options.by, breaker.principal) });
      }),
  };
}

/** Without the call's sensitive values. Where those can no longer be told, nothing of the note is kept. */
async function maskedNote(core: Core, callId: string, note: string): Promise<string> {
  const tables = await core.log.read();
  const { hasSecrets, fingerprints } = (await tables.get(REVIEWS, callId)) ?? (await tables.get(CALLS, callId)) ?? {};
  const texts = hasSecrets ? fingerprints && valuesIn(note, core.fingerprintKey(), callId, fingerprints) : [];
  return withoutSecrets(core.policy, note, texts);
}

/** A call that has timed out is listed only once `recordDeadlines` has seen it. */
export function reviews(core: Core, recordDeadlines?: () => Promise<void>): Gateway["reviews"] {
  return {
    async list(options = {}) {
      await recordDeadlines?.();
      return listFor(core, { table: REVIEWS }, options, ({ row: { hasSecrets: _, fingerprints: __, ...item } }) => [
        item,
      ]);
    },

    async close(callId, review) {
      const { outcome } = review ?? {};
      const note = noteOf(review?.note);
      if (outcome !== undefined && outcome !== "succeeded" && outcome !== "failed")
        throw invalid('The outcome must be "succeeded" or "failed".');
      const masked = note && (await maskedNote(core, String(callId), note));
      await core.write(async (tx) => {
        personOf(tx.policy, review?.by);
        const call = await applyDeadlines(tx, String(callId));
        const item = await tx.db.get(REVIEWS, String(callId));
        if (!item) throw new SallyportError("NOT_FOUND", "No such call is awaiting review.");
        const approver = adminFor(tx.policy, review.by, item.principal, ["admin"]);
        if (outcome !== undefined && item.reason !== "unknown_outcome")
          throw invalid("That call's outcome is already known.");
        if (outcome && call?.state === "unknown") {
          const truth: RunResult =
            outcome === "succeeded"
              ? { ended: outcome, result: null }
              : { ended: outcome, message: "an admin found that it did not take effect" };
          await finish(tx, call, await acceptResult(tx.policy.masker, truth, { secrets: [] }), { approver });
        }
        // Its key has been kept for this moment, and must not lapse at once.
        const repeat = call?.repeatKey === undefined ? undefined : await tx.db.get(REPEATS, call.repeatKey);
        if (call?.repeatKey && repeat?.callId === call.callId && !isOpen(call))
          keepRepeat(tx.db, call.repeatKey, repeat);
        tx.db.delete(REVIEWS, item.callId);
        record(tx, call ?? item, {
          type: "call.reviewed",
          // With the call's row gone, this is the only entry of the finding, and a payload may be erased.
          ...(!call && statusAfterReview(outcome)),
          approver,
          reason: item.reason,
          outcome,
          note: masked,
        });
      });
    },
  };
}
