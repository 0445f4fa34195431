import type {
  Duration,
  IpAddress,
  Kind,
  Network,
  StepBudget,
  Timestamp,
  TypeValue,
  Value,
  ValueMap,
} from "./values.js";

interface ValueOfKind {
  null: null;
  boolean: boolean;
  number: number;
  string: string;
  timestamp: Timestamp;
  type: TypeValue;
  duration: Duration;
  ip: IpAddress;
  cidr: Network;
  list: readonly Value[];
  map: ValueMap;
  any: Value;
}

/** One meaning of an operator or a function. An `EvaluationFailure` from `run` continues a sentence that starts with the call. */
export interface Overload {
  takes: readonly Kind[];
  gives: Kind;
  run(operands: readonly Value[], budget: StepBudget): Value;
}

export function overload<const Takes extends readonly Kind[], Gives extends Kind>(
  takes: Takes,
  gives: Gives,
  run: (operands: { [Index in keyof Takes]: ValueOfKind[Takes[Index]] }, budget: StepBudget) => ValueOfKind[Gives],
): Overload {
  return { takes, gives, run: run as Overload["run"] };
}
