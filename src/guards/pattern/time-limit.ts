import { type Context, createContext, Script } from "node:vm";

const LIMIT_MS = 500;

let sharing = false;
let spent = 0;
let watched: { script: Script; context: Context } | undefined;

/** Makes every match inside the synchronous `task` draw on one time limit, so that many slow ones cannot add up. */
export function withOneTimeLimit<Result>(task: () => Result): Result {
  if (sharing) return task();
  sharing = true;
  spent = 0;
  try {
    return task();
  } finally {
    sharing = false;
  }
}

/**
 * Runs a match, and throws when time runs out: answering "no match" would let the text through a negated check.
 * A watchdog costs a thread, so a match that `isBrief` is only timed.
 */
export function underTimeLimit(match: () => boolean, isBrief: boolean = false): boolean {
  if (!sharing) spent = 0;
  if (spent >= LIMIT_MS) throw outOfTime();
  const started = performance.now();
  try {
    return isBrief ? match() : watch(match, Math.ceil(LIMIT_MS - spent));
  } finally {
    spent += performance.now() - started;
  }
}

function watch(match: () => boolean, timeout: number): boolean {
  watched ??= { script: new Script("match()"), context: createContext() };
  watched.context.match = match;
  try {
    return watched.script.runInContext(watched.context, { timeout });
  } catch (error) {
    throw (error as NodeJS.ErrnoException).code === "ERR_SCRIPT_EXECUTION_TIMEOUT" ? outOfTime() : error;
  } finally {
    watched.context.match = undefined;
  }
}

function outOfTime(): Error {
  return new Error(`matching patterns took longer than ${LIMIT_MS} ms`);
}
