import type { AuditRecord } from "../../model/event.js";
import type { EntryReader } from "../../store/store.js";
import { type CallHistory, type CallSummary, entriesOfCalls, withEntry } from "./call-history.js";
import { type AuditFilter, contentTest, matchingRecords, periodOf } from "./search.js";

/** A value or an id may be in any of a call's entries. `status` and `code` are its present ones, and the period is when it was made. */
export type CallFilter = Omit<AuditFilter, "type" | "limit">;

export interface FoundCall extends CallSummary {
  /** Its earliest entry that matches, which gives it its place in the list. */
  seq: number;
}

/** Every call that matches, newest first, read as they are taken. A bad filter throws at once. */
export function matchingCalls(store: EntryReader, filter: CallFilter): AsyncIterable<FoundCall> {
  const { status, code, ...ofEntries } = filter;
  const { traceId, user, sessionId } = filter;
  const { since = -Infinity, until = Infinity } = periodOf(filter);
  // An edit or a repeat may match long after its call was made.
  if (filter.text !== undefined || filter.argument || traceId !== undefined) ofEntries.until = undefined;
  const callHad = status === undefined && code === undefined ? undefined : { status, code };
  const pages = matchingRecords(store, ofEntries, { newestFirst: true, callHad });

  const hasContent = contentTest(filter);
  const fits = (wanted: string | undefined, found: unknown): boolean => wanted === undefined || wanted === found;
  const isMatch = (record: AuditRecord): boolean =>
    fits(traceId, record.traceId) &&
    fits(user, record.payload?.user) &&
    fits(sessionId, record.payload?.sessionId) &&
    hasContent(record);
  const isWanted = (call: CallSummary): boolean => {
    const madeAt = Date.parse(call.time);
    return fits(status, call.status) && fits(code, call.code) && since <= madeAt && madeAt < until;
  };

  return (async function* () {
    for await (const page of pages) {
      const places = new Map(page.flatMap(({ callId, seq }) => (callId === undefined ? [] : [[callId, seq] as const])));
      const callIds = [...places].sort(([, one], [, other]) => other - one).map(([callId]) => callId);
      for await (const [callId, records] of entriesOfCalls(store, callIds)) {
        let history: CallHistory | undefined;
        let seq: number | undefined;
        for await (const record of records) {
          if (seq === undefined && isMatch(record)) seq = record.seq;
          history = withEntry(history, record);
        }
        // One that also matches further back is listed there, so that no two pages have it.
        if (history && seq !== undefined && seq === places.get(callId) && isWanted(history.summary))
          yield { ...history.summary, seq };
      }
    }
  })();
}
