import { randomUUID } from "node:crypto";
import { SECOND } from "../model/duration.js";
import { sha256Hex } from "../model/ids.js";
import { within } from "../runners/time-limit.js";
import type { Keyed, TableReader, TableWriter, WorkingTables } from "../store/tables.js";
import { cardClientOf } from "./apps/client.js";
import type { CardApp } from "./apps/settings.js";
import type { Card } from "./cards/card.js";
import { type Phrases, phrasesFor } from "./cards/phrases.js";
import { cardAt } from "./cards/status.js";
import type { Channel } from "./channel.js";
import { currentPace, isLeased, LEASE, leased, PACES, paceKey, paused, readyAt, released } from "./pace.js";
import { type Rate, type Setback, setbackOf } from "./platforms/platform.js";
import { CARD_STATUSES, type CardStatus, SENT_CARDS, type SentCard } from "./sent-cards.js";

/** Slack's limit, of 50 a minute, is the lowest. */
const RATE: Rate = { burst: 5, interval: 1400 };
/** DingTalk and Feishu undo an update that is made before a press has its answer. */
const AFTER_THE_PRESS = 2.5 * SECOND;
/** Then the card is taken to be deleted, or too old to update. */
const MOST_REFUSALS = 5;
const PAGE = 50;

interface Update extends Keyed<SentCard> {
  card: Card;
}

const lookOf = (card: Card): string => sha256Hex(JSON.stringify(card));
const updatesKey = (channel: Channel): string => `${paceKey(channel)}/updates`;

/** Brings one of the channel's cards up to date. False if there was nothing that it could do now. */
export async function updateNextCard(
  tables: WorkingTables,
  channel: Channel,
  app: CardApp,
  onSetback: (setback: Setback) => void,
  cutOff: AbortSignal,
): Promise<boolean> {
  if ((await dueStatuses(await tables.read(), channel)).length === 0) return false;
  const [say, client] = await Promise.all([phrasesFor(channel), cardClientOf(app)]);
  const holder = randomUUID();
  const update = await tables.write((writer) => claim(writer, channel, say, holder));
  if (!update) return true;

  // It ends within its lease, so that two processes' updates of one card cannot cross.
  const setback = await within(LEASE - SECOND, cutOff, ({ signal }) =>
    client.update(update.row.message, update.card, signal).then(() => undefined, setbackOf),
  );
  if (setback && !cutOff.aborted) onSetback(setback);
  await tables.write((writer) => recordUpdate(writer, channel, holder, update, setback));
  return true;
}

async function dueStatuses(tables: TableReader, channel: Channel): Promise<Keyed<CardStatus>[]> {
  const { now } = tables;
  const listed = await tables.list(CARD_STATUSES, { listedIn: channel.name, limit: PAGE });
  const due = listed.filter(({ row }) => Math.abs(now - row.changedAt) >= AFTER_THE_PRESS);
  if (due.length === 0) return [];
  const pace = currentPace(await tables.get(PACES, updatesKey(channel)), now);
  return isLeased(pace, now) || readyAt(pace, RATE) > now
    ? []
    : due.sort(({ row: one }, { row: other }) => (one.triedAt ?? 0) - (other.triedAt ?? 0));
}

async function* cardsOf(tables: TableReader, statusKey: string): AsyncGenerator<Keyed<SentCard>> {
  for (let after = statusKey; ; ) {
    const [next] = await tables.list(SENT_CARDS, { after, limit: 1 });
    if (!next?.key.startsWith(statusKey)) return;
    yield next;
    after = next.key;
  }
}

async function claim(tables: TableWriter, channel: Channel, say: Phrases, holder: string): Promise<Update | undefined> {
  for (const { key, row } of await dueStatuses(tables, channel)) {
    for await (const sent of cardsOf(tables, key)) {
      const { digest, tool, look = lookOf(sent.row.card) } = sent.row;
      const card = cardAt(sent.row.card, digest, row.status, tool, say);
      if (lookOf(card) === look) continue;
      const pace = currentPace(await tables.get(PACES, updatesKey(channel)), tables.now);
      tables.put(PACES, updatesKey(channel), leased(pace, RATE, holder, tables.now));
      tables.put(CARD_STATUSES, key, { ...row, triedAt: tables.now });
      // Until the platform has answered, it may look either way.
      tables.put(SENT_CARDS, sent.key, { ...sent.row, look: "" });
      return { ...sent, card };
    }
    tables.put(CARD_STATUSES, key, { ...row, isShown: true });
  }
  return undefined;
}

async function recordUpdate(
  tables: TableWriter,
  channel: Channel,
  holder: string,
  { key, card }: Update,
  setback: Setback | undefined,
): Promise<void> {
  const { now } = tables;
  const pace = currentPace(await tables.get(PACES, updatesKey(channel)), now);
  if (pace.lease?.holder !== holder) return;
  const free = released(pace, RATE, now);
  tables.put(PACES, updatesKey(channel), setback ? paused(free, setback, now) : { ...free, failures: 0 });
  const sent = await tables.get(SENT_CARDS, key);
  if (!sent) return;
  const refusals = (sent.refusals ?? 0) + (setback?.aboutMessage ? 1 : 0);
  if (refusals >= MOST_REFUSALS) tables.delete(SENT_CARDS, key);
  else tables.put(SENT_CARDS, key, { ...sent, refusals, look: setback ? "" : lookOf(card) });
}
