import { type ArgumentPath, formatPath } from "../../model/argument-path.js";
import { messageOf } from "../../model/errors.js";
import type { Json } from "../../model/json.js";
import { shorten } from "../../model/text.js";
import { compileExpression, type Expression, type Scope, withSmallBudget } from "./expression.js";
import { excerpt, parse } from "./syntax.js";

/** One value cannot push the rest of the sentence out of an approver's sight. */
const LONGEST_VALUE = 500;

export interface Template {
  argumentPaths: ArgumentPath[];
  factNames: string[];
  inputs: Expression["inputs"];
  render(scope: Scope): string;
}

/** Compiles text with `{{ expressions }}` in it. Compiling and rendering throw as an expression does. */
export function compileTemplate(source: string): Template {
  const parts: (string | Expression)[] = [];
  let rest = source;
  for (let open = rest.indexOf("{{"); open >= 0; open = rest.indexOf("{{")) {
    parts.push(rest.slice(0, open));
    rest = rest.slice(open + 2);
    const close = closingBraces(rest);
    parts.push(compilePart(rest.slice(0, close)));
    rest = rest.slice(close + 2);
  }
  parts.push(rest);

  const expressions = parts.filter((part) => typeof part !== "string");
  const paths = expressions.flatMap(({ argumentPaths }) => argumentPaths);
  return {
    argumentPaths: [...new Map(paths.map((path) => [formatPath(path), path])).values()],
    factNames: [...new Set(expressions.flatMap(({ factNames }) => factNames))],
    inputs: expressions.flatMap(({ inputs }) => inputs),
    render: (scope) =>
      withSmallBudget(() =>
        parts.map((part) => (typeof part === "string" ? part : show(part.evaluate(scope)))).join(""),
      ),
  };
}

/** The first `}}` that follows a whole expression, since one may also be in a string or end a map. */
function closingBraces(text: string): number {
  const first = text.indexOf("}}");
  if (first < 0) throw new Error(`\`{{ ${excerpt(text, 40)}\` is not closed with }}`);
  for (let close = first; close >= 0; close = text.indexOf("}}", close + 1)) {
    if (parses(text.slice(0, close))) return close;
  }
  // Compiling up to here reports the syntax error.
  return first;
}

function parses(source: string): boolean {
  try {
    parse(source);
    return true;
  } catch {
    return false;
  }
}

function compilePart(source: string): Expression {
  try {
    return compileExpression(source.trim());
  } catch (error) {
    throw new Error(`in {{ ${excerpt(source, 60)} }}, ${messageOf(error)}`);
  }
}

function show(value: Json): string {
  return shorten(typeof value === "string" ? value : JSON.stringify(value), LONGEST_VALUE);
}
