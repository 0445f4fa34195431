import useSWR, { mutate, type SWRConfiguration, type SWRResponse } from "swr";
import type { Me } from "./types";

/** Paths have no leading slash: they start at the page's base, which may be under a proxy's prefix. */

export class ApiError extends Error {
  /** A problem's `code`, or `OFFLINE` when there was no answer from the gateway. */
  readonly code: string;

  constructor(code: string, detail: string) {
    super(detail);
    this.code = code;
  }
}

export const ME = "v1/me";

let csrfToken = "";
let clockOffset = 0;

/** The gateway's time. A phone's own clock may be minutes out. */
export function gatewayTime(): number {
  return Date.now() + clockOffset;
}

export async function send<Answer>(method: string, path: string, body?: object): Promise<Answer> {
  const headers = { "content-type": "application/json", "x-csrf-token": csrfToken };
  const response = await fetch(path, { method, headers, body: body && JSON.stringify(body) }).catch(() => undefined);
  if (response?.status === 204) return undefined as Answer;
  const answer = await response?.json().catch(() => undefined);
  if (response?.ok && answer !== undefined) return answer;
  if (response?.status === 401 && path !== ME) void mutate(ME);
  throw new ApiError(answer?.code ?? "OFFLINE", answer?.detail ?? "");
}

/** Null when nobody is signed in. */
export async function fetchMe(): Promise<Me | null> {
  try {
    const me = await send<Me>("GET", ME);
    csrfToken = me.csrfToken ?? "";
    clockOffset = me.now - Date.now();
    return me;
  } catch (error) {
    if (error instanceof ApiError && error.code === "UNAUTHENTICATED") return null;
    throw error;
  }
}

export function useGet<Answer>(path: string | null, options: SWRConfiguration = {}): SWRResponse<Answer, ApiError> {
  const shouldRetryOnError = ({ code }: ApiError): boolean => code === "OFFLINE" || code === "STORE_UNAVAILABLE";
  return useSWR(path, (key: string) => send<Answer>("GET", key), {
    shouldRetryOnError,
    dedupingInterval: 0,
    ...options,
  });
}

/** Reads again whatever is on show from under `prefix`. */
export function refresh(prefix: string): Promise<unknown> {
  return mutate((key) => typeof key === "string" && key.startsWith(prefix));
}

/** Empty values are left out. */
export function withQuery(path: string, query: Record<string, string | number | undefined>): string {
  const given = Object.entries(query).flatMap(([name, value]) =>
    value === undefined || value === "" ? [] : [[name, String(value)]],
  );
  return given.length === 0 ? path : `${path}?${new URLSearchParams(given)}`;
}
