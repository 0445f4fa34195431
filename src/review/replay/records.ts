import { expressionsOf } from "../../decision/rules.js";
import { type ArgumentPath, findAt } from "../../model/argument-path.js";
import type { AuditRecord } from "../../model/event.js";
import { wouldIn } from "../../model/event.js";
import { isSchemaIssue } from "../../model/findings/schema.js";
import type { JsonObject } from "../../model/json.js";
import type { ErrorCode, Issue, Would } from "../../model/outcome.js";
import type { ToolPolicy } from "../../policy/policy.js";
import { isMasked } from "../../privacy/mask.js";

/** What a recorded call shows, and what it does not. */

/** Refusals that came of the moment, or of a request that could not be recorded as it was. */
const NOT_POLICY: ReadonlySet<ErrorCode | undefined> = new Set([
  "INPUT_TOO_LARGE",
  "TOOL_SUSPENDED",
  "TOOL_CHANGED",
  "TOOL_UNAVAILABLE",
  "LOOKUP_FAILED",
  "IDEMPOTENCY_CONFLICT",
  "CALL_CANCELLED",
]);

/** What enforcement would have said, if the call was only observed. */
export function observedOn(record: AuditRecord): Would | undefined {
  const would = wouldIn(record);
  return would?.because === "observe" ? would : undefined;
}

/** With `guards` or `facts` on record, the schema was passed, and it was they that missed something. */
export function wasInvalid(record: AuditRecord): boolean {
  const { code, payload } = record;
  return (observedOn(record)?.code ?? code) === "INVALID_PARAMETERS" && !payload?.guards && !payload?.facts;
}

export function issuesOn(record: AuditRecord): Issue[] | undefined {
  return observedOn(record)?.issues ?? (record.payload?.issues as Issue[] | undefined);
}

/** A request that its host got wrong has no issues, since its arguments were never looked at. */
export function isNotPolicy(record: AuditRecord): boolean {
  return (
    NOT_POLICY.has(record.code) ||
    record.payload?.claimedParent !== undefined ||
    (wasInvalid(record) && issuesOn(record) === undefined)
  );
}

/** Refused with no word from the schema: the arguments could not be copied, or a framework could not parse them. */
export function wasUnreadable(record: AuditRecord): boolean {
  const issues: Issue[] | undefined = Object(record.payload?.finding).params?.issues;
  return wasInvalid(record) && issues?.some(isSchemaIssue) === false;
}

export function toolOf({ tool, payload }: AuditRecord): string {
  return String(payload?.fallback ?? tool ?? payload?.claimedTool);
}

/** Whether a guard or a rule would read something that the log holds only masked. */
export function readsMasked(tool: ToolPolicy, args: JsonObject, { facts = {}, owners }: JsonObject): boolean {
  const expressions = tool.rules.flatMap((rule) => (rule.shadow ? [] : expressionsOf(rule)));
  const paths: ArgumentPath[] = [
    ...tool.guards
      .filter(({ stage }) => stage !== "source")
      .flatMap((guard) => guard.paths.map((path) => ["args", ...path])),
    ...[...tool.guards, ...expressions].flatMap(({ inputs }) => inputs),
    ...(tool.guards.some(({ stage }) => stage === "facts") ? [...tool.facts.keys()] : []).map((name) => [
      "facts",
      name,
    ]),
  ];
  return (
    paths.some((path) => findAt({ args, facts }, path).some(({ value }) => isMasked(value))) ||
    (tool.guards.some(({ lookup }) => lookup !== undefined) && isMasked(owners))
  );
}

/** A refused attempt to resume or complete a call is recorded like a call, under a name in brackets. */
export function isAttempt({ type, payload }: AuditRecord): boolean {
  const isFirst = type === "call.refused" || type === "call.started" || type === "approval.requested";
  return isFirst && !payload?.recheck && !/^\((resume|complete)\)$/.test(String(payload?.claimedTool));
}

export function hasResult({ status, code }: AuditRecord): boolean {
  return status === "SUCCESS" || code === "TOOL_FAILED" || code === "OUTCOME_UNKNOWN";
}
