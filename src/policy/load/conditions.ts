import { formatPath } from "../../model/argument-path.js";
import { isJsonObject, objectIn, scalarText } from "../../model/json.js";
import { didYouMean, listOf, nearMiss, quote } from "../../model/text.js";
import type { Expression } from "../expression/expression.js";
import type { Rule, ToolPolicy } from "../policy.js";
import type { Path } from "../problems.js";
import type { Draft } from "./draft.js";
import { namesIn } from "./fields.js";
import { noteReads, sharedUse } from "./references.js";

/** A condition that tests for something which does not exist never holds, and its rule would be off unnoticed. */

const SESSION_LABEL = "session.labels[*]";

/** For each place that a condition can read, the values that it can have in this policy. */
type Vocabulary = ReadonlyMap<string, { kind: string; names: ReadonlySet<string>; mend: string }>;

export function vocabularyOf(
  draft: Draft,
  tools: ReadonlyMap<string, ToolPolicy>,
  upstreamLabels: readonly string[],
): Vocabulary {
  const agents = Object.values(objectIn(draft.value.agents));
  const roles = agents.flatMap((agent) => (isJsonObject(agent) ? [agent.roles ?? []].flat().map(scalarText) : []));
  const labels = {
    kind: "tool with the label",
    names: new Set([...[...tools.values()].flatMap((tool) => tool.labels), ...upstreamLabels]),
    mend: "Add it to the labels of a tool under tools",
  };
  const agentNames = { kind: "agent", names: new Set(namesIn(draft, "agents")), mend: "Name it under agents" };
  const sessionTypes = ["interactive", "automated"];
  return new Map([
    [SESSION_LABEL, labels],
    ["tool.labels[*]", labels],
    ["tool.name", { kind: "tool", names: new Set(tools.keys()), mend: "Name it under tools" }],
    ["principal.agent", agentNames],
    ["principal.chain[*]", agentNames],
    [
      "principal.roles[*]",
      { kind: "role", names: new Set([...roles, ...namesIn(draft, "roles")]), mend: "Name it under roles" },
    ],
    [
      "session.type",
      { kind: "session type", names: new Set(sessionTypes), mend: `Write ${listOf(sessionTypes, "or")}` },
    ],
  ]);
}

/** Checks what an expression of `rule` names, and notes the arguments that it reads of the rule's `tools`. */
export function checkCondition(
  { draft, vocabulary, rule, tools }: { draft: Draft; vocabulary: Vocabulary; rule: Rule; tools: ToolPolicy[] },
  { argumentPaths, factNames, testedArguments, comparisons }: Expression,
  at: Path,
): void {
  const uses = [];
  const isShadow = rule.shadow;
  for (const { path, value } of comparisons) {
    const known = vocabulary.get(formatPath(path));
    const name = String(value);
    if (path[0] === "args") uses.push(sharedUse(draft, at, { paths: [path.slice(1)], value, among: tools, isShadow }));
    if (!known) continue;
    draft.requireMatch([rule.id, known.kind, name], known.names.has(name), at, () => {
      const hint = didYouMean(name, known.names) || ` ${known.mend}, or delete the test.`;
      return `There is no ${known.kind} ${quote(name)}.${hint}`;
    });
  }

  // An argument whose presence is tested need not be one that every tool has.
  const shared = argumentPaths.filter(([name]) => tools.length > 1 && testedArguments.includes(String(name)));
  uses.push(...shared.map((path) => sharedUse(draft, at, { paths: [path], among: tools, isShadow })));
  for (const tool of tools) {
    noteReads(draft, tool, at, {
      argumentPaths: argumentPaths.filter((path) => !shared.includes(path)),
      factNames,
      isShadow,
    });
    tool.sharedUses.push(...uses);
  }
}

/** One tool's label may be misspelt while another's is right, and then the rule still matches something. */
export function checkLabelSpelling(draft: Draft, rules: readonly Rule[], tools: ReadonlyMap<string, ToolPolicy>): void {
  const tested = new Set(
    rules
      .flatMap(({ when }) => when?.comparisons ?? [])
      .flatMap(({ path, value }) => (formatPath(path) === SESSION_LABEL ? [String(value)] : [])),
  );
  for (const { name, labels } of tools.values()) {
    for (const label of labels) {
      const meant = nearMiss(label, tested) ?? label.split(/\s*[,，、]\s*/).find((part) => tested.has(part));
      if (meant === undefined && !tested.has(label)) continue;
      const message = (): string =>
        `No rule reads the label ${quote(label)}. Did you mean ${quote(meant ?? "")}? If they are two, give this one a name that differs more.`;
      draft.requireMatch(["label", label], tested.has(label), ["tools", name, "labels"], message);
    }
  }
}
