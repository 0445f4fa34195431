import type { State } from "../../decision/decide.js";
import { DAY, isoTime } from "../../model/duration.js";
import { keyOf } from "../../model/ids.js";
import type { Principal } from "../../model/principal.js";
import type { Table } from "../../store/tables.js";
import { isFromFuture } from "../clock.js";
import { record, type Subject } from "../events/record.js";
import { alert, identityOf, pageOf, type Transaction } from "../transaction.js";

/** One principal's run of failed checks on one tool. */
interface Breaker {
  principal: Principal;
  tool: string;
  failures: number;
  failedAt: number;
  suspendedUntil?: number;
}

export const SUSPENDED = "suspended";

export const BREAKERS: Table<Breaker> = {
  name: "breaker",
  index: ({ failedAt, suspendedUntil }) =>
    suspendedUntil === undefined ? { dueAt: failedAt + DAY } : { dueAt: suspendedUntil, listedIn: SUSPENDED },
};

export function breakerKey({ agent, tenant, user }: Principal, tool: string): string {
  return keyOf(agent, tenant, user, tool);
}

export function suspensionOf(breaker: Breaker | undefined, now: number): State["suspension"] {
  if (breaker?.suspendedUntil === undefined || breaker.suspendedUntil <= now || isFromFuture(breaker.failedAt, now))
    return undefined;
  return { until: isoTime(breaker.suspendedUntil), failures: breaker.failures };
}

/** Forgets a run of failures, and ends its suspension if it has one. */
export function resetBreaker(tx: Transaction, key: string, breaker: Breaker, lifted?: { by?: string }): void {
  tx.db.delete(BREAKERS, key);
  if (breaker.suspendedUntil === undefined) return;
  record(tx, breaker, { type: "tool.restored", approver: lifted?.by, reason: lifted ? "lifted" : "expired" });
}

export function countFailure(
  tx: Transaction,
  key: string,
  earlier: Breaker | undefined,
  call: Subject & { principal: Principal; tool: string },
): void {
  const { db, policy } = tx;
  if (!policy.breaker) return;
  if (earlier?.suspendedUntil !== undefined) resetBreaker(tx, key, earlier);
  const failures = earlier && earlier.suspendedUntil === undefined ? earlier.failures + 1 : 1;
  const breaker: Breaker = { principal: identityOf(call.principal), tool: call.tool, failures, failedAt: db.now };
  if (failures >= policy.breaker.failures) {
    breaker.suspendedUntil = db.now + policy.breaker.suspendForMs;
    const until = isoTime(breaker.suspendedUntil);
    record(tx, call, { type: "tool.suspended", code: "TOOL_SUSPENDED", failures, until });
    alert(tx, {
      type: "tool.suspended",
      ...breaker.principal,
      tool: call.tool,
      failures,
      until,
      url: pageOf(policy, "overview"),
    });
    db.afterCommit(() =>
      tx.logger.warn({ agent: call.principal.agent, tool: call.tool, until }, "A tool is suspended"),
    );
  }
  db.put(BREAKERS, key, breaker);
}
