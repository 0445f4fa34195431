import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { cliPath, sallyport } from "../support/cli.js";
import { lacks, repository, scratchFolder } from "../support/environment.js";
import { openGateway } from "../support/gateway.js";
import { postgresBin, startPostgres } from "../support/postgres.js";

const POLICY = `module: tools.mjs
agents: { bot: { roles: [support] } }
people:
  finance-1: { roles: [finance], token: "\${NOT_SET_AND_NOT_NEEDED}" }
tools:
  pay: &pay
    allowed_roles: [support]
    parameters: { type: object, properties: { cents: { type: integer, maximum: 100 }, memo: { type: string } } }
  ask_user: { <<: *pay, approval: { approvers: [requester] } }
  ask_finance: { <<: *pay, approval: { approvers: [finance] } }
  ask_two: { <<: *pay, approval: { approvers: [finance, admin], quorum: 2 } }
`;
const TOOLS = `import { appendFileSync } from "node:fs";
const pay = ({ cents }) => appendFileSync(new URL("ledger", import.meta.url), cents + "\\n");
export const tools = { pay, ask_user: pay, ask_finance: pay, ask_two: pay };
`;

function project() {
  const cwd = scratchFolder({ "sallyport.yaml": POLICY, "tools.mjs": TOOLS });
  const run = (...args: string[]) => sallyport(args, { cwd });
  const ledger = () =>
    existsSync(join(cwd, "ledger")) ? readFileSync(join(cwd, "ledger"), "utf8").trim().split("\n") : [];
  return { cwd, run, ledger, gateway: () => openGateway(join(cwd, "sallyport.yaml")) };
}

const pay = (cents: number, rest: object = {}) => ({
  principal: { agent: "bot" },
  tool: "pay",
  arguments: { cents },
  ...rest,
});

test("a session that holds only waiting calls is listed, a page at a time, and can be ended by name", async () => {
  const { run, gateway: open } = project();
  const gateway = await open();
  const hold = async (cents: number, user: string, sessionId: string) =>
    (await gateway.call(pay(cents, { principal: { agent: "bot", user }, context: { sessionId } }))).callId;
  const ours = [await hold(1, "u-1", "chat-1"), await hold(2, "u-1", "chat-1")];
  const others = [await hold(3, "u-1", "chat-2"), await hold(4, "u-2", "chat-2")];
  await gateway.approvals.approve(ours[0]!, { by: { id: "root", roles: ["admin"], tenants: "any" } });

  const all = await gateway.sessions.list();
  expect(all.map((one) => `${one.sessionId} ${one.waitingCalls}`).sort()).toEqual(["chat-1 2", "chat-2 1", "chat-2 1"]);
  expect(await gateway.sessions.list({ after: all[0]!.id, limit: 1 })).toEqual([all[1]]);
  expect(await gateway.sessions.list({ for: { id: "x", roles: ["admin"], tenants: ["other"] } })).toEqual([]);
  expect((await run("admin", "sessions")).stdout).toMatch(/chat-1 +bot, user u-1 +2 waiting calls/);

  expect((await run("admin", "end-session", "chat-2")).stderr).toMatch(/Several sessions.*\n.*user u-.\n.*user u-./);
  expect((await run("admin", "end-session", "chat-1")).code).toBe(0);
  const states = await Promise.all([...ours, ...others].map(async (id) => (await gateway.approvals.get(id))?.state));
  expect(states).toEqual(["cancelled", "cancelled", "pending", "pending"]);
  expect(await gateway.sessions.list()).toHaveLength(2);
});

test("search says where a call stands now, and trace words a derived impact", async () => {
  const { run, gateway: open } = project();
  const gateway = await open();
  const { callId } = await gateway.call(pay(77));
  const search = async () => (await run("audit", "search", "--value", "77")).stdout;
  expect(await search()).toMatch(/PENDING_APPROVAL {2}/);
  await run("approvals", "approve", callId);
  await gateway.resume(callId, { principal: { agent: "bot" } });
  expect(await search()).toMatch(/approval\.requested +pay +PENDING_APPROVAL, now SUCCESS/);
  const { stdout } = await run("audit", "trace", callId);
  expect(stdout).toMatch(/^ {6}impact {6}"Runs pay/m);
  expect(stdout).not.toMatch(/^ {6}[a-z]+[A-Z]/m);
});

test("once a request has been edited, a yes needs its digest", async () => {
  const { run, gateway: open } = project();
  const gateway = await open();
  const { callId } = await gateway.call(pay(5, { tool: "ask_two" }));
  await gateway.approvals.approve(callId, { by: "finance-1", arguments: { cents: 7 } });
  expect(await run("approvals", "approve", callId)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("has changed"),
  });
});

test("a call is held, read, approved and collected, each by its own process", async () => {
  const { run, ledger } = project();
  const args = JSON.stringify({ cents: 5, memo: "\u001b[2J\u009b\u202eok\nImpact: none" });
  const held = await run("call", "pay", args, "--json");
  const { callId } = held.json();
  expect([held.code, held.json().approvalCommand]).toEqual([3, `sallyport approvals approve ${callId}`]);

  const views = await Promise.all([
    run("approvals", "list"),
    run("approvals", "show", callId),
    run("--json", "approvals", "show", callId),
  ]);
  for (const { stdout } of views) {
    expect(stdout).toContain(callId);
    expect(stdout.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]|^Impact: none/mu);
  }
  expect(await run("approvals", "approve", callId, "--seen", "other")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("has changed"),
  });
  expect(await run("approvals", "approve", callId, "--seen", views[2].json().digest)).toMatchObject({ code: 0 });
  expect(ledger()).toEqual([]);
  expect(await run("call", "pay", args)).toMatchObject({ code: 0, stdout: expect.stringMatching(/^SUCCESS/) });
  expect(ledger()).toEqual(["5"]);
});

test("the terminal is an admin and the host, and is one of the people only with --as", async () => {
  const { run, gateway } = project();
  const host = await gateway();
  const [finance, user] = [
    await host.call(pay(1, { tool: "ask_finance" })),
    await host.call(pay(1, { tool: "ask_user" })),
  ];
  const both = await run("approvals", "approve", finance.callId, user.callId, "--json");
  expect([both.code, both.json()]).toMatchObject([1, [{ code: "NOT_ALLOWED" }, { state: "approved" }]]);
  expect((await run("approvals", "approve", finance.callId, "--as", "finance1")).stderr).toContain(
    'Did you mean "finance-1"',
  );
  expect(
    await run("approvals", "approve", finance.callId, "--as", "finance-1", "--arguments", '{"cents":7}'),
  ).toMatchObject({ code: 0 });
  expect(await host.approvals.get(finance.callId)).toMatchObject({ state: "approved", arguments: { cents: 7 } });
});

test("an approver needs none of the host's code", async () => {
  const text =
    "agents: { bot: { roles: r } }\ntools: { pay: { allowed_roles: r, unknown_arguments: allow, facts: { a: { lookup: in_code } } } }";
  const cwd = scratchFolder({ "sallyport.yaml": text });
  const host = await openGateway(join(cwd, "sallyport.yaml"), {
    tools: { pay: () => "paid" },
    lookups: { in_code: () => 1 },
  });
  const { callId } = await host.call(pay(1));
  const waiting = host.resume(callId, { principal: { agent: "bot" }, wait: 30_000 });
  expect((await sallyport(["approvals", "approve", callId, "--arguments", "{}"], { cwd })).stderr).toContain(
    "cannot be checked from here",
  );
  await sallyport(["approvals", "approve", callId], { cwd });
  expect(await waiting).toMatchObject({ result: "paid" });
});

test("watch shows each request and takes yes, no with a note, and an edit", async () => {
  const { cwd, gateway, ledger } = project();
  const host = await gateway();
  const child = spawn(process.execPath, [cliPath, "approvals", "watch"], { cwd });
  onTestFinished(() => void child.kill());
  let screen = "";
  child.stdout.on("data", (chunk) => {
    screen += chunk;
  });
  async function answer(prompt: string, line: string) {
    await vi.waitFor(() => expect(screen.endsWith(prompt)).toBe(true), 20_000);
    screen = "";
    child.stdin.write(`${line}\n`);
  }
  const waiting = { wait: 30_000 };

  const first = host.call(pay(1, waiting));
  await answer("[s]kip: ", "y");
  expect(await first).toMatchObject({ status: "SUCCESS" });
  const second = host.call(pay(2, waiting));
  await answer("[s]kip: ", "n");
  await answer("(optional): ", "Not today");
  expect(await second).toMatchObject({ errorCode: "APPROVAL_REJECTED", message: expect.stringContaining("Not today") });
  const third = host.call(pay(3, waiting));
  for (const cents of [101, 30]) {
    await answer("[s]kip: ", "e");
    await answer("as JSON: ", JSON.stringify({ cents }));
  }
  expect(await third).toMatchObject({ edited: { arguments: { cents: 30 } } });
  expect(ledger()).toEqual(["1", "30"]);
  child.stdin.end();
  expect(await once(child, "exit")).toEqual([0, null]);
});

test("mistakes in a command get a plain message and a failing exit code", async () => {
  const { run, ledger } = project();
  const results = await Promise.all([
    run("call", "pay", "{cents: 5}"),
    run("call", "pay", '{"cents":101}', "--explain"),
    run("call", "pay", "--agent", "bto"),
    run("approvals", "show", "nothing"),
    run("-c", "missing.yaml", "approvals", "list"),
    run("aprovals"),
  ]);
  expect(results.map(({ code, stdout, stderr }) => [code, stdout + stderr])).toEqual([
    [1, expect.stringContaining("not valid JSON")],
    [1, expect.stringMatching(/^deny \(INVALID_PARAMETERS\)/)],
    [1, expect.stringContaining('The policy has no agent "bto"')],
    [1, 'There is no request "nothing".\n'],
    [1, expect.stringContaining("missing.yaml: There is no such file.")],
    [2, expect.stringContaining("Did you mean approvals?")],
  ]);
  expect(ledger()).toEqual([]);
});

test("an admin lists and lifts a suspension", async () => {
  const { cwd, run, gateway } = project();
  writeFileSync(join(cwd, "sallyport.yaml"), `${POLICY}breaker: { failures: 1 }\n`);
  const host = await gateway();
  await host.call(pay(101));
  const [suspension] = (await run("admin", "suspensions", "--json")).json();
  expect(await run("admin", "lift", suspension.id)).toMatchObject({ code: 0 });
  expect(await host.call(pay(1))).toMatchObject({ status: "PENDING_APPROVAL" });
});

describe.skipIf(lacks("PostgreSQL", postgresBin))("store move", () => {
  test("takes the log and the open calls to PostgreSQL, and stops the old store", async () => {
    const cluster = await startPostgres();
    onTestFinished(() => cluster.destroy());
    const { cwd, run, gateway, ledger } = project();
    const old = await gateway();
    await Promise.all(Array.from({ length: 1100 }, () => old.call(pay(101))));
    const { callId } = await old.call(pay(5));
    await run("approvals", "approve", callId);
    const stop = await old.stops.create({ tenant: "stopped" });
    const kept = { key: await old.audit.key(), checkpoint: await old.audit.checkpoint() };

    const url = await cluster.newDatabase();
    const { keyFile } = (await run("store", "move", url, "--json")).json();
    expect(await old.call(pay(5))).toMatchObject({ errorCode: "AUDIT_UNAVAILABLE" });
    expect((await run("store", "move", url)).stderr).toContain("already holds a log");
    await old.close();

    writeFileSync(join(cwd, "sallyport.yaml"), `${POLICY}store: ${url}\naudit: { key: ${keyFile} }\n`);
    const moved = await gateway();
    expect(await moved.call(pay(5))).toMatchObject({ status: "SUCCESS", callId });
    expect(await moved.stops.list()).toEqual([stop]);
    expect(await moved.audit.verify(kept)).toMatchObject({ ok: true });
    expect(ledger()).toEqual(["5"]);
    await moved.close();
  });
});

test("an adapter that the policy's module imports knows which call the command line is running", async () => {
  const adapters = pathToFileURL(join(repository, "dist/doors/frameworks/call-context.js"));
  const cwd = scratchFolder({
    "sallyport.yaml": `module: tools.mjs
agents: { bot: { roles: [support] } }
tools: { parent: { risk_level: low, allowed_roles: [support], parameters: { type: object } } }`,
    "tools.mjs": `import { contextOf } from "${adapters}";
export const tools = { parent: async () => contextOf({}, {}, {}).provenance.inferredParent };`,
  });
  const outcome = (await sallyport(["call", "parent", "{}", "--json"], { cwd })).json();
  expect(outcome).toMatchObject({ status: "SUCCESS", result: outcome.callId });
});
