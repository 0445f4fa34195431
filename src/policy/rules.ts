import { distance } from "fastest-levenshtein";
import type { z } from "zod";
import { missingFrom } from "../guards/schema/declared.js";
import type { ArgumentPath } from "../model/argument-path.js";
import { formatDuration } from "../model/duration.js";
import { listOf, nearest, quote } from "../model/text.js";
import type { Draft } from "./draft.js";
import { compileExpression, type Expression } from "./expression/expression.js";
import { attempt, noSuch, readFields } from "./fields.js";
import { compileOutside } from "./office-hours.js";
import type { Limit, Rule, ToolPolicy } from "./policy.js";
import type { Path } from "./problems.js";
import { checkAskSettings, noteReads } from "./references.js";
import { type AskSettings, askShape, ruleShape } from "./shapes.js";

type Fields = Partial<z.output<typeof ruleShape>>;

/** Reasons for asking that need no rule. */
export const HIGH_RISK = "high-risk";
export const REPEAT = "repeat";

/** Reads the rules, and adds each to the tools that it applies to. */
export function readRules(draft: Draft, written: readonly unknown[], tools: ReadonlyMap<string, ToolPolicy>): Rule[] {
  const ids = new Set([HIGH_RISK, REPEAT]);
  return written.map((value, index) => {
    const at = ["rules", index];
    const { fields, whole } = readFields(draft, ruleShape, value, at);
    const rule = readRule(draft, fields, at);
    if (whole && ids.has(rule.id)) draft.report([...at, "id"], `The id ${quote(rule.id)} is taken.`);
    ids.add(rule.id);

    const covered = toolsCovered(draft, fields, tools, at);
    if (whole && covered.length === 0) draft.warn(at, `The rule ${rule.id} matches no tool.`);
    for (const tool of covered) tool.rules.push(rule);
    if (whole && rule.when) noteCondition(draft, rule.when, covered, [...at, "when"]);
    if (whole && rule.when) checkLabels(draft, rule.when, tools, [...at, "when"]);
    if (whole && rule.over?.sum) noteCondition(draft, rule.over.sum, covered, [...at, "over", "sum"]);
    return rule;
  });
}

function readRule(draft: Draft, fields: Fields, at: Path): Rule {
  const { id = "", effect = "deny", when, over, outside } = fields;
  const flat = Object.entries(fields).filter(([key]) => key in askShape.shape);
  const approval: AskSettings = { ...fields.approval, ...Object.fromEntries(flat) };
  checkAskSettings(draft, approval, at);
  if (fields.effect === "deny" && Object.keys(approval).length > 0) {
    draft.report(at, `A rule that denies asks nobody, so it takes no ${listOf(Object.keys(approval), "or")}.`);
  }
  const limit = over && readLimit(draft, over, [...at, "over"]);
  return {
    id,
    effect,
    shadow: fields.shadow ?? false,
    reason: fields.reason ?? describe(fields, limit),
    when: when === undefined ? undefined : attempt(draft, [...at, "when"], () => compileExpression(when, "boolean")),
    over: limit,
    isOutsideHours: outside && attempt(draft, [...at, "outside"], () => compileOutside(outside)),
    approval,
  };
}

function readLimit(draft: Draft, over: NonNullable<Fields["over"]>, at: Path): Limit | undefined {
  const { count, sum, max, window: windowMs, per = ["agent"] } = over;
  if (count !== undefined && sum === undefined && max === undefined) return { max: count, windowMs, per };
  if (count === undefined && sum !== undefined && max !== undefined) {
    return { sum: attempt(draft, [...at, "sum"], () => compileExpression(sum, "number")), max, windowMs, per };
  }
  draft.report(at, "It takes either count, or sum and max.");
  return undefined;
}

function describe({ when, outside }: Fields, limit: Limit | undefined): string {
  const conditions = [
    when,
    limit &&
      `${limit.sum ? `the total of ${limit.sum.source} is over ${limit.max}` : `more than ${limit.max} calls`} ` +
        `in ${formatDuration(limit.windowMs)} per ${listOf(limit.per)}`,
    outside && `outside ${[...(outside.days ?? []), ...(outside.hours ?? [])].join(" ")} (${outside.zone})`,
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

/** A slip of the finger would leave the real thing without its rule, so a near miss is a mistake. */
function reportUnknown(draft: Draft, at: Path, kind: string, name: string, known: readonly string[]): void {
  const near = nearest(name, known);
  const message = noSuch(kind, name, known);
  if (near && distance(near.toLowerCase(), name.toLowerCase()) <= 2) draft.report(at, message, "calls");
  else draft.warn(at, message);
}

const LABEL_TEST =
  /["']([^"'\\]+)["']\s+in\s+(?:session|tool)\.labels\b|\b(?:session|tool)\.labels\.contains\(\s*["']([^"'\\]+)["']\s*\)/g;

function checkLabels(draft: Draft, condition: Expression, tools: ReadonlyMap<string, ToolPolicy>, at: Path): void {
  for (const [, member, contained = ""] of condition.source.matchAll(LABEL_TEST)) {
    const known = [...tools.values()].flatMap((tool) => tool.labels);
    const label = member ?? contained;
    if (!known.includes(label)) reportUnknown(draft, at, "tool with the label", label, known);
  }
}

function toolsCovered(draft: Draft, fields: Fields, tools: ReadonlyMap<string, ToolPolicy>, at: Path): ToolPolicy[] {
  const named = fields.tools?.flatMap((pattern, index) => {
    const parts = pattern.split("*");
    if (parts.length > 1) return [...tools.values()].filter(({ name }) => matches(parts, name));
    if (tools.has(pattern)) return tools.get(pattern) ?? [];
    reportUnknown(draft, [...at, "tools", index], "tool", pattern, [...tools.keys()]);
    return [];
  });
  return [...new Set(named ?? tools.values())].filter((tool) => fields.risk_level?.includes(tool.riskLevel) ?? true);
}

/** An argument whose presence the condition tests need not be one that every tool has, so long as one of them may. */
function noteCondition(draft: Draft, condition: Expression, tools: readonly ToolPolicy[], at: Path): void {
  const tested = new Set(
    [...condition.source.matchAll(/\bhas\(\s*args\.(\w+)|["'](\w+)["']\s+in\s+args\b/g)].map(
      (match) => match[1] ?? match[2],
    ),
  );
  const mayHave = (tool: ToolPolicy, path: ArgumentPath): boolean =>
    tool.upstream !== undefined || tool.parameters === undefined || !missingFrom([tool.parameters], path);
  const argumentPaths = condition.argumentPaths.filter(
    (path) => !(tools.length > 1 && tested.has(String(path[0])) && tools.some((tool) => mayHave(tool, path))),
  );
  for (const tool of tools) noteReads(draft, tool, at, { argumentPaths, factNames: condition.factNames });
}
