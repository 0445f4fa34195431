import { ALLOWED_SENTENCES, type Bound } from "../../findings/allowed.js";
import { wordExpected } from "../../findings/expected.js";
import { wordWith } from "../../findings/finding.js";
import { GUARD_SENTENCES } from "../../findings/guards.js";
import { RECEIVED_SENTENCES, type Received } from "../../findings/schema.js";
import { formatSize } from "../../size.js";
import { listOf, quote } from "../../text.js";
import type { Language } from "../language.js";
import { quoted } from "../shared.js";
import { type Wording, wordingIn } from "../wording.js";
import { duration, reason } from "./reasons.js";
import { refusals } from "./refusals.js";

/** Where the model's sentence suits a person too, it is used as it is. */

const allowed: Language["allowed"] = {
  ...ALLOWED_SENTENCES,
  "allowed.range": ({ min, max }) => {
    const side = (words: string, bound?: Bound): string[] =>
      bound === undefined ? [] : [`${words} ${typeof bound === "object" ? "a limit worked out for each call" : bound}`];
    return `a number that is ${listOf([...side("at least", min), ...side("at most", max)])}`;
  },
};

const guards: Language["guards"] = {
  ...GUARD_SENTENCES,
  "custom.refused": ({ reason }) => `was refused by the application's own check: ${quoted(reason)}`,
  "sql.secret_table": ({ name }) => `reads the table ${quote(name)}, which can hold credentials`,
  "sql.secret_setting": ({ name }) => `calls ${quote(name)} on a setting that can hold credentials`,
  "template.replaces_parameter": () => "would replace a parameter that the tool's URL sets",
  "template.replaces_caller": ({ field }) => `would replace the caller's ${field}, which the tool's URL sets`,
};

function butGot(received: Received): string {
  return received.code === "received.masked" ? "" : `, but got ${wordWith(RECEIVED_SENTENCES, received)}`;
}

const schema: Language["schema"] = {
  "schema.mismatch": ({ expected, received }) => `Expected ${wordExpected(expected)}${butGot(received)}.`,
  "schema.missing": ({ expected, requiredWith }) =>
    `It is required${requiredWith === undefined ? "" : ` with ${quote(requiredWith)}`}. Expected ${wordExpected(expected)}.`,
  "schema.name": ({ expected, received }) => `Expected a name that is ${wordExpected(expected)}${butGot(received)}.`,
  "schema.ambiguous": ({ expected }) =>
    `It must fit exactly one of these, but fits several: ${wordExpected(expected)}.`,
  "schema.unknown": ({ isField, meant }) =>
    `The tool has no such ${isField ? "field" : "argument"}.${meant === undefined ? "" : ` The nearest is ${quote(meant)}.`}`,
  "schema.guard_needs": (params) => `The policy requires it. Expected ${wordWith(allowed, params.allowed)}.`,
  "schema.unguarded_path": () => "It looks like a path, and no guard in the policy covers it.",
};

const ENGLISH: Language = {
  statuses: {
    SUCCESS: "Succeeded",
    AUTHORIZED: "Handed to the caller",
    PENDING_APPROVAL: "Held",
    IN_PROGRESS: "Running",
    VALIDATION_FAILED: "Invalid",
    FORBIDDEN: "Refused",
    ERROR: "Error",
  },
  codes: {
    INVALID_PARAMETERS: "Invalid arguments",
    INPUT_TOO_LARGE: "Too large",
    PERMISSION_DENIED: "No permission",
    GUARD_VIOLATION: "Stopped by a guard",
    TENANT_VIOLATION: "Not the caller's own",
    RULE_DENIED: "Denied by a rule",
    POLICY_ERROR: "Policy error",
    TOOL_SUSPENDED: "Suspended",
    TOOL_CHANGED: "Tool changed",
    APPROVAL_REJECTED: "Rejected",
    APPROVAL_TIMEOUT: "Timed out",
    CALL_CANCELLED: "Cancelled",
    TOOL_NOT_FOUND: "No such tool",
    TOOL_FAILED: "Tool failed",
    TOOL_UNAVAILABLE: "Tool unavailable",
    LOOKUP_FAILED: "Lookup failed",
    OUTCOME_UNKNOWN: "Outcome unknown",
    AUDIT_UNAVAILABLE: "Log unavailable",
    IDEMPOTENCY_CONFLICT: "Key reused",
  },
  roles: {
    requester: "the user",
    approver: "approver",
    admin: "admin",
    auditor: "auditor",
    host: "host",
    monitor: "monitor",
  },
  rules: { "high-risk": "High risk", repeat: "Repeated call", "guard:": "Asked by a guard" },
  duration,
  sentence: (phrase) => `${phrase}.`,
  refusals,
  withheld: (limitBytes) =>
    `The tool ran, but its result was withheld, because it is larger than ${formatSize(limitBytes)}.`,
  schema,
  plainIssue: ({ expected, received }) =>
    expected === received ? "It is not valid. The details are masked." : `Expected ${expected}.`,
  guards,
  fault: (said = "was refused, and the details are masked", rule) => `It ${said}.${rule ? ` Allowed: ${rule}.` : ""}`,
  origin(origin) {
    if (!origin) return "From nowhere: not found in the user's words or in any result";
    if (origin.from === "user") return "From the user's words";
    if (origin.echoed) return `From the agent itself, echoed by ${origin.tool}`;
    return `From a result of ${origin.tool}${origin.fields?.length ? `, in ${listOf(origin.fields)}` : ""}`;
  },
  allowed,
  checks: {
    "allowed.schema": "Fits the schema",
    "allowed.path": "Allowed path",
    "allowed.shell": "Allowed command",
    "allowed.source": "Trusted source",
    "allowed.sql": "Read-only query",
    "allowed.url": "Allowed address",
    "allowed.text": "Allowed text",
    "allowed.range": "Within range",
    "allowed.own_id": "Owner confirmed",
    "allowed.owned": "Owner confirmed",
    "allowed.custom": "Custom check",
  },
  impact: (_, sentence) => sentence,
  reason,
  whoDecides(approvers, quorum) {
    const who = approvers.join(" or ") || "any approver";
    return quorum > 1 ? `Needs ${quorum} people: ${who}` : `Needs ${who}`;
  },
};

export const english: Wording = wordingIn(ENGLISH);
