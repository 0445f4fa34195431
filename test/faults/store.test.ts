import { spawnSync } from "node:child_process";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { DatabaseSync } from "@photostructure/sqlite";
import pg from "pg";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { lacks, scratchFolder } from "../support/environment.js";
import { openGateway } from "../support/gateway.js";
import { ann, frozenClock, ledger, MINUTE, refund, shopPolicy } from "../support/shop.js";
import { newSqliteStore, onBothStores, type TestStore } from "../support/stores.js";
import { isFull } from "./size.js";

const isPostgres = (store: TestStore) => store.location.startsWith("postgres");

/** Calls that are then held against the tool's own ledger, once the fault is over. */
async function underFault(store: TestStore) {
  const { runs, tools } = ledger();
  const gateway = await store.open(shopPolicy({ risk_level: "low", timeout: "2s" }), { tools });
  const outcomes: any[] = [];
  const call = async () =>
    outcomes[outcomes.push(await gateway.call({ ...refund(1), arguments: { cents: 1, memo: "x".repeat(2000) } })) - 1];

  async function expectRecovery() {
    await vi.waitFor(async () => expect(await call()).toMatchObject({ status: "SUCCESS" }), 20_000);
    const ran = new Set(runs.map(({ callId }) => callId));
    expect(ran.size).toBe(runs.length);
    for (const { callId, status, errorCode } of outcomes) {
      expect(errorCode ?? status).toMatch(ran.has(callId) ? /^(SUCCESS|OUTCOME_UNKNOWN)$/ : /^AUDIT_UNAVAILABLE$/);
      if (!ran.has(callId)) continue;
      const recorded = async () =>
        expect((await gateway.audit.trace(callId)).at(-1)).toMatchObject({ status: "SUCCESS" });
      await (status === "SUCCESS" ? recorded() : vi.waitFor(recorded, 20_000));
    }
    expect((await gateway.audit.verify()).problems).toEqual([]);
  }
  return { call, outcomes, expectRecovery };
}

/** Returns the way to lift the cap. SQLite meets a real limit on file size; PostgreSQL a trigger that raises disk_full. */
async function capSize(store: TestStore): Promise<() => unknown> {
  if (isPostgres(store)) {
    await store.sql(`CREATE FUNCTION cap() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      IF pg_total_relation_size('log_entries') > 200000 THEN RAISE disk_full; END IF; RETURN NULL; END $$`);
    await store.sql("CREATE TRIGGER cap AFTER INSERT ON log_entries EXECUTE FUNCTION cap()");
    return () => store.sql("DROP TRIGGER cap ON log_entries");
  }
  const limit = (bytes: string) => spawnSync("prlimit", ["--pid", String(process.pid), `--fsize=${bytes}:`]);
  onTestFinished(() => void limit("unlimited"));
  limit("600000");
  return () => limit("unlimited");
}

async function holdLock(store: TestStore): Promise<() => unknown> {
  if (!isPostgres(store)) {
    const database = new DatabaseSync(store.location);
    database.exec("BEGIN IMMEDIATE");
    return () => database.close();
  }
  const client = new pg.Client(store.location);
  await client.connect();
  await client.query("BEGIN; SELECT * FROM log_head FOR UPDATE");
  return () => client.end();
}

onBothStores("a store in trouble", (newStore, kind) => {
  describe.skipIf(lacks("prlimit", spawnSync("prlimit", ["--version"]).status === 0))("with its size capped", () => {
    test("refuses calls once it is full, and takes them again when there is room", async () => {
      const store = await newStore();
      const { call, expectRecovery } = await underFault(store);
      const lift = await capSize(store);
      let refusals = 0;
      for (let count = 0; count < 2000 && refusals < 5; count++)
        if ((await call()).errorCode === "AUDIT_UNAVAILABLE") refusals++;
      expect(refusals).toBe(5);
      await lift();
      await expectRecovery();
    });
  });

  test("waits out a short lock, refuses calls through a long one, and recovers", async () => {
    const store = await newStore();
    const { call, expectRecovery } = await underFault(store);
    const [outcome] = await holdLock(store).then((release) => Promise.all([call(), sleep(200).then(release)]));
    expect(outcome).toMatchObject({ status: "SUCCESS" });

    const release = await holdLock(store);
    const refused = await Promise.all(Array.from({ length: 600 }, call));
    expect(new Set(refused.map(({ errorCode }) => errorCode))).toEqual(new Set(["AUDIT_UNAVAILABLE"]));
    await release();
    await expectRecovery();
  });

  if (kind === "postgres")
    test("survives its connections being dropped under load", async () => {
      const store = await newStore();
      const { call, outcomes, expectRecovery } = await underFault(store);
      let isDropping = true;
      const lanes = Array.from({ length: 8 }, async () => {
        while (isDropping) await Promise.all([call(), sleep(5)]);
      });
      const hasFailed = () => outcomes.some(({ status }) => status === "ERROR");
      for (let drops = 0; drops < (isFull ? 200 : 15) || (drops < 500 && !hasFailed()); drops++) {
        await store.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'sallyport'");
        await sleep(25);
      }
      isDropping = false;
      await Promise.all(lanes);
      expect(hasFailed()).toBe(true);
      await expectRecovery();
    });

  test("a jump of the process's clock expires nothing on PostgreSQL, and on SQLite lets nothing run late", async () => {
    const clock = frozenClock(new Date().toISOString());
    const store = await newStore();
    const { runs, tools } = ledger();
    const gateway = await store.open(shopPolicy(), { tools });
    const { callId } = await gateway.call(refund(1));
    await gateway.approvals.approve(callId, { by: "approver-1" });
    const expected = isPostgres(store) ? { status: "SUCCESS" } : { errorCode: "APPROVAL_TIMEOUT" };
    for (const jump of [600 * MINUTE, -1200 * MINUTE]) {
      clock.advance(jump);
      expect(await gateway.resume(callId, { principal: ann })).toMatchObject(expected);
    }
    expect(runs).toHaveLength(Number(isPostgres(store)));
    expect(await gateway.call(refund(1, { tool: "preview" }))).toMatchObject({ status: "SUCCESS" });
    expect((await gateway.audit.verify()).problems).toEqual([]);
  });
});

test("a clock that jumps back frees no budget", async () => {
  const clock = frozenClock();
  const rules = [{ id: "once", tools: "refund", over: { count: 1, window: "1h" }, effect: "deny" }];
  const gateway = await (await newSqliteStore()).open(shopPolicy({ risk_level: "low" }, { rules }), ledger());
  await gateway.call(refund(1));
  clock.advance(-600 * MINUTE);
  expect(await gateway.call(refund(1))).toMatchObject({ errorCode: "RULE_DENIED" });
});

test("a call that has run is not said to be unrun when the store cannot be asked", async () => {
  const store = await newSqliteStore();
  const gateway = await store.open(shopPolicy({ risk_level: "low" }), ledger());
  const { callId } = await gateway.call(refund(1, { idempotencyKey: "once" }));
  await store.sql("ALTER TABLE log_head RENAME TO away");
  for (const ask of [gateway.resume, gateway.status]) {
    const message = expect.stringContaining("do not make a new one");
    expect(await ask(callId, { principal: ann })).toMatchObject({ callId, errorCode: "AUDIT_UNAVAILABLE", message });
  }
  await store.sql("ALTER TABLE away RENAME TO log_head");
  expect(await gateway.resume(callId, { principal: ann })).toMatchObject({ status: "SUCCESS" });
});

test("once the gateway is closed, the SQLite file alone holds every record", async () => {
  const store = await newSqliteStore();
  const policy = shopPolicy({ risk_level: "low" }, { audit: { key: join(scratchFolder(), "audit.key") } });
  const gateway = await openGateway(policy, { ...ledger(), store: store.location });
  const { callId } = await gateway.call(refund(1));
  await gateway.close();
  const copy = join(scratchFolder(), "copy.db");
  copyFileSync(store.location, copy);
  const restored = await openGateway(policy, { ...ledger(), store: copy });
  expect(await restored.audit.trace(callId)).toMatchObject([{ type: "call.started" }, { type: "call.finished" }]);
  expect((await restored.audit.verify()).problems).toEqual([]);
});
