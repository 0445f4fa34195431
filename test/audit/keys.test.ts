import { chmodSync, existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sallyport } from "../support/cli.js";
import { scratchFolder } from "../support/environment.js";
import { openGateway } from "../support/gateway.js";
import { ann, ledger, refund, shopPolicy } from "../support/shop.js";
import { newSqliteStore, onBothStores, type TestStore } from "../support/stores.js";
import { backUp, keyOf, openShop, preview, rehash, sha256, stolenKey, tellStory } from "./support.js";

function project(store: TestStore, audit: object = {}) {
  const anchors = { vault: { type: "directory", path: scratchFolder() } };
  const cwd = scratchFolder({
    "sallyport.yaml": JSON.stringify(shopPolicy({}, { store: store.location, audit: { anchors, ...audit } })),
  });
  const { runs, tools } = ledger();
  return {
    cwd,
    runs,
    run: (...args: string[]) => sallyport(["audit", ...args], { cwd }),
    open: () => openGateway(join(cwd, "sallyport.yaml"), { tools }),
  };
}

test("a rotation from another process stops no gateway, and everything from before still verifies", async () => {
  const store = await newSqliteStore();
  const { run, open, runs } = project(store);
  const gateway = await open();
  const keyFile = `${store.location}.key`;
  chmodSync(keyFile, 0o640);
  const { callId } = await gateway.call(refund(500));
  await gateway.approvals.approve(callId, { by: "approver-1" });
  const [first, checkpoint, stolen] = [
    await gateway.audit.key(),
    await gateway.audit.checkpoint(),
    readFileSync(keyFile, "utf8"),
  ];

  let isRotating = true;
  const rotating = run("rotate-key", "--json").finally(() => {
    isRotating = false;
  });
  while (isRotating) expect((await gateway.call(preview(1))).status).toBe("SUCCESS");
  const rotated = (await rotating).json();
  expect((await gateway.resume(callId, { principal: ann })).status).toBe("SUCCESS");
  expect(runs.at(-1)).toMatchObject({ tool: "refund" });

  expect(rotated).toMatchObject({ previous: first, key: await gateway.audit.key() });
  expect(stolenKey(readFileSync(keyFile, "utf8")).public).toBe(rotated.key);
  expect([readFileSync(keyFile, "utf8").includes(stolen), statSync(keyFile).mode & 0o777]).toEqual([false, 0o640]);
  expect(await gateway.audit.verify({ key: rotated.key, checkpoint, anchors: false })).toMatchObject({
    ok: true,
    warnings: [],
  });
  expect(await gateway.audit.verify({ key: first, checkpoint, anchors: false })).toMatchObject({
    ok: true,
    warnings: [expect.stringContaining("retired")],
  });
  expect((await run("key", "--all", "--json")).json().map(({ key }: any) => key)).toEqual([first, rotated.key]);
  await expect(gateway.audit.rotateKey({ by: "globex-1" })).rejects.toMatchObject({ code: "NOT_ALLOWED" });
});

onBothStores("keys", (newStore) => {
  test("replicas that are given their key rotate in two steps, and the retired key then signs nothing", async () => {
    const store = await newStore();
    const old = keyOf("test/log");
    const open = (key: string) => openShop(store, { audit: { key } });
    const laggard = await open(old.private);
    await expect(laggard.audit.rotateKey()).rejects.toThrow("Every gateway needs the new key first");

    const next = stolenKey((await project(store, { key: old.private }).run("new-key")).stdout);
    const both = `${old.private} ${next.private}`;
    const [one, other] = [await open(both), await open(both)];
    for (const gateway of [one, other, laggard]) expect((await gateway.call(preview(1))).status).toBe("SUCCESS");
    expect(await one.audit.rotateKey()).toEqual({ previous: old.public, key: next.public });
    for (const gateway of [other, await open(next.private)])
      expect((await gateway.call(preview(1))).status).toBe("SUCCESS");
    expect(await laggard.call(preview(1))).toMatchObject({ errorCode: "AUDIT_UNAVAILABLE" });
    expect(laggard.logs.at(-1).cause).toContain(`rotated to ${next.public}`);
    await expect(one.audit.rotateKey()).rejects.toThrow("needs the new key first");

    await rehash(store, old);
    expect(await (await open(both)).call(preview(1))).toMatchObject({ errorCode: "AUDIT_UNAVAILABLE" });
    expect((await one.audit.verify({ key: old.public })).ok).toBe(false);
  });

  test("after a restored backup, recovery keeps the old log and nothing that was open runs again", async () => {
    const store = await newStore();
    const { cwd, run, open, runs } = project(store);
    const before = await open();
    const keyed = refund(500, { idempotencyKey: "order-1" });
    const [approved, pending] = [await before.call(keyed), await before.call(refund(600))];
    await before.approvals.approve(approved.callId, { by: "approver-1" });
    await before.grants.create({ principal: ann, tools: ["export"], ttl: "1h", maxCalls: 1 });
    const [oldKey, restore] = [await before.audit.key(), await backUp(store)];
    expect((await before.call(keyed)).status).toBe("SUCCESS");
    await before.close();
    await restore();
    expect(await run("verify")).toMatchObject({ code: 1, stdout: expect.stringContaining("is missing: the anchor") });

    expect(await run("recover", "old.bundle")).toMatchObject({ code: 1, stderr: expect.stringContaining("Add --yes") });
    const recovered = (await run("recover", "old.bundle", "--yes", "--note", "INC-7", "--json")).json();
    const evidence = sha256(readFileSync(join(cwd, "old.bundle"))).toString("hex");
    expect(recovered).toMatchObject({ closed: 2, entries: 7, evidence });
    expect((await run("verify", "old.bundle", "--key", oldKey)).code).toBe(0);

    const after = await open();
    expect(await after.call(keyed)).toMatchObject({ errorCode: "OUTCOME_UNKNOWN", callId: approved.callId });
    expect(await after.resume(pending.callId, { principal: ann })).toMatchObject({ errorCode: "OUTCOME_UNKNOWN" });
    expect([runs.length, await after.grants.list(), (await after.reviews.list()).length]).toEqual([1, [], 2]);
    expect((await after.call(preview(1))).status).toBe("SUCCESS");
    expect(await after.audit.search({ type: "log.recovered" })).toMatchObject([
      { seq: 1, evidence, payload: { note: "INC-7" } },
    ]);
    expect(await after.audit.verify({ key: recovered.key })).toMatchObject({
      problems: [],
      warnings: expect.arrayContaining([expect.stringContaining("in place of one that was set aside")]),
    });
    expect((await after.audit.verify({ key: oldKey })).ok).toBe(false);
  });

  test("recovery gets past a wrecked store, and takes a supplied key only if it is new", async () => {
    const store = await newStore();
    const old = keyOf("test/log");
    const { cwd } = project(store, { key: `\${TEST_LOG_KEY}` });
    const run = (key: string, file: string) =>
      sallyport(["audit", "recover", file, "--yes"], { cwd, env: { TEST_LOG_KEY: key } });
    const gateway = await openShop(store, { audit: { key: old.private } });
    await tellStory(gateway);
    await gateway.close();
    await store.sql("DELETE FROM log_head");
    await store.sql("UPDATE log_entries SET entry = 'not json', user_id = 'forged' WHERE seq = 1");
    await store.sql("UPDATE working_rows SET value = '{' WHERE kind = 'call'");

    expect(await run(old.private, "old.bundle")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("a key of its own"),
    });
    const next = keyOf("test/log-2");
    expect(await run(next.private, "sallyport.yaml")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("exists already"),
    });
    expect([existsSync(join(cwd, "old.bundle")), (await run(next.private, "old.bundle")).code]).toEqual([false, 0]);
    expect(JSON.parse(readFileSync(join(cwd, "old.bundle"), "utf8").split("\n")[2]!)).toMatchObject({
      entry: "not json",
      row: { user: "forged" },
    });

    const after = await openShop(store, { audit: { key: next.private } });
    await tellStory(after);
    expect([after.runs.length, (await after.audit.verify({ key: next.public })).problems]).toEqual([2, []]);
  });
});
