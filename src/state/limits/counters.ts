import { type Amount, add, exceeds } from "../../decision/amounts.js";
import type { Resolved } from "../../decision/inspect.js";
import type { Count } from "../../decision/rules.js";
import { keyOf } from "../../model/ids.js";
import type { Table, TableReader, TableWriter } from "../../store/tables.js";
import { CLOCK_TOLERANCE_MS, dueAtOf, isFromFuture, REMOVAL_DELAY_MS, type Removable } from "../clock.js";
import { placesTaken } from "./places.js";

/** A window is kept as this many buckets, so a row stays small at any rate of calls. */
const BUCKETS = 60;

/**
 * A bucket counts until its last call has left the window: a limit may lift a little late, and never early.
 * `noticedAt` is when it was first found far outside the window, which a wrong clock may be the cause of.
 */
type Bucket = [id: number, lastAt: number, amount: Amount, noticedAt?: number];

interface Counter extends Removable {
  /** The longest that any gateway has counted it over. In a rolling change they differ. */
  windowMs: number;
  /** What was reserved before this may have been dropped under a shorter window, so it is not given back. */
  wholeSince?: number;
  buckets: Bucket[];
}

/** What one call added to one counter. */
export interface Reservation {
  counter: string;
  bucket: number;
  /** When it was made. Schema 1 stored only its bucket's start. */
  at?: number;
  amount: Amount;
}

/** A limit of a tool, and the row that counts it for one caller. */
export interface CountedLimit {
  rule: string;
  /** Absent for a limit on running calls, whose row is in `PLACES`. */
  windowMs?: number;
  key: string;
}

export const COUNTERS: Table<Counter> = {
  name: "counter",
  index(counter) {
    const { windowMs, buckets } = counter;
    const lastAt = Math.max(0, ...buckets.map(([, at]) => at));
    // Rounded up to a whole window, so that most writes leave the index alone.
    return { dueAt: dueAtOf(counter, (Math.floor(lastAt / windowMs) + 2) * windowMs) };
  },
};

/** A limit is left out if it counts by a value that this call lacks. Its rule then fails, or does not apply. */
export function countedLimitsOf(
  { tool, caller: { agent, tenant, user }, answers }: Pick<Resolved, "tool" | "caller" | "answers">,
  session: string,
): CountedLimit[] {
  const limits: CountedLimit[] = [];
  for (const { id, over: limit } of tool.rules) {
    const values = limit?.perValues.map((value) => answers?.get(value)) ?? [];
    if (!limit || !values.every((value) => typeof value === "string")) continue;
    const { windowMs } = limit;
    const parts: (string | undefined)[] = [id, limit.sum ? "sum" : "count"];
    for (const per of limit.per) {
      if (per === "agent") parts.push(per, agent);
      // Two tenants' users may share a name.
      if (per === "tenant" || per === "user") parts.push("tenant", tenant);
      if (per === "user") parts.push(per, user);
      if (per === "session") parts.push(per, session);
      if (per === "tool") parts.push(per, tool.name);
    }
    for (const value of values) parts.push("value", value);
    limits.push({ rule: id, windowMs, key: keyOf(...parts) });
  }
  return limits;
}

function bucketAt(time: number, windowMs: number): number {
  return time - (time % Math.ceil(windowMs / BUCKETS));
}

/** One from the future counts for a window from when it was noticed, so that it neither frees nor blocks a limit for days. */
function counts([, lastAt, , noticedAt]: Bucket, windowMs: number, now: number): boolean {
  return (isFromFuture(lastAt, now) ? (noticedAt ?? now) : lastAt) > now - windowMs;
}

/** The bucket that holds a reservation, which may have been merged into a wider one since. */
function bucketOf(counter: Counter, { bucket, at = bucket }: Reservation, now: number): Bucket | undefined {
  const { windowMs, wholeSince = 0, buckets } = counter;
  if (at < wholeSince) return undefined;
  const wide = bucket > now - windowMs ? bucketAt(bucket, windowMs) : undefined;
  return buckets.find(([id]) => id === bucket) ?? buckets.find(([id]) => id === wide);
}

function merged(buckets: readonly Bucket[]): Bucket[] {
  const byId = new Map<number, Bucket>();
  for (const bucket of buckets) {
    const [id, lastAt, amount] = bucket;
    const other = byId.get(id);
    byId.set(id, other ? [id, Math.max(lastAt, other[1]), add(amount, other[2])] : bucket);
  }
  return [...byId.values()];
}

/** Drops what no gateway counts any more, and widens what only one with a longer window does. */
function tidied(counter: Counter | undefined, ownWindowMs: number, now: number): Counter {
  const windowMs = Math.max(ownWindowMs, counter?.windowMs ?? 0);
  const [live, lapsed]: [Bucket[], Bucket[]] = [[], []];
  for (const [id, lastAt, amount, noticedAt = now] of counter?.buckets ?? []) {
    const age = now - lastAt;
    if (isFromFuture(lastAt, now)) live.push([id, lastAt, amount, noticedAt]);
    else if (age < windowMs) live.push([age < ownWindowMs ? id : bucketAt(id, windowMs), lastAt, amount]);
    else if (age > windowMs + CLOCK_TOLERANCE_MS && now < noticedAt + REMOVAL_DELAY_MS)
      lapsed.push([id, lastAt, amount, noticedAt]);
  }
  const before = counter ? Math.min(counter.wholeSince ?? 0, now) : now;
  const wholeSince = counter && windowMs > counter.windowMs ? Math.max(before, now - counter.windowMs) : before;
  return { windowMs, wholeSince, buckets: [...lapsed.slice(-2 * BUCKETS), ...live] };
}

/** What each limit has counted, by rule id, leaving out the call's `own` reservations. */
export async function readTotals(
  tables: TableReader,
  limits: readonly CountedLimit[],
  own: readonly Reservation[] = [],
): Promise<Map<string, Amount>> {
  const { now } = tables;
  const totals = new Map<string, Amount>();
  for (const { rule, windowMs, key } of limits) {
    if (windowMs === undefined) {
      totals.set(rule, (await placesTaken(tables, key)).length);
      continue;
    }
    const counter = await tables.get(COUNTERS, key);
    const reserved = own.find((reservation) => reservation.counter === key);
    const holder = counter && reserved && bucketOf(counter, reserved, now);
    let total: Amount = 0;
    for (const bucket of counter?.buckets ?? []) {
      if (counts(bucket, windowMs, now))
        total = add(total, reserved && bucket === holder ? without(bucket, reserved) : bucket[2]);
    }
    totals.set(rule, total);
  }
  return totals;
}

function without([, , amount]: Bucket, reservation: Reservation): Amount {
  const rest = add(amount, reservation.amount, -1);
  return exceeds(rest, 0) ? rest : 0;
}

/** Notes a longer window, and buckets from the future, since a limit that refuses is never written to otherwise. */
export async function refreshCounters(tables: TableWriter, limits: readonly CountedLimit[]): Promise<void> {
  const isUnnoticed = ([, lastAt, , noticedAt]: Bucket): boolean =>
    isFromFuture(lastAt, tables.now) && noticedAt === undefined;
  for (const { windowMs, key } of limits) {
    if (windowMs === undefined) continue;
    const counter = await tables.get(COUNTERS, key);
    if (counter && (windowMs > counter.windowMs || counter.buckets.some(isUnnoticed)))
      tables.put(COUNTERS, key, tidied(counter, windowMs, tables.now));
  }
}

/** The calls of one batch share their time, so only the first has anything to tidy or merge. */
function withAdded(counter: Counter | undefined, windowMs: number, added: Bucket): Counter {
  const [id, now, amount] = added;
  const [lastId, lastAt, total = 0] = counter?.buckets.at(-1) ?? [];
  if (counter?.windowMs === windowMs && counter.removeAt === undefined && lastId === id && lastAt === now)
    return { ...counter, buckets: counter.buckets.with(-1, [id, now, add(total, amount)]) };
  const tidy = tidied(counter, windowMs, now);
  return { ...tidy, buckets: merged([...tidy.buckets, added]) };
}

export async function reserve(
  tables: TableWriter,
  limits: readonly CountedLimit[],
  counted: readonly Count[],
): Promise<Reservation[]> {
  const { now } = tables;
  const reservations: Reservation[] = [];
  for (const { rule, windowMs, key } of limits) {
    const amount = counted.find((count) => count.rule === rule)?.amount;
    if (!amount || windowMs === undefined) continue;
    const bucket = bucketAt(now, windowMs);
    tables.put(COUNTERS, key, withAdded(await tables.get(COUNTERS, key), windowMs, [bucket, now, amount]));
    reservations.push({ counter: key, bucket, at: now, amount });
  }
  return reservations;
}

export async function giveBack(tables: TableWriter, reservations: readonly Reservation[]): Promise<void> {
  for (const reservation of reservations) {
    const counter = await tables.get(COUNTERS, reservation.counter);
    const holder = counter && bucketOf(counter, reservation, tables.now);
    if (!counter || !holder) continue;
    const lightened = holder.with(2, without(holder, reservation)) as Bucket;
    const buckets = counter.buckets.map((bucket) => (bucket === holder ? lightened : bucket));
    tables.put(COUNTERS, reservation.counter, { ...counter, buckets });
  }
}
