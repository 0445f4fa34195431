import { formatDuration } from "../../model/duration.js";
import type { Json } from "../../model/json.js";

export const NANOSECONDS_PER_MS = 1_000_000n;
export const NANOSECONDS_PER_SECOND = 1_000_000_000n;

const START_OF_RANGE = BigInt(Date.parse("0001-01-01T00:00:00Z")) * NANOSECONDS_PER_MS;
const END_OF_RANGE = BigInt(Date.parse("+010000-01-01T00:00:00Z")) * NANOSECONDS_PER_MS;

/** A length of time, with CEL's precision and range. */
export class Duration {
  readonly nanoseconds: bigint;

  constructor(nanoseconds: bigint) {
    if (BigInt.asIntN(64, nanoseconds) !== nanoseconds) throw new EvaluationFailure("is longer than 292 years");
    this.nanoseconds = nanoseconds;
  }
}

/** An instant, with CEL's precision and range. A `Date` would take two times within a millisecond for equal. */
export class Timestamp {
  /** Since 1970. */
  readonly nanoseconds: bigint;

  constructor(nanoseconds: bigint) {
    if (nanoseconds < START_OF_RANGE || nanoseconds >= END_OF_RANGE)
      throw new EvaluationFailure("is outside the years 1 to 9999");
    this.nanoseconds = nanoseconds;
  }

  static fromMilliseconds(milliseconds: number): Timestamp {
    return new Timestamp(BigInt(milliseconds) * NANOSECONDS_PER_MS);
  }

  /** Rounds down to a millisecond. */
  toDate(): Date {
    const finerPart = (this.nanoseconds - START_OF_RANGE) % NANOSECONDS_PER_MS;
    return new Date(Number((this.nanoseconds - finerPart) / NANOSECONDS_PER_MS));
  }
}

/** What `ip()` gives. `text` is its one canonical spelling. */
export class IpAddress {
  readonly family: 4 | 6;
  readonly bits: bigint;
  readonly text: string;

  constructor(family: 4 | 6, bits: bigint, text: string) {
    this.family = family;
    this.bits = bits;
    this.text = text;
  }
}

/** What `cidr()` gives. */
export class Network {
  readonly address: IpAddress;
  readonly prefixLength: number;
  readonly text: string;

  constructor(address: IpAddress, prefixLength: number) {
    this.address = address;
    this.prefixLength = prefixLength;
    this.text = `${address.text}/${prefixLength}`;
  }
}

function isAddressOrNetwork(value: Value | undefined): value is IpAddress | Network {
  return value instanceof IpAddress || value instanceof Network;
}

/** What `type(x)` gives. It is not text, so it never equals an argument. */
export class TypeValue {
  readonly name: Kind;

  constructor(name: Kind) {
    this.name = name;
  }
}

export type Value =
  | null
  | boolean
  | number
  | string
  | Timestamp
  | Duration
  | IpAddress
  | Network
  | TypeValue
  | readonly Value[]
  | ValueMap;

export type MapKey = string | number;

/** A JSON object from the scope, or a map written in the expression, whose keys may also be whole numbers. */
export type ValueMap = { readonly [key: string]: Value | undefined } | Map<MapKey, Value>;

/** The type of a value. `any` stands for a type that is not known until the call arrives. */
export type Kind =
  "null" | "boolean" | "number" | "string" | "timestamp" | "duration" | "ip" | "cidr" | "type" | "list" | "map" | "any";

export function kindOf(value: Value): Kind {
  if (typeof value !== "object") return typeof value as Kind;
  if (value === null) return "null";
  if (Array.isArray(value)) return "list";
  if (value instanceof Timestamp) return "timestamp";
  if (value instanceof TypeValue) return "type";
  if (value instanceof IpAddress) return "ip";
  if (value instanceof Network) return "cidr";
  return value instanceof Duration ? "duration" : "map";
}

export function describeKind(kind: Kind): string {
  if (kind === "boolean") return "true or false";
  if (kind === "ip") return "an IP address";
  if (kind === "cidr") return "a network";
  return kind === "null" ? "null" : kind === "any" ? "a value" : `a ${kind}`;
}

/**
 * Thrown when part of an expression has no value. Its message never quotes a value. It is not an `Error`, because `all`
 * and `exists` may catch one for every item of a long list, and stack traces are slow to make.
 */
export class EvaluationFailure {
  readonly message: string;

  constructor(message: string) {
    this.message = message;
  }
}

const MAX_STEPS = 5_000_000;

let shared: { left: number } | undefined;

/** Makes every evaluation inside the synchronous `task` draw on these `steps`. */
export function withSharedSteps<Result>(steps: number, task: () => Result): Result {
  const outer = shared;
  shared = { left: steps };
  try {
    return task();
  } finally {
    shared = outer;
  }
}

/** Counts the work of one evaluation, and stops it before large arguments can stall the gateway. */
export class StepBudget {
  private readonly steps = shared ?? { left: MAX_STEPS };

  spend(steps: number): void {
    this.steps.left -= steps;
    if (this.steps.left < 0) throw new Error("it takes too many steps for arguments of this size");
  }

  /** Counts one pass over `text`, at a step for every 16 characters, and returns it. */
  spendOnText(text: string): string {
    this.spend(text.length >> 4);
    return text;
  }

  keysOf(map: ValueMap): MapKey[] {
    const keys = map instanceof Map ? [...map.keys()] : Object.keys(map).filter((key) => map[key] !== undefined);
    this.spend(keys.length * 4);
    return keys;
  }
}

function fieldOf(map: ValueMap, key: MapKey): Value | undefined {
  if (map instanceof Map) return map.get(key);
  return typeof key === "string" && Object.hasOwn(map, key) ? map[key] : undefined;
}

/**
 * Like `fieldOf`, but fails where 17 is looked for and "17" is there, or the reverse. They are different keys, but
 * answering "absent" would quietly switch off a rule such as `args.id in facts.blocked`.
 */
export function lookUp(map: ValueMap, key: MapKey, prefix: string = ""): Value | undefined {
  const value = fieldOf(map, key);
  if (value !== undefined) return value;
  const converted = typeof key === "number" ? String(key) : Number(key);
  if (String(converted) !== String(key) || fieldOf(map, converted) === undefined) return undefined;
  throw new EvaluationFailure(`${prefix}mixes a number and text as keys; convert the key with string() or int()`);
}

/** Answering "not equal" for text would quietly switch off a rule such as `ip(args.host) in facts.blocked`. */
function areSameAddress(one: Value, other: Value): boolean {
  if (kindOf(one) === kindOf(other)) return (one as IpAddress).text === (other as IpAddress).text;
  const [first, second] = [one, other].map((value) => describeKind(kindOf(value)));
  throw new EvaluationFailure(`compares ${first} with ${second}; convert one with ip(), cidr() or string()`);
}

export function areEqual(one: Value | undefined, other: Value | undefined, budget: StepBudget): boolean {
  if (typeof one === "string" && typeof other === "string" && one.length === other.length) budget.spendOnText(one);
  if (one === other) return true;
  if (isAddressOrNetwork(one) || isAddressOrNetwork(other)) return areSameAddress(one ?? null, other ?? null);
  if (typeof one !== "object" || typeof other !== "object" || kindOf(one) !== kindOf(other)) return false;
  if (one instanceof Timestamp || one instanceof Duration) return one.nanoseconds === (other as Duration).nanoseconds;
  if (one instanceof TypeValue) return one.name === (other as TypeValue).name;
  const keys = budget.keysOf(one as ValueMap);
  return (
    keys.length === budget.keysOf(other as ValueMap).length &&
    keys.every((key) => areEqual(fieldOf(one as ValueMap, key), fieldOf(other as ValueMap, key), budget))
  );
}

/** The result of a whole expression. Times and durations become text for a person to read. */
export function toJson(value: Value, budget: StepBudget): Json {
  budget.spend(1);
  if (typeof value === "string") return budget.spendOnText(value);
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof TypeValue) return value.name;
  if (isAddressOrNetwork(value)) return value.text;
  if (value instanceof Timestamp) return value.toDate().toISOString();
  if (value instanceof Duration) {
    const milliseconds = Number(value.nanoseconds / NANOSECONDS_PER_MS);
    return `${milliseconds < 0 ? "-" : ""}${formatDuration(Math.abs(milliseconds))}`;
  }
  if (Array.isArray(value)) return value.map((item) => toJson(item, budget));
  const map = value as ValueMap;
  return Object.fromEntries(budget.keysOf(map).map((key) => [key, toJson(fieldOf(map, key) as Value, budget)]));
}
