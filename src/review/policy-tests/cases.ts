import { resolve } from "node:path";
import { z } from "zod";
import { RISK_LEVELS } from "../../model/call.js";
import { isJsonObject, type Json, type JsonObject } from "../../model/json.js";
import { oneOrMany, word } from "../../model/options.js";
import { type ErrorCode, STATUS_OF_CODE } from "../../model/outcome.js";
import { listOf } from "../../model/text.js";
import { Draft } from "../../policy/load/draft.js";
import { noSuch, readFields } from "../../policy/load/fields.js";
import { findFiles } from "../../policy/load/load.js";
import { readSource } from "../../policy/load/source.js";
import type { Policy } from "../../policy/policy.js";
import { lookupsUsedBy } from "../../policy/policy.js";
import { type Location, type Path, PolicyError, type PolicyProblem } from "../../policy/problems.js";

/** Reads files of policy tests. */

const id = z.preprocess((value) => (Number.isSafeInteger(value) ? String(value) : value), z.string().min(1));
const ids = oneOrMany(id);
const codes = Object.keys(STATUS_OF_CODE) as [ErrorCode, ...ErrorCode[]];

/** Lets the one key that matters most be written in place of the whole map. */
function shortFor<Shape extends z.ZodObject>(key: string, shape: Shape): z.ZodType<z.output<Shape>> {
  return z.preprocess((value) => (typeof value === "string" ? { [key]: value } : value), shape);
}

const instant = z.string().transform((text, context) => {
  const iso = text
    .trim()
    .toUpperCase()
    .replace(/^(\S+) +(?=\d)/, "$1T")
    .replace(/ *(UTC|Z)$/, "Z")
    .replace(/ *([+-]\d\d):?(\d\d)$/, "$1:$2")
    .replace(/T(\d\d:\d\d)(?!:)/, "T$1:00");
  if (z.iso.datetime({ offset: true }).safeParse(iso).success) return Date.parse(iso);
  context.addIssue({ code: "custom", message: "must be a date and time with its offset, like 2026-03-02T09:30+08:00" });
  return z.NEVER;
});

const expectShape = z.strictObject({
  decision: word(["allow", "ask", "deny"]),
  code: z.preprocess((value) => (typeof value === "string" ? value.toUpperCase() : value), z.enum(codes)).optional(),
  rules: ids.optional(),
  shadow: ids.optional(),
  approvers: ids.optional(),
  risk_level: word(RISK_LEVELS).optional(),
  quorum: z.int().min(1).optional(),
  message: z.string().optional(),
});

const settingShape = z.strictObject({
  principal: shortFor(
    "agent",
    z.strictObject({ agent: id.optional(), tenant: id.optional(), user: id.optional(), roles: ids.optional() }),
  ).optional(),
  tool: id.optional(),
  arguments: z.custom<JsonObject>(isJsonObject, "must be a map of arguments").optional(),
  time: instant.optional(),
  lookups: z.record(z.string(), z.custom<Json>()).optional(),
  failing_lookups: ids.optional(),
  session: z
    .strictObject({
      id: id.optional(),
      labels: ids.optional(),
      prompt: z.string().optional(),
      results: z.record(z.string(), z.custom<Json>()).optional(),
    })
    .optional(),
  delegated_by: ids.optional(),
  granted: z
    .union([z.boolean(), z.strictObject({ when: z.string() })], "must be true, false or { when: CONDITION }")
    .optional(),
  counted: z.record(z.string(), z.number().min(0)).optional(),
});
const caseShape = settingShape.extend({ name: id.optional(), expect: shortFor("decision", expectShape) });
const fileShape = z.strictObject({ defaults: z.unknown().optional(), cases: z.array(z.unknown()).min(1) });

type Setting = z.output<typeof settingShape>;
export type Expectation = z.output<typeof expectShape>;

export interface TestCase extends Setting, Location {
  name: string;
  tool: string;
  principal: NonNullable<Setting["principal"]> & { agent: string };
  expect: Expectation;
}

/** A misspelt name could make a case pass for the wrong reason. */
function checkNames(draft: Draft, policy: Policy, setting: Setting, at: Path): void {
  const limits = policy.rules.filter((rule) => rule.over).map((rule) => rule.id);
  const lookups = [...policy.tools.values()].flatMap(lookupsUsedBy);
  const uses: [key: string, kind: string, names: string[], known: string[]][] = [
    ["lookups", "lookup", Object.keys(setting.lookups ?? {}), [...lookups, ...policy.lookups.keys()]],
    ["failing_lookups", "lookup", setting.failing_lookups ?? [], lookups],
    ["counted", "rule with a limit called", Object.keys(setting.counted ?? {}), limits],
  ];
  for (const [key, kind, names, known] of uses) {
    for (const name of names) if (!known.includes(name)) draft.report([...at, key, name], noSuch(kind, name, known));
  }
}

function readFile(policy: Policy, file: string): { cases: TestCase[]; problems: PolicyProblem[] } {
  const source = readSource(file);
  const isList = Array.isArray(source.value);
  const locate: typeof source.locate = (path) => source.locate(isList ? path.slice(1) : path);
  const draft = new Draft([{ value: {}, at: [], source: { value: source.value, locate }, from: [] }]);
  const written = isJsonObject(source.value)
    ? Object.fromEntries(Object.entries(source.value).filter(([key]) => !key.startsWith("x-")))
    : source.value;
  const top = readFields(draft, fileShape, isList ? { cases: written } : written, []).fields;
  const { fields: defaults, whole: areDefaultsSound } = readFields(draft, settingShape, top.defaults, ["defaults"]);
  checkNames(draft, policy, defaults, ["defaults"]);

  const agents = [...policy.agents.keys()];
  const cases = (top.cases ?? []).flatMap((value, index): TestCase[] => {
    const at = ["cases", index];
    const { fields, whole: own } = readFields(draft, caseShape, value, at);
    checkNames(draft, policy, fields, at);
    if (!own || !areDefaultsSound) return [];
    const { agent = agents.length === 1 ? agents[0] : undefined, ...rest } = {
      ...defaults.principal,
      ...own.principal,
    };
    const tool = own.tool ?? defaults.tool;
    if (tool === undefined) draft.report(at, "It needs a tool.");
    if (agent === undefined) draft.report(at, `It needs a principal with an agent: ${listOf(agents, "or")}.`);
    if (tool === undefined || agent === undefined) return [];
    const { line } = locate(at);
    const merged = { ...defaults, ...own, lookups: { ...defaults.lookups, ...own.lookups } };
    const name = own.name ?? `${tool}: ${own.expect.decision}`;
    return [{ ...merged, name, tool, principal: { agent, ...rest }, file: locate([]).file, line }];
  });
  const problems = draft.mistakes.map(({ neededBy: _purpose, ...problem }) => problem);
  return { cases: problems.length === 0 ? cases : [], problems };
}

/** The cases in `files`, or with none given, in those that the policy's `tests` names. */
export async function readTestCases(
  policy: Policy,
  files: readonly string[],
): Promise<{ cases: TestCase[]; problems: PolicyProblem[] }> {
  const problems: PolicyProblem[] = [];
  const paths = new Set(files.map((file) => resolve(file)));
  for (const [index, pattern] of files.length > 0 ? [] : policy.tests.entries()) {
    const found = pattern.includes("*") ? await findFiles(pattern, policy.baseDir) : [resolve(policy.baseDir, pattern)];
    if (found.length === 0) problems.push(policy.problemAt(["tests", index], "It matches no file."));
    for (const path of found) paths.add(path);
  }
  const cases = [...paths].flatMap((path) => {
    try {
      const read = readFile(policy, path);
      problems.push(...read.problems);
      return read.cases;
    } catch (error) {
      if (!(error instanceof PolicyError)) throw error;
      problems.push(...error.problems);
      return [];
    }
  });
  return { cases, problems };
}
