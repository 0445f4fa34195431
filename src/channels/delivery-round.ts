import { randomUUID } from "node:crypto";
import { MINUTE, SECOND } from "../model/duration.js";
import type { Keyed, TableReader, TableWriter, WorkingTables } from "../store/tables.js";
import { isListenedTo } from "./apps/presence.js";
import { type Channel, takes } from "./channel.js";
import { lineOf, OUTBOX, type OutboxItem, timedKey } from "./outbox.js";
import { type OutgoingMessage, pack, type Sending } from "./outgoing-message.js";
import {
  allowance,
  backoff,
  currentPace,
  isLeased,
  LEASE,
  leased,
  PACES,
  paceKey,
  paused,
  readyAt,
  refused,
  released,
} from "./pace.js";
import type { Setback } from "./platforms/platform.js";
import { chatPlatformOf } from "./send.js";
import { noteSent } from "./sent-cards.js";
import { nextInTurn } from "./turn-order.js";

const MOST_IN_A_DIGEST = 100;
/** After a crash, at most this many events are sent to a webhook again. */
const MOST_EVENTS_IN_A_ROUND = 20;
/** With a slow receiver, a round ends early, so that what came meanwhile gets its turn. */
const LONGEST_ROUND = SECOND;
/** A lease is usually given back long before it ends. */
const LEASE_POLL = 100;

interface Claim {
  holder: string;
  items: Keyed<OutboxItem>[];
  messagesAllowed: number;
  isListenedTo: boolean;
}

interface Attempt extends Sending {
  outgoing: OutgoingMessage;
}

/** Milliseconds until it is worth trying `channel`, or undefined when nothing waits. */
export async function timeUntilRound(tables: TableReader, channel: Channel): Promise<number | undefined> {
  const [first] = await tables.list(OUTBOX, { listedIn: channel.name, limit: 1 });
  if (!first) return undefined;
  const pace = currentPace(await tables.get(PACES, paceKey(channel)), tables.now);
  const rate = chatPlatformOf(channel)?.rate;
  const dueAt = Math.max(readyAt(pace, rate), rate ? 0 : (first.row.notBefore ?? 0));
  return Math.max(0, dueAt - tables.now, isLeased(pace, tables.now) ? LEASE_POLL : 0);
}

/** Claims the channel, sends what is due and records how it went. An item leaves the outbox only once accepted. */
export async function deliverRound(
  tables: WorkingTables,
  channel: Channel,
  onSetback: (setback: Setback) => void,
  signal: AbortSignal,
): Promise<void> {
  const claim = await tables.write((writer) => claimRound(writer, channel));
  if (!claim) return;
  // A lease is short so that a killed process delays little; a live one keeps renewing it.
  const renewal = setInterval(() => {
    tables.write((writer) => renew(writer, channel, claim)).catch(() => undefined);
  }, LEASE / 3).unref();

  const attempts: Attempt[] = [];
  const deadline = performance.now() + LONGEST_ROUND;
  try {
    for (const outgoing of await pack(channel, claim.items, claim)) {
      const { setback, sent } = await outgoing.send(signal);
      // Being cut off by our own closing is no fault of the channel's.
      if (setback && signal.aborted) break;
      attempts.push({ outgoing, setback, sent });
      if (setback) onSetback(setback);
      if (setback || performance.now() > deadline) break;
    }
  } finally {
    clearInterval(renewal);
  }
  await tables.write((writer) => recordAttempts(writer, channel, claim, attempts));
}

async function claimRound(tables: TableWriter, channel: Channel): Promise<Claim | undefined> {
  const { now } = tables;
  const rate = chatPlatformOf(channel)?.rate;
  const pace = currentPace(await tables.get(PACES, paceKey(channel)), now);
  if (isLeased(pace, now) || readyAt(pace, rate) > now) return undefined;

  const items: Keyed<OutboxItem>[] = [];
  const limit = rate ? MOST_IN_A_DIGEST : MOST_EVENTS_IN_A_ROUND;
  for (const item of await nextInTurn(tables, channel.name, pace.turn, limit)) {
    const { notice, expiresAt, notBefore = 0 } = item.row;
    // The policy may have given the channel other tenants since the item was queued.
    if (expiresAt <= now || !takes(channel, notice)) tables.delete(OUTBOX, item.key);
    else if (rate || notBefore <= now) items.push(item);
  }
  if (items.length === 0) return undefined;
  const holder = randomUUID();
  tables.put(PACES, paceKey(channel), leased(pace, rate, holder, now));
  return {
    holder,
    items,
    messagesAllowed: rate ? allowance(pace, rate, now) : items.length,
    isListenedTo: channel.app !== undefined && (await isListenedTo(tables, channel.app.type)),
  };
}

async function renew(tables: TableWriter, channel: Channel, { holder }: Claim): Promise<void> {
  const pace = await tables.get(PACES, paceKey(channel));
  if (pace?.lease?.holder !== holder) return;
  tables.put(PACES, paceKey(channel), { ...pace, lease: { holder, until: tables.now + LEASE } });
}

async function recordAttempts(tables: TableWriter, channel: Channel, claim: Claim, attempts: Attempt[]): Promise<void> {
  const { now } = tables;
  const rate = chatPlatformOf(channel)?.rate;
  let pace = currentPace(await tables.get(PACES, paceKey(channel)), now);
  if (pace.lease?.holder === claim.holder) pace = released(pace, rate, now);

  for (const { outgoing, setback, sent } of attempts) {
    if (sent) await noteSent(tables, channel.name, sent);
    const last = outgoing.items.at(-1) as Keyed<OutboxItem>;
    pace = { ...pace, turn: lineOf(last).before };
    if (!setback) {
      pace = { ...pace, failures: 0 };
      for (const { key } of await stillQueued(tables, outgoing)) tables.delete(OUTBOX, key);
      continue;
    }
    // An event that a webhook refuses steps aside, so that it holds up no other.
    const waitsAlone = channel.type === "webhook" && setback.aboutMessage && !setback.pause;
    pace = waitsAlone ? refused(pace, last.row.refusals > 0, now) : paused(pace, setback, now);
    if (!setback.aboutMessage) continue;
    for (const { key, row } of await stillQueued(tables, outgoing)) {
      const item = { ...row, refusals: row.refusals + 1 };
      if (waitsAlone) postpone(tables, key, item);
      else tables.put(OUTBOX, key, item);
    }
  }
  tables.put(PACES, paceKey(channel), { ...pace, changedAt: now });
}

/** While it was being sent, an item may have been withdrawn, or replaced by a newer card for the same call. */
async function stillQueued(tables: TableReader, { items }: OutgoingMessage): Promise<Keyed<OutboxItem>[]> {
  const queued: Keyed<OutboxItem>[] = [];
  for (const item of items) if ((await tables.get(OUTBOX, item.key))?.id === item.row.id) queued.push(item);
  return queued;
}

function postpone(tables: TableWriter, key: string, item: OutboxItem): void {
  const postponed = { ...item, notBefore: tables.now + backoff(item.refusals - 1, MINUTE) };
  tables.delete(OUTBOX, key);
  tables.put(OUTBOX, timedKey(postponed), postponed);
}
