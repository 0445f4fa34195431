import { formatPath, type Place } from "../argument-path.js";
import { formatDuration } from "../duration.js";
import type { ErrorCode, Issue } from "../outcome.js";
import { formatSize } from "../size.js";
import { listOf, quote, shorten, visible } from "../text.js";
import { ALLOWED_SENTENCES, type AllowedFinding, helpFor } from "./allowed.js";
import { type FindingIn, wordWith } from "./finding.js";
import { GUARD_SENTENCES, type GuardFinding } from "./guards.js";
import type { ReasonFinding } from "./reasons.js";
import { isSchemaIssue } from "./schema.js";

/** Every way in which a call does not go ahead, or does not end well. */

/** What one guard has against one value. The log leaves out `finding` where it could give away a masked value. */
export type GuardFault = { place: Place; finding?: GuardFinding; allowed?: AllowedFinding };

export type DenyingRule = { id: string; reason: string; finding: ReasonFinding };

/** Some of the tools that the caller may call, and how many more there are. */
export type OpenTools = { open: string[]; more: number };

/** A fact that anyone may read, with its error code and the advice that only a model gets. */
function kind<Fact extends (params: never) => string>(
  code: ErrorCode,
  fact: Fact,
  advice: string = "",
): Fact & { code: ErrorCode; advice: string } {
  return Object.assign(((params) => fact(params)) as Fact, { code, advice });
}

type Tool = { tool: string };

export const MOST_ISSUES = 25;

const TELL_THE_USER = " Do not retry; tell the user.";
const UNTIL_SOME_END = " Try again once some of them have ended.";
const NO_WAY_AROUND = "\nDo not retry it or look for a way around this limit.";

const CANCELLATIONS = {
  caller_left: "its caller gave up",
  withdrawn: "its caller withdrew it",
  declined: "the user declined it",
  session_ended: "its session has ended",
  erased: "its data has been erased",
};

export type Cancellation = keyof typeof CANCELLATIONS;

/** Why nobody knows how a run ended, where the gateway can tell. */
export type Doubt = "timed_out" | "stopped" | "unreported";

/** `said` is what the tool itself said, where the message has more. After a review, it said nothing. */
export type FailureDetails = { said?: string; httpStatus?: number; because?: "reviewed" };

function openTools({ open, more }: OpenTools): string {
  if (open.length === 0) return "You may call no tools.";
  return `You may call ${listOf(more > 0 ? [...open, `${more} more`] : open)}.`;
}

export function wordFault({ place, finding, allowed }: GuardFault): string {
  const reason = finding ? wordWith(GUARD_SENTENCES, finding) : "is refused [masked]";
  const fault = withoutStop(visible(shorten(`${formatPath(place)} ${reason}`, 1000)));
  const help = helpFor(finding, allowed);
  return `${fault}.${help ? ` Allowed: ${wordWith(ALLOWED_SENTENCES, help)}.` : ""}`;
}

function faultList({ tool, faults }: Tool & { faults: GuardFault[] }): string {
  return [`The call to ${tool} is not allowed:`, ...faults.map((fault) => `- ${wordFault(fault)}`)].join("\n");
}

function issueLine(issue: Issue): string {
  const { path, expected, received } = issue;
  const isUnwanted = isSchemaIssue(issue) && issue.finding.code === "schema.unknown";
  return `- ${path || "the arguments"}: ${isUnwanted ? expected : `expected ${expected}; got ${received}`}.`;
}

function withoutStop(text: string): string {
  return text.replace(/\.$/, "");
}

function hostsMistake({ problem }: { problem: string }): string {
  return `The request did not run: ${shorten(problem, 300)}. The application that sent it must mend this; the arguments are not at fault.`;
}

export const REFUSALS = {
  "request.invalid": kind("INVALID_PARAMETERS", hostsMistake),
  "principal.invalid": kind("PERMISSION_DENIED", hostsMistake),
  "request.too_large": kind(
    "INPUT_TOO_LARGE",
    ({ problem }: { problem: string }) => `The request did not run, because ${problem}.`,
    " Send less at a time.",
  ),

  "agent.unknown": kind(
    "PERMISSION_DENIED",
    ({ agent }: { agent: string }) => `The policy has no agent ${quote(agent)}, so it may call nothing.`,
    " Do not retry.",
  ),
  "agent.other_tenant": kind(
    "TENANT_VIOLATION",
    () => "This agent belongs to one tenant and cannot act for another.",
    " Do not retry.",
  ),
  "delegation.no_parent": kind(
    "PERMISSION_DENIED",
    () =>
      "The parent must be a running call for the same tenant and user, in a session that has not ended, by this agent or one that delegates to it.",
    " Do not retry.",
  ),
  "delegation.too_deep": kind(
    "PERMISSION_DENIED",
    ({ most }: { most: number }) => `A task may pass through at most ${most} agents, one below another.`,
    " Do not retry.",
  ),
  "tool.unknown": kind(
    "TOOL_NOT_FOUND",
    (params: Tool & OpenTools & { nearest?: string }) =>
      `There is no tool ${quote(params.tool)}.${params.nearest ? ` Did you mean ${quote(params.nearest)}?` : ""} ${openTools(params)}`,
  ),
  "tool.not_permitted": kind(
    "PERMISSION_DENIED",
    (params: Tool & OpenTools) => `You are not permitted to call ${params.tool}. ${openTools(params)}`,
    TELL_THE_USER,
  ),
  "grant.other_arguments": kind(
    "PERMISSION_DENIED",
    ({ tool }: Tool) => `The call to ${tool} did not run: it is granted to this session, but not for these arguments.`,
    TELL_THE_USER,
  ),
  "feature.unknown": kind(
    "PERMISSION_DENIED",
    ({ name }: { name: string }) => `${quote(name)} does not exist, or is not open to you.`,
  ),
  "tool.suspended": kind(
    "TOOL_SUSPENDED",
    ({ tool, until, failures }: Tool & { until: string; failures: number }) =>
      `${tool} is suspended until ${until}, after ${failures} calls in a row failed their checks.`,
    TELL_THE_USER,
  ),
  "call.stopped": kind(
    "TOOL_SUSPENDED",
    ({ tool, keepsApproval }: Tool & { keepsApproval?: true }) =>
      `${tool} did not run, because an administrator has stopped calls like this one.${keepsApproval ? " Its approval stands until it expires, so it can be resumed once the stop is lifted." : ""}`,
    TELL_THE_USER,
  ),
  "tool.unavailable": kind(
    "TOOL_UNAVAILABLE",
    ({ tool, reason }: Tool & { reason: string }) => `${tool} is not available, and did not run. ${reason}`,
    " Try again later.",
  ),
  "tool.no_runner": kind(
    "TOOL_UNAVAILABLE",
    ({ tool }: Tool) =>
      `${tool} is not available, and did not run. The policy gives it no upstream or http, and this process has no function for it.`,
    " Try again later.",
  ),
  "tool.needs_run_caller": kind(
    "POLICY_ERROR",
    ({ tool }: Tool) => `${tool} did not run: a coding agent's tool needs "run: caller" in the policy.`,
    " Tell the user.",
  ),
  "tool.changed": kind(
    "TOOL_CHANGED",
    ({ tool }: Tool) => `${tool} is withheld: its definition is not the one that was reviewed.`,
    TELL_THE_USER,
  ),
  "tool.unusable_schema": kind(
    "POLICY_ERROR",
    ({ tool, problem }: Tool & { problem: string }) =>
      `${tool} is disabled, because its schema cannot be used: ${withoutStop(problem)}.`,
    TELL_THE_USER,
  ),
  "tool.misfit": kind(
    "POLICY_ERROR",
    ({ tool, path, problem }: Tool & { path: string; problem: string }) =>
      `${tool} is withheld until the policy is mended: ${path}: ${problem}`,
    TELL_THE_USER,
  ),

  "arguments.invalid": kind(
    "INVALID_PARAMETERS",
    ({ tool, issues, neededBy }: Tool & { issues: Issue[]; neededBy?: { type: string; arg: string } }) =>
      [
        `The call to ${quote(tool)} did not run because its arguments are not valid:`,
        ...issues.map(issueLine),
        ...(issues.length >= MOST_ISSUES ? ["There may be more faults of the same kinds."] : []),
        ...(neededBy
          ? [
              `The ${neededBy.type} guard on ${neededBy.arg} needs a value, unless the policy gives it "optional: true".`,
            ]
          : []),
      ].join("\n"),
    "\nCorrect every fault listed and call the tool again.",
  ),
  "arguments.altered": kind(
    "PERMISSION_DENIED",
    () => "The call did not run: its arguments are not those that approval was asked for.",
    TELL_THE_USER,
  ),
  "schema.failed": kind(
    "POLICY_ERROR",
    ({ tool }: Tool) => `The call to ${tool} did not run: its arguments could not be checked against its schema.`,
    " Do not retry.",
  ),
  "guards.refused": kind("GUARD_VIOLATION", faultList, NO_WAY_AROUND),
  "guards.not_owned": kind("TENANT_VIOLATION", faultList, NO_WAY_AROUND),
  "guards.too_many_lookups": kind(
    "INPUT_TOO_LARGE",
    ({ most }: { most: number }) => `The call names more than ${most} things whose owner must be checked.`,
    " Send fewer at a time.",
  ),
  "guards.too_many_values": kind(
    "INPUT_TOO_LARGE",
    ({ arg, count, most }: { arg: string; count: number; most: number }) =>
      `The call has ${count} values under ${arg}, and its guard judges at most ${most} in one call (max_values).`,
    " Send fewer at a time.",
  ),
  "guards.too_busy": kind(
    "TOOL_UNAVAILABLE",
    ({ most, seconds }: { most: number; seconds: number }) =>
      `The call did not run: an agent may have ${most} SQL statements or large values waiting to be checked, each for ${seconds} seconds.`,
    " Try again once your other calls have ended.",
  ),
  "guards.failed": kind(
    "POLICY_ERROR",
    ({ tool }: Tool) => `The call to ${tool} did not run, because one of its guards could not be evaluated.`,
    TELL_THE_USER,
  ),
  "lookup.failed": kind(
    "LOOKUP_FAILED",
    ({ tool }: Tool) => `The call to ${tool} did not run: something needed to check it could not be looked up.`,
    " Try again shortly.",
  ),
  "fact.not_found": kind(
    "INVALID_PARAMETERS",
    ({ tool, fact }: Tool & { fact: string }) =>
      `The call to ${tool} did not run: the ${fact} that it names was not found.`,
    " Check its name or id, and call the tool again.",
  ),
  "checks.outdated": kind(
    "LOOKUP_FAILED",
    ({ tool }: Tool) =>
      `The call to ${tool} did not run: the policy or the session kept changing while it was checked.`,
    " Try again shortly.",
  ),
  "rules.denied": kind(
    "RULE_DENIED",
    ({ tool, rules }: Tool & { rules: DenyingRule[] }) =>
      `The call to ${tool} is denied by rule ${rules.map(({ id, reason }) => `${id} (${reason})`).join("; ")}.`,
    " Do not retry it or split it up; tell the user.",
  ),
  /** Only limits on running calls deny it, so it may pass in a moment. */
  "rules.busy": kind(
    "RULE_DENIED",
    ({ tool, rules }: Tool & { rules: DenyingRule[] }) =>
      `The call to ${tool} did not run, because of rule ${rules.map(({ id, reason }) => `${id} (${reason})`).join("; ")}.`,
    " Try again once the calls that are running have ended.",
  ),
  "rules.failed": kind(
    "POLICY_ERROR",
    ({ tool, rules }: Tool & { rules: { id: string; problem: string }[] }) =>
      `The call to ${tool} did not run, because ${rules.map(({ id, problem }) => `rule ${id} could not be evaluated: ${problem}`).join("; ")}.`,
    " Do not retry; tell the user that the policy needs attention.",
  ),

  "quota.open_calls": kind(
    "TOOL_UNAVAILABLE",
    ({ tool, most }: Tool & { most: number }) =>
      `The call to ${tool} did not run: this agent already has ${most} calls open, the most that quotas.open_calls allows.`,
    UNTIL_SOME_END,
  ),
  "quota.held_bytes": kind(
    "TOOL_UNAVAILABLE",
    ({ tool, most }: Tool & { most: number }) =>
      `The call to ${tool} did not run: with it, this agent's open calls would hold more than the ${formatSize(most)} that quotas.held_bytes allows.`,
    UNTIL_SOME_END,
  ),

  "key.reused": kind(
    "IDEMPOTENCY_CONFLICT",
    () => "Nothing ran: this idempotency key was used with another tool, session or arguments.",
    " A new call needs a new key.",
  ),
  "key.spent": kind(
    "IDEMPOTENCY_CONFLICT",
    () =>
      "An earlier call has used this idempotency key, and its outcome can no longer be given. It was not run again.",
    " Do not repeat it.",
  ),
  /** One wording, so that nobody learns whether another principal's call exists. */
  "call.unknown": kind("PERMISSION_DENIED", () => "You have no call with that id.", " Do not retry."),
  "call.not_handed_over": kind(
    "PERMISSION_DENIED",
    () => "That call was not handed to you to run, so you cannot report how it ended.",
  ),
  "call.cancelled": kind(
    "CALL_CANCELLED",
    ({ tool, because }: Tool & { because: Cancellation }) =>
      `The call to ${tool} did not run, because ${CANCELLATIONS[because]}.`,
  ),

  "approval.rejected": kind(
    "APPROVAL_REJECTED",
    ({ tool, byRequester, note }: Tool & { byRequester?: true; note?: string }) =>
      `${byRequester ? "The user declined" : "An approver rejected"} the call to ${tool}, so it did not run.` +
      (note === undefined ? "" : ` Their note: ${quote(note, 4200)}.`),
    " Do not retry it or try another way; tell the user.",
  ),
  "approval.timed_out": kind(
    "APPROVAL_TIMEOUT",
    ({ tool, waitedMs, fallbackFailed }: Tool & { waitedMs: number; fallbackFailed?: true }) =>
      `Nobody approved the call to ${tool} within ${formatDuration(waitedMs)}, so it did not run.` +
      (fallbackFailed ? " Its fallback could not run either." : ""),
    TELL_THE_USER,
  ),
  "approval.not_collected": kind(
    "APPROVAL_TIMEOUT",
    ({ tool, withinMs }: Tool & { withinMs: number }) =>
      `The call to ${tool} did not run: it was not started within ${formatDuration(withinMs)} of being decided.`,
    " Tell the user.",
  ),
  "approval.clock_changed": kind(
    "APPROVAL_TIMEOUT",
    ({ tool }: Tool) =>
      `The call to ${tool} did not run: the clock was set back while it waited, so its age is not known.`,
    " Tell the user.",
  ),
  "approval.unproven": kind(
    "POLICY_ERROR",
    ({ tool }: Tool) => `The call to ${tool} did not run: the audit log does not show an unused approval for it.`,
    TELL_THE_USER,
  ),
  "fallback.needs_approval": kind("APPROVAL_TIMEOUT", () => "The fallback itself needs approval."),

  "log.unwritable": kind(
    "AUDIT_UNAVAILABLE",
    () => "The call did not run, because it could not be recorded in the audit log.",
    " Try again shortly.",
  ),
  /** An earlier call may have run, here or elsewhere, so this must not read as leave to make it again. */
  "log.unreachable": kind(
    "AUDIT_UNAVAILABLE",
    () => "The audit log cannot be reached, so it is not known where this call stands.",
    " Ask about the same call again shortly; do not make a new one.",
  ),

  "run.failed": kind(
    "TOOL_FAILED",
    ({ tool, message }: Tool & { message: string } & FailureDetails) => `${tool} failed: ${message}`,
  ),
  "run.not_started": kind(
    "TOOL_UNAVAILABLE",
    ({ tool, message }: Tool & { message: string }) => `${tool} did not run: ${withoutStop(message)}.`,
    " Try again later.",
  ),
  "run.unknown": kind(
    "OUTCOME_UNKNOWN",
    ({ tool, message }: Tool & { message: string; because?: Doubt }) =>
      `It is not known whether ${tool} took effect: ${withoutStop(message)}.`,
    " Do not retry. Check the result in another way, or tell the user.",
  ),
};

export type Finding = FindingIn<typeof REFUSALS>;
