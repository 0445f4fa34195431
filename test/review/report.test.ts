import { join } from "node:path";
import { expect, test } from "vitest";
import { buildReport } from "../../dist/review/report/report.js";
import { sallyport } from "../support/cli.js";
import { scratchFolder } from "../support/environment.js";
import { openGateway } from "../support/gateway.js";
import { frozenClock, MINUTE } from "../support/shop.js";

const POLICY = `
roles: { support: { permissions: [refunds, mail, exports] } }
agents: { bot: { roles: [support] }, other: { roles: [support], tenant: globex } }
tools:
  refund:
    required_permissions: [refunds]
    parameters: &amount { type: object, properties: { cents: { type: integer }, items: { type: array, items: { type: string } } } }
    guards: [{ arg: cents, type: range, max: 1000 }]
  mail: { risk_level: low, required_permissions: [mail], parameters: *amount }
  export: { risk_level: low, required_permissions: [exports], parameters: *amount }
  slow: { risk_level: low, allowed_roles: [support], run: caller, timeout: 1s, parameters: *amount }
  delete_all: { parameters: *amount }
rules:
  - { id: costly, tools: [mail], when: args.cents > 100, effect: ask }
  - { id: absurd, tools: [mail], when: args.cents > 9000, effect: deny }
  - { id: trial, tools: [mail], effect: deny, shadow: true }
  - { id: idle, tools: [export], effect: ask }
`;

/** A day of calls, from 2026-03-02T00:00Z. */
async function aDay() {
  const clock = frozenClock("2026-03-02T00:00:00Z");
  const cwd = scratchFolder({ "sallyport.yaml": POLICY });
  const mail = ({ cents }: any) => (cents === 13 ? Promise.reject(new Error("no")) : "sent");
  const gateway = await openGateway(join(cwd, "sallyport.yaml"), { tools: { refund: () => "done", mail } });
  const principal = { agent: "bot", tenant: "acme" };
  const call = async (tool: string, args: object, who = principal) =>
    (await gateway.call({ principal: who, tool, arguments: args })).callId;

  for (const [index, seconds] of [5, 20, 45, 200].entries()) {
    const callId = await call("refund", { cents: index });
    clock.advance(seconds * 1000);
    await gateway.approvals[index === 3 ? "reject" : "approve"](callId, { by: "admin-1" });
    await gateway.resume(callId, { principal });
  }
  clock.set(new Date("2026-03-02T10:30:00Z"));
  for (const tool of ["delete_all", "delete_all", "drop_table"]) await call(tool, {});
  for (const args of [{ items: [1, 2] }, { items: ["a", 3] }, { cents: "x" }, { cents: 5000 }])
    await call("refund", args);
  for (const cents of [13, 9999]) await call("mail", { cents });
  await call("mail", { cents: 1 }, { agent: "bot", tenant: "globex" });
  const [unanswered, lost] = [await call("mail", { cents: 500 }), await call("slow", {})];
  clock.advance(6 * MINUTE);
  for (const callId of [unanswered, lost]) await gateway.resume(callId, { principal });
  return { cwd, clock, call, gateway: gateway as any, unanswered, lost };
}

const noneOpen = { waiting: 0, running: 0 };
const day = { since: "2026-03-02", until: "2026-03-03" };

test("a report has what a team tunes its policy by", async () => {
  const { cwd, gateway } = await aDay();
  const report = await buildReport(gateway, day);
  expect(report.totals).toEqual({ succeeded: 5, refused: 9, failed: 1, unknown: 1, held: 5, ...noneOpen });
  expect([report.timeline.length, report.bucketMs]).toEqual([24, 60 * MINUTE]);
  expect(report.timeline.filter(({ succeeded }) => succeeded > 0)).toEqual([
    { start: "2026-03-02T00:00:00.000Z", succeeded: 3, refused: 1, failed: 0, unknown: 0, held: 4, ...noneOpen },
    { start: "2026-03-02T10:00:00.000Z", succeeded: 2, refused: 8, failed: 1, unknown: 1, held: 1, ...noneOpen },
  ]);
  expect(report.topRefusals[0]).toEqual({ tool: "refund", code: "INVALID_PARAMETERS", count: 3 });
  expect(report.deniedTools).toEqual([
    { agent: "bot", tool: "delete_all", code: "PERMISSION_DENIED", count: 2 },
    { agent: "bot", tool: "drop_table", code: "TOOL_NOT_FOUND", count: 1 },
  ]);
  expect(report.failingArguments.map(({ argument, code, count }) => [argument, code, count])).toEqual([
    ["items[*]", "INVALID_PARAMETERS", 2],
    ["cents", "INVALID_PARAMETERS", 1],
    ["cents", "GUARD_VIOLATION", 1],
  ]);
  expect(Object.fromEntries(report.rules.map((rule) => [rule.rule, rule]))).toMatchObject({
    "high-risk": { asked: 4, approved: 3, rejected: 1, agreement: 0.75, medianMs: 20_000 },
    costly: { asked: 1, timedOut: 1, agreement: null },
    absurd: { denied: 1 },
    trial: { denied: 0, inShadow: 4 },
    idle: { asked: 0 },
  });
  expect(report.waiting).toMatchObject({ count: 4, medianMs: 20_000, p90Ms: 200_000 });
  expect(report.waiting.histogram.map(({ count }) => count)).toEqual([1, 1, 1, 0, 1, 0, 0, 0]);
  expect(report.unused).toEqual({
    permissions: [{ role: "support", permission: "exports" }],
    tools: [
      { agent: "bot", tools: ["export"] },
      { agent: "other", tools: ["refund", "mail", "export", "slow"] },
    ],
  });
  expect(report).toMatchObject({ timeoutApprovals: 1, awaitingReview: { unknownOutcomes: 1, timeoutApprovals: 1 } });

  const run = (...args: string[]) =>
    sallyport(["audit", "report", "--since", day.since, "--until", day.until, ...args], { cwd });
  const [json, text] = await Promise.all([run("--json"), run()]);
  expect(json.json()).toEqual(report);
  expect(text.stdout).toMatch(/high-risk +4 +3 +1 +75% +0 +0 +20s/);
});

test("a report keeps to its tenants and its period, and its counts survive erasure", async () => {
  const { gateway } = await aDay();
  const globex = await buildReport(gateway, { ...day, tenants: ["globex"] });
  expect(globex).toMatchObject({
    totals: { succeeded: 1, refused: 0, held: 0 },
    deniedTools: [],
    awaitingReview: { items: [] },
  });
  const acme = await buildReport(gateway, { since: "2026-03-02T05:00Z", tenants: ["acme"] });
  expect([acme.totals.succeeded, acme.waiting.medianMs, JSON.stringify(acme).includes('"other"')]).toEqual([
    1,
    null,
    false,
  ]);
  await expect(buildReport(gateway, { since: day.until, until: day.since })).rejects.toThrow(
    "must start before it ends",
  );

  const before = await buildReport(gateway, day);
  const { payloads } = await gateway.audit.erase({ before: "2026-03-02T10:35:00Z" });
  expect(await buildReport(gateway, day)).toMatchObject({
    totals: before.totals,
    waiting: before.waiting,
    erased: payloads,
  });
});

test("an unknown outcome that is settled counts once, and a trace says who settled it and what nobody approved", async () => {
  const { cwd, gateway, unanswered, lost } = await aDay();
  await gateway.reviews.close(lost, { by: "admin-1", outcome: "succeeded" });
  const { totals, timeline } = await buildReport(gateway, day);
  expect(totals).toEqual({ succeeded: 6, refused: 9, failed: 1, unknown: 0, held: 5, ...noneOpen });
  expect(timeline[10]).toMatchObject({ succeeded: 3, unknown: 0 });

  const trace = async (id: string) => (await sallyport(["audit", "trace", id], { cwd })).stdout;
  expect(await trace(lost)).toContain("admin-1 found that it had succeeded\n");
  expect(await trace(unanswered)).toMatch(
    /after 5m and so it is approved by timeout\n.*started with nobody's approval/s,
  );
});

test("a call counts once, when it was made, by what has become of it since", async () => {
  const { gateway, clock, call, lost } = await aDay();
  const counts = async (since: string, until: string) => {
    const { totals } = await buildReport(gateway, { since: `2026-03-${since}Z`, until: `2026-03-${until}Z` });
    return Object.fromEntries(Object.entries(totals).filter(([, count]) => count > 0));
  };
  clock.set(new Date("2026-03-02T11:59:00Z"));
  const held = await call("refund", { cents: 77 });
  expect(await counts("02T11:00", "02T12:00")).toEqual({ waiting: 1, held: 1 });
  clock.advance(2 * MINUTE);
  await gateway.approvals.approve(held, { by: "admin-1" });
  await call("refund", { cents: 77 });
  expect(await counts("02T11:00", "02T12:00")).toEqual({ succeeded: 1, held: 1 });
  expect(await counts("02T12:00", "02T13:00")).toEqual({});

  // By now the call's own row is gone, so the review's entry is all that tells of the finding.
  clock.set(new Date("2026-03-05T00:00:00Z"));
  expect(await counts("02T10:00", "02T11:00")).toMatchObject({ failed: 1, unknown: 1 });
  await gateway.reviews.close(lost, { by: "admin-1", outcome: "failed" });
  clock.advance(MINUTE);
  for (const erases of [false, true]) {
    if (erases) await gateway.audit.erase({ before: "2026-03-05T00:00:30Z" });
    expect(await counts("02T10:00", "02T11:00")).toEqual({ succeeded: 2, refused: 8, failed: 2, held: 1 });
    expect(await counts("04T00:00", "06T00:00")).toEqual({});
  }
});
