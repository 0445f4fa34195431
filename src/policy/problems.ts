import { SallyportError } from "../model/errors.js";
import { visible } from "../model/text.js";

export type Path = readonly (string | number)[];

export interface Location {
  file?: string;
  line?: number;
  column?: number;
}

export interface PolicyProblem extends Location {
  /** Such as `tools.refund_order.guards[0].arg`. */
  path: string;
  message: string;
}

/**
 * What a policy is loaded for, each needing more of it than the one before. An auditor needs no upstream's secret, and
 * an approver none of the host's code.
 */
export const PURPOSES = ["audit", "decisions", "calls", "service"] as const;
export type Purpose = (typeof PURPOSES)[number];

export function formatProblem({ file, line, column, path, message }: PolicyProblem): string {
  const place = [file, line, column].filter((part) => part !== undefined).join(":");
  return visible([place, path, message].filter(Boolean).join(": "));
}

/** Every mistake in a policy, at once. */
export class PolicyError extends SallyportError {
  override readonly name: string = "PolicyError";
  readonly problems: readonly PolicyProblem[];

  constructor(problems: readonly PolicyProblem[]) {
    const lines = [...new Set(problems.map(formatProblem))];
    const count = lines.length === 1 ? "a mistake" : `${lines.length} mistakes`;
    super("INVALID_POLICY", [`The policy has ${count}:`, ...lines].join("\n  "));
    this.problems = problems;
  }
}

export function inFileOrder(problems: readonly PolicyProblem[]): PolicyProblem[] {
  const distinct = new Map(problems.map((problem) => [formatProblem(problem), problem]));
  return [...distinct.values()].sort(
    (one, other) => (one.file ?? "").localeCompare(other.file ?? "") || (one.line ?? 0) - (other.line ?? 0),
  );
}
