import { withOneTimeLimit, withOwnTimeLimit } from "../../guards/pattern/time-limit.js";
import type { ArgumentPath } from "../../model/argument-path.js";
import type { Json } from "../../model/json.js";
import { TreeCompiler } from "./compiler.js";
import { parse } from "./syntax.js";
import { type Comparison, Evaluation, requireKind, type Scope, wrongKind } from "./term.js";
import { EvaluationFailure, kindOf, toJson, withSharedSteps } from "./values.js";

export type { Scope };

export interface Expression {
  source: string;
  /** Every path under `args` that it names. */
  argumentPaths: ArgumentPath[];
  factNames: string[];
  /** All that its result may be made from, under `args` and `facts`. For `args[args.key]`, that is the whole of `args`. */
  inputs: ArgumentPath[];
  /** The top-level arguments whose presence it tests. */
  testedArguments: string[];
  comparisons: readonly Comparison[];
  /** Whether it reads `session.labels`, or `session` as a whole. */
  readsLabels: boolean;
  /** Whether it reads `now`. */
  readsClock: boolean;
  /** Throws when there is no result of the expected kind. The message quotes no value. */
  evaluate(scope: Scope): Json;
}

/** Compiles CEL. Throws a one-line reason for every mistake that shows without a call. */
export function compileExpression(source: string, expects?: "boolean" | "number"): Expression {
  const compiler = new TreeCompiler();
  const term = withPlainErrors(() => compiler.term(parse(source)));
  if (expects) requireKind(term, expects);

  function evaluate(scope: Scope): Json {
    const evaluation = new Evaluation(scope);
    const value = term.run(evaluation);
    if (expects && typeof value !== expects)
      throw new EvaluationFailure(wrongKind(term.text, kindOf(value), [expects]));
    if (typeof value === "number" && !Number.isFinite(value))
      throw new EvaluationFailure(`${term.text} is not a finite number`);
    return toJson(value, evaluation);
  }

  const under = (variable: string, paths: readonly ArgumentPath[]): ArgumentPath[] =>
    paths.filter(([name, field]) => name === variable && typeof field === "string").map((path) => path.slice(1));
  const namesUnder = (variable: string, paths: readonly ArgumentPath[]): string[] => [
    ...new Set(under(variable, paths).map(([name]) => String(name))),
  ];
  const { reads, presenceTests, comparisons, variables } = compiler;
  return {
    source,
    argumentPaths: under("args", reads),
    factNames: namesUnder("facts", reads),
    inputs: reads.filter(([name]) => name === "args" || name === "facts"),
    testedArguments: namesUnder("args", presenceTests),
    comparisons,
    readsLabels: reads.some(([name, field = "labels"]) => name === "session" && field === "labels"),
    readsClock: variables.has("now"),
    evaluate: (scope) => withPlainErrors(() => evaluate(scope)),
  };
}

/** Compiles a condition that reads one value, under `name`, and nothing of a call. The test throws when it cannot tell. */
export function compileTest(source: string, name: string): (value: Json) => boolean {
  const compiler = new TreeCompiler();
  const term = withPlainErrors(() => compiler.withLocal(name, {}, () => compiler.term(parse(source))));
  requireKind(term, "boolean");
  if (compiler.reads.length > 0 || compiler.variables.has("now")) throw new Error(`It can read only ${name}.`);
  return (value) => {
    const evaluation = new Evaluation({} as Scope);
    evaluation.locals.push(value);
    const answer = withPlainErrors(() => term.run(evaluation));
    if (typeof answer !== "boolean") throw new Error(wrongKind(term.text, kindOf(answer), ["boolean"]));
    return answer;
  };
}

const SMALL_BUDGET = { steps: 500_000, patternMs: 100 };

/** For evaluations under the store's lock, where everybody waits: all those inside `task` share one small budget. */
export function withSmallBudget<Result>(task: () => Result): Result {
  return withSharedSteps(SMALL_BUDGET.steps, () => withOwnTimeLimit(SMALL_BUDGET.patternMs, task));
}

function withPlainErrors<Result>(task: () => Result): Result {
  try {
    return withOneTimeLimit(task);
  } catch (error) {
    throw error instanceof EvaluationFailure ? new Error(error.message) : error;
  }
}
