import { type Overload, overload } from "./overload.js";
import { timestampAt } from "./time.js";
import { add, areEqual, Duration, Fault, fieldOf, tidy } from "./values.js";

function ordering(holds: (one: number | string, other: number | string) => boolean): Overload[] {
  return [
    overload(["number", "number"], "boolean", ([one, other]) => holds(one, other)),
    overload(["string", "string"], "boolean", ([one, other], meter) => holds(meter.scan(one), other)),
    overload(["timestamp", "timestamp"], "boolean", ([one, other]) => holds(one.getTime(), other.getTime())),
    overload(["duration", "duration"], "boolean", ([one, other]) => holds(one.milliseconds, other.milliseconds)),
  ];
}

function divisor(number: number): number {
  if (number === 0) throw new Fault("divides by zero");
  return number;
}

function remainder(number: number, by: number): number {
  if (Number.isInteger(number) && Number.isInteger(by)) return (number % divisor(by)) + 0;
  return add(number, -tidy(Math.trunc(tidy(number / divisor(by))) * by));
}

export const OPERATORS: Readonly<Record<string, Overload[]>> = {
  "==": [overload(["any", "any"], "boolean", ([one, other], meter) => areEqual(one, other, meter))],
  "!=": [overload(["any", "any"], "boolean", ([one, other], meter) => !areEqual(one, other, meter))],
  "<": ordering((one, other) => one < other),
  "<=": ordering((one, other) => one <= other),
  ">": ordering((one, other) => one > other),
  ">=": ordering((one, other) => one >= other),
  in: [
    overload(["any", "list"], "boolean", ([value, list], meter) => {
      meter.spend(list.length);
      return list.some((item) => areEqual(value, item, meter));
    }),
    overload(["string", "map"], "boolean", ([key, map]) => fieldOf(map, key) !== undefined),
    overload(["number", "map"], "boolean", ([key, map]) => fieldOf(map, String(key)) !== undefined),
  ],
  "+": [
    overload(["number", "number"], "number", ([one, other]) => add(one, other)),
    overload(["string", "string"], "string", ([one, other], meter) => meter.scan(one + other)),
    overload(["list", "list"], "list", ([one, other], meter) => {
      meter.spend(one.length + other.length);
      return [...one, ...other];
    }),
    overload(["timestamp", "duration"], "timestamp", ([at, span]) => timestampAt(at.getTime() + span.milliseconds)),
    overload(["duration", "timestamp"], "timestamp", ([span, at]) => timestampAt(at.getTime() + span.milliseconds)),
    overload(
      ["duration", "duration"],
      "duration",
      ([one, other]) => new Duration(one.milliseconds + other.milliseconds),
    ),
  ],
  "-": [
    overload(["number", "number"], "number", ([one, other]) => add(one, -other)),
    overload(["timestamp", "timestamp"], "duration", ([one, other]) => new Duration(one.getTime() - other.getTime())),
    overload(["timestamp", "duration"], "timestamp", ([at, span]) => timestampAt(at.getTime() - span.milliseconds)),
    overload(
      ["duration", "duration"],
      "duration",
      ([one, other]) => new Duration(one.milliseconds - other.milliseconds),
    ),
  ],
  "*": [overload(["number", "number"], "number", ([one, other]) => tidy(one * other))],
  "/": [overload(["number", "number"], "number", ([one, other]) => tidy(one / divisor(other)))],
  "%": [overload(["number", "number"], "number", ([one, other]) => remainder(one, other))],
  "!_": [overload(["boolean"], "boolean", ([value]) => !value)],
  "-_": [overload(["number"], "number", ([value]) => 0 - value)],
};
