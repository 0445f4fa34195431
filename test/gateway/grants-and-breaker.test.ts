import { describe, expect, test } from "vitest";
import { openGateway } from "../support/gateway.js";
import { ann, frozenClock, ledger, MINUTE, refund, shopPolicy } from "../support/shop.js";
import { newSqliteStore } from "../support/stores.js";

const codeOf = (outcome: any) => outcome.errorCode ?? outcome.status;

describe("grants", () => {
  const grant = { principal: ann, sessionId: "s", tools: ["export"], ttl: "5m", maxCalls: 2 };

  async function setUp(exported: object = {}) {
    const policy: any = shopPolicy();
    Object.assign(policy.tools.export, exported);
    const gateway = await openGateway(policy, ledger());
    const tryExport = async (rest: object = {}) =>
      codeOf(await gateway.call({ principal: ann, tool: "export", context: { sessionId: "s" }, ...rest }));
    return { gateway, tryExport };
  }

  test("are bounded by session, principal and number of calls, and recorded", async () => {
    const { gateway, tryExport } = await setUp();
    const listed = async () => (await gateway.listTools(ann, { sessionId: "s" })).some(({ name }) => name === "export");
    expect([await tryExport(), await listed()]).toEqual(["PERMISSION_DENIED", false]);
    const value = await gateway.withGrant(grant, async () => {
      expect(await listed()).toBe(true);
      expect(await tryExport({ context: { sessionId: "other" } })).toBe("PERMISSION_DENIED");
      expect(await tryExport({ principal: { ...ann, user: "u-2" } })).toBe("PERMISSION_DENIED");
      expect(await tryExport({ arguments: { wrong: 1 } })).toBe("INVALID_PARAMETERS");
      return (await Promise.all([tryExport(), tryExport(), tryExport()])).sort();
    });
    expect(value).toEqual(["PERMISSION_DENIED", "SUCCESS", "SUCCESS"]);
    expect(await gateway.audit.search({ type: "grant.created" })).toMatchObject([
      { payload: { tools: ["export"], maxCalls: 2 } },
    ]);
    expect(await gateway.audit.search({ type: "grant.ended" })).toMatchObject([
      { payload: { reason: "task_ended", callsLeft: 0 } },
    ]);
  });

  test("are taken back on return, throw and expiry", async () => {
    const clock = frozenClock();
    const { gateway, tryExport } = await setUp();
    let release = () => {};
    const { leftRunning } = await gateway.withGrant(grant, () => ({
      leftRunning: new Promise<void>((resolve) => {
        release = resolve;
      }).then(() => tryExport()),
    }));
    release();
    expect(await leftRunning).toBe("PERMISSION_DENIED");
    await expect(gateway.withGrant(grant, () => Promise.reject(new Error("mine")))).rejects.toThrow("mine");
    expect(await gateway.grants.list()).toEqual([]);
    await gateway.withGrant(grant, async () => {
      clock.advance(5 * MINUTE);
      expect(await tryExport()).toBe("PERMISSION_DENIED");
    });
  });

  test("are invisible to a concurrent task in the same session", async () => {
    const { gateway, tryExport } = await setUp();
    let [entered, leave] = [() => {}, () => {}];
    const inside = new Promise<void>((resolve) => {
      entered = resolve;
    });
    const granted = gateway.withGrant(grant, async () => {
      await new Promise<void>((resolve) => {
        leave = resolve;
        entered();
      });
      return tryExport();
    });
    await inside;
    expect(await tryExport()).toBe("PERMISSION_DENIED");
    leave();
    expect(await granted).toBe("SUCCESS");
  });

  test("reach no further than the roles' grantable list, and only an admin makes one", async () => {
    const { gateway } = await setUp();
    for (const [change, code] of [
      [{ tools: ["refund"] }, "NOT_ALLOWED"],
      [{ principal: { ...ann, roles: ["other"] } }, "NOT_ALLOWED"],
      [{ by: "approver-1" }, "NOT_ALLOWED"],
      [{ by: "globex-1" }, "NOT_FOUND"],
      [{ ttl: undefined }, "INVALID_REQUEST"],
      [{ maxCalls: 0 }, "INVALID_REQUEST"],
    ] as const) {
      await expect(gateway.grants.create({ ...grant, ...change } as any)).rejects.toMatchObject({ code });
    }
  });

  test("a held call keeps its grant's last call, but not past the grant's end", async () => {
    const { gateway, tryExport } = await setUp({ risk_level: "high" });
    for (const [isRevoked, result] of [
      [false, "SUCCESS"],
      [true, "PERMISSION_DENIED"],
    ] as const) {
      const { id } = await gateway.grants.create({ ...grant, maxCalls: 1 });
      expect([await tryExport(), await tryExport()]).toEqual(["PENDING_APPROVAL", "PENDING_APPROVAL"]);
      await gateway.approvals.approve((await gateway.approvals.list())[0]!.callId, { by: "approver-1" });
      if (isRevoked) await gateway.grants.revoke(id);
      expect(await tryExport()).toBe(result);
    }
  });
});

describe("the breaker", () => {
  const policy = shopPolicy(
    { risk_level: "low", guards: [{ arg: "cents", type: "range", max: 9 }] },
    { breaker: { failures: 3, suspend_for: "5m" } },
  );

  test("trips on failures in a row, for one principal and tool, and survives a restart", async () => {
    const clock = frozenClock();
    const store = await newSqliteStore();
    const first = await store.open(policy, ledger());
    for (const cents of ["x", 99, 1, "x", 99]) await first.call(refund(cents));
    expect(await first.suspensions.list()).toEqual([]);
    expect(codeOf(await first.call(refund(99)))).toBe("GUARD_VIOLATION");
    expect(first.logs).toContainEqual(expect.objectContaining({ level: "warn", code: "GUARD_VIOLATION" }));
    await first.close();

    const gateway = await store.open(policy, ledger());
    expect(codeOf(await gateway.call(refund(1, { principal: { ...ann, roles: ["support"] } })))).toBe("TOOL_SUSPENDED");
    expect((await gateway.listTools(ann)).map(({ name }) => name)).toEqual(["preview"]);
    expect(codeOf(await gateway.call(refund(1, { principal: { ...ann, user: "u-2" } })))).toBe("SUCCESS");
    expect(await gateway.suspensions.list()).toMatchObject([{ principal: ann, tool: "refund", failures: 3 }]);
    expect(await gateway.suspensions.list({ for: "globex-1" })).toEqual([]);

    clock.advance(5 * MINUTE);
    expect([codeOf(await gateway.call(refund(99))), codeOf(await gateway.call(refund(1)))]).toEqual([
      "GUARD_VIOLATION",
      "SUCCESS",
    ]);
    for (const type of ["tool.suspended", "tool.restored"])
      expect(await gateway.audit.search({ type })).toHaveLength(1);
  });
});

describe("owner, range and guards of one's own", () => {
  const owners: Record<string, string> = { mine: "u-1", theirs: "u-2" };
  const guards = [
    { arg: "cents", type: "range", min: 1, max: "facts.order.paid" },
    { arg: "order", type: "owner", lookup: "owner", is: "principal.user" },
  ];

  async function setUp(lookups: object = {}, rest: object = {}) {
    const asked: string[] = [];
    const order = ({ args }: any) => asked.push(args.order) && { paid: 4321 };
    const policy = shopPolicy({ risk_level: "low", guards, facts: { order: { lookup: "order" } } }, rest);
    const gateway = await openGateway(policy, {
      ...ledger(),
      lookups: { owner: ({ value }) => owners[value], order, ...lookups },
    });
    return {
      asked,
      call: (args: object, principal: object = ann): Promise<any> =>
        gateway.call({ principal: principal as any, tool: "refund", arguments: args }),
    };
  }

  test("another's order reads like one that does not exist, and its facts are never fetched", async () => {
    const { call, asked } = await setUp();
    const [theirs, absent] = [
      await call({ order: "theirs", cents: 9999 }),
      await call({ order: "absent", cents: 9999 }),
    ];
    expect(theirs).toMatchObject({ errorCode: "TENANT_VIOLATION", retryable: false, message: absent.message });
    expect(codeOf(await call({ order: "absent", cents: 1 }, { agent: "bot" }))).toBe("TENANT_VIOLATION");
    expect(asked).toEqual([]);
    expect((await call({ order: "mine", cents: 4322 })).message).toMatch(
      /cents is 4322, above the maximum of 4321.*\n.*Do not retry/,
    );
    expect(codeOf(await call({ order: "mine", cents: 4321 }))).toBe("SUCCESS");
  });

  test.each([
    ["throws", { owner: () => Promise.reject(new Error("secret detail")) }, "LOOKUP_FAILED"],
    ["hangs", { owner: () => new Promise(() => {}) }, "LOOKUP_FAILED"],
    ["has no bound to give", { order: () => undefined }, "POLICY_ERROR"],
    ["gives a bound that is text", { order: () => ({ paid: "9999" }) }, "POLICY_ERROR"],
  ])("a lookup that %s lets nothing through", async (_name, lookups, code) => {
    const { call } = await setUp(lookups, { lookups: { owner: { timeout: "30ms" } } });
    const outcome = await call({ order: "mine", cents: 1 });
    expect(codeOf(outcome)).toBe(code);
    expect(outcome.message).not.toContain("secret detail");
  });

  test("a guard given in code passes only by saying true", async () => {
    const multiple = ({ value, options }: any) =>
      value === 0 ? (undefined as any) : value % options.of === 0 || `is not a multiple of ${options.of}`;
    const policy = shopPolicy({ risk_level: "low", guards: [{ arg: "cents", type: "multiple", of: 5 }] });
    const gateway = await openGateway(policy, { ...ledger(), guards: { multiple } });
    expect(codeOf(await gateway.call(refund(10)))).toBe("SUCCESS");
    expect(await gateway.call(refund(11))).toMatchObject({
      errorCode: "GUARD_VIOLATION",
      message: expect.stringContaining("cents is not a multiple of 5"),
    });
    expect(codeOf(await gateway.call(refund(0)))).toBe("POLICY_ERROR");
  });
});
