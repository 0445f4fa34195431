import { setImmediate as nextTurn } from "node:timers/promises";
import { type CallHistory, entriesOfCalls, withEntry } from "../../audit/read/call-history.js";
import type { Progress } from "../../audit/read/scan.js";
import { matchingRecords, timeOf } from "../../audit/read/search.js";
import type { DoorGateway } from "../../gateway/door.js";
import { DAY, HOUR, isoTime, MINUTE } from "../../model/duration.js";
import { SallyportError } from "../../model/errors.js";
import type { AuditRecord } from "../../model/event.js";
import { coversTenant } from "../../model/principal.js";
import type { EntryReader } from "../../store/store.js";
import { Tallies } from "./tallies.js";
import type { CallCounts, Report } from "./types.js";

const QUARTER = 90 * DAY;
const REVIEWS_SHOWN = 100;
const BUCKET_COUNTS = Array.from({ length: 25 }, (_, index) => 24 + index);

interface ReportOptions {
  /** By default 90 days before `until`, or the start of the log if that is later. */
  since?: string | Date;
  until?: string | Date;
  /** An empty list means calls made for no tenant. */
  tenants?: readonly string[] | "any";
  signal?: AbortSignal;
  onProgress?: Progress;
  /** In whose turn the log is read. */
  owner?: string;
}

function noCalls(): CallCounts {
  return { succeeded: 0, refused: 0, failed: 0, unknown: 0, waiting: 0, running: 0, held: 0 };
}

function outcomeOf({ summary: { status, code }, latest }: CallHistory): Exclude<keyof CallCounts, "held"> {
  if (!code) return status === "SUCCESS" ? "succeeded" : status === "PENDING_APPROVAL" ? "waiting" : "running";
  if (code === "OUTCOME_UNKNOWN") return "unknown";
  return latest.type === "call.finished" || latest.type === "call.reviewed" ? "failed" : "refused";
}

/** The calls whose first entry is among `records`, as they stand now, however much later that came about. */
async function* callsMadeIn(store: EntryReader, records: readonly AuditRecord[]): AsyncGenerator<CallHistory> {
  const seqs = new Set(records.map(({ seq }) => seq));
  const callIds = new Set(records.flatMap(({ callId }) => callId ?? []));
  // Most calls run unasked and succeed within the page, and need not be read again.
  const started = new Map<string, CallHistory | undefined>();
  for (const record of records) {
    const { type, callId = "", status, payload } = record;
    if (type === "call.started" && payload && !payload.recheck) started.set(callId, withEntry(undefined, record));
    if (type !== "call.finished" || status !== "SUCCESS" || !started.has(callId)) continue;
    callIds.delete(callId);
    yield withEntry(started.get(callId), record) as CallHistory;
  }
  for await (const [, entries] of entriesOfCalls(store, [...callIds])) {
    let call: CallHistory | undefined;
    for await (const entry of entries) {
      call = withEntry(call, entry);
      if (call && !seqs.has(call.firstSeq)) break;
    }
    if (call && seqs.has(call.firstSeq)) yield call;
  }
}

/** Buckets of whole days, hours or minutes, where the period all but divides into them. */
function bucketCount(span: number): number {
  const minutes = Math.round(span / MINUTE) * MINUTE;
  const fitting = [DAY, HOUR, MINUTE].flatMap((unit) =>
    BUCKET_COUNTS.filter((count) => minutes % (count * unit) === 0),
  );
  return fitting[0] ?? 48;
}

async function awaitingReview(
  gateway: DoorGateway,
  tenants: readonly string[] | "any",
): Promise<Report["awaitingReview"]> {
  const awaiting: Report["awaitingReview"] = { unknownOutcomes: 0, timeoutApprovals: 0, items: [] };
  for (let after: string | undefined; ; await nextTurn()) {
    const page = await gateway.reviews.list({ after, limit: 1000 });
    if (page.length === 0) return awaiting;
    for (const item of page.filter(({ principal }) => coversTenant({ tenants }, principal.tenant))) {
      awaiting[item.reason === "unknown_outcome" ? "unknownOutcomes" : "timeoutApprovals"]++;
      if (awaiting.items.length < REVIEWS_SHOWN) awaiting.items.push(item);
    }
    after = page.at(-1)?.id;
  }
}

/** One pass over the period's entries, in bounded memory, giving way to calls between pages. */
export async function buildReport(gateway: DoorGateway, options: ReportOptions = {}): Promise<Report> {
  const { tenants = "any", signal, onProgress } = options;
  const { store } = gateway.logFor(options.owner ?? "");
  const until = timeOf(options.until) ?? (await store.now()) + 1;
  const [first] = await store.entries({ limit: 1, largestPayload: 0 });
  const since = timeOf(options.since) ?? Math.min(Math.max(until - QUARTER, first?.time ?? 0), until - 24 * MINUTE);
  if (since >= until) throw new SallyportError("INVALID_REQUEST", "The period must start before it ends.");

  const count = bucketCount(until - since);
  const bucketMs = Math.ceil((until - since) / count);
  const timeline = Array.from({ length: count }, (_, index) => ({
    start: isoTime(since + index * bucketMs),
    ...noCalls(),
  }));
  const totals = noCalls();
  const tallies = new Tallies(gateway.policy);
  let erased = 0;

  const period = { since: isoTime(since), until: isoTime(until) };
  for await (const records of matchingRecords(store, { ...period, tenants }, { onProgress })) {
    signal?.throwIfAborted();
    for (const record of records) {
      if (record.payload === undefined) erased++;
      tallies.add(record);
    }
    for await (const call of callsMadeIn(store, records)) {
      const outcome = outcomeOf(call);
      const bucket = timeline[Math.floor((Date.parse(call.summary.time) - since) / bucketMs)];
      for (const counts of bucket ? [bucket, totals] : []) {
        counts[outcome]++;
        if (call.wasHeld) counts.held++;
      }
      if (outcome === "refused") tallies.addRefusal(call.latest);
    }
  }
  const summary = tallies.summary((tenant) => tenant === undefined || coversTenant({ tenants }, tenant));
  return {
    ...period,
    totals,
    bucketMs,
    timeline,
    ...summary,
    awaitingReview: await awaitingReview(gateway, tenants),
    erased,
  };
}
