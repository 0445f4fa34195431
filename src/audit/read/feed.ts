import { setTimeout as sleep } from "node:timers/promises";
import { SECOND } from "../../model/duration.js";
import { SallyportError } from "../../model/errors.js";
import type { EntryReader } from "../../store/store.js";
import { jsonLine } from "./bundle.js";
import { ocsfEvent } from "./ocsf.js";
import { readLogId } from "./reader.js";
import { type AuditFilter, matchingRecords } from "./search.js";

/** The log as JSON Lines from one entry on, for a reader that keeps its own place. */

export const FEED_FORMATS = ["jsonl", "ocsf"] as const;

/** What a reader that stalls keeps in memory is a page or two. */
const PAGE = 100;
/** The shortest and the longest wait between two looks at the log. */
const PAUSE_MS = 50;
const QUIET_MS = SECOND;

export interface FeedOptions extends Pick<AuditFilter, "tenants"> {
  from: number;
  format: (typeof FEED_FORMATS)[number];
  /** The id of the log that `from` counts in. */
  log?: string;
  /** With it, the feed waits for new entries until `signal` fires. */
  follow?: { onEntry(listener: () => void): Promise<() => void>; signal: AbortSignal };
  /** Throws if the reader may no longer read. It is asked before each piece, and every second of a wait. */
  requireAccess?(): Promise<void>;
}

interface Feed {
  /** Undefined while the log is empty. */
  logId: string | undefined;
  /** Each is one or more whole lines. */
  pieces: AsyncIterable<string>;
}

async function entryAt(store: EntryReader, seq: number): Promise<string | undefined> {
  return (await store.entries({ fromSeq: seq, beforeSeq: seq + 1, limit: 1, largestPayload: 0 }))[0]?.entry;
}

async function endOf(store: EntryReader): Promise<number> {
  return ((await store.extent()).lastSeq ?? -1) + 1;
}

function lostPlace(what: string): SallyportError {
  return new SallyportError("STALE", `${what} It may have been restored from a backup, or begun anew by a recovery.`);
}

function requireWithin(from: number, end: number): void {
  if (from > end) throw lostPlace(`The log's next entry is ${end}, so it cannot be read from ${from}.`);
}

async function* piecesOf(store: EntryReader, options: FeedOptions, knownId?: string): AsyncGenerator<string> {
  const { format, tenants, follow, requireAccess } = options;
  let [next, logId, hasNews] = [options.from, knownId, false];
  const stop = await follow?.onEntry(() => {
    hasNews = true;
  });
  // A reader that has gone may never ask again, and then `finally` is never reached.
  if (stop) follow?.signal.addEventListener("abort", stop);
  /** The log's last entry at the latest look. If it changes, the numbers are those of another history. */
  let last: { seq: number; entry: string | undefined } | undefined;
  async function requireSameLog(): Promise<void> {
    if (last && (await entryAt(store, last.seq)) !== last.entry)
      throw lostPlace(`The log no longer has the entry ${last.seq} that it had.`);
  }

  try {
    while (!follow?.signal.aborted) {
      hasNews = false;
      const end = await endOf(store);
      const newLast = { seq: end - 1, entry: await entryAt(store, end - 1) };
      await requireSameLog();
      requireWithin(next, end);
      await requireAccess?.();
      if (end > 0) last = newLast;
      logId ??= await readLogId(store);
      for await (const records of matchingRecords(store, { tenants, before: end }, { fromSeq: next, pageSize: PAGE })) {
        if (follow?.signal.aborted) return;
        await requireSameLog();
        await requireAccess?.();
        const lines = records.map((record) => jsonLine(format === "ocsf" ? ocsfEvent(record, String(logId)) : record));
        if (lines.length > 0) yield lines.join("");
      }
      next = end;
      if (!follow) return;
      // A log that is put back brings no news, so a quiet one is looked at too.
      let waited = 0;
      do {
        await sleep(PAUSE_MS);
        waited += PAUSE_MS;
      } while (!hasNews && waited < QUIET_MS && !follow.signal.aborted);
    }
  } finally {
    stop?.();
  }
}

/** Throws `STALE` if the reader's place is not in this log. */
export async function openFeed(store: EntryReader, options: FeedOptions): Promise<Feed> {
  const [logId, end] = [await readLogId(store), await endOf(store)];
  if (options.log !== undefined && options.log !== logId)
    throw lostPlace(`This is ${logId ? `the log ${logId}` : "an empty log"}, and not the one that was named.`);
  requireWithin(options.from, end);
  return { logId, pieces: piecesOf(store, options, logId) };
}
