import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { MINUTE, SECOND } from "../model/duration.js";
import { messageOf } from "../model/errors.js";
import type { Logger } from "../model/logger.js";
import { withTimeLimit } from "../runners/time-limit.js";
import type { WorkingTables } from "../store/tables.js";
import { updateNextCard } from "./card-updates.js";
import { type Channel, channelProblem } from "./channel.js";
import { deliverRound, timeUntilRound } from "./delivery-round.js";
import type { Setback } from "./platforms/platform.js";

/** How soon items queued by another process are noticed. */
const POLL = SECOND;
const CLOSING_TIME = 3 * SECOND;

interface OutboxSenderParts {
  tables: WorkingTables;
  /** The channels of the policy in force. */
  channels: () => readonly Channel[];
  logger: Logger;
}

interface OutboxSender {
  /** Call it once a command that queued something has been committed. */
  wake(): void;
  /** Sends what can be sent within a few seconds. The rest stays in the outbox. */
  close(): Promise<void>;
}

/** Empties the outbox. Any number of senders may share a store. */
export function startOutboxSender({ tables, channels, logger }: OutboxSenderParts): OutboxSender {
  const rounds = new Map<string, Promise<void>>();
  const wokenDuringRound = new Set<string>();
  const warnedAt = new Map<string, number>();
  const cutOff = new AbortController();
  setMaxListeners(0, cutOff.signal);
  let hasQueued = false;
  let storeIsFailing = false;
  let closing: Promise<void> | undefined;

  /** Once a minute for each channel and reason, however many attempts fail. */
  function warn(channel: string, reason: string): void {
    const now = performance.now();
    for (const [warning, at] of warnedAt) if (now - at >= MINUTE) warnedAt.delete(warning);
    if (warnedAt.has(`${channel} ${reason}`)) return;
    warnedAt.set(`${channel} ${reason}`, now);
    logger.warn({ channel, reason }, "A notification was not delivered and will be sent again");
  }

  /** Delivers rounds until nothing can be sent within `patience`. It looks the channel up each time, for reloads. */
  async function deliver(name: string, patience: () => number, keepsProcessAlive: boolean): Promise<void> {
    try {
      while (!cutOff.signal.aborted) {
        wokenDuringRound.delete(name);
        const channel = channels().find((candidate) => candidate.name === name);
        if (!channel || !isUsable(channel)) return;
        const wait = await timeUntilRound(await tables.read(), channel);
        const onSetback = ({ reason }: Setback): void => warn(name, reason);
        if (wait === 0) await deliverRound(tables, channel, onSetback, cutOff.signal);
        else if (channel.app && (await updateNextCard(tables, channel, channel.app, onSetback, cutOff.signal)))
          continue;
        else if (wait !== undefined && wait < patience()) await sleep(wait, undefined, { ref: keepsProcessAlive });
        else if (!wokenDuringRound.has(name)) return;
        storeIsFailing = false;
      }
    } catch (error) {
      if (!storeIsFailing) logger.error({ channel: name, cause: messageOf(error) }, "The outbox cannot be worked on");
      storeIsFailing = true;
    }
  }

  function startRounds(): void {
    if (closing) return;
    for (const { name } of channels()) {
      if (rounds.has(name)) {
        wokenDuringRound.add(name);
        continue;
      }
      const round = deliver(name, () => (closing ? 0 : POLL), false);
      rounds.set(
        name,
        round.finally(() => rounds.delete(name)),
      );
    }
  }

  async function finish(): Promise<void> {
    clearInterval(poll);
    const deadline = performance.now() + CLOSING_TIME;
    // Waiting for a round is worth it only to a process whose own item may be in the queue.
    const patience = (): number => (hasQueued ? deadline - performance.now() - SECOND : 0);
    const lastRounds = channels().map(async ({ name }) => {
      await rounds.get(name);
      await deliver(name, patience, true);
    });
    const done = Promise.all([...rounds.values(), ...lastRounds]);
    await withTimeLimit(done, CLOSING_TIME, () => []);
    cutOff.abort();
    // An attempt that was cut off still gives its lease back.
    await withTimeLimit(done, SECOND, () => []);
  }

  const poll = setInterval(startRounds, POLL).unref();
  return {
    wake(): void {
      hasQueued = true;
      startRounds();
    },
    close(): Promise<void> {
      closing ??= finish();
      return closing;
    },
  };
}

/** A process that lacks a channel's environment leaves its items to one that has it. */
function isUsable(channel: Channel): boolean {
  return channelProblem(channel) === undefined && !/\$\{\w+\}/.test(`${channel.url} ${channel.secret}`);
}
