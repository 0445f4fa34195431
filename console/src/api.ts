import { useEffect } from "react";
import useSWR, { type SWRConfiguration, type SWRResponse } from "swr";
import useSWRInfinite from "swr/infinite";
import { type ApiError, type ApiErrorCode, gatewayTime, send } from "./connection/send";
import { setStatus, status } from "./connection/status";
import type { Page } from "./types";

/** How pages read. What is read through here stays up to date, or the console says that it is not. */

export { ApiError, gatewayTime, send } from "./connection/send";

const POLL_MS = 5000;
/** What is cheap enough to poll is quick to answer. */
const POLL_PATIENCE_MS = 15_000;

/**
 * These answer the question. After any other failure, what was read before may still be true. Only the heartbeat decides
 * that a sign-in has ended, since a reading may have set out with a cookie that another tab has just replaced.
 */
const FINAL: readonly ApiErrorCode[] = ["NOT_FOUND", "NOT_ALLOWED", "INVALID_REQUEST"];

export function isPassing({ code }: ApiError): boolean {
  return !FINAL.includes(code);
}

interface Reading {
  /** 0 for what is costly to read: it is read again only on a return to the tab, and after a cut. */
  refreshInterval?: number;
  revalidateOnFocus?: boolean;
}

const onShow = new Set<{ path: string; readAgain(): Promise<unknown> }>();
const readAt = new Map<string, number>();

const retries = new Map<string, number>();

/** One retry at a time, however many readings have failed. */
function retryIn(ms: number): SWRConfiguration["onErrorRetry"] {
  return (_error, key, _settings, retry) => {
    clearTimeout(retries.get(key));
    retries.set(key, setTimeout(retry, ms));
  };
}

function settingsFor(path: string | null, reading: Reading): SWRConfiguration {
  const { refreshInterval } = reading;
  return {
    ...reading,
    dedupingInterval: 0,
    shouldRetryOnError: isPassing,
    onSuccess: () => void readAt.set(path ?? "", gatewayTime()),
    // Otherwise each retry waits twice as long as the last, which suits only what is costly.
    ...(refreshInterval && { onErrorRetry: retryIn(refreshInterval) }),
  };
}

function get<Answer>(path: string, { refreshInterval }: Reading): Promise<Answer> {
  return send("GET", path, undefined, { patienceMs: refreshInterval ? POLL_PATIENCE_MS : undefined });
}

function useOnShow(
  path: string | null,
  answer: { data?: unknown; error?: ApiError; mutate(): Promise<unknown> },
): void {
  const { data, error, mutate } = answer;
  useEffect(() => {
    if (path === null) return;
    const shown = { path, readAgain: () => mutate() };
    onShow.add(shown);
    return () => void onShow.delete(shown);
  }, [path, mutate]);

  const isFailing = data !== undefined && error !== undefined && isPassing(error);
  useEffect(() => {
    if (!isFailing || path === null) return;
    const failure = { readAt: readAt.get(path) ?? gatewayTime() };
    setStatus({ failing: [...status().failing, failure] });
    return () => setStatus({ failing: status().failing.filter((other) => other !== failure) });
  }, [path, isFailing]);
}

/** With `read`, the path only names what is read. */
export function useGet<Answer>(
  path: string | null,
  { read, ...given }: Reading & { read?(): Promise<Answer> } = {},
): SWRResponse<Answer, ApiError> {
  const reading = { refreshInterval: POLL_MS, ...given };
  const fetcher = (key: string): Promise<Answer> => (read ? read() : get(key, reading));
  const answer = useSWR<Answer, ApiError>(path, fetcher, settingsFor(path, reading));
  useOnShow(path, answer);
  return answer;
}

export interface Pages<Item> {
  /** The items of all the pages read so far. */
  data: Item[] | undefined;
  error: ApiError | undefined;
  isValidating: boolean;
  /** Reads them all again. */
  mutate(): Promise<unknown>;
  /** Reads one more page, if there is one. */
  more?(): void;
}

/** A list that comes in pages. It is polled only if asked. */
export function usePages<Item>(path: string | null, reading: Reading = {}): Pages<Item> {
  function pathAfter(_index: number, previous: Page<Item> | null): string | null {
    if (path === null || !previous) return path;
    return previous.next ? `${path}${path.includes("?") ? "&" : "?"}after=${encodeURIComponent(previous.next)}` : null;
  }
  const answer = useSWRInfinite<Page<Item>, ApiError>(pathAfter, (key: string) => get<Page<Item>>(key, reading), {
    ...settingsFor(path, reading),
    revalidateAll: Boolean(reading.refreshInterval),
  });
  useOnShow(path, answer);
  const { data: pages, error, isValidating, mutate, setSize } = answer;
  const more = pages?.at(-1)?.next ? () => void setSize(pages.length + 1) : undefined;
  return { data: pages?.flatMap(({ items }) => items), error, isValidating, mutate: () => mutate(), more };
}

/** Reads again whatever is on show from under `prefix`. */
export function refresh(prefix: string): Promise<unknown> {
  const byPath = new Map([...onShow].filter(({ path }) => path.startsWith(prefix)).map((shown) => [shown.path, shown]));
  return Promise.allSettled([...byPath.values()].map(({ readAgain }) => readAgain()));
}

/** Empty values are left out. */
export function withQuery(path: string, query: Record<string, string | number | undefined>): string {
  const given = Object.entries(query).flatMap(([name, value]) =>
    value === undefined || value === "" ? [] : [[name, String(value)]],
  );
  return given.length === 0 ? path : `${path}?${new URLSearchParams(given)}`;
}
