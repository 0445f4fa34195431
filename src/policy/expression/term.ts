import type { ArgumentPath } from "../../model/argument-path.js";
import type { RiskLevel } from "../../model/call.js";
import type { JsonObject } from "../../model/json.js";
import type { Caller } from "../../model/principal.js";
import { listOf } from "../../model/text.js";
import type { Overload } from "./overload.js";
import type { SyntaxNode } from "./syntax.js";
import { describeKind, EvaluationFailure, type Kind, kindOf, StepBudget, type Value } from "./values.js";

/** What an expression can read. */
export interface Scope {
  args: JsonObject;
  facts: JsonObject;
  principal: Caller & { chain: readonly string[] };
  tool: { name: string; risk_level: RiskLevel; read_only: boolean; labels: readonly string[] };
  session: { id?: string; type: string; labels: readonly string[] };
  now: Date;
}

/** The state of one run of an expression: what it can read, and the steps that it has used. */
export class Evaluation extends StepBudget {
  readonly scope: Scope;
  /** The variables of the enclosing macros, outermost first. */
  readonly locals: Value[] = [];

  constructor(scope: Scope) {
    super();
    this.scope = scope;
  }
}

/** One node of the syntax tree, compiled: how to run it, and what is known of its value when the policy loads. */
export interface Term {
  /** Its source, for messages. */
  text: string;
  kind: Kind;
  run(evaluation: Evaluation): Value;
  /** Set when the value is known before any call. */
  constant?: Value;
  /** Where in the scope the value lies, starting with the variable's name. */
  path?: ArgumentPath;
  /** For a computed list, where its items lie. */
  itemPath?: ArgumentPath;
}

/** A place in the scope that is compared with a written value, such as `session.type == "automated"`. */
export interface Comparison {
  path: ArgumentPath;
  value: string | number | boolean;
}

/** What the parts of the compiler need of each other. */
export interface Compiler {
  /** Compiles a node whose value is used as a whole, and notes its path. */
  term(node: SyntaxNode): Term;
  /** Notes a test of whether something is there at all. */
  notePresenceTest(path: ArgumentPath | undefined): void;
  /** Notes that `item` is looked for in `list`. */
  noteMembership(item: Term, list: Term): void;
  /** Compiles `body` with one more macro variable, whose place in `Evaluation.locals` it is given. */
  withLocal<Result>(name: string, known: Partial<Term>, body: (slot: number) => Result): Result;
}

export function constant(text: string, value: Value): Term {
  return { text, kind: kindOf(value), constant: value, run: () => value };
}

export function wrongKind(text: string, found: Kind, wanted: readonly Kind[]): string {
  return `${text} is ${describeKind(found)}, not ${listOf(wanted.map(describeKind), "or")}`;
}

export function requireKind(term: Term, ...wanted: Kind[]): void {
  if (term.kind !== "any" && !wanted.includes(term.kind)) throw new Error(wrongKind(term.text, term.kind, wanted));
}

export function condition(term: Term): (evaluation: Evaluation) => boolean {
  requireKind(term, "boolean");
  return (evaluation) => {
    const value = term.run(evaluation);
    if (typeof value !== "boolean") throw new EvaluationFailure(wrongKind(term.text, kindOf(value), ["boolean"]));
    return value;
  };
}

const STEPS_FOR_A_FAILURE = 50;

/** Returns a failure instead of throwing it, since `true || x` is true in CEL even when `x` fails. */
export function answerOrFailure(
  test: (evaluation: Evaluation) => boolean,
  evaluation: Evaluation,
): boolean | EvaluationFailure {
  try {
    return test(evaluation);
  } catch (error) {
    if (!(error instanceof EvaluationFailure)) throw error;
    evaluation.spend(STEPS_FOR_A_FAILURE);
    return error;
  }
}

/** Applies whichever overload fits the operands. A type mismatch or a constant result is found at load. */
export function applyOverload(text: string, overloads: readonly Overload[], operands: readonly Term[]): Term {
  const describeMismatch = (kinds: Kind[]): string =>
    `${text} cannot work on ${listOf(kinds.map((kind) => (kind === "boolean" ? "a boolean" : describeKind(kind)))) || "nothing"}`;
  const possible = overloads.filter(
    ({ takes }) =>
      takes.length === operands.length &&
      operands.every(({ kind }, index) => kind === "any" || takes[index] === "any" || takes[index] === kind),
  );
  const [first] = possible;
  if (!first) throw new Error(describeMismatch(operands.map(({ kind }) => kind)));

  const run = (evaluation: Evaluation): Value => {
    const values = operands.map((operand) => operand.run(evaluation));
    const chosen = possible.find(({ takes }) =>
      takes.every((kind, at) => kind === "any" || kind === kindOf(values[at] as Value)),
    );
    if (!chosen) throw new EvaluationFailure(describeMismatch(values.map(kindOf)));
    try {
      return chosen.run(values, evaluation);
    } catch (error) {
      throw error instanceof EvaluationFailure ? new EvaluationFailure(`${text} ${error.message}`) : error;
    }
  };
  return foldConstants(
    { text, kind: possible.every(({ gives }) => gives === first.gives) ? first.gives : "any", run },
    operands,
  );
}

/** Works `term` out now if all of its parts are constants, which read no scope. */
export function foldConstants(term: Term, parts: readonly Term[]): Term {
  if (parts.some((part) => part.constant === undefined)) return term;
  return { ...constant(term.text, term.run(new Evaluation({} as Scope))), kind: term.kind };
}
