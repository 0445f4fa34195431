import { counted, listOf, quote, visible } from "../model/text.js";
import { BASE_ENVIRONMENT } from "../policy/policy.js";
import type { ReplayedDecision } from "../review/replay/decisions.js";
import type { Obstacle } from "../review/replay/judge.js";
import type { ChangeKind } from "../review/replay/kinds.js";
import type { Replay } from "../review/replay/replay.js";
import { whoDecides } from "../state/calls/outcomes.js";
import { table } from "./table.js";

const OBSTACLES: Record<Obstacle, string> = {
  erased: "its payload is erased",
  masked: "a check reads a value that the log holds only masked",
  not_looked_up: "a check needs a lookup's answer that is not on record",
  guard_in_code: "a guard's code is not available here; name it with module",
  schema_unknown: "the tool's own schema is not known here; sallyport pin records it",
  not_policy: "it was refused for a reason of the moment, such as an outage or a suspension",
};

function verdictText({ decision, code, rules, needs, observed }: ReplayedDecision): string {
  const why = observed ? "observed" : rules.length > 0 ? rules.join(", ") : code;
  return `${decision}${needs ? ` ${listOf(needs.map(whoDecides))}` : ""}${why ? ` (${why})` : ""}`;
}

function summary({ calls, changed, unchanged, unjudged }: Replay): string {
  const replayed = `${counted(calls, "call")} replayed`;
  if (unjudged === 0) return `${replayed}: ${changed} would change, ${unchanged} would not, 0 cannot be judged.`;
  if (unjudged === calls) return `${replayed}, and none can be judged.`;
  return `${replayed}: ${unjudged} cannot be judged. Of the other ${calls - unjudged}, ${changed} would change and ${unchanged} would not.`;
}

/** `--env` chooses both the log and the candidate's environment, so its answer could be taken for another's. */
function environments({ candidateEnv, recordedEnvs }: Replay): string[] {
  if ([candidateEnv, ...recordedEnvs].every((env) => env === BASE_ENVIRONMENT)) return [];
  const made = recordedEnvs.length > 0 ? `Calls made in ${listOf(recordedEnvs)}` : "Calls";
  const hint = recordedEnvs.every((env) => env === candidateEnv) ? " --candidate-env chooses another." : "";
  return [visible(`${made}, judged by the policy for ${candidateEnv}.${hint}`)];
}

function countOf(items: readonly { count: number }[]): number {
  return items.reduce((sum, { count }) => sum + count, 0);
}

/** A row for each kind, and under it each wording of its reason, with a call that has it. */
function kindsText(kinds: readonly ChangeKind[], calls: number, heading: string): string {
  const rows = kinds.map(({ count, tool, before, after }) => [
    String(count),
    tool,
    verdictText(before),
    verdictText(after),
  ]);
  const [head, ...lines] = table([["CALLS", "TOOL", "WAS", heading], ...rows]).split("\n");
  const blocks = kinds.flatMap(({ count, examples }, index) => {
    const reasons = examples.flatMap((example) => [
      `${example.count < count ? `${example.count}: ` : ""}${example.reason}`,
      `  such as ${example.arguments} in ${example.callId}`,
    ]);
    if (countOf(examples) < count) reasons.push(`and ${count - countOf(examples)} more like these`);
    return [lines[index], ...reasons.map((line) => `       ${visible(line)}`)];
  });
  const rest = calls - countOf(kinds);
  return [head, ...blocks, ...(rest > 0 ? [`and ${rest} more, of other kinds; narrow it with --tool.`] : [])].join(
    "\n",
  );
}

function callsText(head: string[], rows: string[][], all: number): string[] {
  const more = all > rows.length ? `\nand ${all - rows.length} more; --limit shows them.` : "";
  return rows.length === 0 ? [] : [table([head, ...rows]) + more];
}

export function replayText(result: Replay): string {
  const { calls, changed, unjudged, kinds, observed, observedKinds, changes, unjudgedCalls } = result;
  if (calls === 0) return "No recorded call matches, so nothing was replayed.";
  const waived = `Enforcement would refuse or hold ${counted(observed, "call")} that the candidate only observes.`;
  const blocks = [[...environments(result), summary(result), ...(observed > 0 ? [waived] : [])].join("\n")];
  if (changed > 0) {
    const each = changes.map(({ callId = "", time, tool, before, after, arguments: args = {} }) => [
      ...[callId, time.replace(/\.\d+Z/, "Z"), tool],
      `${before.decision} -> ${after.decision}`,
      quote(args, 80),
    ]);
    blocks.push(
      kindsText(kinds, changed, "WOULD BE"),
      ...callsText(["CALL", "TIME", "TOOL", "CHANGE", "ARGUMENTS"], each, changed),
    );
  }
  if (observed > 0) blocks.push(kindsText(observedKinds, observed, "IF ENFORCED"));
  if (unjudged > 0) {
    const reasons = Object.entries(result.obstacles).map(
      ([obstacle, count]) => `  ${count} ${obstacle}: ${OBSTACLES[obstacle as Obstacle]}`,
    );
    const each = unjudgedCalls.map(({ callId = "", time, tool, obstacle }) => [
      callId,
      time.replace(/\.\d+Z/, "Z"),
      tool,
      obstacle,
    ]);
    blocks.push(
      ["Cannot be judged", ...reasons].join("\n"),
      ...callsText(["CALL", "TIME", "TOOL", "WHY"], each, unjudged),
    );
  }
  return blocks.join("\n\n");
}
