import { DAY } from "../../model/duration.js";
import { quote } from "../../model/text.js";

/** Days are counted from 1 January 1970. */
type DayRange = [first: number, last: number];

export function dayNumber(year: number, month: number, day: number): number {
  return Date.UTC(year, month - 1, day) / DAY;
}

function readDate(text: string): number {
  const [year = Number.NaN, month = 0, day = 0] =
    /^(\d{4})[-/年](\d\d?)[-/月](\d\d?)日?$/.exec(text.trim())?.slice(1).map(Number) ?? [];
  const date = new Date(dayNumber(year, month, day) * DAY);
  // 30 February would otherwise be a day in March.
  if (date.getUTCMonth() + 1 === month && date.getUTCDate() === day) return dayNumber(year, month, day);
  throw new Error(`${quote(text)} is not a date. Write one like 2026-10-01, or a range like 2026-10-01..2026-10-07.`);
}

/** Throws a one-line reason for a mistake. */
export function readDates(texts: readonly string[]): DayRange[] {
  return texts.map((text) => {
    const [first = 0, last = first, ...extra] = text.split(/\.\.|[~～至]|\sto\s/).map(readDate);
    if (extra.length > 0 || last < first)
      throw new Error(`${quote(text)} is not a range from one date to a later one.`);
    return [first, last];
  });
}

export function isAmong(ranges: readonly DayRange[], day: number): boolean {
  return ranges.some(([first, last]) => first <= day && day <= last);
}
