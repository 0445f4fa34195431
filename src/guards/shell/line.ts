import type { ShellPart, ShellReason } from "../../model/findings/shell.js";
import { shorten } from "../../model/text.js";
import type { Bounds } from "../path/bounds.js";
import type { ShellRules } from "./options.js";

const LONGEST_EXCERPT = 200;
/** That a person is asked about. One more is kept for each reason, so that a flood cannot crowd out a stricter one. */
export const MOST_PARTS = 100;

export interface Job {
  text: string;
  /** The folder in which the line starts. */
  start: string;
  ownFiles: readonly string[];
  limitMs: number;
}

export class LineOutOfTime extends Error {}

/** One line while it is judged: what it is held against, and what has been found so far. */
export class Line {
  readonly rules: ShellRules;
  readonly job: Job;
  readonly bounds: Bounds;
  readonly parts: ShellPart[] = [];
  /** Searches of folders wait until the rest is judged, so that a slow one hides nothing stricter. */
  readonly searches: (() => void)[] = [];
  isLate = false;
  readonly #deadline: number;
  readonly #seen = new Map<ShellReason["code"], Set<string>>();

  constructor(rules: ShellRules, job: Job) {
    this.rules = rules;
    this.job = job;
    this.bounds = rules.bounds.now();
    this.#deadline = performance.now() + job.limitMs;
  }

  /** Every loop whose length the line or the disk decides calls this. */
  checkTime(): void {
    this.isLate ||= performance.now() > this.#deadline;
    if (this.isLate) throw new LineOutOfTime();
  }

  /** A part is listed once for each `word` of it, or else for each thing that the reason names. */
  report(whole: string, { code, params }: ShellReason, word?: string): void {
    const text = shorten(whole, LONGEST_EXCERPT);
    const cut = params && Object.entries(params).map(([name, value]) => [name, shorten(value, LONGEST_EXCERPT)]);
    const [seen, key] = [this.#seen.get(code) ?? new Set<string>(), JSON.stringify([text, word ?? cut])];
    if (seen.has(key) || seen.size > MOST_PARTS) return;
    this.#seen.set(code, seen.add(key));
    this.parts.push({ text, reason: (cut ? { code, params: Object.fromEntries(cut) } : { code }) as ShellReason });
  }
}

/** One part of a line, in one of the folders where it may run. */
export interface Site {
  line: Line;
  folder: string;
  report(reason: ShellReason, word?: string): void;
}

export interface ShellSite extends Site {
  /** Judges text that another shell would run there. */
  judgeText(text: string): void;
}
