import type { z } from "zod";
import { MINUTE, SECOND } from "../../model/duration.js";
import type { Answer } from "../../runners/http/exchange.js";
import { parseJsonBody } from "../../runners/http/json-body.js";
import { PlatformError, type Setback } from "../platforms/platform.js";
import { type JsonRequest, requestJson } from "../send.js";

const KEPT_AFTER_FAILURE = 30 * SECOND;

/** One call of a platform's HTTP API. Resolves to the part of its answer that `shape` names. */
type Api = <Shape extends z.ZodType>(
  shape: Shape,
  request: Omit<JsonRequest, "body"> & { body?: object },
) => Promise<z.output<Shape>>;

export function apiThatFails(setbackIn: (answer: Answer) => Setback | undefined): Api {
  return async (shape, { body, ...request }) => {
    const attempt = (): ReturnType<typeof requestJson> =>
      requestJson({ method: body ? "POST" : "GET", ...request, body: body && JSON.stringify(body) });
    const first = await attempt();
    const answer = "problem" in first && first.staleConnection ? await attempt() : first;
    if ("problem" in answer) throw new PlatformError({ reason: answer.problem }, { isUnreachable: true });
    const setback = setbackIn(answer);
    if (setback) throw new PlatformError(setback, { isUnreachable: answer.status >= 500 });
    const { success, data } = shape.safeParse(parseJsonBody(answer.text ?? ""));
    if (!success) throw new PlatformError({ reason: `the answer to ${request.url.pathname} is not as documented` });
    return data;
  };
}

/**
 * Runs work with the app's access token. A platform may end one early, so a failure cuts its life short. It is not
 * dropped at once, because anybody can make a sign-in fail and platforms limit how often they give tokens.
 */
export function withCachedToken(
  fetchToken: (signal?: AbortSignal) => Promise<{ token: string; seconds: number }>,
): <Result>(work: (token: string) => Promise<Result>, signal?: AbortSignal) => Promise<Result> {
  let kept: { token: string; until: number } | undefined;
  return async (work, signal) => {
    try {
      if (!kept || kept.until < Date.now()) {
        const { token, seconds } = await fetchToken(signal).catch((error: PlatformError) => {
          const reason = `the app got no access token: ${error.message}`;
          throw new PlatformError({ reason, pause: error.setback?.pause }, error);
        });
        kept = { token, until: Date.now() + seconds * SECOND - 5 * MINUTE };
      }
      return await work(kept.token);
    } catch (error) {
      if (kept) kept.until = Math.min(kept.until, Date.now() + KEPT_AFTER_FAILURE);
      throw error;
    }
  };
}

export function bearer(token: string | undefined): Record<string, string> {
  return { authorization: `Bearer ${token}` };
}

/** A platform's name for an error, if that is all that it is. Its sentences may quote a credential. */
export function namedSetback(setback: Setback, name: unknown): Setback {
  const isName = typeof name === "string" && /^[a-z][a-z_.]{2,60}$/i.test(name);
  return isName ? { ...setback, reason: `${setback.reason} (${name})` } : setback;
}
