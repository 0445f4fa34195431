import { SECOND } from "../../model/duration.js";
import { isJsonObject } from "../../model/json.js";
import { type Answer, describeStatus, isSuccess } from "../../runners/http/exchange.js";
import { parseJsonBody } from "../../runners/http/json-body.js";
import type { Card } from "../cards/card.js";

/** Where a message goes. Both fields are credentials. */
export interface Address {
  url: string;
  secret?: string | undefined;
}

export interface Post {
  url: URL;
  body: string;
  headers?: Record<string, string>;
}

/** Why a message did not get through. */
export interface Setback {
  /** Our own words and the platform's code. Its words are left out, since they may quote the URL. */
  reason: string;
  /** This message was refused, and another might not be. */
  aboutMessage?: boolean;
  /** The least time for which to leave the channel alone. */
  pause?: number;
}

/** A setback, where it is thrown. */
export class PlatformError extends Error {
  readonly setback: Setback;
  readonly isUnreachable: boolean;

  constructor(setback: Setback, { isUnreachable = false } = {}) {
    super(setback.reason);
    this.setback = setback;
    this.isUnreachable = isUnreachable;
  }
}

export function setbackOf(error: unknown): Setback {
  if (error instanceof PlatformError) return error.setback;
  throw error;
}

/** Up to `burst` messages at once, then one every `interval` milliseconds. */
export interface Rate {
  burst: number;
  interval: number;
}

export interface ChatPlatform {
  rate: Rate;
  fits(card: Card): boolean;
  post(card: Card, address: Address, now: number): Post;
  /** Undefined when the message was accepted. */
  setbackIn(answer: Answer): Setback | undefined;
}

export function httpSetback(answer: Answer): Setback {
  const seconds = Number(answer.headers["retry-after"]);
  const until = Date.parse(answer.headers["retry-after"] ?? "");
  const pause = seconds >= 0 ? seconds * SECOND : until - Date.now() || 0;
  const aboutMessage = [400, 413, 422].includes(answer.status);
  return { reason: `the receiver answered ${describeStatus(answer)}`, aboutMessage, pause };
}

/** For platforms that report errors as a number in a JSON body, often under HTTP 200. Only an explicit 0 is success. */
export function codedSetback(
  answer: Answer,
  field: string,
  known: Record<number, Setback>,
  what: "message" | "request" = "message",
): Setback | undefined {
  const body = parseJsonBody(answer.text ?? "");
  const typed = isJsonObject(body) ? body[field] : undefined;
  const code = typeof typed === "number" || typeof typed === "string" ? Number.parseInt(`${typed}`, 10) : Number.NaN;
  if (code) {
    const http = httpSetback(answer);
    const coded = known[code] ?? { reason: `the platform refused the ${what}`, aboutMessage: true };
    // A status such as 429 or 503 says that the message is not at fault, whatever the code.
    const setback = coded.aboutMessage && !isSuccess(answer) && !http.aboutMessage ? http : coded;
    const pause = Math.max(setback.pause ?? 0, http.pause ?? 0);
    return { ...setback, pause, reason: `${setback.reason} (code ${code})` };
  }
  if (!isSuccess(answer)) return httpSetback(answer);
  return code === 0 ? undefined : { reason: "the answer is not this platform's; check the channel's type and url" };
}

export const BAD_URL: Setback = { reason: "the url is wrong, or the robot was removed or switched off" };
export const BAD_CONTENT: Setback = { reason: "the platform refused the message's content", aboutMessage: true };
export const BUSY: Setback = { reason: "the platform is busy" };

export function throttled(pause: number): Setback {
  return { reason: "the platform's rate limit was reached", pause };
}
