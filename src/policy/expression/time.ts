import { DAY, HOUR, MINUTE, parseDuration, SECOND } from "../../model/duration.js";
import { type Overload, overload } from "./overload.js";
import { Duration, Fault, type Meter } from "./values.js";

const TIMESTAMP = /^(\d{4}-\d\d-\d\d)(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[+-]\d\d:\d\d))?$/i;
const OFFSET = /^(?:GMT)?([+-])(\d\d):(\d\d)(?::\d\d)?$/;
const LONGEST_DURATION_TEXT = 64;
const STEPS_FOR_A_ZONE = 200;

const zones = new Map<string, Intl.DateTimeFormat>();

export function timestampAt(milliseconds: number): Date {
  const date = new Date(milliseconds);
  if (Number.isNaN(date.getTime())) throw new Fault("is outside the range of timestamps");
  return date;
}

/** A time without an offset is refused: its meaning would depend on the machine. */
function parseTimestamp(text: string): Date {
  const day = TIMESTAMP.exec(text)?.[1];
  // `Date` reads 30 February as a day in March.
  if (day && !Number.isNaN(Date.parse(text)) && new Date(day).toJSON()?.startsWith(day)) return new Date(text);
  throw new Fault('needs a date such as "2030-01-31", or a time with its offset such as "2030-01-31T09:30:00Z"');
}

function readDuration(text: string): Duration {
  const milliseconds = text.length > LONGEST_DURATION_TEXT ? undefined : parseDuration(text.replace(/^-/, ""));
  if (milliseconds === undefined) throw new Fault('needs a duration such as "90s", "1h30m" or "7d"');
  return new Duration(text.startsWith("-") ? -milliseconds : milliseconds);
}

/** A date whose UTC fields show the wall clock in `zone`. */
function inZone(at: Date, zone: string, meter: Meter): Date {
  meter.spend(STEPS_FOR_A_ZONE);
  const offset = OFFSET.test(zone)
    ? zone
    : formatFor(zone)
        .formatToParts(at)
        .find((part) => part.type === "timeZoneName")?.value;
  const [, sign, hours = 0, minutes = 0] = OFFSET.exec(offset ?? "") ?? [];
  return timestampAt(at.getTime() + (sign === "-" ? -1 : 1) * (Number(hours) * HOUR + Number(minutes) * MINUTE));
}

function formatFor(zone: string): Intl.DateTimeFormat {
  const key = zone.toLowerCase();
  try {
    const format = zones.get(key) ?? new Intl.DateTimeFormat("en-US", { timeZone: zone, timeZoneName: "longOffset" });
    zones.set(key, format);
    return format;
  } catch {
    throw new Fault('needs a time zone such as "Asia/Shanghai" or "+08:00"');
  }
}

function clockField(read: (at: Date) => number, unit?: number): Overload[] {
  return [
    overload(["timestamp"], "number", ([at]) => read(at)),
    overload(["timestamp", "string"], "number", ([at, zone], meter) => read(inZone(at, zone, meter))),
    ...(unit ? [overload(["duration"], "number", ([span]) => Math.trunc(span.milliseconds / unit))] : []),
  ];
}

export const CLOCK_FIELDS: Readonly<Record<string, Overload[]>> = {
  getFullYear: clockField((at) => at.getUTCFullYear()),
  getMonth: clockField((at) => at.getUTCMonth()),
  getDate: clockField((at) => at.getUTCDate()),
  getDayOfMonth: clockField((at) => at.getUTCDate() - 1),
  getDayOfWeek: clockField((at) => at.getUTCDay()),
  getDayOfYear: clockField((at) => Math.round((at.getTime() - new Date(at).setUTCMonth(0, 1)) / DAY)),
  getHours: clockField((at) => at.getUTCHours(), HOUR),
  getMinutes: clockField((at) => at.getUTCMinutes(), MINUTE),
  getSeconds: clockField((at) => at.getUTCSeconds(), SECOND),
  getMilliseconds: clockField((at) => at.getUTCMilliseconds(), 1),
};

export const TIME_CONVERSIONS: Readonly<Record<string, Overload[]>> = {
  timestamp: [
    overload(["string"], "timestamp", ([text]) => parseTimestamp(text)),
    overload(["number"], "timestamp", ([seconds]) => timestampAt(seconds * SECOND)),
    overload(["timestamp"], "timestamp", ([at]) => at),
  ],
  duration: [
    overload(["string"], "duration", ([text]) => readDuration(text)),
    overload(["duration"], "duration", ([span]) => span),
  ],
};
