import { expect, test } from "vitest";
import { buildReport } from "../../dist/review/report/report.js";
import { sallyport } from "../support/cli.js";
import { bot, openGateway, policyFor } from "../support/gateway.js";
import { observedService, PIN } from "../support/observed-service.js";

test("the report, a trace and an export say what enforcement would have done", async () => {
  const { cwd, send, calls, changePolicy } = await observedService();
  const get = (path: string, as = "auditor-1") => send(`GET /v1/${path}`, { as });
  const { body: report, text: json } = await get("audit/report");

  expect(report.observed).toMatchObject({ calls: 12, wouldDeny: 9, wouldAsk: 1, hasMoreReasons: false });
  expect(report.observed.reasons.map((one: any) => [one.count, one.argument ?? one.rule, one.fault])).toEqual([
    [4, "site", "url.host"],
    [1, "site", "url.scheme"],
    [1, "cents", "schema.mismatch"],
    [1, "extra", "schema.unknown"],
    [1, "pin", "guards.refused"],
    [1, "frozen", "rules.denied"],
    [1, "costly", undefined],
    [1, "broken", "rules.failed"],
  ]);
  expect(report.observed.reasons[0].examples.map(({ callId }: any) => callId)).toContain(calls.host);
  expect(report.approvalOff).toMatchObject({
    calls: 1,
    reasons: [{ tool: "refund", decision: "ask", examples: [{ callId: calls.skipped }] }],
  });
  expect(report.shadowErrors).toMatchObject([{ rule: "trial", count: 1, example: { callId: calls.shadow } }]);
  expect(report.rules.find(({ rule }: any) => rule === "frozen")).toMatchObject({ denied: 0, wouldDeny: 1 });
  expect(report.rules.find(({ rule }: any) => rule === "costly")).toMatchObject({ asked: 0, wouldAsk: 1 });
  expect(report.rules.find(({ rule }: any) => rule === "broken")).toMatchObject({ wouldDeny: 1 });
  expect(report.failingArguments[0]).toMatchObject({ argument: "site", observed: true, count: 5 });
  for (const hidden of [PIN, "globex.example", calls.globex]) expect(json).not.toContain(hidden);
  expect((await get("audit/report", "globex-admin")).body.observed).toMatchObject({ calls: 1, wouldDeny: 1 });

  const cli = async (...args: string[]) => (await sallyport(["audit", ...args], { cwd })).stdout;
  const text = await cli("report", "--tenant", "acme");
  expect(text).toContain("Only observed: 12 calls, of which 9 would have been refused and 1 held.");
  expect(text).toMatch(/4 +lookup +refused with GUARD_VIOLATION +site\n.*"a.example".*\n.*\n.*"b.example"/);
  expect(text).toContain("Approval off: 1 call ran with nobody asked.");
  expect(text).toMatch(new RegExp(`1 +trial +${calls.shadow}`));
  expect(text).not.toContain("did not run");
  expect(await cli("report", "--tenant", "initech")).toContain("Only observed: no calls.");

  for (const [callId, title, checks] of [
    [
      calls.host,
      "only observed: it would have been refused with GUARD_VIOLATION",
      /schema ok, guards.* FAILED\n.*b.example/,
    ],
    [calls.schema, "refused with INVALID_PARAMETERS", /access ok, schema FAILED\n/],
    [calls.denied, "refused with RULE_DENIED", /would be denied by frozen\n/],
    [calls.broken, "refused with POLICY_ERROR", /access ok, the rest could not be completed\n/],
    [calls.skipped, "approval is off, so nobody was asked", /approval needed by .*, and SKIPPED\n/],
  ] as const) {
    const trace = await cli("trace", callId);
    expect(trace).toContain(title);
    expect(trace).toMatch(checks);
    expect(trace).not.toContain("rules ok");
  }

  const exported = async (format: string, callId: string) =>
    (await get(`audit/calls/export?format=${format}&callId=${callId}`)).text;
  expect(await exported("csv", calls.denied)).toMatch(
    /wouldRules,.*\r\n.*,"observe","deny","RULE_DENIED","frozen",*\r\n$/,
  );
  expect(JSON.parse(await exported("jsonl", calls.skipped)).would).toMatchObject({
    because: "approval_off",
    decision: "ask",
  });

  expect((await get("policy/enforcement", "host-1")).body).toEqual({
    observedTools: ["lookup"],
    observedAgents: ["acme-bot", "shared-bot"],
    asksPeople: false,
  });
  await changePolicy((policy) => {
    delete policy.tools.lookup.mode;
    policy.agents["globex-bot"].mode = "observe";
  });
  expect((await get("policy/enforcement", "host-1")).body).toMatchObject({ observedTools: [], observedAgents: [] });
});

const parameters = { type: "object", properties: { n: { type: "integer" }, pin: { type: "string" } } };

test("an agent that invents arguments neither swells the report nor pushes a common reason out", async () => {
  const gateway = await openGateway(policyFor({ act: { parameters } }, { mode: "observe" }), {
    tools: { act: () => 0 },
  });
  const call = (args: object) => gateway.call({ principal: bot, tool: "act", arguments: args });
  for (let times = 0; times < 2; times++) await call({ n: "x".repeat(50_000) });
  for (let round = 0; round < 100; round++)
    await call(Object.fromEntries(Array.from({ length: 25 }, (_, at) => [`a${round}_${at}`, "y".repeat(1000)])));
  const { observed } = await buildReport(gateway as any);
  expect(observed).toMatchObject({ calls: 102, wouldDeny: 102, hasMoreReasons: true });
  expect(observed.reasons[0]).toMatchObject({ argument: "n", count: 2 });
  expect(JSON.stringify(observed).length).toBeLessThan(100_000);
});

test("a shadow rule's error does not give away a masked value", async () => {
  const conditions = [
    "int(args.pin) > 1",
    "{'a': 1}[args.pin] > 1",

    "timestamp(args.pin) > now",
    "duration(args.pin) > duration('1s')",
  ];
  const rules = conditions.map((when, at) => ({ id: `trial-${at}`, when, effect: "deny", shadow: true }));
  const gateway = await openGateway(policyFor({ act: { parameters, sensitive: ["pin"] } }, { rules }), {
    tools: { act: () => 0 },
  });
  await gateway.call({ principal: bot, tool: "act", arguments: { pin: PIN } });
  const { shadowErrors } = await buildReport(gateway as any);
  expect(shadowErrors).toHaveLength(rules.length);
  expect(JSON.stringify(shadowErrors)).not.toContain(PIN);
});
