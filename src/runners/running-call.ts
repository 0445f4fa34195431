import { AsyncLocalStorage } from "node:async_hooks";

/** Which call a tool's function is running for. The command line's bundle leaves this out, to share it with the adapters. */

/** Absent until an adapter is loaded, since tracking slows every promise of the program. */
let runningCall: AsyncLocalStorage<string> | undefined;

/** From now on, code that a tool's function starts can learn that call's id from what this returns. */
export function trackRunningCall(): () => string | undefined {
  runningCall ??= new AsyncLocalStorage();
  return () => runningCall?.getStore();
}

export function runAsCall<Result>(callId: string, work: () => Result): Result {
  return runningCall ? runningCall.run(callId, work) : work();
}
