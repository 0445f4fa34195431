import { formatDuration, MINUTE } from "../../model/duration.js";
import { REQUESTER } from "../../model/principal.js";
import type { ToolPolicy } from "../policy.js";
import { asksWithoutRule } from "../policy.js";
import type { Path } from "../problems.js";
import type { Draft } from "./draft.js";
import { namesIn, noSuch } from "./fields.js";
import type { AskSettings } from "./shapes.js";

/** Settings for approval are given at the top, in an upstream's defaults, on a tool and on a rule. The nearest wins. */

export interface PlacedSettings {
  settings: AskSettings;
  at: Path;
}

export const DEFAULT_TIMEOUT_MS: number = 5 * MINUTE;

const ONE_REQUESTER = `A call has one ${REQUESTER}, who would approve it alone.`;

export function overlay(outer: AskSettings, inner: AskSettings): AskSettings {
  const settings = { ...outer, ...inner };
  // Whoever names the approvers expects an answer from them.
  if (inner.approvers && settings.on_timeout === "approve") settings.on_timeout = inner.on_timeout;
  // Nor does a lead named further out stand in for them, or one person could be both finance and legal.
  if (inner.approvers && !inner.escalate) settings.escalate &&= settings.escalate.filter(({ to }) => !to);
  return settings;
}

export function checkAskSettings(draft: Draft, settings: AskSettings, at: Path): void {
  const channels = namesIn(draft, "channels");
  const { escalate = [] } = settings;
  for (const [where, { notify = [] }] of [
    [at, settings] as const,
    ...escalate.map((step, index) => [[...at, "escalate", index], step] as const),
  ]) {
    for (const name of notify)
      if (!channels.includes(name)) draft.report([...where, "notify"], noSuch("channel", name, channels));
  }
  if (escalate.some(({ to }) => to?.includes(REQUESTER)))
    draft.report([...at, "escalate"], `It escalates to staff. To ask the user, put ${REQUESTER} in approvers.`);
  if (escalate.length > 0 && settings.on_timeout === "approve")
    draft.report([...at, "on_timeout"], "With escalate, a timeout denies. Delete one of the two.");
  if (at.length === 1 && settings.approvers?.includes(REQUESTER) && escalate.some(({ to }) => to))
    draft.report(
      [...at, "escalate"],
      "Staff do not answer for the user unless a tool or a rule says so. Move escalate there.",
    );
  checkQuorum(draft, [{ settings, at }]);
}

/** Checks the settings of one request, given from the outermost to the nearest. */
export function checkRequest(draft: Draft, levels: readonly PlacedSettings[]): void {
  checkQuorum(draft, levels);
  const {
    timeout = DEFAULT_TIMEOUT_MS,
    escalate = [],
    remind_every,
    notify = [],
  } = levels.map(({ settings }) => settings).reduce(overlay);
  const tooLate = `It would never happen, since the request times out after ${formatDuration(timeout)}. Shorten it, or raise timeout.`;
  const requireUse = (at: Path, applies: boolean, message: string): void =>
    draft.requireMatch(at.map(String), applies, at, () => message);
  const reminding = levels.findLast(({ settings }) => settings.remind_every);
  if (reminding && remind_every) {
    const isHeard = notify.length > 0 || escalate.some((step) => step.notify?.length);
    requireUse(
      [...reminding.at, "remind_every"],
      isHeard && remind_every < timeout,
      isHeard ? tooLate : "Nobody would be reminded. Name a channel in notify.",
    );
  }
  const escalating = levels.findLast(({ settings }) => settings.escalate);
  for (const [index, step] of escalating?.settings.escalate?.entries() ?? []) {
    if (escalate.includes(step))
      requireUse([...(escalating?.at ?? []), "escalate", index], step.after < timeout, tooLate);
  }
}

/** `on_timeout: approve` at `at` must have a low-risk tool to apply to. */
export function checkTimeoutApproval(
  draft: Draft,
  { settings, at }: PlacedSettings,
  tools: readonly ToolPolicy[],
): void {
  const [tool] = tools;
  if (settings.on_timeout !== "approve" || !tool || tools.some(({ riskLevel }) => riskLevel === "low")) return;
  const message = `Only a low-risk call can run unanswered, and ${tool.name} is ${tool.riskLevel}. Delete this line.`;
  draft.report([...at, "on_timeout"], message, "calls");
}

/** A tool's own `approval` says who is asked, and is easily taken to say that someone is. */
export function checkIsAskedAbout(draft: Draft, tool: ToolPolicy, own: PlacedSettings | undefined): void {
  const key = (["approvers", "quorum"] as const).find((name) => own?.settings[name] !== undefined);
  if (!own || !key) return;
  const isAsked = asksWithoutRule(tool) || tool.rules.some(({ effect }) => effect === "ask");
  draft.requireMatch(
    ["asked about", tool.name],
    isAsked,
    [...own.at, key],
    () =>
      `Nobody would be asked: ${tool.name} is ${tool.riskLevel} risk, and no rule asks about it. Write risk_level: high, ` +
      `or add the rule { id: ask-${tool.name}, tools: [${tool.name}], effect: ask }, or delete this.`,
  );
}

function checkQuorum(draft: Draft, levels: readonly PlacedSettings[]): void {
  const quorumLevel = levels.findLastIndex(({ settings }) => settings.quorum !== undefined);
  const approversLevel = levels.findLastIndex(({ settings }) => settings.approvers !== undefined);
  const level = levels[quorumLevel];
  if (!level || level.settings.quorum === 1) return;
  const at = [...level.at, "quorum"];
  const asksRequester = levels[approversLevel]?.settings.approvers?.includes(REQUESTER) === true;
  const mend = `${ONE_REQUESTER} Name staff beside it, as in approvers: [approver], or delete it.`;
  if (asksRequester && quorumLevel >= approversLevel) draft.report(at, mend);
  // A quorum set further out is for staff, so some request must be theirs.
  else if (levels.length > 1) draft.requireMatch(at.map(String), !asksRequester, at, () => mend);
}
