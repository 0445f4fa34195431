import { formatDuration } from "../model/duration.js";
import { messageOf } from "../model/errors.js";
import type { JsonObject } from "../model/json.js";
import type { Caller } from "../model/principal.js";
import { copyResult } from "../model/result.js";
import type { Run, Runner, RunResult } from "./runner.js";
import { runAsCall } from "./running-call.js";
import { within } from "./time-limit.js";

/** What a function is told besides its arguments. */
export interface ToolCall {
  /** Unique to this call. Pass it on as an idempotency key. */
  callId: string;
  traceId: string;
  principal: Caller;
  sessionId?: string;
  /** Fires when the tool's timeout passes, or the caller gives up. */
  readonly signal: AbortSignal;
}

// biome-ignore lint/suspicious/noExplicitAny: the policy's schema, which the compiler cannot see, gives the arguments their types
export type ToolFunction<Args = any> = (args: Args, call: ToolCall) => unknown;

export function createFunctionRunner(handler: ToolFunction<JsonObject>): Runner {
  return (run) =>
    within(
      run,
      run.signal,
      (limit) => invoke(handler, run, limit),
      (late) => ({
        ended: "unknown",
        because: "timed_out",
        message: `it did not finish within ${formatDuration(run.timeoutMs)}`,
        late,
      }),
    );
}

/** Apart from `invoke`, since V8 keeps all that a getter can see until its next full collection. */
function toolCallOf({ callId, traceId, sessionId, principal }: Run, taken: TakenSignal): ToolCall {
  return {
    callId,
    traceId,
    sessionId,
    principal: { ...principal, roles: [...principal.roles] },
    get signal() {
      taken.signal = taken.from.signal;
      return taken.signal;
    },
  };
}

/** A tool that never took the signal cannot have been interrupted by it, so what it throws is its own failure. */
interface TakenSignal {
  from: { signal: AbortSignal };
  signal?: AbortSignal;
}

async function invoke(handler: ToolFunction<JsonObject>, run: Run, limit: { signal: AbortSignal }): Promise<RunResult> {
  const taken: TakenSignal = { from: limit };
  const call = toolCallOf(run, taken);
  try {
    const returned = runAsCall(run.callId, () => handler(run.arguments, call));
    return { ended: "succeeded", result: copyResult(await returned) };
  } catch (error) {
    // Broken off halfway, the tool may or may not have had its effect.
    if (taken.signal?.aborted) return { ended: "unknown", message: "it was interrupted", cause: messageOf(error) };
    return { ended: "failed", message: messageOf(error) };
  }
}
