import { rmSync, statSync } from "node:fs";
import { createGateway, defineTool } from "sallyport";
import { describe, expect, expectTypeOf, test, vi } from "vitest";
import { z } from "zod";
import { bot, openGateway, policyFor } from "../support/gateway.js";
import { ann, ledger, refund, shopPolicy } from "../support/shop.js";
import { newSqliteStore } from "../support/stores.js";

const anything = { parameters: { type: "object" }, unknown_arguments: "allow" };

describe("default deny", () => {
  const policy = (tool: object) => ({
    roles: { a: { permissions: ["read"] }, b: { permissions: ["write"] }, c: {} },
    agents: { bot: { roles: ["a", "b"] }, pinned: { roles: ["a"], tenant: "acme" } },
    tools: {
      t: {
        risk_level: "low",
        parameters: { properties: { secret_argument: {} }, required: ["secret_argument"] },
        ...tool,
      },
    },
  });

  test.each([
    [{}, bot, false],
    [{ allowed_roles: [] }, bot, false],
    [{ required_permissions: [] }, bot, false],
    [{ allowed_roles: ["c"] }, bot, false],
    [{ allowed_roles: ["c", "a"] }, bot, true],
    [{ required_permissions: ["read", "write"] }, bot, true],
    [{ required_permissions: ["read", "delete"] }, bot, false],
    [{ allowed_roles: ["c"], required_permissions: ["read"] }, bot, false],
    [{ required_permissions: ["read", "write"] }, { ...bot, roles: ["a"] }, false],
    [{ allowed_roles: ["c"] }, { ...bot, roles: ["c"] }, false],
    [{ allowed_roles: ["a"] }, { ...bot, roles: [] }, false],
    [{ allowed_roles: ["a"] }, { agent: "constructor" }, false],
  ])("%j for %j: %s", async (tool, principal, isOpen) => {
    const t = vi.fn();
    const gateway = await openGateway(policy(tool), { tools: { t } });
    const outcome: any = await gateway.call({ principal, tool: "t", arguments: isOpen ? { secret_argument: 1 } : {} });
    expect(outcome.errorCode).toBe(isOpen ? undefined : "PERMISSION_DENIED");
    expect(outcome.message ?? "").not.toContain("secret_argument");
    expect(t).toHaveBeenCalledTimes(Number(isOpen));
    expect(await gateway.listTools(principal)).toHaveLength(Number(isOpen));
  });

  test("an empty policy, and a function that the policy does not name", async () => {
    const t = vi.fn();
    expect(await (await openGateway({}, { tools: { t } })).call({ principal: bot, tool: "t" })).toMatchObject({
      errorCode: "PERMISSION_DENIED",
    });
    const gateway = await openGateway(policyFor({ other: {} }), { tools: { t } });
    expect(await gateway.call({ principal: bot, tool: "t" })).toMatchObject({ errorCode: "TOOL_NOT_FOUND" });
    expect(t).not.toHaveBeenCalled();
  });

  test("a tenant fixed in the policy cannot be overridden", async () => {
    const gateway = await openGateway(policy({ allowed_roles: ["a"] }), {
      tools: { t: (_args, call) => call.principal.tenant },
    });
    const call = (tenant?: string) =>
      gateway.call({ principal: { agent: "pinned", tenant }, tool: "t", arguments: { secret_argument: 1 } });
    expect(await call()).toMatchObject({ result: "acme" });
    expect(await call("globex")).toMatchObject({ errorCode: "TENANT_VIOLATION" });
  });

  test("a name that the policy does not know stays out of the permanent entry", async () => {
    const store = await newSqliteStore();
    const gateway = await store.open(policyFor({ t: {} }));
    await gateway.call({ principal: bot, tool: "tell-my-secret" });
    await gateway.call({ principal: { agent: "tell-my-secret", user: "u-77" }, tool: "t" });
    const rows = await store.sql("SELECT entry, payload FROM log_entries WHERE type = 'call.refused'");
    expect(rows.map((row) => [/secret|u-77/.test(row.entry), row.payload.includes("tell-my-secret")])).toEqual([
      [false, true],
      [false, true],
    ]);
  });
});

describe("what comes in", () => {
  const nested = (depth: number) => Array.from({ length: depth - 1 }).reduce((inner) => ({ a: inner }), {});
  const cyclic: any = {};
  cyclic.self = cyclic;

  test.each([
    ["NaN", { n: Number.NaN }, "INVALID_PARAMETERS", "n"],
    ["an integer past 2^53", { ids: [1, 2 ** 53] }, "INVALID_PARAMETERS", "ids[1]"],
    ["a bigint", { n: 1n }, "INVALID_PARAMETERS", "n"],
    ["a lone surrogate", { a: { text: "\ud800" } }, "INVALID_PARAMETERS", "a.text"],
    ["a date", { at: new Date() }, "INVALID_PARAMETERS", "at"],
    ["a hole in a list", { list: [undefined] }, "INVALID_PARAMETERS", "list[0]"],
    ["a list", [1], "INVALID_PARAMETERS", ""],
    ["text", "{}", "INVALID_PARAMETERS", ""],
    ["a cycle", cyclic, "INPUT_TOO_LARGE", undefined],
    ["65 levels", nested(65), "INPUT_TOO_LARGE", undefined],
    ["over 4 MiB", { text: "界".repeat(1_400_000) }, "INPUT_TOO_LARGE", undefined],
    ["a vast sparse list", { list: new Array(2 ** 31) }, "INPUT_TOO_LARGE", undefined],
  ])("%s is refused and recorded", async (_name, args, errorCode, path) => {
    const t = vi.fn();
    const gateway = await openGateway(policyFor({ t: anything }), { tools: { t } });
    const outcome: any = await gateway.call({ principal: bot, tool: "t", arguments: args });
    expect(outcome).toMatchObject({ status: "VALIDATION_FAILED", errorCode, retryable: true });
    expect(outcome.issues[0]?.path).toBe(path);
    expect(await gateway.audit.trace(outcome.traceId)).toMatchObject([{ type: "call.refused", code: errorCode }]);
    expect(t).not.toHaveBeenCalled();
  });

  test("64 levels, and keys that JavaScript treats specially, arrive as they were sent", async () => {
    const gateway = await openGateway(policyFor({ t: anything }), { tools: { t: (args) => JSON.stringify(args) } });
    for (const text of [JSON.stringify(nested(64)), '{"__proto__":{"admin":true},"constructor":1,"toJSON":2}']) {
      expect(await gateway.call({ principal: bot, tool: "t", arguments: JSON.parse(text) })).toMatchObject({
        result: text,
      });
    }
  });

  test.each([
    undefined,
    null,
    "text",
    {},
    { principal: bot },
    { principal: { agent: 5 }, tool: "t" },
    { principal: { ...bot, roles: "worker" }, tool: "t" },
    { principal: { ...bot, tenant: "" }, tool: "t" },
    { principal: { ...bot, user: "a\0b" }, tool: "t" },
    { principal: bot, tool: "t", context: { traceId: "x".repeat(257) } },
    { principal: bot, tool: "t", context: { prompt: {} } },
    { principal: bot, tool: "t", signal: "stop" },
  ])("the request %j is answered, not thrown", async (request) => {
    const t = vi.fn();
    const gateway = await openGateway(policyFor({ t: {} }), { tools: { t } });
    const outcome = await gateway.call(request as any);
    expect(await gateway.audit.trace(outcome.traceId)).toMatchObject([
      { type: "call.refused", status: outcome.status },
    ]);
    expect(t).not.toHaveBeenCalled();
  });

  test("what was checked is what runs, whatever the caller or a lookup does meanwhile", async () => {
    const { runs, tools } = ledger();
    const guards = [{ arg: "cents", type: "range", max: "facts.limit" }];
    const limit = ({ args }: any) => {
      args.cents = 777;
      return 10;
    };
    const policy = shopPolicy({ risk_level: "low", guards, facts: { limit: { lookup: "limit" } } });
    const gateway = await openGateway(policy, { tools, lookups: { limit } });
    let reads = 0;
    const args = {
      memo: "first",
      get cents() {
        return ++reads === 1 ? 5 : 999;
      },
    };
    const calling = gateway.call({ principal: ann, tool: "refund", arguments: args });
    args.memo = "second";
    await calling;
    expect(runs[0]!.args).toEqual({ memo: "first", cents: 5 });
  });
});

describe("functions", () => {
  test("the start is on disk before the tool runs", async () => {
    const store = await newSqliteStore();
    const t = (_args: unknown, { callId }: any) =>
      store.sql(`SELECT type FROM log_entries WHERE call_id = '${callId}'`);
    const gateway = await store.open(policyFor({ t: {} }), { tools: { t } });
    expect(await gateway.call({ principal: bot, tool: "t" })).toMatchObject({ result: [{ type: "call.started" }] });
    for (const file of [store.location, `${store.location}-wal`]) expect(statSync(file).mode & 0o077).toBe(0);
  });

  test("nothing runs once the store's file is gone", async () => {
    const store = await newSqliteStore();
    const t = vi.fn();
    const gateway = await store.open(policyFor({ t: {} }), { tools: { t } });
    rmSync(store.location);
    expect(await gateway.call({ principal: bot, tool: "t" })).toMatchObject({ errorCode: "AUDIT_UNAVAILABLE" });
    expect(t).not.toHaveBeenCalled();
  });

  test("a throw is a failure, and any result can be recorded", async () => {
    const cyclic: any = {};
    cyclic.self = cyclic;
    const tools = {
      throws: () => Promise.reject(new Error("no stock")),
      big: () => ({ n: 5n }),
      loop: () => cyclic,
      nothing: () => {},
    };
    const gateway = await openGateway(policyFor({ throws: {}, big: {}, loop: {}, nothing: {} }), { tools });
    const call = (tool: string) => gateway.call({ principal: bot, tool });
    expect(await call("throws")).toMatchObject({
      errorCode: "TOOL_FAILED",
      retryable: false,
      message: "throws failed: no stock",
    });
    expect(await call("big")).toMatchObject({ result: { n: "5" } });
    expect(await call("loop")).toMatchObject({
      status: "SUCCESS",
      result: expect.stringContaining("cannot be written as JSON"),
    });
    expect(await call("nothing")).toMatchObject({ status: "SUCCESS", result: null });
  });

  test("a timeout is unknown, fires the signal, and is corrected when the tool ends after all", async () => {
    let finish = (_result: string) => {};
    let signal: AbortSignal | undefined;
    const t = (_args: unknown, call: any) => {
      signal = call.signal;
      return new Promise((resolve) => {
        finish = resolve;
      });
    };
    const gateway = await openGateway(policyFor({ t: { timeout: "50ms" } }), { tools: { t } });
    const { callId, ...outcome } = await gateway.call({ principal: bot, tool: "t" });
    expect(outcome).toMatchObject({ errorCode: "OUTCOME_UNKNOWN", retryable: false });
    expect(signal?.aborted).toBe(true);
    finish("late");
    await vi.waitFor(async () =>
      expect(await gateway.status(callId, { principal: bot })).toMatchObject({ result: "late" }),
    );
  });

  test("an admin can say what an unknown outcome was", async () => {
    const gateway = await openGateway(shopPolicy({ risk_level: "low", timeout: "10ms" }), {
      tools: { refund: () => new Promise(() => {}) },
    });
    const { callId } = await gateway.call(refund(1));
    await expect(gateway.reviews.close(callId, { by: "approver-1" })).rejects.toMatchObject({ code: "NOT_ALLOWED" });
    await expect(gateway.reviews.close(callId, { by: "globex-1" })).rejects.toMatchObject({ code: "NOT_FOUND" });
    await gateway.reviews.close(callId, { by: "admin-1", outcome: "failed" });
    expect(await gateway.status(callId, { principal: ann })).toMatchObject({ errorCode: "TOOL_FAILED" });
    expect(await gateway.reviews.list()).toEqual([]);
  });

  test("a caller that has given up gets no run", async () => {
    const { runs, tools } = ledger();
    const gateway = await openGateway(shopPolicy({ risk_level: "low" }), { tools });
    expect(await gateway.call(refund(1, { signal: AbortSignal.abort() }))).toMatchObject({
      errorCode: "CALL_CANCELLED",
    });
    expect(runs).toEqual([]);
  });

  test("closing lets a running tool finish, and releases those who wait", async () => {
    const preview = vi.fn(() => new Promise((resolve) => setTimeout(resolve, 100, "done")));
    const gateway = await openGateway(shopPolicy(), { tools: { preview, refund() {} } });
    const calls = [gateway.call(refund(1, { wait: 60_000 })), gateway.call(refund(1, { tool: "preview" }))];
    await vi.waitFor(() => expect(preview).toHaveBeenCalled());
    await gateway.close();
    expect((await Promise.all(calls)).map(({ status }) => status)).toEqual(["PENDING_APPROVAL", "SUCCESS"]);
    expect(await gateway.call(refund(1, { tool: "preview" }))).toMatchObject({ errorCode: "AUDIT_UNAVAILABLE" });
  });

  test("a tool that the caller runs is authorized once, and only its own caller reports", async () => {
    const gateway = await openGateway(shopPolicy({ run: "caller" }));
    const { callId } = await gateway.call(refund(5));
    expect(await gateway.complete(callId, { principal: ann, result: 1 })).toMatchObject({
      errorCode: "PERMISSION_DENIED",
    });
    await gateway.approvals.approve(callId, { by: "approver-1" });
    const outcomes = await Promise.all([
      gateway.call(refund(5)),
      gateway.resume(callId, { principal: ann }),
      gateway.call(refund(5)),
    ]);
    expect(outcomes.map(({ status }) => status).sort()).toEqual(["AUTHORIZED", "IN_PROGRESS", "IN_PROGRESS"]);
    expect(await gateway.complete(callId, { principal: { ...ann, user: "u-2" }, result: 1 })).toMatchObject({
      errorCode: "PERMISSION_DENIED",
    });
    expect(await gateway.complete(callId, { principal: ann, error: new Error("declined") })).toMatchObject({
      errorCode: "TOOL_FAILED",
    });
    expect(await gateway.complete(callId, { principal: ann, result: "second thoughts" })).toMatchObject({
      errorCode: "TOOL_FAILED",
    });
  });

  test("the status of a plain call comes from the log, for its own principal only", async () => {
    const gateway = await openGateway(shopPolicy({ risk_level: "low" }), ledger());
    const outcome = await gateway.call(refund(1));
    expect(await gateway.status(outcome.callId, { principal: ann })).toEqual(outcome);
    expect(await gateway.status(outcome.callId, { principal: { ...ann, user: "u-2" } })).toMatchObject({
      errorCode: "PERMISSION_DENIED",
    });
  });
});

describe("defineTool", () => {
  const contract = { risk_level: "low", allowed_roles: ["worker"] } as const;

  test("takes a zod schema, refinements included, and fills in nothing", async () => {
    const add = defineTool({
      ...contract,
      parameters: z.object({ a: z.int().refine((a) => a !== 13, "not 13"), b: z.number().default(1) }),
      handler: (args) => {
        expectTypeOf(args).toEqualTypeOf<{ a: number; b?: number | undefined }>();
        return args;
      },
    });
    const gateway = await openGateway(policyFor({}), { tools: { add } });
    const call = (args: object): Promise<any> => gateway.call({ principal: bot, tool: "add", arguments: args });
    expect((await call({ a: 2 })).result).toEqual({ a: 2 });
    expect((await call({ a: "$500", c: 1 })).issues.map((issue: any) => issue.path).sort()).toEqual(["a", "c"]);
    expect((await call({ a: 13 })).message).toContain("not 13");
  });

  test("takes JSON Schema, and the policy overrides its contract", async () => {
    const parameters = { type: "object", properties: { text: { type: "string" } }, required: ["text"] } as const;
    const shout = defineTool({ name: "shout", ...contract, parameters, handler: ({ text }) => text.toUpperCase() });
    const request = { principal: bot, tool: "shout", arguments: { text: "a" } };
    expect(await (await openGateway(policyFor({}), { tools: [shout] })).call(request)).toMatchObject({ result: "A" });
    const stricter = await openGateway(policyFor({ shout: { risk_level: "high" } }), { tools: [shout] });
    expect(await stricter.call(request)).toMatchObject({ status: "PENDING_APPROVAL" });
  });
});

test("explain runs and records nothing", async () => {
  const { runs, tools } = ledger();
  const gateway = await openGateway(shopPolicy({}, { breaker: { failures: 1 } }), { tools });
  const before = await gateway.audit.checkpoint();
  expect(await gateway.explain(refund("5"))).toMatchObject({ decision: "deny", errorCode: "INVALID_PARAMETERS" });
  expect(await gateway.explain(refund(5))).toMatchObject({ decision: "ask", rules: ["high-risk"] });
  expect(await gateway.explain(refund(5, { tool: "preview" }))).toMatchObject({ decision: "allow" });
  expect([await gateway.audit.checkpoint(), runs]).toEqual([before, []]);
});

test("instructions say what is open, what asks and what the limits are, and name nothing else", async () => {
  const gateway = await openGateway(shopPolicy({ guards: [{ arg: "cents", type: "range", max: 900 }] }));
  const text = gateway.instructions(ann);
  expect(text).toContain("without approval: preview.");
  expect(text).toContain("always need a person's approval: refund.");
  expect(text).toContain("In refund: cents must be a number that is at most 900.");
  expect(text).not.toContain("export");
  expect(gateway.instructions({ agent: "nobody" })).not.toMatch(/refund|preview/);
});

describe("a misspelt field is refused, not dropped", () => {
  test.each([
    [{ idempotency_key: "k" }, 'Did you mean "idempotencyKey"?'],
    [{ sessionId: "s" }, 'no field "sessionId"'],
    [{ context: { session_id: "s" } }, 'Did you mean "sessionId"?'],
    [{ principal: { ...ann, role: ["other"] } }, 'Did you mean "roles"?'],
    [{ wait: "2s" }, "milliseconds"],
  ])("in a call: %j", async (slip, said) => {
    const { runs, tools } = ledger();
    const gateway = await openGateway(shopPolicy({ risk_level: "low" }), { tools });
    expect(await gateway.call(refund(5, slip))).toMatchObject({ message: expect.stringContaining(said) });
    expect(runs).toEqual([]);
  });

  test("in a decision, a grant, a list or the end of a session", async () => {
    const gateway = await openGateway(shopPolicy(), { tools: ledger().tools });
    const { callId } = await gateway.call(refund(5));
    const { approvals, grants, sessions } = gateway as any;
    const by = "approver-1";
    for (const slip of [
      () => approvals.approve(callId, { by, args: { cents: 1 } }),
      () => approvals.approve(callId, { by, digest: "stale" }),
      () => approvals.approve(callId, { by, allowMore: { count: 1, ttl: "1m", if: "false" } }),
      () => approvals.reject(callId, { by, reason: "no" }),
      () => approvals.batch({ by, decision: "approve", calls: [callId], seen: "stale" }),
      () => approvals.confirm(callId, { principal: ann, accept: true, digest: "stale" }),
      () => approvals.list({ as: "globex-1" }),
      () => approvals.get(callId, { as: "globex-1" }),
      () => grants.create({ principal: ann, session: "s", tools: ["export"], ttl: "1m", maxCalls: 1 }),
      () => sessions.end({ principal: ann, session: "s" }),
    ]) {
      await expect(slip()).rejects.toMatchObject({
        code: "INVALID_REQUEST",
        message: expect.stringContaining("has no field"),
      });
    }
    expect(await approvals.get(callId)).toMatchObject({ state: "pending" });
  });
});

test.each([
  [{ message: "no such row", headers: { key: "k" } }, "no such row"],
  [{ code: "PGRST116" }, "PGRST116"],
  [{}, "an error with no message"],
  ["plain text", "plain text"],
])("a tool that throws %j is quoted in words", async (thrown, said) => {
  const gateway = await openGateway(policyFor({ find: {} }), { tools: { find: () => Promise.reject(thrown) } });
  expect(await gateway.call({ principal: bot, tool: "find" })).toMatchObject({ message: `find failed: ${said}` });
});

test("createGateway and instructions say what they take when given something else", async () => {
  for (const options of [undefined, "sallyport.yaml", {}])
    await expect(createGateway(options as any)).rejects.toThrow('{ policy: "sallyport.yaml" }');
  const gateway = await openGateway(policyFor({}));
  expect(() => gateway.instructions("bot" as any)).toThrow("principal.agent must be a string");
});
