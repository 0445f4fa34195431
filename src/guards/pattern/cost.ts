import type { AST } from "@eslint-community/regexpp";

const STEPS_PER_CHARACTER = 128;
const LONGEST_TEXT = 2 ** 23;

/** Upper bounds for a backtracking engine at one position: the ways to match, and the steps to try them all. */
interface Cost {
  ways: number;
  steps: number;
}

/** The length up to which backtracking provably takes only a few steps a character, whatever the text. */
export function longestCheapText(pattern: AST.Pattern): number {
  const anchored = pattern.alternatives.every(
    ({ elements: [first] }) => first?.type === "Assertion" && first.kind === "start",
  );
  let cheap = -1;
  for (let length = 1; length <= LONGEST_TEXT; length *= 2) {
    const steps = costOf(pattern, length).steps * (anchored ? 1 : length + 1);
    if (!(steps <= STEPS_PER_CHARACTER * (length + 16))) break;
    cheap = length;
  }
  return cheap;
}

function costOf(node: AST.Node, length: number): Cost {
  if (node.type === "Backreference") return { ways: 1, steps: length + 1 };
  if (node.type === "Quantifier") {
    const once = costOf(node.element, length);
    // Past the minimum, every round consumes a character.
    const rounds = Math.min(node.max, node.min + length);
    const branches = once.ways ** rounds;
    return { ways: branches * (rounds - node.min + 1), steps: branches * (rounds + 1) * once.steps };
  }
  if (node.type === "Alternative") {
    const total = { ways: 1, steps: 1 };
    for (const element of node.elements) {
      const { ways, steps } = costOf(element, length);
      total.steps += total.ways * steps;
      total.ways *= ways;
    }
    return total;
  }
  if (!("alternatives" in node)) return { ways: 1, steps: 1 };
  const total = { ways: 0, steps: 0 };
  for (const alternative of node.alternatives) {
    const { ways, steps } = costOf(alternative, length);
    total.ways += ways;
    total.steps += steps;
  }
  // The engine never backtracks into a lookaround.
  return node.type === "Assertion" ? { ways: 1, steps: total.steps } : total;
}
