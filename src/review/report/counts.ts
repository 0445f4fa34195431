import { HOUR, MINUTE, SECOND } from "../../model/duration.js";
import { shorten } from "../../model/text.js";

/** Counting in bounded memory, however long the period. */

const MOST_KEYS = 10_000;
export const LONGEST_NAME = 100;
const EDGES = [10 * SECOND, 30 * SECOND, MINUTE, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR];

/** Every item of a list counts as the same argument. */
export function argumentName(path: string): string {
  return shorten(path.replace(/\[\d+\]/g, "[*]"), LONGEST_NAME) || "(all)";
}

/** Counts things that are alike in every field. Agents choose some of those, so there is a limit to how many differ. */
export class Tally<Item extends object, Notes extends object = object> {
  readonly #most: number;
  #rows = new Map<string, Item & Notes & { count: number }>();

  constructor(most: number = MOST_KEYS) {
    this.#most = most;
  }

  /** Returns its row. The `notes` of the first of a kind are kept there, and do not tell kinds apart. */
  add(item: Item, notes?: Notes): Item & Notes {
    const key = JSON.stringify(item);
    if (this.#rows.size >= this.#most && !this.#rows.has(key))
      this.#rows = new Map(
        [...this.#rows].sort(([, one], [, other]) => other.count - one.count).slice(0, this.#most / 2),
      );
    const row = this.#rows.get(key) ?? { ...item, count: 0, ...(notes as Notes) };
    this.#rows.set(key, row);
    row.count++;
    return row;
  }

  top(limit: number): (Item & Notes & { count: number })[] {
    return [...this.#rows.values()].sort((one, other) => other.count - one.count).slice(0, limit);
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
