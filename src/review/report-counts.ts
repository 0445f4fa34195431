import { HOUR, MINUTE, SECOND } from "../model/duration.js";

/** Counting in bounded memory, however long the period. */

const MOST_KEYS = 10_000;
const EDGES = [10 * SECOND, 30 * SECOND, MINUTE, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR];

/** Counts things that are alike in every field. Agents choose some of those, so there is a limit to how many differ. */
export class Tally<Item extends object> {
  readonly #items = new Map<string, Item & { count: number }>();

  add(item: Item): void {
    const key = JSON.stringify(item);
    const known = this.#items.get(key);
    if (known) {
      known.count++;
      return;
    }
    if (this.#items.size >= MOST_KEYS) {
      const kept = this.top(MOST_KEYS / 2);
      this.#items.clear();
      for (const { count, ...fields } of kept) this.#items.set(JSON.stringify(fields), { ...(fields as Item), count });
    }
    this.#items.set(key, { ...item, count: 1 });
  }

  top(limit: number): (Item & { count: number })[] {
    return [...this.#items.values()].sort((one, other) => other.count - one.count).slice(0, limit);
  }
}

export interface Waiting {
  count: number;
  /** To three significant figures; null when nobody decided anything. */
  medianMs: number | null;
  p90Ms: number | null;
  /** Decisions that took from `fromMs` up to, but not including, `toMs`. The last has no end. */
  histogram: { fromMs: number; toMs: number | null; count: number }[];
}

export class Durations {
  readonly #counts = new Map<number, number>();
  readonly #histogram = [0, ...EDGES].map((fromMs, index) => ({ fromMs, toMs: EDGES[index] ?? null, count: 0 }));
  #count = 0;

  add(milliseconds: number): void {
    const rounded = Number(Math.max(0, milliseconds).toPrecision(3));
    this.#counts.set(rounded, (this.#counts.get(rounded) ?? 0) + 1);
    this.#count++;
    const bar = this.#histogram.find(({ toMs }) => toMs === null || milliseconds < toMs);
    if (bar) bar.count++;
  }

  /** By nearest rank. */
  percentile(percent: number): number | null {
    let rank = Math.ceil((percent * this.#count) / 100);
    for (const [milliseconds, count] of [...this.#counts].sort(([one], [other]) => one - other)) {
      rank -= count;
      if (rank <= 0) return milliseconds;
    }
    return null;
  }

  summary(): Waiting {
    return {
      count: this.#count,
      medianMs: this.percentile(50),
      p90Ms: this.percentile(90),
      histogram: this.#histogram,
    };
  }
}
