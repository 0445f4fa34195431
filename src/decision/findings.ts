import { findAt } from "../model/argument-path.js";
import { canonicalJson } from "../model/canonical-json.js";
import type { GuardFinding } from "../model/findings/guards.js";
import type { GuardFault } from "../model/findings/refusals.js";
import { sha256Hex } from "../model/ids.js";
import type { JsonObject } from "../model/json.js";

/** What guards put to a person under `on_violation: ask`, and which of it a yes covers. */

/** More than a person can be expected to read. */
export const MOST_FINDINGS = 100;

const WRONG_TYPE = /^(argument\.|\w+\.not_(text|number)$)/;

/** No person is asked about a value of the wrong type. */
export function isWrongType({ code }: GuardFinding): boolean {
  return WRONG_TYPE.test(code);
}

/** A call's findings, with the values that they are about. */
interface Findings {
  arguments: JsonObject;
  findings?: readonly GuardFault[];
  workingFolder?: string;
}

/** Without what moves, such as a balance or the session's results, which could make it new at every look. */
function gistOf(finding: GuardFinding | undefined): GuardFinding | string | undefined {
  if (finding?.code === "custom.refused") return finding.params.reason.replace(/-?\d[\d.,]*/g, "0");
  if (finding?.code.startsWith("range.")) return finding.code;
  return finding?.code.startsWith("source.") ? undefined : finding;
}

/** One for each finding. Two are equal if the same guard has the same against the same value. */
export function findingKeys({ arguments: args, findings = [], workingFolder }: Findings, salt: string = ""): string[] {
  return findings.map(({ place, allowed, finding }) => {
    const value = findAt(args, place)[0]?.value;
    return sha256Hex(canonicalJson({ salt, allowed, finding: gistOf(finding), value, workingFolder }));
  });
}

/** Whether someone who was shown `shown` has seen every finding of `current`. */
export function hasSeenFindings(shown: Findings, current: Findings): boolean {
  if (!current.findings) return true;
  const seen = new Set(findingKeys(shown));
  return findingKeys(current).every((key) => seen.has(key));
}
