import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";
import { expect, test } from "vitest";
import { keyOf } from "../audit/support.js";
import { repository, scratchFolder } from "../support/environment.js";
import { openGateway } from "../support/gateway.js";
import { ann, frozenClock, ledger, refund, shopPolicy } from "../support/shop.js";

/** A dump of each schema version's store. These files never change: a new version adds one. */
const DUMPS = join(repository, "test/store/stored");

test.each(readdirSync(DUMPS))("the store in %s verifies, and its calls, budget and grant carry on", async (dump) => {
  frozenClock();
  const store = join(scratchFolder(), "store.db");
  const database = new DatabaseSync(store);
  database.exec(readFileSync(join(DUMPS, dump), "utf8"));
  database.close();
  const key = keyOf("test/stored", Buffer.alloc(32, 1));
  const rules = [
    { id: "budget", tools: ["refund"], over: { sum: "args.cents", max: 1000, window: "24h" }, effect: "deny" },
  ];
  const { runs, tools } = ledger();
  const gateway = await openGateway(shopPolicy({}, { rules, audit: { key: key.private } }), { tools, store });

  const [pending] = await gateway.approvals.list();
  await gateway.approvals.approve(pending!.callId, { by: "finance-1", seen: pending!.digest });
  for (const request of [refund(300, { idempotencyKey: "done" }), refund(200), refund(100)]) {
    expect(await gateway.call(request)).toMatchObject({ status: "SUCCESS" });
  }
  expect(runs.map(({ args }) => args.cents)).toEqual([200, 100]);
  expect(await gateway.call(refund(401))).toMatchObject({ errorCode: "RULE_DENIED" });
  expect(await gateway.call({ principal: ann, tool: "export", arguments: {} })).toMatchObject({ status: "SUCCESS" });
  expect(await gateway.audit.verify({ key: key.public })).toMatchObject({ ok: true, problems: [] });
});
