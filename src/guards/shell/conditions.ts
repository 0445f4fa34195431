import type { TestExpression, Word } from "unbash";
import { FILE_COMPARISON, FILE_TEST } from "./builtins.js";
import { judgePath } from "./places.js";
import { expandText, type ShellScope } from "./words/expand.js";

/** Judges the inside of `[[ ]]`. */
export function judgeCondition(scope: ShellScope, test: TestExpression): void {
  const judgeSides = (sides: Word[], isPath: boolean, isSafe: (text?: string) => boolean): void => {
    for (const side of sides) {
      const text = expandText(scope, side);
      if (isPath) judgePath(scope, { text, written: side.text });
      else if (!isSafe(text)) scope.report({ code: "construct" });
    }
  };
  if (test.type === "TestLogical") for (const operand of test.operands) judgeCondition(scope, operand);
  else if (test.type === "TestNot") judgeCondition(scope, test.operand);
  else if (test.type === "TestGroup") judgeCondition(scope, test.expression);
  else if (test.type === "TestUnary")
    judgeSides([test.operand], FILE_TEST.test(test.operator), () => /^-[nz]$/.test(test.operator));
  else {
    // The sides of `-eq` and its like are arithmetic, which runs what a text such as `a[$(rm b)]` holds.
    const isSafe = (text = ""): boolean => !test.operator.startsWith("-") || /^\d+$/.test(text);
    judgeSides([test.left, test.right], FILE_COMPARISON.test(test.operator), isSafe);
  }
}
