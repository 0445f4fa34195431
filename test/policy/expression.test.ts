import { describe, expect, test } from "vitest";
import { compileExpression } from "../../src/policy/expression/expression.js";
import { openGateway, policyFor } from "../support/gateway.js";

const principal = { agent: "bot", tenant: "acme" };
const args = {
  amount: 600,
  price: 19.99,
  note: "Héllo😀",
  secret: "hunter2",
  constructor: 1,
  empty: null,
  tags: { colour: "red" },
  items: [
    { qty: 2, price: 0.1 },
    { qty: 1, price: 0.1 },
  ],
};
const parameters = {
  type: "object",
  properties: {
    ...Object.fromEntries([...Object.keys(args), "absent"].map((name) => [name, {}])),
    items: { type: "array", items: { type: "object", properties: { qty: {}, price: {} } } },
  },
};

function gatewayAsking(when: string) {
  const rules = [{ id: "rule", when, tools: ["act"], effect: "ask" }];
  return openGateway(policyFor({ act: { parameters, run: "caller" } }, { rules }), { store: ":memory:" });
}

async function explain(when: string, given: object = args) {
  return (await gatewayAsking(when)).explain({ principal, tool: "act", arguments: given });
}

describe("a condition", () => {
  test.each([
    "args.amount * 2 > 1000 && args.amount / 1000 == 0.6 && 5 / 2 == 2.5 && args.amount % 7 == 5",
    "args.price * 100 == 1999 && 0.1 + 0.2 == 0.3 && 100.1 - 100 == 0.1 && args.price % 0.01 == 0",
    "9007199254740990 + 1 == 9007199254740991 && -args.amount < 0 && 1u + 2 == 3.0",
    "round(1.005, 2) == 1.01 && round(-2.5) == -3 && floor(args.price) == 19 && int(double('7.9')) == 7 && abs(-1) == 1",
    "size(args.items) + 1 == 3 && args.items[0].qty == 2 && args.items[size(args.items) - 1].qty == 1",
    "args.amount in [1, 600] && 'colour' in args.tags && !('absent' in args) && !('toString' in args.tags)",
    "sum(args.items.map(i, i.qty * i.price)) == 0.3 && args.items.map(i, i.qty).max() == 2 && sum([]) == 0",
    "args.items.all(i, i.qty > 0) && args.items.exists_one(i, i.qty == 2) && args.tags.exists(k, args.tags[k] == 'red')",
    "args.items.filter(i, i.qty > 1) == [{'price': 0.1, 'qty': 2}] && args.items.map(i, i.qty > 1, i.qty) == [2]",
    "args.items.all(a, args.items.exists(b, a.qty + b.qty == 3)) && cel.bind(n, args.amount, n + n == 1200)",
    "has(args.empty) && !has(args.absent) && !has(args.absent.deeper) && !has(principal.user)",
    "args.constructor == 1 && args['amount'] == 600 && type(args.amount) == number && args.empty == null",
    "size(args.note) == 6 && args.note.substring(5) == '😀' && args.note.upperAscii() == 'HéLLO😀'",
    "args.note.matches('(?i)^h.llo') && 'a,b'.split(',').join('-') == 'a-b' && args.note.endsWith('😀')",
    "principal.tenant == 'acme' && 'worker' in principal.roles && tool.risk_level == 'low' && size(session.labels) == 0",
    "now > timestamp('2020-01-01') && now - duration('7d') < now && now.getHours() in [now.getHours('UTC')]",
    "timestamp('2030-06-30T20:00:00Z').getHours('Asia/Shanghai') == 4 && timestamp('2030-02-01').getDayOfYear() == 31",
    "timestamp('2030-07-01T12:00:00Z').getHours('America/New_York') == 8 && duration('1h30m').getMinutes() == 90",
    "(args.absent > 1 || true) && !(args.absent > 1 && false) && (args.amount > 1 ? 'a' : 'b') == 'a'",
    "type(args.price) == number && type(args.note) in [string, list] && type(args.amount) == type(args.price)",
    "type(string) != string && dyn(type(args.note)) != 'string' && type(args.empty) == null_type",
    "int('-12') == -12 && double('0.12345678901234567') == 0.12345678901234567 && 5 * 1e18 == 5e18",
    "round(9007199254740991, 2) == 9007199254740991 && abs(-0.12345678901234567) == 0.12345678901234567",
    "{600: 'a'}[args.amount] == 'a' && {600: 'a'}.all(k, k == 600) && {1: 2} != {'1': 2} && !(7 in args.tags)",
    "'，' < '😀' && ' \\u0085a\\u3000'.trim() == 'a' && {'colour': 'red'} == args.tags",
    "duration('1.5s').getMilliseconds() == 500 && duration('-1.5s').getSeconds() == -1 && duration('1 天') == duration('24h')",
    "duration('0.0004s') == duration('400us') && string(duration('-1m0.25s')) == '-60.25s'",
    "timestamp('2030-01-01T00:00:00.000002Z') - timestamp('2030-01-01 08:00:00.000001+08:00') == duration('1µs')",
    "string(timestamp('1969-12-31T23:59:59.9999Z')) == '1969-12-31T23:59:59.9999Z' && int(timestamp(-0.5)) == -1",
    "timestamp('0001-01-01 00:00z').getFullYear() == 1 && string(timestamp('2030-01-10')) == '2030-01-10T00:00:00Z'",
  ])("holds: %s", async (when) => {
    expect((await explain(when)).decision).toBe("ask");
    expect((await explain(`!(${when})`)).decision).toBe("allow");
  });

  test.each([
    ["args.absent > 1", "args.absent is missing"],
    ["args.absent > 1 || false", "args.absent is missing"],
    ["principal.user == 'u-1'", "principal.user is missing"],
    ["args.secret > 1", "cannot work on a string and a number"],
    ["args.secret", "args.secret is a string, not true or false"],
    ["args.tags[args.secret] == 1", "args.tags[args.secret] is missing"],
    ["int(args.secret) > 1", "needs text that spells a whole number"],
    ["int(string(args.price)) > 1", "needs text that spells a whole number"],
    ["double(args.secret) > 1", "needs text that spells a number"],
    ["int(args.amount * 1e20) > 1", "too large to be exact"],
    ["args.amount * 9007199254740991 > 1", "too large to be exact"],
    ["sum([args.amount, 9007199254740991]) > 1", "too large to be exact"],
    ["args.amount in {'600': true}", "mixes a number and text as keys"],
    ["{600: true}[string(args.amount)]", "mixes a number and text as keys"],
    ["size({args.amount: 1, 600: 2}) == 1", "has a key twice"],
    ["timestamp(args.amount * 1e9) > now", "outside the years 1 to 9999"],
    ["timestamp(args.secret) > now", "needs a date"],
    ["1 / (args.amount - 600) > 1", "divides by zero"],
    ["args.amount * 1e308 > 1", "is not a finite number"],
  ])("denies when %s has no answer, and quotes no value", async (when, reason) => {
    const explanation = await explain(when);
    expect(explanation).toMatchObject({ decision: "deny", errorCode: "POLICY_ERROR" });
    expect(JSON.stringify(explanation)).toContain(reason);
    expect(JSON.stringify(explanation)).not.toContain(args.secret);
  });

  test("denies when it is too much work, whatever the other side of || says", async () => {
    const items = Array.from({ length: 5000 }, () => ({ qty: 1 }));
    const explanation = await explain("args.items.all(a, args.items.all(b, a.qty == b.qty)) || true", { items });
    expect(explanation).toMatchObject({ decision: "deny", errorCode: "POLICY_ERROR" });
  });

  test.each([
    ["args.amount >", "it ends too soon"],
    ["args.amount = 1", "write == to compare"],
    ["args.amount > 1 and true", "write &&"],
    ["args.note == “a”", "straight quotes"],
    ["args.金额 > 1", "in brackets"],
    ["arg.amount > 1", 'Did you mean "args"?'],
    ["len(args.note) > 1", 'Did you mean "size"?'],
    ["'a' in principal.role", 'Did you mean "roles"?'],
    ["args.amont > 1", 'Did you mean "amount"?'],
    ["has(args.amont)", 'Did you mean "amount"?'],
    ["'amont' in args", 'Did you mean "amount"?'],
    ["args.items.filter(i, i.qty > 0).exists(j, j.pric > 1)", 'Did you mean "price"?'],
    ["args.items.length > 1", "size("],
    ["args.note.matches(args.secret)", "needs its pattern written out"],
    ["args.note.matches('(')", "is not a valid pattern"],
    ["args.amount * 2", "is a number, not true or false"],
    ["tool.risk_level == 'HIGH'", 'is never "HIGH"'],
    ["principal.user == null", "write has(principal.user)"],
    ["now.getHours('Asia/Shangai') > 9", "needs a time zone"],
    ["type(args.price) == int", "write type(x) == number"],
    ["type(args.price) != type(1)", "write type(x) == number"],
    ["type(args.note) == 'string'", "compares a type with a string"],
    ["type(args.note) in ['string']", "compares a type with a string"],
    ["(args.note + ')') * (args.amount + 1) > 1", "(args.note + ')') * (args.amount + 1) cannot work"],
    ["args.amount > 0u - 1u", "is below zero"],
    ["now > timestamp('2030-01-01T24:00:00Z')", "needs a date"],
    ["now.getHours('+25:00') > 9", "needs a time zone"],
    ["now + duration('1h 5') > now", "needs a duration"],
    ["args.amount > 9007199254740993", "too large to be exact"],
  ])("fails the load: %s", async (when, reason) => {
    await expect(gatewayAsking(when)).rejects.toThrow(reason);
  });
});

describe("an impact template", () => {
  const gatewayWith = (impact: string) =>
    openGateway(policyFor({ act: { parameters, impact, risk_level: "high" } }), { tools: { act: async () => "ran" } });

  test.each([
    ["Refunds {{ args.price * 3 }} yuan for {{principal.tenant}}", "Refunds 59.97 yuan for acme"],
    ["{{ {'a': {'b': 1}}.a }} {{ '}}' }} {{ args.items.map(i, i.qty).join(', ') }}", '{"b":1} }} 2, 1'],
    ["{{ '''it's }}''' }} {{ {'a': {1: 2}}}}", 'it\'s }} {"a":{"1":2}}'],
  ])("%s", async (impact, rendered) => {
    const gateway = await gatewayWith(impact);
    const { callId } = await gateway.call({ principal, tool: "act", arguments: args });
    expect((await gateway.approvals.get(callId))?.impact).toBe(rendered);
  });

  test.each([
    ["Refunds {{ args.amount", "is not closed with }}"],
    ["Refunds {{ }}", "the expression is empty"],
    ["Refunds {{ args.amont }}", 'Did you mean "amount"?'],
  ])("fails the load: %s", async (impact, reason) => {
    await expect(gatewayWith(impact)).rejects.toThrow(reason);
  });
});

test.each([
  ['now > timestamp("2026-01-01T00:00:00Z")', { readsClock: true }],
  ["has(session.id)", { readsClock: false }],
  ['args.now == "now session" && args.l.all(now, now > 1)', { readsClock: false }],
])("%s reads %j", (source, reads) => expect(compileExpression(source)).toMatchObject(reads));
