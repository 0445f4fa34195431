import type { Resolved } from "../../decision/inspect.js";
import type { Prior } from "../../decision/requirements.js";
import { parseArgumentPath } from "../../model/argument-path.js";
import type { PastCall } from "../../model/brief.js";
import { canonicalJson } from "../../model/canonical-json.js";
import { isoTime } from "../../model/duration.js";
import { isSchemaIssue } from "../../model/findings/schema.js";
import { keyOf } from "../../model/ids.js";
import type { JsonObject } from "../../model/json.js";
import { isSamePrincipal, type Principal } from "../../model/principal.js";
import type { Refusal } from "../../model/refusal.js";
import { collectWithinOf } from "../../state/approvals/brief.js";
import { type Call, type HeldCall, isHeld, OUTCOME_KEPT_MS, REPEATS } from "../../state/calls/calls.js";
import { applyDeadlines, applyRepeatDeadline } from "../../state/calls/deadlines.js";
import { rowsOf, type StateKeys } from "../../state/decision-state.js";
import type { Transaction } from "../../state/transaction.js";
import type { RowId } from "../../store/store.js";
import type { AdmittedRequest } from "./admit.js";
import type { Inspected } from "./evaluate.js";

export interface RepeatId {
  key: string;
  fingerprint: string;
  keyed: boolean;
}

/** Without those that the tool ignores. One that fails its schema counts, so that the call is refused and joins nothing. */
function comparedArguments({ tool: { ignoredArguments }, request: { args }, refusal }: Resolved): JsonObject {
  if (ignoredArguments.length === 0) return args;
  const issues = refusal?.code === "arguments.invalid" ? refusal.params.issues : [];
  const invalid = issues.map((issue) => (isSchemaIssue(issue) ? issue.place : parseArgumentPath(issue.path))?.[0]);
  return Object.fromEntries(
    Object.entries(args).filter(([name]) => !ignoredArguments.includes(name) || invalid.includes(name)),
  );
}

/** What a repeat gave for the arguments that its tool ignores. They do not run, and are recorded all the same. */
export function ignoredIn({ tool }: Inspected["inspection"], args: JsonObject): JsonObject | undefined {
  const given = Object.entries(args).filter(([name]) => tool?.ignoredArguments.includes(name));
  return given.length > 0 ? Object.fromEntries(given) : undefined;
}

/** An idempotency key belongs to its principal, whatever the session, so that it never runs twice. */
export function repeatKeyOf({ agent, tenant, user }: Principal, idempotencyKey: string): string {
  return keyOf("key", agent, tenant, user, idempotencyKey);
}

export function repeatIdOf({ inspection, keys }: Inspected, request: AdmittedRequest): RepeatId | undefined {
  if (!inspection.tool || request.argumentsRefusal) return undefined;
  const { idempotencyKey } = request;
  const fingerprint = keyOf(
    keys.session,
    inspection.tool.name,
    canonicalJson(comparedArguments(inspection)),
    ...(keys.child ? [keys.child.session, ...keys.child.chain] : []),
  );
  if (idempotencyKey === undefined) return { key: fingerprint, fingerprint, keyed: false };
  return { key: repeatKeyOf(inspection.caller, idempotencyKey), fingerprint, keyed: true };
}

/** All that joining or deciding reads first, so that it can be fetched in one round trip. */
export function rowsToDecide(keys: StateKeys, repeat: RepeatId | undefined): RowId[] {
  const rows = rowsOf(keys);
  if (repeat) rows.push({ table: REPEATS.name, key: repeat.key });
  return rows;
}

/** A principal that has given up a role cannot collect what it asked for while holding it. */
export function isOwnCall(call: Call, principal: Principal, narrowedTo: readonly string[] | undefined): boolean {
  return (
    isSamePrincipal(call.principal, principal) &&
    call.principal.roles.every((role) => narrowedTo?.includes(role) ?? true)
  );
}

type Earlier = { joins?: Call; refusal?: Refusal; justEnded?: HeldCall };

/** The call that a request repeats, if any, and what follows from that. */
export async function findEarlier(
  tx: Transaction,
  id: RepeatId | undefined,
  { caller, request }: Resolved,
): Promise<Earlier> {
  const repeat = id && (await applyRepeatDeadline(tx, id.key));
  if (!id || !repeat) return {};
  if (repeat.fingerprint !== id.fingerprint) return { refusal: { code: "key.reused" } };

  const call = await applyDeadlines(tx, repeat.callId);
  if (!call || !isOwnCall(call, caller, request.principal?.roles))
    return id.keyed ? { refusal: { code: "key.spent" } } : {};
  if (id.keyed || !call.handedOver) return { joins: call };
  return isHeld(call) && tx.db.now < endOf(call) + collectWithinOf(call.held) ? { justEnded: call } : {};
}

function endOf(call: Call): number {
  return call.deadline - OUTCOME_KEPT_MS;
}

export function priorOf({ justEnded }: Earlier): Prior {
  if (!justEnded) return { is: "new" };
  return { is: "repeat", asks: justEnded.held.asks, endedAt: endOf(justEnded), state: justEnded.state };
}

export function pastCallOf(call: Call): PastCall {
  return { callId: call.callId, at: isoTime(endOf(call)), status: "ERROR", ...call.ending };
}
