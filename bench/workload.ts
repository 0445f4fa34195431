import { join } from "node:path";
import { type CallRequest, createGateway, type Gateway } from "sallyport";
import { check } from "./harness.js";

/** A refund-sized call that meets a schema, three guards, ten rules and the breaker, and passes them all. */

export const TOKEN = "a-token-for-the-benchmark-only";
export const principal = { agent: "bot", tenant: "acme", user: "u-17" };

export const parameters = {
  type: "object",
  properties: {
    order_id: { type: "string", pattern: "^SO-[0-9]{6}$" },
    customer: { type: "string" },
    amount_cents: { type: "integer", minimum: 1, maximum: 9_000_000 },
    reason: { type: "string", enum: ["damaged", "late", "changed_mind"] },
    note: { type: "string" },
  },
  required: ["order_id", "customer", "amount_cents", "reason"],
};

const guards = [
  { arg: "customer", type: "owner", is: "principal.user" },
  { arg: "amount_cents", type: "range", min: 1, max: 5_000_000 },
  { arg: "note", type: "text", max_length: 200, forbid: ["control_characters"] },
];

export const COUNT_LIMIT = 1e9;
export const SUM_LIMIT = 1e14;

const rules = [
  { when: "args.amount_cents > 1000000", effect: "ask" },
  { when: "args.amount_cents > 4000000", effect: "deny" },
  { when: 'args.reason == "changed_mind" && args.amount_cents > 50000', effect: "ask" },
  { when: 'args.order_id.startsWith("SO-9999")', effect: "deny" },
  { when: 'principal.tenant == "frozen"', effect: "deny" },
  { when: 'session.type == "automated"', effect: "ask" },
  { when: '"untrusted" in session.labels', effect: "ask" },
  { outside: { days: "mon-sun", hours: "00:00-24:00", zone: "Asia/Shanghai" }, effect: "ask" },
  { over: { count: COUNT_LIMIT, window: "1m", per: "agent" }, effect: "ask" },
  { over: { sum: "args.amount_cents", max: SUM_LIMIT, window: "24h", per: "tenant" }, effect: "deny" },
];

/** `others` adds that many more tools, each with a rule of its own. */
export function policyWith(refund: object = {}, rest: object = {}, others: number = 0): object {
  const tool = { risk_level: "medium", allowed_roles: ["support"], parameters, guards };
  const names = Array.from({ length: others }, (_, index) => `tool_${index}`);
  return {
    agents: { bot: { roles: ["support"], session_type: "interactive", token: TOKEN, acts_for: { tenants: ["acme"] } } },
    tools: {
      refund: { ...tool, ...refund },
      read_mail: { run: "caller", labels: ["untrusted"] },
      ...Object.fromEntries(names.map((name) => [name, tool])),
    },
    rules: [
      ...rules.map((rule, index) => ({ id: `rule-${index}`, tools: ["refund"], ...rule })),
      ...names.map((name) => ({ id: name, tools: [name], ...rules[0] })),
    ],
    approval: { timeout: "1h" },
    breaker: { failures: 5 },
    ...rest,
  };
}

export interface Refund {
  order_id: string;
  customer: string;
  amount_cents: number;
  reason: string;
  note: string;
}

export function refundOf(index: number): Refund {
  const order_id = `SO-${100_000 + (index % 800_000)}`;
  return {
    order_id,
    customer: principal.user,
    amount_cents: 100 + (index % 900),
    reason: "late",
    note: "The parcel came late.",
  };
}

export function requestOf(index: number): CallRequest {
  const context = { sessionId: "chat-1", prompt: "My order came a week late. Can I have the shipping back?" };
  return { principal, tool: "refund", arguments: refundOf(index), context };
}

export function openWorkload(
  folder: string,
  { store = join(folder, "store.db"), key = join(folder, "audit.key"), others = 0, create = createGateway } = {},
): Promise<Gateway> {
  // On PostgreSQL the mark would otherwise be in the working folder, and shared as replicas on one machine share it.
  const mark = store.startsWith("postgres:") ? join(folder, "log.mark") : undefined;
  const policy = policyWith({}, { audit: { key, ...(mark && { mark }) } }, others);
  return create({ policy, store, tools: { refund: ({ amount_cents }) => ({ refunded: amount_cents }) } });
}

export async function callOnce(gateway: Gateway, index: number): Promise<void> {
  const outcome = await gateway.call(requestOf(index));
  check(outcome.status === "SUCCESS" && Object(outcome.result).refunded === 100 + (index % 900), outcome);
}
