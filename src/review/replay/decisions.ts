import { findingsIn } from "../../decision/arguments.js";
import type { Decision } from "../../decision/decide.js";
import type { Requirement } from "../../model/brief.js";
import { REPEAT } from "../../model/brief.js";
import type { AuditRecord } from "../../model/event.js";
import type { Finding, GuardFault } from "../../model/findings/refusals.js";
import type { ErrorCode } from "../../model/outcome.js";
import { errorCodeOf, messageFor, type Refusal, rulesIn } from "../../model/refusal.js";
import { type Reason, reasonToAsk, reasonToRefuse } from "./kinds.js";
import { observedOn } from "./records.js";

/** Decisions in the form in which a replay compares them. */

export interface ReplayedDecision {
  decision: "allow" | "ask" | "deny";
  code?: ErrorCode;
  /** The rules that ask or deny. */
  rules: string[];
  /** For `ask`: who must agree. */
  needs?: Need[];
  message?: string;
  /** For `allow`: it is only observed. */
  observed?: true;
}

type Need = Pick<Requirement, "approvers" | "quorum">;

export interface Answer {
  verdict: ReplayedDecision;
  reason: Reason;
}

function asking(asks: readonly Requirement[]): ReplayedDecision {
  if (asks.length === 0) return { decision: "allow", rules: [] };
  const written = asks.map(({ approvers, quorum }) => JSON.stringify({ approvers: approvers.toSorted(), quorum }));
  const needs = [...new Set(written)].sort().map((need): Need => JSON.parse(need));
  return { decision: "ask", rules: asks.map(({ rule }) => rule).sort(), needs };
}

export function denial(refusal: Refusal): Answer {
  return {
    verdict: { decision: "deny", code: errorCodeOf(refusal), rules: rulesIn(refusal), message: messageFor(refusal) },
    reason: reasonToRefuse(refusal),
  };
}

export function answerOf(decision: Decision): Answer {
  if (decision.effect === "refuse") return denial(decision.refusal);
  const findings = decision.asks.length > 0 ? findingsIn(decision.inspection.checked) : undefined;
  return { verdict: asking(decision.asks), reason: reasonToAsk(decision.asks, findings) };
}

export const STRICTNESS = { allow: 0, ask: 1, deny: 2 };

/** What the policy of the day said. A standing approval answered an ask, and asking about a repeat was not its doing. */
export function verdictOn(record: AuditRecord): ReplayedDecision {
  const { type, code, rules = [], payload } = record;
  if (observedOn(record)) return { decision: "allow", rules: [], observed: true };
  if (type === "call.refused") return { decision: "deny", code, rules: [...rules] };
  if (type === "call.started") return { decision: rules.length > 0 ? "ask" : "allow", rules: rules.toSorted() };
  return asking(((payload?.requirements ?? []) as unknown as Requirement[]).filter(({ rule }) => rule !== REPEAT));
}

/** Release 1 recorded a refusal's message, and no finding. */
export function reasonOn({ type, code, rules = [], payload = {} }: AuditRecord): Reason {
  const { finding, requirements, message } = payload;
  if (finding) return reasonToRefuse(finding as Finding);
  if (type === "call.refused") return { code: String(code), text: String(message ?? code) };
  if (requirements)
    return reasonToAsk(requirements as unknown as Requirement[], payload.findings as GuardFault[] | undefined);
  return { code: "rules.asked", text: `a standing approval answered ${rules.join(", ")}` };
}

/** A call that is refused either way has not changed. One that asks has, if other rules or other people are involved. */
export function differs(before: ReplayedDecision, after: ReplayedDecision): boolean {
  if (before.decision !== after.decision) return true;
  const asked = ({ rules, needs }: ReplayedDecision): string => JSON.stringify([rules, before.needs && needs]);
  return before.decision === "ask" && asked(before) !== asked(after);
}

/** Whoever meets `one` has met `other` too. An empty list is the default approvers, who are in no named group. */
function implies(one: Need, other: Need): boolean {
  const isWithin =
    one.approvers.length === 0
      ? other.approvers.length === 0
      : one.approvers.every((name) => other.approvers.includes(name));
  return isWithin && one.quorum >= other.quorum;
}

/** Whether `one` demands something that `other` does not. Under a standing approval, only the rules are on record. */
export function demandsMore(one: ReplayedDecision, other: ReplayedDecision): boolean {
  if (one.decision !== other.decision) return STRICTNESS[one.decision] > STRICTNESS[other.decision];
  const { needs } = other;
  if (!one.needs || !needs) return one.rules.some((rule) => !other.rules.includes(rule));
  return one.needs.some((need) => !needs.some((met) => implies(met, need)));
}
