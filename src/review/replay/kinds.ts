import { type ArgumentPath, EVERY_ITEM, formatPath, parseArgumentPath } from "../../model/argument-path.js";
import { GUARD, type Requirement } from "../../model/brief.js";
import { wordWith } from "../../model/findings/finding.js";
import { GUARD_SENTENCES } from "../../model/findings/guards.js";
import type { Finding, GuardFault } from "../../model/findings/refusals.js";
import { isSchemaIssue } from "../../model/findings/schema.js";
import type { Json } from "../../model/json.js";
import type { Issue } from "../../model/outcome.js";
import { factOf } from "../../model/refusal.js";
import { quote, shorten } from "../../model/text.js";
import type { ReplayedDecision } from "./decisions.js";

/** Groups a replay's changes by their reason, in bounded memory. */

const MOST_KINDS = 1000;
const MOST_EXAMPLES = 5;
const LONGEST_TEXT = 300;

/** Why a call is refused or held. `code` leaves out the values, so calls with one cause share it. */
export interface Reason {
  code: string;
  text: string;
}

/** The calls that have one wording of a reason, and the first of them. */
interface Example {
  reason: string;
  count: number;
  callId?: string;
  /** As JSON, which may be cut. */
  arguments: string;
}

export interface ChangeKind {
  tool: string;
  before: ReplayedDecision;
  after: ReplayedDecision;
  /** The findings behind the stricter of the two, such as `sql: sql.not_read`. */
  reason: string;
  count: number;
  examples: Example[];
}

function anyItem(path: ArgumentPath): string {
  return formatPath(path.map((step) => (typeof step === "number" ? EVERY_ITEM : step)));
}

function faultReason({ place, finding }: GuardFault): Reason {
  return {
    code: `${anyItem(place)}: ${finding?.code ?? "masked"}`,
    text: `${formatPath(place)} ${finding ? wordWith(GUARD_SENTENCES, finding) : "is refused [masked]"}`,
  };
}

function issueReason(issue: Issue): Reason {
  const { path, expected, received } = issue;
  const code = isSchemaIssue(issue) ? issue.finding.code : "schema.mismatch";
  // The agent chooses the names of unknown arguments, and must not be able to make a kind of each.
  if (code === "schema.unknown") return { code, text: `${path}: ${expected}` };
  const text = `${path || "the arguments"}: expected ${expected}; got ${received}`;
  return { code: path ? `${anyItem(parseArgumentPath(path) ?? [])}: ${code}` : code, text };
}

function joined(reasons: readonly Reason[]): Reason {
  const distinct = (part: keyof Reason): string[] => [...new Set(reasons.map((reason) => reason[part]))];
  return { code: distinct("code").sort().join("; "), text: distinct("text").join("; ") };
}

export function reasonToRefuse(finding: Finding): Reason {
  if (finding.code === "guards.refused" || finding.code === "guards.not_owned")
    return joined(finding.params.faults.map(faultReason));
  if (finding.code === "arguments.invalid") return joined(finding.params.issues.map(issueReason));
  if (finding.code === "rules.denied" || finding.code === "rules.busy")
    return joined(finding.params.rules.map(({ reason }) => ({ code: finding.code, text: reason })));
  return { code: finding.code, text: factOf(finding) };
}

export function reasonToAsk(asks: readonly Requirement[], findings: readonly GuardFault[] = []): Reason {
  // What a guard has found says more than that it asks.
  const byRules = asks.filter(({ rule }) => findings.length === 0 || !rule.startsWith(GUARD));
  return joined([
    ...findings.map(faultReason),
    ...byRules.map(({ reason }) => ({ code: "rules.asked", text: reason })),
  ]);
}

export class ChangeKinds {
  readonly #kinds = new Map<string, ChangeKind>();

  /** Once there are too many kinds, a call of a new one is left out. The counts that are kept stay exact. */
  add(
    change: Pick<ChangeKind, "tool" | "before" | "after">,
    why: Reason,
    call: { callId?: string; args?: Json },
  ): void {
    const { tool, before, after } = change;
    const fields = { tool, before, after: { ...after, message: undefined }, reason: shorten(why.code, LONGEST_TEXT) };
    const key = JSON.stringify(fields);
    if (!this.#kinds.has(key) && this.#kinds.size >= MOST_KINDS) return;
    const kind = this.#kinds.get(key) ?? { ...fields, count: 0, examples: [] };
    this.#kinds.set(key, kind);
    kind.count++;
    const reason = shorten(why.text, LONGEST_TEXT);
    const known = kind.examples.find((example) => example.reason === reason);
    if (known) known.count++;
    else if (kind.examples.length < MOST_EXAMPLES) {
      // A copy, since a slice of a long string keeps all of it in memory.
      kind.examples.push(structuredClone({ reason, count: 1, callId: call.callId, arguments: quote(call.args ?? {}) }));
    }
  }

  /** The most frequent first. */
  list(): ChangeKind[] {
    const byCount = (one: { count: number }, other: { count: number }): number => other.count - one.count;
    return [...this.#kinds.values()]
      .map((kind) => ({ ...kind, examples: kind.examples.toSorted(byCount) }))
      .sort(byCount);
  }
}
