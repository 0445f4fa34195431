import { EVERY_ITEM } from "../../model/argument-path.js";
import type { Syntax } from "./syntax.js";
import { attempt, type Compiler, condition, type Frame, requireKind, type Term, wrongKind } from "./term.js";
import { Fault, kindOf, type Value, type ValueMap } from "./values.js";

export const LOOPS = ["all", "exists", "exists_one", "filter", "map"];

/** `list.all(item, condition)` and its kin. Over a map they visit its keys. */
export function loop(compiler: Compiler, text: string, name: string, [source, variable, ...bodies]: Syntax[]): Term {
  if (!source || variable?.op !== "id" || bodies.length < 1 || bodies.length > (name === "map" ? 2 : 1)) {
    throw new Error(`${text} must have the form list.${name}(item, ${name === "map" ? "value" : "condition"})`);
  }
  const range = compiler.term(source);
  requireKind(range, "list", "map");
  const itemPath = range.itemPath ?? (range.path && [...range.path, EVERY_ITEM]);
  // A body has no more parts than characters, and seldom a quarter as many.
  const stepsEach = bodies.reduce((steps, body) => steps + ((body.end - body.start) >> 2), 1);

  return compiler.withLocal(variable.args, { path: itemPath }, (slot): Term => {
    const [first, second] = bodies.map((body) => compiler.term(body)) as [Term, Term?];
    const itemsOf = (frame: Frame): readonly Value[] => {
      const value = range.run(frame);
      const kind = kindOf(value);
      if (kind !== "list" && kind !== "map") throw new Fault(wrongKind(range.text, kind, ["list"]));
      return kind === "list" ? (value as Value[]) : frame.keys(value as ValueMap);
    };
    const at = (frame: Frame, item: Value): Frame => {
      frame.spend(stepsEach);
      frame.locals[slot] = item;
      return frame;
    };
    const holds = name === "map" && !second ? (): boolean => true : condition(first);
    const matching = (frame: Frame): Value[] => itemsOf(frame).filter((item) => holds(at(frame, item)));

    if (name === "filter") return { text, kind: "list", itemPath, run: matching };
    if (name === "exists_one") return { text, kind: "boolean", run: (frame) => matching(frame).length === 1 };
    if (name === "map") {
      const result = second ?? first;
      const run = (frame: Frame): Value[] =>
        (second ? matching : itemsOf)(frame).map((item) => result.run(at(frame, item)));
      return { text, kind: "list", itemPath: result.path, run };
    }
    const decisive = name === "exists";
    const run = (frame: Frame): boolean => {
      let fault: Fault | undefined;
      for (const item of itemsOf(frame)) {
        const answer = attempt(holds, at(frame, item));
        if (answer === decisive) return decisive;
        if (answer instanceof Fault) fault ??= answer;
      }
      if (fault) throw fault;
      return !decisive;
    };
    return { text, kind: "boolean", run };
  });
}

/** `cel.bind(name, value, body)`. */
export function bind(compiler: Compiler, text: string, [variable, valueNode, bodyNode, ...extra]: Syntax[]): Term {
  if (variable?.op !== "id" || !valueNode || !bodyNode || extra.length > 0) {
    throw new Error(`${text} must have the form cel.bind(name, value, expression)`);
  }
  const value = compiler.term(valueNode);
  return compiler.withLocal(variable.args, { kind: value.kind, path: value.path, itemPath: value.itemPath }, (slot) => {
    const body = compiler.term(bodyNode);
    const run = (frame: Frame): Value => {
      frame.locals[slot] = value.run(frame);
      return body.run(frame);
    };
    return { text, kind: body.kind, run };
  });
}
