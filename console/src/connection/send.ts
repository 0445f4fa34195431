import type { ProblemCode } from "../../../dist/doors/http/problems.js";
import { setStatus, status } from "./status";

/** One request to the gateway. Paths have no leading slash: they start at the page's base, which may be under a proxy's prefix. */

/** With no answer from the gateway, a read is `OFFLINE` and a change is `UNANSWERED`. */
export type ApiErrorCode = ProblemCode | "OFFLINE" | "UNANSWERED";

export class ApiError extends Error {
  readonly code: ApiErrorCode;
  /** The change that was asked for may have been made all the same. */
  readonly isUncertain: boolean;

  constructor(code: ApiErrorCode, detail: string, isUncertain: boolean) {
    super(detail);
    this.code = code;
    this.isUncertain = isUncertain;
  }
}

interface Sending {
  /** How long the answer may take to begin. */
  patienceMs?: number;
  /** A POST that only asks something. */
  changesNothing?: boolean;
}

const PATIENCE_MS = 60_000;
/** Either may come from a commit whose acknowledgement was lost. */
const AFTER_ANYTHING: readonly ApiErrorCode[] = ["STORE_UNAVAILABLE", "INTERNAL_ERROR"];

/** What the heartbeat tells requests, and is told by them. */
export const link = {
  csrfToken: "",
  clockOffset: 0,
  /** Called when an answer suggests that the sign-in or its roles have changed. */
  onRefused(): void {},
  /** The last change that was asked for: on which page, and what is known of it. */
  lastChange: undefined as { page: string; fate: "unknown" | "notRecorded" | "answered" } | undefined,
};

const open = new Set<AbortController>();

/** The gateway's time. A phone's own clock may be minutes out. */
export function gatewayTime(): number {
  return Date.now() + link.clockOffset;
}

/** Requests lost on a dead network would hold the few connections that a browser gives a site. */
export function abandonRequests(): void {
  for (const request of open) request.abort();
}

/** Gives `take` a successful response. The request ends when `take` does. */
export async function request<Answer>(
  method: string,
  path: string,
  body: object | undefined,
  { patienceMs = PATIENCE_MS, changesNothing = method === "GET" }: Sending,
  take: (response: Response) => Promise<Answer>,
): Promise<Answer> {
  const ending = new AbortController();
  let deadline = setTimeout(() => ending.abort(), patienceMs);
  open.add(ending);
  try {
    const headers = { "content-type": "application/json", "x-csrf-token": link.csrfToken };
    const response = await fetch(path, { method, headers, body: body && JSON.stringify(body), signal: ending.signal });
    clearTimeout(deadline);
    deadline = setTimeout(() => ending.abort(), PATIENCE_MS);
    if (response.ok) return await take(response);
    // Any other failure is a proxy's, which cannot know what the gateway did.
    if (!response.headers.get("content-type")?.startsWith("application/problem+json")) throw new Error();
    const problem = await response.json();
    throw new ApiError(
      problem.code,
      String(problem.detail ?? ""),
      !changesNothing && AFTER_ANYTHING.includes(problem.code),
    );
  } catch (error) {
    if (!(error instanceof ApiError))
      throw new ApiError(changesNothing ? "OFFLINE" : "UNANSWERED", "", !changesNothing);
    if (path !== "v1/me" && (error.code === "UNAUTHENTICATED" || error.code === "NOT_ALLOWED")) link.onRefused();
    throw error;
  } finally {
    clearTimeout(deadline);
    open.delete(ending);
    ending.abort();
  }
}

export async function send<Answer>(method: string, path: string, body?: object, how: Sending = {}): Promise<Answer> {
  const answer = request<Answer>(method, path, body, how, async (response) =>
    response.status === 204 ? undefined : response.json(),
  );
  if (method === "GET" || how.changesNothing || !path.startsWith("v1/")) return answer;

  const page = location.href;
  // A second try that is refused says nothing of a first whose answer was lost.
  const wasUnknown = link.lastChange?.page === page && link.lastChange.fate === "unknown";
  const change: typeof link.lastChange = { page, fate: "unknown" };
  link.lastChange = change;
  if (status().interrupted) setStatus({ interrupted: undefined });
  try {
    await answer;
    change.fate = "answered";
  } catch (error) {
    if (!wasUnknown && !(error as ApiError).isUncertain) change.fate = "notRecorded";
  }
  return answer;
}
