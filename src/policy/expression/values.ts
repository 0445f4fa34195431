import { formatDuration } from "../../model/duration.js";
import type { Json } from "../../model/json.js";

export class Duration {
  readonly milliseconds: number;

  constructor(milliseconds: number) {
    this.milliseconds = milliseconds;
  }
}

export type Value = null | boolean | number | string | Date | Duration | readonly Value[] | ValueMap;

export interface ValueMap {
  readonly [key: string]: Value | undefined;
}

/** `any` is what is known of a value before the call arrives. */
export type Kind = "null" | "boolean" | "number" | "string" | "timestamp" | "duration" | "list" | "map" | "any";

export function kindOf(value: Value): Kind {
  if (typeof value !== "object") return typeof value as Kind;
  if (value === null) return "null";
  if (Array.isArray(value)) return "list";
  if (value instanceof Date) return "timestamp";
  return value instanceof Duration ? "duration" : "map";
}

export function nameKind(kind: Kind): string {
  if (kind === "boolean") return "true or false";
  return kind === "null" ? "null" : kind === "any" ? "a value" : `a ${kind}`;
}

/**
 * Why a part of an expression has no value. It never quotes one. `||`, `&&`, `all` and `exists` may outweigh it, once
 * for each item of a list, so it carries no costly stack trace.
 */
export class Fault {
  readonly message: string;

  constructor(message: string) {
    this.message = message;
  }
}

const MOST_STEPS = 5_000_000;

/** Bounds the work of one evaluation. */
export class Meter {
  private steps = 0;

  spend(steps: number): void {
    this.steps += steps;
    if (this.steps > MOST_STEPS) throw new Error("it takes too many steps for arguments of this size");
  }

  /** Pays for one pass over `text`, which native code makes quickly. */
  scan(text: string): string {
    this.spend(text.length >> 4);
    return text;
  }

  keys(map: ValueMap): string[] {
    const keys = Object.keys(map).filter((key) => map[key] !== undefined);
    this.spend(keys.length * 4);
    return keys;
  }
}

export function fieldOf(map: ValueMap, key: string): Value | undefined {
  return Object.hasOwn(map, key) ? map[key] : undefined;
}

/** Drops binary rounding noise, so that `19.99 * 100` is 1999 and `0.1 + 0.2` is 0.3. */
export function tidy(number: number): number {
  if (Number.isInteger(number)) return number + 0;
  if (!Number.isFinite(number)) throw new Fault("is not a finite number");
  return Math.abs(number) < 1e13 ? Number(number.toPrecision(15)) : number;
}

/** A sum has no more decimal places than its terms; cancellation would otherwise leave noise that `tidy` keeps. */
export function add(one: number, other: number): number {
  const sum = one + other;
  const largest = Math.max(Math.abs(one), Math.abs(other));
  if (Number.isInteger(sum) || largest >= 1e13 || largest < 1e-80) return tidy(sum);
  return Number(sum.toFixed(14 - Math.floor(Math.log10(largest)))) + 0;
}

export function areEqual(one: Value | undefined, other: Value | undefined, meter: Meter): boolean {
  if (typeof one === "string" && typeof other === "string" && one.length === other.length) meter.scan(one);
  if (one === other) return true;
  if (typeof one !== "object" || typeof other !== "object" || kindOf(one) !== kindOf(other)) return false;
  if (one instanceof Date) return one.getTime() === (other as Date).getTime();
  if (one instanceof Duration) return one.milliseconds === (other as Duration).milliseconds;
  const keys = meter.keys(one as ValueMap);
  return (
    keys.length === meter.keys(other as ValueMap).length &&
    keys.every((key) => areEqual((one as ValueMap)[key], fieldOf(other as ValueMap, key), meter))
  );
}

export function toJson(value: Value, meter: Meter): Json {
  meter.spend(1);
  if (typeof value === "string") return meter.scan(value);
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof Date) return value.toISOString();
  if (value instanceof Duration) {
    return `${value.milliseconds < 0 ? "-" : ""}${formatDuration(Math.abs(value.milliseconds))}`;
  }
  if (Array.isArray(value)) return value.map((item) => toJson(item, meter));
  const map = value as ValueMap;
  return Object.fromEntries(meter.keys(map).map((key) => [key, toJson(map[key] as Value, meter)]));
}
