import { DAY, HOUR, MINUTE, SECOND } from "../model/duration.js";
import { keyOf } from "../model/ids.js";
import type { Table } from "../store/tables.js";
import type { Channel } from "./channel.js";
import type { Rate, Setback } from "./platforms/platform.js";

/** When one receiver may next be sent to, and by whom. Times are the store's. */
interface Pace {
  changedAt: number;
  /** Each message moves this on by the platform's interval. Sending may run ahead of it by the burst. */
  spentUntil: number;
  pausedUntil: number;
  /** Failed attempts in a row. */
  failures: number;
  /** The key past which the next agent's turn begins. */
  turn?: string;
  lease?: { holder: string; until: number } | undefined;
}

export const PACES: Table<Pace> = {
  name: "channel_pace",
  index: (pace) => ({ dueAt: pace.changedAt + DAY }),
};

export const LEASE = 6 * SECOND;

const REFUSALS_WITHOUT_PAUSE = 3;
const LONGEST_PAUSE_FOR_REFUSALS = 10 * SECOND;

const FRESH: Pace = { changedAt: 0, spentUntil: 0, pausedUntil: 0, failures: 0 };

/** A limit belongs to the robot, so channels with one URL share a pace, and a corrected URL starts afresh. */
export function paceKey({ url, type, chat }: Channel): string {
  return url === undefined ? keyOf(type, chat) : keyOf(url);
}

/** The pace to go by. One written before the clock was set far back would silence the channel until it caught up. */
export function currentPace(stored: Pace | undefined, now: number): Pace {
  return stored && stored.changedAt <= now + MINUTE ? stored : FRESH;
}

export function readyAt({ spentUntil, pausedUntil }: Pace, rate: Rate | undefined): number {
  const allowedAt = rate ? spentUntil - (rate.burst - 1) * rate.interval : 0;
  return Math.max(allowedAt, pausedUntil);
}

export function isLeased({ lease }: Pace, now: number): boolean {
  return lease !== undefined && lease.until > now;
}

/** How many messages the rate allows right now. */
export function allowance({ spentUntil }: Pace, { burst, interval }: Rate, now: number): number {
  return Math.floor(burst - Math.max(0, spentUntil - now) / interval);
}

/** A message is paid for before it is sent, so that a crash cannot lose count of it. */
export function leased(pace: Pace, rate: Rate | undefined, holder: string, now: number): Pace {
  const spentUntil = Math.max(pace.spentUntil, now) + (rate?.interval ?? 0);
  return { ...pace, changedAt: now, spentUntil, lease: { holder, until: now + LEASE } };
}

/** After an attempt. The platform may have counted a slow message only now. */
export function released(pace: Pace, rate: Rate | undefined, now: number): Pace {
  const spentUntil = Math.max(pace.spentUntil, now + (rate?.interval ?? 0));
  return { ...pace, changedAt: now, spentUntil, lease: undefined };
}

export function paused(pace: Pace, { pause = 0 }: Setback, now: number): Pace {
  const wait = Math.max(backoff(pace.failures, MINUTE), Math.min(pause, HOUR));
  return { ...pace, failures: pace.failures + 1, pausedUntil: now + wait };
}

/**
 * After a webhook has refused an event. A few refusals are the events' own fault, and hold up no other. More in a row
 * are the receiver's, except that an event which it has refused before says nothing new about it.
 */
export function refused(pace: Pace, isRepeat: boolean, now: number): Pace {
  const excess = pace.failures - REFUSALS_WITHOUT_PAUSE;
  const wait = excess < 0 ? 0 : backoff(isRepeat ? 0 : excess, LONGEST_PAUSE_FOR_REFUSALS);
  return { ...pace, failures: pace.failures + 1, pausedUntil: now + wait };
}

/** One second, doubling with each earlier failure. */
export function backoff(failures: number, longest: number): number {
  return Math.min(SECOND * 2 ** failures, longest);
}
