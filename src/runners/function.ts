import { formatDuration } from "../model/duration.js";
import { messageOf } from "../model/errors.js";
import { describeAsJson } from "../model/faithful.js";
import type { JsonObject } from "../model/json.js";
import type { Caller } from "../model/principal.js";
import { shorten } from "../model/text.js";
import { maskSecretsInText } from "../privacy/secrets.js";
import type { Run, Runner, RunResult } from "./runner.js";
import { withTimeLimit } from "./time-limit.js";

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
  return (run) => {
    const timeout = new AbortController();
    const finished = invoke(handler, run, timeout);
    return withTimeLimit(finished, run.timeoutMs, () => {
      const message = `it did not finish within ${formatDuration(run.timeoutMs)}`;
      timeout.abort(new DOMException(message, "TimeoutError"));
      return { ended: "unknown", message, late: finished };
    });
  };
}

async function invoke(handler: ToolFunction<JsonObject>, run: Run, timeout: AbortController): Promise<RunResult> {
  const { callId, traceId, sessionId, principal } = run;
  let signal: AbortSignal | undefined;
  const call: ToolCall = {
    callId,
    traceId,
    sessionId,
    principal: { ...principal, roles: [...principal.roles] },
    // Made on demand: most tools never look, and a signal costs more than the rest of the call.
    get signal() {
      signal ??= run.signal ? AbortSignal.any([timeout.signal, run.signal]) : timeout.signal;
      return signal;
    },
  };
  try {
    return { ended: "succeeded", result: describeAsJson(await handler(run.arguments, call)) };
  } catch (error) {
    // Broken off halfway, the tool may or may not have had its effect.
    if (signal?.aborted) return { ended: "unknown", message: "it was interrupted", cause: messageOf(error) };
    return { ended: "failed", message: maskSecretsInText(shorten(messageOf(error), 4000)) };
  }
}
