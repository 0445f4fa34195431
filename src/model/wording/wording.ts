import { findAt, formatPath, type Place } from "../argument-path.js";
import { type Brief, type Deciders, GUARD, HIGH_RISK, namesOfDeciders, REPEAT, type Requirement } from "../brief.js";
import { type AllowedFinding, type CheckFinding, helpFor } from "../findings/allowed.js";
import { wordWith } from "../findings/finding.js";
import type { Finding, GuardFault } from "../findings/refusals.js";
import { isSchemaIssue } from "../findings/schema.js";
import type { JsonObject } from "../json.js";
import type { ErrorCode, Issue, Would } from "../outcome.js";
import { quote } from "../text.js";
import type { BuiltInRole, Language } from "./language.js";

/** Findings in words for a person. The console and the cards both use it, so this folder imports nothing of Node's. */

export interface Fault {
  /** Such as `items[0].quantity`; empty for the arguments as a whole. */
  path: string;
  text: string;
}

/** What would have stopped a call. */
export type NotEnforced = Pick<Would, "code" | "finding" | "requirements"> & Pick<Brief, "findings">;

export interface Wording extends Pick<Language, "statuses" | "codes" | "duration" | "withheld"> {
  /** Why a call did not go ahead, or did not end well. What is wrong with each argument is in `faults`. */
  refusal(refused: { errorCode?: ErrorCode; finding?: Finding }): string;
  faults(finding: Finding | undefined): Fault[];
  /** What guards put to a person. With `args`, a value that its sentence does not quote follows its path. */
  findings(findings: Brief["findings"], args?: JsonObject): Fault[];
  /** Where each guarded value came from, and the call whose result held it. */
  origins(origins: Brief["origins"], args?: JsonObject): (Fault & { callId?: string })[];
  /** Why a call that ran would have been refused or held. */
  whyNot(would: NotEnforced): Fault[];
  /** What a guard allows, as a noun phrase. */
  allowed(allowed: AllowedFinding): string;
  checks(check: Brief["checks"][number]): { name: string; allows?: string }[];
  impact(brief: Pick<Brief, "impact"> & Partial<Brief>): string;
  reason(requirement: Pick<Requirement, "rule" | "reason" | "finding">): string;
  whoDecides(requirement: Deciders & Pick<Requirement, "quorum">): string;
  /** A built-in role in words. Any other name stays as the policy has it. */
  role(name: string): string;
  /** The same for the id of a rule. */
  rule(id: string): string;
}

/** The faults that these guards find already say what they allow. */
const SAID_BY_FAULT: ReadonlySet<AllowedFinding["code"]> = new Set([
  "allowed.range",
  "allowed.own_id",
  "allowed.owned",
  "allowed.custom",
]);

/** A stored finding may be from another release, or have any part of it masked. A page must still show. */
function attempt<Words>(word: () => Words): Words | undefined {
  try {
    return word();
  } catch {
    return undefined;
  }
}

/** Such as `to[0] = "li@example.com"`. */
function pathWithValue(place: Place, args: JsonObject | undefined): string {
  const [found] = args ? findAt(args, place) : [];
  return found && !found.expected ? `${formatPath(place)} = ${quote(found.value)}` : formatPath(place);
}

export function wordingIn(say: Language): Wording {
  const role = (name: string): string => (Object.hasOwn(say.roles, name) ? say.roles[name as BuiltInRole] : name);
  const allowed = (finding: AllowedFinding): string | undefined => attempt(() => wordWith(say.allowed, finding));

  function issueFault(issue: Issue): Fault {
    const text = isSchemaIssue(issue) ? attempt(() => wordWith(say.schema, issue.finding)) : undefined;
    return { path: issue.path, text: text ?? say.plainIssue(issue) };
  }

  function guardFault({ place, finding, allowed: whole }: GuardFault): Fault {
    const said = finding && attempt(() => wordWith(say.guards, finding));
    const rule = said === undefined ? whole : attempt(() => helpFor(finding, whole));
    const isPlain = !rule || (said !== undefined && SAID_BY_FAULT.has(rule.code));
    return { path: formatPath(place), text: say.fault(said, isPlain ? undefined : allowed(rule)) };
  }

  function faults(finding: Finding | undefined): Fault[] {
    if (finding?.code === "arguments.invalid") return finding.params.issues.map(issueFault);
    const isGuards = finding?.code === "guards.refused" || finding?.code === "guards.not_owned";
    return isGuards ? finding.params.faults.map(guardFault) : [];
  }

  /** Release 1 stored only English: `schema`, or a guard's type before a colon. */
  function nameOfStored(passed: string): string {
    const type = passed.split(":")[0];
    return (
      say.checks[`allowed.${type === "owner" ? "owned" : type}` as CheckFinding["code"]] ?? say.checks["allowed.custom"]
    );
  }

  const wording: Wording = {
    statuses: say.statuses,
    codes: say.codes,
    duration: say.duration,
    withheld: say.withheld,
    role,
    rule: (id) => (id === HIGH_RISK || id === REPEAT ? say.rules[id] : id.startsWith(GUARD) ? say.rules[GUARD] : id),
    refusal: ({ errorCode, finding }) =>
      (finding && attempt(() => wordWith(say.refusals, finding))) ??
      (errorCode ? say.sentence(say.codes[errorCode]) : ""),
    faults: (finding) => attempt(() => faults(finding)) ?? [],
    findings: (findings = [], args) =>
      attempt(() =>
        findings.map((fault) => ({
          ...guardFault(fault),
          path: pathWithValue(fault.place, fault.allowed?.code === "allowed.source" ? args : undefined),
        })),
      ) ?? [],
    origins: (origins = [], args) =>
      attempt(() =>
        origins.map(({ place, origins: [first] }) => ({
          path: pathWithValue(place, args),
          text: say.origin(first),
          callId: first?.from === "result" ? first.callId : undefined,
        })),
      ) ?? [],
    whyNot({ code, finding, findings, requirements = [] }) {
      const found = [...wording.faults(finding), ...wording.findings(findings)];
      if (found.length > 0) return found;
      const texts = code
        ? [wording.refusal({ errorCode: code, finding })]
        : requirements.map((need) => `${wording.reason(need)} · ${wording.whoDecides(need)}`);
      return texts.map((text) => ({ path: "", text }));
    },
    allowed: (finding) => allowed(finding) ?? "",
    checks: ({ passed, findings }) =>
      findings?.map((finding) => ({
        name: say.checks[finding.code],
        allows: finding.code === "allowed.schema" ? undefined : allowed(finding),
      })) ?? passed.map((one) => ({ name: nameOfStored(one) })),
    impact({ impact, impactIsDerived, derivedImpact, tool, riskLevel: risk }) {
      const derived = derivedImpact ?? (impactIsDerived && tool && risk && { tool, risk, things: [], more: 0 });
      return (derived && attempt(() => say.impact(derived, impact))) || impact;
    },
    reason({ rule, reason, finding = rule === HIGH_RISK ? { code: "reason.high_risk" } : undefined }) {
      if (finding?.code === "reason.written") return reason;
      const phrase = attempt(() => say.reason(rule, finding)) ?? say.reason(rule, undefined);
      return phrase.charAt(0).toUpperCase() + phrase.slice(1);
    },
    whoDecides: (need) => say.whoDecides(namesOfDeciders(need).map(role), need.quorum),
  };
  return wording;
}
