import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { openPostgres } from "../../src/store/postgres.js";
import { lacks, scratchFolder } from "../support/environment.js";
import { bot, openGateway, policyFor } from "../support/gateway.js";
import { postgresBin, queryPostgres, startPostgres } from "../support/postgres.js";

/** Counts how often a gateway's writer speaks. The relay shares its thread, so what is sent together arrives together. */
async function countingRelay(port: number) {
  const counts = { sent: 0 };
  const toServer: Socket[] = [];
  const server = createServer((near) => {
    const far = connect(port, "127.0.0.1");
    toServer.push(far);
    let isWriter = false;
    near.on("data", (bytes) => {
      isWriter ||= bytes.includes("FOR UPDATE");
      if (isWriter) counts.sent++;
    });
    near.on("error", () => far.destroy()).pipe(far);
    far.on("error", () => near.destroy()).pipe(near);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return {
    port: (server.address() as AddressInfo).port,
    /** Reads no more from the server. Returns the way to cut the connections. */
    freeze() {
      for (const far of toServer) far.unpipe().pause();
      return () => toServer.map((far) => far.destroy(new Error("cut")));
    },
    async during(work: () => Promise<unknown>) {
      counts.sent = 0;
      return { result: await work(), roundTrips: counts.sent };
    },
  };
}

describe.skipIf(lacks("PostgreSQL", postgresBin))("round trips to PostgreSQL", () => {
  let cluster: Awaited<ReturnType<typeof startPostgres>>;
  beforeAll(async () => {
    cluster = await startPostgres();
  });
  afterAll(() => cluster?.destroy());

  async function twoReplicas(sharesMark: boolean) {
    const [folder, url, relay] = [scratchFolder(), await cluster.newDatabase(), await countingRelay(cluster.port)];
    const rules = [
      { id: "daily", over: { count: 5000, window: "24h", per: "agent" }, effect: "deny" },
      { id: "busy", over: { running: 1000, per: "agent" }, effect: "deny" },
      { id: "large", when: "args.amount > 100", effect: "ask" },
    ];
    const pay = { parameters: { type: "object", properties: { amount: { type: "number" } } } };
    const open = (store: string, mark: string) =>
      openGateway(policyFor({ pay }, { rules, audit: { key: join(folder, "key"), mark: join(folder, mark) } }), {
        store,
        tools: { pay: () => "paid" },
      });
    const counted = await open(url.replace(`:${cluster.port}/`, `:${relay.port}/`), "log.mark");
    return { url, relay, counted, other: await open(url, sharesMark ? "log.mark" : "other.mark") };
  }
  const paying = (amount: unknown, idempotencyKey?: string) => ({
    principal: bot,
    tool: "pay",
    arguments: { amount },
    idempotencyKey,
  });

  test.each([false, true])("a commit takes two, whoever wrote last (one mark for both: %s)", async (sharesMark) => {
    const { relay, counted, other } = await twoReplicas(sharesMark);
    const cases = [
      [paying(1), "SUCCESS", 4],
      [paying(1, "once"), "SUCCESS", 4],
      [paying(500), "PENDING_APPROVAL", 2],
      [paying("one"), "VALIDATION_FAILED", 2],
    ] as const;
    for (const [index, [request, status, roundTrips]] of cases.entries()) {
      for (let calls = 0; calls < 3 * index; calls++) await other.call(paying(2));
      expect(await relay.during(() => counted.call(request))).toMatchObject({ result: { status }, roundTrips });
    }
    expect(await counted.audit.verify()).toMatchObject({ ok: true });
  });

  test("a replica that is far behind asks for the hashes that it lacks", async () => {
    const { relay, counted, other } = await twoReplicas(false);
    await Promise.all(Array.from({ length: 600 }, () => other.call(paying(2))));
    const { result, roundTrips } = await relay.during(() => counted.call(paying(1)));
    expect([result, roundTrips]).toMatchObject([{ status: "SUCCESS" }, 6]);
    expect(await counted.audit.verify()).toMatchObject({ ok: true });
  });

  test("plans that were made while the log was short do not read all of it later", async () => {
    const { url, counted, other } = await twoReplicas(false);
    await queryPostgres(url, "ALTER TABLE log_entries SET (autovacuum_enabled = off)");
    const inTurns = async () => {
      for (let calls = 0; calls < 20; calls++) await (calls % 2 ? counted : other).call(paying(1));
    };
    await inTurns();
    await Promise.all(Array.from({ length: 600 }, () => other.call(paying(2))));
    await inTurns();
    await Promise.all([counted.close(), other.close()]);
    const read = async () =>
      (await queryPostgres(url, "SELECT * FROM pg_stat_user_tables WHERE relname = 'log_entries'"))[0];
    await expect.poll(async () => Number((await read()).n_tup_ins), { timeout: 30_000 }).toBeGreaterThan(1280);
    expect(Number((await read()).seq_tup_read)).toBeLessThan(1280);
  });

  const NO_CHANGES = { entries: [], puts: [], deletes: [] };
  async function storeAt(url: string) {
    const store = await openPostgres(url);
    onTestFinished(() => store.close());
    return store;
  }

  test("a read that fails with the lock gives its own reason, and not that of the statement behind it", async () => {
    const url = await cluster.newDatabase();
    const store = await storeAt(url);
    await queryPostgres(url, "ALTER TABLE working_rows RENAME TO away");
    const how = { reads: [{ table: "note", key: "one" }], knownEdge: () => [0] };
    for (let tries = 0; tries < 20; tries++)
      await expect(store.commit(async () => NO_CHANGES, how)).rejects.toThrow('"working_rows" does not exist');
  });

  test.runIf(process.platform === "linux")(
    "a replica that freezes while its rows are on their way loses the lock",
    { timeout: 90_000 },
    async () => {
      const [url, relay] = [await cluster.newDatabase(), await countingRelay(cluster.port)];
      const [frozen, other] = [await storeAt(url.replace(`:${cluster.port}/`, `:${relay.port}/`)), await storeAt(url)];
      // More than the sockets' buffers hold.
      const row = { table: "note", key: "large", value: "x".repeat(2 ** 20) };
      await other.commit(async () => ({ ...NO_CHANGES, puts: [row] }));
      const cut = relay.freeze();
      const stuck = frozen.commit(async () => NO_CHANGES, { reads: Array(64).fill(row) }).catch(() => "failed");
      try {
        const sending = () => queryPostgres(url, "SELECT FROM pg_stat_activity WHERE wait_event = 'ClientWrite'");
        await expect.poll(sending, { timeout: 20_000 }).toHaveLength(1);
        // Sooner than the frozen one would give up by itself.
        await vi.waitFor(() => other.commit(async () => NO_CHANGES), 25_000);
      } finally {
        cut();
      }
      expect(await stuck).toBe("failed");
    },
  );
});
