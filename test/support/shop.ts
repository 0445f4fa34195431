import { onTestFinished, vi } from "vitest";

/** A small policy about refunds, and tools that keep a ledger of their own runs. */

export const ann = { agent: "bot", tenant: "acme", user: "u-1" };

const parameters = {
  type: "object",
  properties: { order: { type: "string" }, cents: { type: "number" }, memo: { type: "string" } },
  required: ["cents"],
};

export function shopPolicy(refund: object = {}, rest: object = {}) {
  return {
    roles: { support: { grantable: ["export"] }, other: {} },
    agents: { bot: { roles: ["support", "other"], session_type: "interactive" }, night: { roles: ["support"] } },
    people: {
      "approver-1": { roles: ["approver"], tenants: "any" },
      "finance-1": { roles: ["finance", "approver"], tenants: ["acme"] },
      "finance-2": { roles: ["finance"], tenants: "any" },
      "globex-1": { roles: ["finance", "approver", "admin"], tenants: ["globex"] },
      "admin-1": { roles: ["admin"], tenants: "any" },
      "u-1": { roles: ["approver"], tenants: "any" },
    },
    tools: {
      refund: { risk_level: "high", allowed_roles: ["support"], parameters, ...refund },
      preview: { risk_level: "low", read_only: true, allowed_roles: ["support"], parameters },
      export: { risk_level: "low", parameters: { type: "object" } },
    },
    ...rest,
  };
}

export function ledger() {
  const runs: { tool: string; args: any; callId: string }[] = [];
  const tool = (name: string) => async (args: any, call: { callId: string }) => {
    runs.push({ tool: name, args: structuredClone(args), callId: call.callId });
    return { done: name, run: runs.length };
  };
  return { runs, tools: { refund: tool("refund"), preview: tool("preview"), export: tool("export") } };
}

export function refund(cents: unknown, rest: object = {}) {
  return { principal: ann, tool: "refund", arguments: { cents }, ...rest };
}

/** Stops the clock that SQLite stores read. Timers keep running. */
export function frozenClock(start = "2026-03-02T03:00:00Z") {
  vi.useFakeTimers({ toFake: ["Date"], now: new Date(start) });
  onTestFinished(() => void vi.useRealTimers());
  return { advance: (milliseconds: number) => vi.setSystemTime(Date.now() + milliseconds), set: vi.setSystemTime };
}

export const MINUTE = 60_000;
