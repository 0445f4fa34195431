import { LIMITS } from "../model/call.js";
import { formatDuration, SECOND } from "../model/duration.js";
import { messageOf } from "../model/errors.js";
import { copyJson } from "../model/faithful.js";
import type { Json, JsonObject } from "../model/json.js";
import { oncePer } from "../model/once.js";
import type { Caller } from "../model/principal.js";
import { copyResult, TOO_LARGE } from "../model/result.js";
import { Turns } from "../model/turns.js";
import { unlessAborted, within } from "./time-limit.js";

export const LOOKUP_TIMEOUT_MS: number = 5 * SECOND;

interface LookupInput {
  /** The argument that an `owner` guard is judging. A fact's lookup gets none. */
  // biome-ignore lint/suspicious/noExplicitAny: typed by the policy's schema, which the compiler cannot see
  value?: any;
  // biome-ignore lint/suspicious/noExplicitAny: as above
  args: Record<string, any>;
  principal: Caller;
  signal: AbortSignal;
}

/** Returns what it found, or `undefined` or `null` when there is no such thing. Throwing refuses the call. */
export type LookupFunction = (input: LookupInput) => unknown;

export type Lookup = (input: { value?: Json; args: JsonObject; principal: Caller }) => Promise<Json>;

export class LookupFailure extends Error {}

/** How many requests one lookup has open, and how many of them are one agent's. */
const AT_ONCE = { all: 256, each: 64 };

/** Bounds a lookup in time and in size, shares it fairly, and keeps it from changing the call that it is asked about. */
export function createLookup(name: string, find: LookupFunction, timeoutMs: number): Lookup {
  const turns = new Turns(AT_ONCE);
  // One copy serves every value that a call asks this lookup about.
  const copyOf = oncePer((args: JsonObject) => copyJson(args));
  const timeout = formatDuration(timeoutMs);
  return async ({ value, args, principal }) => {
    let hasBegun = false;
    const ask = (signal: AbortSignal): Promise<unknown> => {
      hasBegun = true;
      const input: LookupInput = {
        value,
        args: copyOf(args),
        principal: { ...principal, roles: [...principal.roles] },
        signal,
      };
      // A function that ignores its signal must not keep its place for ever.
      return unlessAborted(Promise.resolve(find(input)), signal);
    };
    try {
      const found = await within(
        timeoutMs,
        undefined,
        ({ signal }) => turns.take(principal.agent, () => ask(signal), signal),
        () => {
          const limit = `it takes ${AT_ONCE.each} requests of one agent at a time, and ${AT_ONCE.all} in all`;
          throw new Error(hasBegun ? `no answer within ${timeout}` : `no turn within ${timeout}: ${limit}`);
        },
      );
      const answer = copyResult(found, LIMITS.requestBytes);
      if (answer === TOO_LARGE)
        throw new Error(`the answer is larger than the limit of ${LIMITS.requestBytes / 2 ** 20} MiB`);
      return answer;
    } catch (error) {
      throw new LookupFailure(`the lookup ${name} failed: ${messageOf(error)}`);
    }
  };
}
