import { formatPath } from "../../model/argument-path.js";
import { GUARD } from "../../model/brief.js";
import type { AuditRecord } from "../../model/event.js";
import type { Finding, GuardFault } from "../../model/findings/refusals.js";
import { isSchemaIssue } from "../../model/findings/schema.js";
import type { Would } from "../../model/outcome.js";
import { shorten } from "../../model/text.js";
import { argumentName, Tally } from "./counts.js";
import type { Unenforced, UnenforcedExample, UnenforcedReason } from "./types.js";

/** What enforcement would have done with the calls that ran without it. It reads only the log, which is masked. */

const MOST_COUNTED = 2000;
const MOST_LISTED = 100;
const MOST_EXAMPLES = 3;
const LONGEST_TEXT = 200;
const LARGEST_EXAMPLE = 3000;

type Kind = Omit<UnenforcedReason, "count" | "examples">;
type Grounds = Omit<UnenforcedExample, "callId">;
type About = Pick<Kind, "fault" | "argument" | "rule">;

function aboutFault({ place, finding }: GuardFault, ifMasked: Finding["code"]): About {
  return { fault: finding?.code ?? ifMasked, argument: argumentName(formatPath(place)) };
}

/** One for each fault or rule, with the part of the finding that is about it. */
function reasonsIn({ finding, requirements }: Would, findings: GuardFault[] = []): [About, Grounds][] {
  if (requirements) {
    const byRules = requirements.filter(({ rule }) => findings.length === 0 || !rule.startsWith(GUARD));
    return [
      ...findings.map((fault): [About, Grounds] => [aboutFault(fault, "guards.refused"), { findings: [fault] }]),
      ...byRules.map((need): [About, Grounds] => [{ rule: need.rule }, { requirements: [need] }]),
    ];
  }
  const only = (part: object): Grounds => ({
    finding: { ...finding, params: { ...finding?.params, ...part } } as Finding,
  });
  switch (finding?.code) {
    case "arguments.invalid":
      return finding.params.issues.map((issue) => [
        { fault: isSchemaIssue(issue) ? issue.finding.code : finding.code, argument: argumentName(issue.path) },
        only({ issues: [issue] }),
      ]);
    case "guards.refused":
    case "guards.not_owned":
      return finding.params.faults.map((fault) => [aboutFault(fault, finding.code), only({ faults: [fault] })]);
    case "rules.denied":
    case "rules.busy":
    case "rules.failed":
      return finding.params.rules.map((rule) => [{ fault: finding.code, rule: rule.id }, only({ rules: [rule] })]);
    default:
      return [[{ fault: finding?.code }, { finding }]];
  }
}

/** A small copy, since an agent chooses what a finding quotes. */
function cut(grounds: Grounds): Grounds {
  const text = JSON.stringify(grounds, (_, value) =>
    typeof value === "string" ? shorten(value, LONGEST_TEXT) : value,
  );
  return text.length <= LARGEST_EXAMPLE ? JSON.parse(text) : {};
}

/** Once there are enough, one that says something new takes the place of a repeat. */
function addExample(examples: UnenforcedExample[], callId: string, grounds: Grounds): void {
  if (examples.length < MOST_EXAMPLES) return void examples.push({ callId, ...cut(grounds) });
  const said = examples.map(({ finding, findings }) => JSON.stringify(finding ?? findings));
  const repeat = said.findLastIndex((text, index) => said.indexOf(text) < index);
  if (repeat < 0 || !(grounds.finding ?? grounds.findings)) return;
  const small = cut(grounds);
  if (!said.includes(JSON.stringify(small.finding ?? small.findings))) examples[repeat] = { callId, ...small };
}

export class UnenforcedCalls {
  readonly #calls = { allow: 0, ask: 0, deny: 0 };
  readonly #reasons = new Tally<Kind, { examples: UnenforcedExample[] }>(MOST_COUNTED);

  add({ tool = "", callId = "", payload }: AuditRecord, would: Would): void {
    const { decision, code } = would;
    this.#calls[decision]++;
    if (decision === "allow") return;
    // Ten items of a list with the same fault are one call.
    const seen = new Set<string>();
    for (const [about, grounds] of reasonsIn(would, payload?.findings as GuardFault[] | undefined)) {
      const key = JSON.stringify(about);
      if (seen.has(key)) continue;
      seen.add(key);
      addExample(this.#reasons.add({ tool, decision, code, ...about }, { examples: [] }).examples, callId, grounds);
    }
  }

  summary(): Unenforced {
    const { allow, ask, deny } = this.#calls;
    const top = this.#reasons.top(MOST_LISTED + 1);
    const listed = top.slice(0, MOST_LISTED);
    const tools = listed.map(({ tool }) => tool);
    return {
      calls: allow + ask + deny,
      wouldDeny: deny,
      wouldAsk: ask,
      reasons: listed.sort((one, other) => tools.indexOf(one.tool) - tools.indexOf(other.tool)),
      hasMoreReasons: top.length > MOST_LISTED,
    };
  }
}
