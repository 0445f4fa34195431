import { compilePattern } from "../../guards/pattern/pattern.js";
import { didYouMean, quote } from "../../model/text.js";
import type { FieldAccess } from "./access.js";
import { ANY_NETWORK } from "./addresses.js";
import { FUNCTIONS } from "./functions.js";
import { LOOPS, loop } from "./macros.js";
import { overload } from "./overload.js";
import type { SyntaxNode } from "./syntax.js";
import { applyOverload, type Compiler, constant, type Term } from "./term.js";
import { CLOCK_FIELDS } from "./time.js";
import { Timestamp } from "./values.js";

/** What other languages call these functions. */
const OTHER_NAMES: ReadonlyMap<string, string> = new Map(
  Object.entries({
    len: "size",
    length: "size",
    includes: "contains",
    any: "exists",
    some: "exists",
    every: "all",
    toLowerCase: "lowerAscii",
    toUpperCase: "upperAscii",
    float: "double",
  }),
);

/** A call; for `x.f(y)` the receiver comes first among `nodes`. */
export function call(compiler: Compiler, text: string, name: string, nodes: SyntaxNode[]): Term {
  if (LOOPS.includes(name)) return loop(compiler, text, name, nodes);
  if (name === "has") return has(compiler, text, nodes);
  if (name === "matches") return matches(compiler, text, nodes);
  const overloads = FUNCTIONS.get(name);
  if (!overloads) {
    const suggestion = didYouMean(OTHER_NAMES.get(name) ?? name, [...FUNCTIONS.keys(), ...LOOPS, "has", "matches"]);
    throw new Error(`there is no function ${quote(name)}.${suggestion}`);
  }
  const operands = nodes.map((node) => compiler.term(node));
  const [list, item] = operands;
  if (name === "contains" && list?.kind === "list" && item) compiler.noteMembership(item, list);
  const zone = Object.hasOwn(CLOCK_FIELDS, name) ? operands[1] : undefined;
  // Trying a written time zone now reports a misspelt one when the policy loads.
  if (zone?.constant !== undefined) applyOverload(text, overloads, [constant("now", new Timestamp(0n)), zone]);
  // The same for a written address, where the network is an argument.
  if ((name === "containsIP" || name === "containsCIDR") && item?.constant !== undefined)
    applyOverload(text, overloads, [constant("network", ANY_NETWORK), item]);
  return applyOverload(text, overloads, operands);
}

function has(compiler: Compiler, text: string, [field, ...extra]: SyntaxNode[]): Term {
  if ((field?.op !== "." && field?.op !== "[]") || extra.length > 0) {
    throw new Error(`${text} must name one field, as in has(args.note)`);
  }
  const { runIfPresent, path } = compiler.term(field) as FieldAccess;
  compiler.notePresenceTest(path);
  return { text, kind: "boolean", run: (evaluation) => runIfPresent(evaluation) !== undefined };
}

function matches(compiler: Compiler, text: string, nodes: SyntaxNode[]): Term {
  const operands = nodes.map((node) => compiler.term(node));
  const source = operands[1]?.constant;
  if (typeof source !== "string") throw new Error(`${text} needs its pattern written out, as in matches("^a")`);
  const pattern = compilePattern(source);
  const test = overload(["string", "string"], "boolean", ([subject], budget) =>
    pattern.test(budget.spendOnText(subject)),
  );
  return applyOverload(text, [test], operands);
}
