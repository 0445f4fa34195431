import type { ArgumentPath } from "../model/argument-path.js";
import { REQUESTER } from "../model/principal.js";
import { quote } from "../model/text.js";
import type { Draft } from "./draft.js";
import { namesIn, noSuch } from "./fields.js";
import type { ToolPolicy } from "./policy.js";
import type { Path } from "./problems.js";
import type { AskSettings } from "./shapes.js";

/** Checks of what one part of a policy says about another. */

/** Notes the arguments that something at `at` reads of `tool`, and checks the facts that it reads. */
export function noteReads(
  draft: Draft,
  tool: ToolPolicy,
  at: Path,
  reads: { argumentPaths: readonly ArgumentPath[]; factNames?: readonly string[] },
): void {
  const about = (message: string): string => (at[1] === tool.name ? message : `For ${tool.name}: ${message}`);
  for (const path of reads.argumentPaths)
    tool.uses.push({ path, problem: (message) => draft.problemAt(at, about(message)) });
  for (const fact of reads.factNames ?? []) {
    if (!tool.facts.has(fact)) draft.report(at, about(noSuch("fact", fact, tool.facts.keys())));
  }
}

export function checkAskSettings(draft: Draft, { notify = [], approvers, quorum = 1 }: AskSettings, at: Path): void {
  const channels = namesIn(draft, "channels");
  for (const name of notify) {
    if (!channels.includes(name)) draft.report([...at, "notify"], noSuch("channel", name, channels));
  }
  if (quorum > 1 && approvers?.includes(REQUESTER)) {
    draft.report(
      [...at, "quorum"],
      `${quote(REQUESTER)} cannot be part of a quorum. Ask staff in a rule of their own.`,
    );
  }
}
