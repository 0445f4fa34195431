import { type ArgumentPath, EVERY_ITEM, formatPath } from "../../model/argument-path.js";
import { RISK_LEVELS } from "../../model/call.js";
import { listOf, quote } from "../../model/text.js";
import { access, kindOfField, ONE_NUMBER_TYPE, variable } from "./access.js";
import { call } from "./calls.js";
import { bind } from "./macros.js";
import { OPERATORS } from "./operators.js";
import { isUnsigned, type SyntaxNode, sourceOf } from "./syntax.js";
import {
  answerOrFailure,
  applyOverload,
  type Comparison,
  type Compiler,
  condition,
  constant,
  type Evaluation,
  foldConstants,
  type Term,
} from "./term.js";
import { describeKind, EvaluationFailure, type MapKey, TypeValue, type Value } from "./values.js";

/** Turns a syntax tree into closures, checking kinds where they are known and noting what is read. */
export class TreeCompiler implements Compiler {
  private readonly locals: { name: string; known: Partial<Term> }[] = [];
  private readonly paths = new Map<string, ArgumentPath>();
  /** The variables that are named, apart from those of macros. */
  readonly variables = new Set<string>();
  readonly presenceTests: ArgumentPath[] = [];
  readonly comparisons: Comparison[] = [];

  /** Every path that is read, starting with its variable's name. */
  get reads(): ArgumentPath[] {
    return [...this.paths.values()];
  }

  notePresenceTest(path: ArgumentPath | undefined): void {
    if (path) this.presenceTests.push(path);
  }

  noteMembership(item: Term, list: Term): void {
    if (list.path) this.noteComparison([...list.path, EVERY_ITEM], item.constant);
    if (Array.isArray(list.constant)) for (const value of list.constant) this.noteComparison(item.path, value);
  }

  private noteComparison(path: ArgumentPath | undefined, value: Value | undefined): void {
    if (path && value !== undefined && typeof value !== "object") this.comparisons.push({ path, value });
  }

  private noteRead(path: ArgumentPath | undefined): void {
    // A bare macro variable may be the key of a map, so it does not show that its range is a list.
    if (path && path.at(-1) !== EVERY_ITEM) this.paths.set(formatPath(path), path);
  }

  withLocal<Result>(name: string, known: Partial<Term>, body: (slot: number) => Result): Result {
    const result = body(this.locals.push({ name, known }) - 1);
    this.locals.pop();
    return result;
  }

  term(node: SyntaxNode): Term {
    const term = this.container(node);
    this.noteRead(term.path);
    return term;
  }

  /** Compiles a node that is only looked into, so that the caller notes a longer path. */
  private container(node: SyntaxNode): Term {
    const term = this.compile(node, sourceOf(node));
    // Only written numbers can be unsigned, so what they add up to is known now.
    if (typeof term.constant === "number" && term.constant < 0 && isUnsigned(node)) {
      throw new Error(`${term.text} is below zero, which an unsigned number cannot be`);
    }
    return term;
  }

  private compile(node: SyntaxNode, text: string): Term {
    switch (node.op) {
      case "value":
        return constant(text, literal(text, node.args));
      case "id":
        return this.identifier(node.args);
      case ".":
        return access(text, this.container(node.args[0]), constant(node.args[1], node.args[1]));
      case "[]": {
        const [base, key] = [this.container(node.args[0]), this.term(node.args[1])];
        if (key.constant === undefined) this.noteRead(base.path);
        return access(text, base, key);
      }
      case "call":
        return call(this, text, node.args[0], node.args[1]);
      case "rcall": {
        const [name, receiver, rest] = node.args;
        const qualified = receiver.op === "id" ? `${receiver.args}.${name}` : undefined;
        if (qualified === "cel.bind") return bind(this, text, rest);
        return call(this, text, name, qualified === "ip.isCanonical" && rest.length > 0 ? rest : [receiver, ...rest]);
      }
      case "list": {
        const items = node.args.map((item) => this.term(item));
        return foldConstants(
          { text, kind: "list", run: (evaluation) => items.map((item) => item.run(evaluation)) },
          items,
        );
      }
      case "map":
        return mapOf(
          text,
          node.args.map(([key, value]) => [this.term(key), this.term(value)]),
        );
      case "?:":
        return conditional(text, this.term(node.args[0]), this.term(node.args[1]), this.term(node.args[2]));
      case "&&":
      case "||":
        return logical(text, node.op === "||", this.term(node.args[0]), this.term(node.args[1]));
      case "!_":
      case "-_":
        return applyOverload(text, OPERATORS[node.op] ?? [], [this.term(node.args)]);
      default:
        return this.binary(text, node.op, node.args as [SyntaxNode, SyntaxNode]);
    }
  }

  private identifier(name: string): Term {
    const slot = this.locals.findLastIndex((local) => local.name === name);
    if (slot < 0) {
      this.variables.add(name);
      return variable(
        name,
        this.locals.map((local) => local.name),
      );
    }
    return {
      text: name,
      kind: "any",
      ...this.locals[slot]?.known,
      run: (evaluation) => evaluation.locals[slot] as Value,
    };
  }

  private binary(text: string, operator: string, nodes: [SyntaxNode, SyntaxNode]): Term {
    const [left, right] = [this.term(nodes[0]), this.container(nodes[1])];
    // Deeper down, the right side may as well be a list of strings.
    const tested = operator === "in" && right.path?.length === 1 ? left.constant : undefined;
    if (typeof tested !== "string") this.noteRead(right.path);
    if (operator === "==" || operator === "!=") {
      if (nodes.every(isTypeCall) && [left, right].some(isNumberType)) throw new Error(ONE_NUMBER_TYPE);
      refuseNeverEqual(text, left, right);
      refuseNeverEqual(text, right, left);
      this.noteComparison(left.path ?? right.path, left.constant ?? right.constant);
    }
    if (
      operator === "in" &&
      Array.isArray(right.constant) &&
      (left.path || ["type", "ip", "cidr"].includes(left.kind))
    ) {
      for (const item of right.constant) refuseNeverEqual(text, left, constant(right.text, item));
    }
    if (typeof tested === "string" && right.path) {
      kindOfField(right, tested);
      this.noteRead([...right.path, tested]);
      this.notePresenceTest([...right.path, tested]);
    } else if (operator === "in") this.noteMembership(left, right);
    return applyOverload(text, OPERATORS[operator] ?? [], [left, right]);
  }
}

function isTypeCall(node: SyntaxNode): boolean {
  return (node.op === "call" || node.op === "rcall") && node.args[0] === "type";
}

/** `type(x) == type(1)` is another way to write `type(x) == int`. */
function isNumberType({ constant }: Term): boolean {
  return constant instanceof TypeValue && constant.name === "number";
}

function literal(text: string, value: unknown): Value {
  if (value === null || typeof value === "string" || typeof value === "boolean") return value;
  if (value instanceof Uint8Array) throw new Error(`${text} is bytes, which arguments never are; write a string`);
  const number = Number(value?.valueOf());
  if (typeof value === "number" ? Number.isFinite(number) : Number.isSafeInteger(number)) return number;
  throw new Error(`${text} is too large to be exact`);
}

/** A comparison that can never hold would quietly switch its rule off. */
function refuseNeverEqual(text: string, one: Term, other: Term): void {
  if ((one.kind === "ip" || one.kind === "cidr") && other.kind === "any" && other.path) {
    throw new Error(`${text} compares ${describeKind(one.kind)} with plain data; write ${one.kind}(${other.text})`);
  }
  if (one.kind === "any" || other.kind === "any") return;
  if (one.kind !== other.kind) {
    const advice = other.kind === "null" ? `; write has(${one.text})` : "";
    throw new Error(
      `${text} compares ${describeKind(one.kind)} with ${describeKind(other.kind)}, which are never equal${advice}`,
    );
  }
  const level = one.path && formatPath(one.path) === "tool.risk_level" ? other.constant : undefined;
  if (typeof level === "string" && !RISK_LEVELS.some((known) => known === level)) {
    throw new Error(
      `tool.risk_level is never ${quote(level)}; it is ${listOf(
        RISK_LEVELS.map((known) => quote(known)),
        "or",
      )}`,
    );
  }
}

function mapOf(text: string, entries: [key: Term, value: Term][]): Term {
  const run = (evaluation: Evaluation): Value => {
    const map = new Map<MapKey, Value>();
    for (const [key, value] of entries) {
      const name = key.run(evaluation);
      if (typeof name !== "string" && !(typeof name === "number" && Number.isInteger(name))) {
        throw new EvaluationFailure(`${key.text} is a map's key, so it must be a string or a whole number`);
      }
      if (map.has(name)) throw new EvaluationFailure(`${text} has a key twice`);
      map.set(name, value.run(evaluation));
    }
    return map;
  };
  return foldConstants({ text, kind: "map", run }, entries.flat());
}

function conditional(text: string, test: Term, yes: Term, no: Term): Term {
  const holds = condition(test);
  return {
    text,
    kind: yes.kind === no.kind ? yes.kind : "any",
    run: (evaluation) => (holds(evaluation) ? yes : no).run(evaluation),
  };
}

/** `||` when `decisive` is true, and `&&` when it is false. As in CEL, a side with that value wins even if the other fails. */
function logical(text: string, decisive: boolean, left: Term, right: Term): Term {
  const [first, second] = [condition(left), condition(right)];
  const run = (evaluation: Evaluation): boolean => {
    const answer = answerOrFailure(first, evaluation);
    if (answer === decisive || second(evaluation) === decisive) return decisive;
    if (answer instanceof EvaluationFailure) throw answer;
    return !decisive;
  };
  return { text, kind: "boolean", run };
}
