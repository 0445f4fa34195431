import type { GUARD, HIGH_RISK, REPEAT, Requirement } from "../brief.js";
import type { AllowedFinding, CheckFinding } from "../findings/allowed.js";
import type { GuardFinding } from "../findings/guards.js";
import type { DerivedImpact } from "../findings/impact.js";
import type { Operand, ReasonFinding, Relation } from "../findings/reasons.js";
import type { Finding } from "../findings/refusals.js";
import type { SchemaFinding } from "../findings/schema.js";
import type { Origin } from "../origin.js";
import type { ErrorCode, Issue, Status } from "../outcome.js";

type Coded = { code: string; params?: unknown };
type ParamsOf<Each extends Coded, Code> = Each extends unknown
  ? Code extends Each["code"]
    ? Each["params"]
    : never
  : never;

/** A sentence for every code, so that a language with one missing does not compile. */
export type SentencesFor<Some extends Coded> = { [Code in Some["code"]]: (params: ParamsOf<Some, Code>) => string };

export type BuiltInRole = "requester" | "approver" | "admin" | "auditor" | "host" | "monitor";

/** What a condition is put together from. */
export interface ConditionWords {
  operand(operand: Operand): string;
  comparison(left: Operand, relation: Relation, right: Operand, holds: boolean): string;
  given(operand: string, holds: boolean): string;
  all: string;
  any: string;
  bracketed(text: string): string;
}

/** All that one language says of findings to a person. Nothing here is advice for a model, or an expression's source. */
export interface Language {
  statuses: Record<Status, string>;
  codes: Record<ErrorCode, string>;
  roles: Record<BuiltInRole, string>;
  /** The reasons for asking that need no rule. */
  rules: Record<typeof HIGH_RISK | typeof REPEAT | typeof GUARD, string>;
  duration(milliseconds: number): string;
  /** Makes a sentence of a phrase. */
  sentence(phrase: string): string;

  /** Whole sentences. Those about arguments leave the faults to `schema` and `guards`. */
  refusals: SentencesFor<Finding>;
  withheld(limitBytes: number): string;
  /** Whole sentences, which do not name the argument. */
  schema: SentencesFor<SchemaFinding>;
  /** An issue that came with no finding. */
  plainIssue(issue: Issue): string;
  /** What is said of a value, which `fault` makes a sentence of. */
  guards: SentencesFor<GuardFinding>;
  /** `said` is absent where it would give away a masked value. */
  fault(said: string | undefined, allowed: string | undefined): string;

  /** Where a value came from, as a phrase. With no origin, it came from nowhere. */
  origin(origin: Origin | undefined): string;

  /** Noun phrases. */
  allowed: SentencesFor<AllowedFinding>;
  checks: Record<CheckFinding["code"], string>;
  impact(impact: DerivedImpact, english: string): string;
  /** A phrase. With no finding, `reason` may be an expression's source. */
  reason(rule: string, finding: Exclude<ReasonFinding, { code: "reason.written" }> | undefined): string;
  whoDecides(approvers: string[], quorum: Requirement["quorum"]): string;
}
