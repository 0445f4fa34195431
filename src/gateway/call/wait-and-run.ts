import { LONGEST_TIMER, SECOND } from "../../model/duration.js";
import type { Outcome } from "../../model/outcome.js";
import { CALLS, type Call, isHeld, isOpen } from "../../state/calls/calls.js";
import { applyDeadlines } from "../../state/calls/deadlines.js";
import { openOutcome, unknownOutcome } from "../../state/calls/outcomes.js";
import type { Core } from "../runtime/core.js";
import type { AdmittedRequest } from "./admit.js";
import { deliver } from "./deliver.js";
import { recheck } from "./recheck.js";
import { outOfReach } from "./refusals.js";
import { run } from "./run.js";

/** The caller drives: an open call moves on only while its caller is here. */

type Waiter = Pick<AdmittedRequest, "wait" | "signal" | "attachments">;

/** In case the store's clock jumps, or word of a change is lost. */
const LONGEST_NAP_MS = 30 * SECOND;

/** Waits, for as long as the caller will, for `known` to be decided or to finish. Runs it if it is approved. */
export async function waitAndRun(core: Core, known: Call, waiter: Waiter): Promise<Outcome> {
  const { signal } = waiter;
  if (waiter.wait === 0 && known.state !== "approved") return openOutcome(core.policy, known);
  const giveUpAt = performance.now() + waiter.wait;
  const bell = new Bell();
  const stopListening = await core.log.follower.listen(
    known.callId,
    ({ type }) => type !== "call.joined" && bell.ring(),
  );
  core.waiters.add(bell.ring);
  signal?.addEventListener("abort", bell.ring);

  let call = known;
  try {
    for (;;) {
      bell.reset();
      const seen = await look(core, call, signal);
      if (!seen) return unknownOutcome(call, "its record is gone");
      call = seen.call;
      if (!isOpen(call) || signal?.aborted || core.closing.aborted) return seen.outcome;
      if (isHeld(call) && call.state === "approved") {
        const next = await recheck(core, call, waiter, core.write.bind(core));
        if (next) return "outcome" in next ? next.outcome : await run(core, next.started, waiter);
        continue;
      }
      const patience = giveUpAt - performance.now();
      if (patience <= 0) return seen.outcome;
      await bell.wait(Math.min(patience, call.deadline - seen.now, LONGEST_NAP_MS));
    }
  } catch (error) {
    return call.state === "running" ? openOutcome(core.policy, call) : outOfReach(core, call, error);
  } finally {
    stopListening();
    core.waiters.delete(bell.ring);
    signal?.removeEventListener("abort", bell.ring);
  }
}

function look(
  core: Core,
  { callId, principal }: Call,
  signal: AbortSignal | undefined,
): Promise<{ call: Call; outcome: Outcome; now: number } | undefined> {
  return core.write(
    async (tx) => {
      const call = await applyDeadlines(tx, callId);
      return call && { call, outcome: await deliver(tx, call, { collects: !signal?.aborted }), now: tx.db.now };
    },
    { owner: principal.agent, reads: [{ table: CALLS.name, key: callId }], owed: true },
  );
}

/** Remembers a ring that comes before the wait. */
class Bell {
  #hasRung = false;
  #wake: (() => void) | undefined;

  readonly ring = (): void => {
    this.#hasRung = true;
    this.#wake?.();
  };

  reset(): void {
    this.#hasRung = false;
  }

  async wait(milliseconds: number): Promise<void> {
    if (this.#hasRung) return;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.#wake = resolve;
      timer = setTimeout(resolve, Math.min(Math.ceil(milliseconds), LONGEST_TIMER));
    });
    clearTimeout(timer);
  }
}
