import { join } from "node:path";
import type { Gateway } from "sallyport";
import { describe, expect, onTestFinished, test } from "vitest";
import { lacks, scratchFolder } from "../support/environment.js";
import { openGateway } from "../support/gateway.js";
import { postgresBin, queryPostgres, startPostgres } from "../support/postgres.js";
import { ledger, shopPolicy } from "../support/shop.js";
import { newSqliteStore } from "../support/stores.js";
import { openShop, tellStory, textOf } from "./support.js";

async function expectEveryReadToFail(gateway: Gateway, callId: string) {
  const { audit, approvals, reviews, sessions } = gateway;
  const reads = {
    trace: () => audit.trace("story"),
    search: () => audit.search(),
    checkpoint: () => audit.checkpoint(),
    key: () => audit.key(),
    verify: () => audit.verify(),
    export: () => textOf(audit.export({ format: "bundle" })),
    prove: () => audit.prove(callId),
    erase: () => audit.erase({ user: "u-1", dryRun: true }),
    approvals: () => approvals.list(),
    approval: () => approvals.get(callId),
    reviews: () => reviews.list(),
    sessions: () => sessions.list(),
  };
  for (const [name, read] of Object.entries(reads)) {
    await expect(read(), name).rejects.toMatchObject({ name: "SallyportError", code: "STORE_UNAVAILABLE" });
  }
}

test("a SQLite store that cannot be read says so", async () => {
  const store = await newSqliteStore();
  const gateway = await openShop(store);
  const callId = await tellStory(gateway);
  for (const table of ["log_head", "log_entries", "working_rows"]) await store.sql(`DROP TABLE ${table}`);
  await expectEveryReadToFail(gateway, callId);
});

describe.skipIf(lacks("PostgreSQL", postgresBin))("on PostgreSQL", () => {
  async function started() {
    const cluster = await startPostgres();
    onTestFinished(() => cluster.destroy());
    const store = await cluster.newDatabase();
    const policy = { ...shopPolicy(), audit: { key: join(scratchFolder(), "audit.key") } };
    const gateway = await openGateway(policy, { store, tools: ledger().tools });
    return { cluster, store, gateway, callId: await tellStory(gateway) };
  }

  test("reads say that the store is unavailable while the server is down, and work once it is back", async () => {
    const { cluster, gateway, callId } = await started();
    await cluster.stop();
    await expectEveryReadToFail(gateway, callId);
    await cluster.start();
    expect(await gateway.audit.verify()).toMatchObject({ ok: true });
  });

  test("an erasure whose vacuum fails is still reported as done", async () => {
    const { store, gateway } = await started();
    // The gateway keeps the connections that it has, and the vacuum needs one of its own.
    const { pathname } = new URL(store);
    await queryPostgres(
      store.replace(pathname, "/postgres"),
      `ALTER DATABASE ${pathname.slice(1)} ALLOW_CONNECTIONS false`,
    );
    const erasure = await gateway.audit.erase({ user: "u-1", vacuum: true });
    expect(erasure.payloads).toBeGreaterThan(0);
    expect(erasure.warnings).toEqual([
      expect.stringMatching(/did not rewrite its tables \(.*not currently accepting connections/),
    ]);
  });
});
