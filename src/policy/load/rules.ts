import type { z } from "zod";
import { isBuiltInRule } from "../../model/brief.js";
import type { RiskLevel } from "../../model/call.js";
import type { OfficeHours, ReasonFinding } from "../../model/findings/reasons.js";
import { isJsonObject, scalarText } from "../../model/json.js";
import { pause } from "../../model/slices.js";
import { didYouMean, listOf, quote } from "../../model/text.js";
import { compileExpression, type Expression } from "../expression/expression.js";
import { outlineOfCondition } from "../expression/outline.js";
import type { Limit, Rule, ToolPolicy } from "../policy.js";
import { asksWithoutRule } from "../policy.js";
import type { Path } from "../problems.js";
import { checkAskSettings, checkIsAskedAbout, checkRequest, checkTimeoutApproval } from "./ask-settings.js";
import { checkCondition, checkLabelSpelling, vocabularyOf } from "./conditions.js";
import type { Draft } from "./draft.js";
import { noSuch, orReport, readFields } from "./fields.js";
import { describeLimit, outlineOfLimit, readLimit } from "./limits.js";
import { compileOutside, readOfficeHours } from "./office-hours.js";
import { type AskSettings, askShape, ruleShape } from "./shapes.js";
import type { ToolSetting } from "./tools.js";

type Written = { rule: Rule; fields: Fields };

type Fields = Partial<z.output<typeof ruleShape>>;

/** Reads the rules, and adds each to the tools that it applies to. */
export async function readRules(
  { draft, askLevels }: ToolSetting,
  written: readonly unknown[],
  tools: ReadonlyMap<string, ToolPolicy>,
  upstreamLabels: readonly string[],
): Promise<Rule[]> {
  const ids = new Set<string>();
  const vocabulary = vocabularyOf(draft, tools, upstreamLabels);
  function read(value: unknown, index: number): Written[] {
    const at = ["rules", index];
    if (isJsonObject(value) && value.effect === undefined && typeof value.id === "string" && draft.isOverride(at)) {
      const known = written.flatMap((rule) => (isJsonObject(rule) && rule.effect ? [scalarText(rule.id)] : []));
      draft.report([...at, "id"], `${noSuch("rule", value.id, known)} A new rule needs effect: ask, or effect: deny.`);
      return [];
    }
    const { fields, whole } = readFields(draft, ruleShape, value, at);
    const rule = readRule(draft, fields, at);
    if (whole && (ids.has(rule.id) || isBuiltInRule(rule.id)))
      draft.report([...at, "id"], `The id ${quote(rule.id)} is taken.`);
    ids.add(rule.id);
    return !whole || whole.enabled === false ? [] : [{ rule, fields: whole }];
  }

  function attach({ rule, fields }: Written, levelsOf: LevelsOf): void {
    const { at, when, over } = rule;
    const covered = toolsCovered(draft, fields, tools, levelsOf, at);
    const own = { settings: rule.approval, at };
    for (const tool of covered) {
      tool.rules.push(rule);
      if (rule.effect === "ask") checkRequest(draft, [...(askLevels.get(tool) ?? []), own]);
    }
    checkTimeoutApproval(draft, own, covered);
    const about = { draft, vocabulary, rule, tools: covered };
    if (when) checkCondition(about, when, [...at, "when"]);
    if (over?.sum) checkCondition(about, over.sum, [...at, "over", "sum"]);
    for (const value of over?.perValues ?? []) checkCondition(about, value, [...at, "over", "per"]);
  }

  const all: Written[] = [];
  for (const [index, value] of written.entries()) {
    all.push(...read(value, index));
    await pause();
  }
  const levelsOf = reachableLevels(all, tools);
  for (const one of all) {
    attach(one, levelsOf);
    await pause();
  }
  const rules = all.map(({ rule }) => rule);
  for (const [tool, levels] of askLevels) {
    if (asksWithoutRule(tool)) checkRequest(draft, levels);
    checkIsAskedAbout(draft, tool, levels.at(-1));
  }
  checkLabelSpelling(draft, rules, tools);
  return rules;
}

function readRule(draft: Draft, fields: Fields, at: Path): Rule {
  const { id = "", effect = "deny", when, over, outside } = fields;
  const flat = Object.entries(fields).filter(([key]) => key in askShape.shape);
  const approval: AskSettings = { ...fields.approval, ...Object.fromEntries(flat) };
  checkAskSettings(draft, approval, at);
  if (fields.effect === "deny" && Object.keys(approval).length > 0) {
    draft.report(at, `A rule that denies asks nobody, so it takes no ${listOf(Object.keys(approval), "or")}.`);
  }
  if (fields.raise_risk && (effect === "deny" || approval.on_timeout === "approve")) {
    draft.report(
      [...at, "raise_risk"],
      "It is for a call that a person decides. It needs effect: ask, and no on_timeout: approve.",
    );
  }
  const limit = over && readLimit(draft, over, [...at, "over"]);
  const condition =
    when === undefined ? undefined : orReport(draft, [...at, "when"], () => compileExpression(when, "boolean"));
  const hours = outside && orReport(draft, [...at, "outside"], () => readOfficeHours(outside));
  const year = String(new Date().getFullYear());
  // A calendar that has run out would take every holiday for a working day.
  if (
    outside?.holidays?.length &&
    !outside.holidays.some((text) => text.match(/\d{4}/g)?.some((named) => named >= year))
  )
    draft.warn([...at, "outside", "holidays"], `It has no date in ${year} or later. Add this year's holidays.`);
  return {
    id,
    at,
    effect,
    shadow: fields.shadow ?? false,
    reason: fields.reason ?? describe(fields, limit),
    finding: findingOf(fields, condition, limit, hours),
    riskLevels: fields.risk_level,
    raisesRisk: fields.raise_risk,
    when: condition,
    over: limit,
    isOutsideHours: hours && orReport(draft, [...at, "outside"], () => compileOutside(hours, outside)),
    approval,
  };
}

function findingOf(fields: Fields, when?: Expression, limit?: Limit, outside?: OfficeHours): ReasonFinding {
  if (fields.reason !== undefined) return { code: "reason.written" };
  const params = {
    riskLevels: fields.risk_level,
    when: when && outlineOfCondition(when.source),
    over: limit && outlineOfLimit(limit),
    outside,
  };
  // Without its empty fields, as it will come back from the store.
  return { code: "reason.conditions", params: JSON.parse(JSON.stringify(params)) };
}

/** For the model and the command line. People read the finding. */
function describe({ when, outside }: Fields, limit: Limit | undefined): string {
  const conditions = [
    when,
    limit && describeLimit(limit),
    outside &&
      `outside ${[...(outside.days ?? []), ...(outside.hours ?? [])].join(" ")} (${outside.zone})${outside.holidays ? " or on a holiday" : ""}`,
  ];
  return conditions.filter(Boolean).join(", and ") || "every call of this tool";
}

/** In a pattern, `*` stands for any run of characters. */
function matches(pattern: readonly string[], name: string): boolean {
  const [first = "", last = ""] = [pattern[0], pattern.at(-1)];
  if (!name.startsWith(first)) return false;
  let position = first.length;
  for (const part of pattern.slice(1, -1)) {
    const found = name.indexOf(part, position);
    if (found < 0) return false;
    position = found + part.length;
  }
  return name.length - last.length >= position && name.endsWith(last);
}

function toolsNamed(pattern: string, tools: ReadonlyMap<string, ToolPolicy>): ToolPolicy[] {
  const parts = pattern.split("*");
  return parts.length > 1
    ? [...tools.values()].filter(({ name }) => matches(parts, name))
    : [tools.get(pattern) ?? []].flat();
}

/** A tool's own risk, and those that rules can raise its calls to. */
type LevelsOf = (tool: ToolPolicy) => readonly RiskLevel[];

function hasLevel(levels: readonly RiskLevel[], { risk_level: wanted }: Fields): boolean {
  return wanted?.some((level) => levels.includes(level)) ?? true;
}

function reachableLevels(all: readonly Written[], tools: ReadonlyMap<string, ToolPolicy>): LevelsOf {
  const raised = new Map<ToolPolicy, RiskLevel[]>();
  const levelsOf: LevelsOf = (tool) => raised.get(tool) ?? [tool.riskLevel];
  for (const level of ["medium", "high"] as const) {
    for (const { fields } of all.filter(({ rule }) => rule.raisesRisk === level && !rule.shadow)) {
      for (const tool of (fields.tools ?? ["*"]).flatMap((pattern) => toolsNamed(pattern, tools))) {
        if (tool.riskLevel !== "high" && hasLevel(levelsOf(tool), fields))
          raised.set(tool, [...new Set([...levelsOf(tool), level])]);
      }
    }
  }
  return levelsOf;
}

function toolsCovered(
  draft: Draft,
  fields: Fields,
  tools: ReadonlyMap<string, ToolPolicy>,
  levelsOf: LevelsOf,
  at: Path,
): ToolPolicy[] {
  const { id = "", risk_level: levels } = fields;
  const hasRisk = (tool: ToolPolicy): boolean => hasLevel(levelsOf(tool), fields);
  if (!fields.tools) {
    const covered = [...tools.values()].filter(hasRisk);
    if (covered.length === 0) draft.warn(at, `The rule ${id} matches no tool.`);
    return covered;
  }
  const covered = fields.tools.flatMap((pattern, index) => {
    const parts = pattern.split("*");
    const named = toolsNamed(pattern, tools);
    draft.requireMatch([id, "tool", pattern], named.some(hasRisk), [...at, "tools", index], () => {
      const [tool] = named;
      if (tool)
        return `${tool.name} is ${tool.riskLevel} risk, so a rule for risk_level: ${listOf(levels ?? [], "or")} never applies to it. Mend either, or take ${pattern} out.`;
      const hint = didYouMean(parts.join(""), tools.keys()) || " Name it under tools, or take it out of this rule.";
      return `There is no tool ${parts.length > 1 ? "that matches " : ""}${quote(pattern)}.${hint}`;
    });
    return named.filter(hasRisk);
  });
  return [...new Set(covered)];
}
