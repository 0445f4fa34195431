import { join } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";
import { postgresBin, startPostgres } from "../../test/support/postgres.js";
import {
  check,
  IN_FLIGHT,
  interleave,
  latencies,
  median,
  percentile,
  type Row,
  rawSyncs,
  type Setting,
  throughput,
} from "../harness.js";
import { buildRelease1 } from "../release-1.js";
import { callOnce, openWorkload, refundOf, requestOf } from "../workload.js";

export async function latency({ scale, newFolder }: Setting): Promise<Row[]> {
  const folder = newFolder();
  const [gateway, raw] = [await openWorkload(folder), rawSyncs(folder)];
  const released = await openWorkload(newFolder(), { create: (await buildRelease1(newFolder())).createGateway });
  const count = 700 * scale;
  const times = await interleave({
    ours: () => latencies(count, (index) => callOnce(gateway, index)),
    released: () => latencies(count, (index) => callOnce(released, index)),
    raw: () => latencies(count, raw.twice),
  });
  raw.close();
  await Promise.all([gateway.close(), released.close()]);
  const value = median(times.ours.flat());
  return [
    {
      measure: "Library call, one at a time, p50",
      unit: "ms",
      value,
      baseline: { name: "release 1", value: median(times.released.flat()) },
      target: { atMost: 0.8 },
    },
    {
      measure: "The same, against the disk alone",
      unit: "ms",
      value,
      baseline: { name: "two raw appends with fdatasync", value: median(times.raw.flat()) },
      target: { atMost: 3 },
    },
    { measure: "The same, p99", unit: "ms", value: percentile(times.ours.flat(), 0.99), target: { atMost: 5 } },
  ];
}

function bareSqlite(folder: string): { callsASecond(calls: number): Promise<number>; close(): void } {
  const database = new DatabaseSync(join(folder, "bare.db"));
  database.exec(
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE log (seq INTEGER PRIMARY KEY, row TEXT)",
  );
  const insert = database.prepare("INSERT INTO log (row) VALUES (?)");
  const row = "x".repeat(1024);
  function commit(): void {
    database.exec("BEGIN IMMEDIATE");
    for (let count = 0; count < IN_FLIGHT; count++) insert.run(row);
    database.exec("COMMIT");
  }
  return {
    callsASecond: async (calls) => ((await throughput(Math.ceil((2 * calls) / IN_FLIGHT), commit, 1)) * IN_FLIGHT) / 2,
    close: () => database.close(),
  };
}

export async function load({ scale, newFolder }: Setting): Promise<Row[]> {
  const folder = newFolder();
  const [gateway, bare] = [await openWorkload(folder), bareSqlite(folder)];
  const count = 4000 * scale;
  const rates = await interleave({
    ours: () => throughput(count, (index) => callOnce(gateway, index)),
    bare: () => bare.callsASecond(count),
  });
  bare.close();
  await gateway.close();
  const baseline = { name: "bare SQLite, two 1 KB rows a call", value: median(rates.bare) };
  return [
    {
      measure: "Library calls, 64 in flight",
      unit: "/s",
      value: median(rates.ours),
      baseline,
      target: { atLeast: 0.2 },
    },
  ];
}

export async function postgres({ scale, newFolder }: Setting): Promise<Row[]> {
  if (!postgresBin) throw new Error("PostgreSQL is not installed.");
  const cluster = await startPostgres();
  try {
    const [remote, local] = [
      await openWorkload(newFolder(), { store: await cluster.newDatabase() }),
      await openWorkload(newFolder()),
    ];
    const count = 3000 * scale;
    const rates = await interleave({
      remote: () => throughput(count, (index) => callOnce(remote, index)),
      local: () => throughput(count, (index) => callOnce(local, index)),
    });
    await Promise.all([remote.close(), local.close()]);
    const baseline = { name: "on SQLite", value: median(rates.local) };
    return [
      {
        measure: "Library calls on PostgreSQL, 64 in flight",
        unit: "/s",
        value: median(rates.remote),
        baseline,
        target: { atLeast: 0.5 },
      },
    ];
  } finally {
    await cluster.destroy();
  }
}

export async function waiting({ scale, newFolder }: Setting): Promise<Row[]> {
  const [busy, quiet] = [await openWorkload(newFolder()), await openWorkload(newFolder())];
  const held = 10_000 * scale;
  const large = (index: number): object => ({ ...refundOf(index), amount_cents: 2_000_000 });
  const waiters = Array.from({ length: held }, (_, index) =>
    busy.call({ ...requestOf(index), arguments: large(index), wait: 3_600_000 }),
  );
  while ((await busy.approvals.list()).length < held) await new Promise((resolve) => setTimeout(resolve, 500));

  const count = 3000 * scale;
  const rates = await interleave({
    busy: () => throughput(count, (index) => callOnce(busy, index)),
    quiet: () => throughput(count, (index) => callOnce(quiet, index)),
  });
  await Promise.all([busy.close(), quiet.close()]);
  for (const outcome of await Promise.all(waiters)) check(outcome.status === "PENDING_APPROVAL", outcome);
  const baseline = { name: "with none", value: median(rates.quiet) };
  const measure = `Library calls with ${held.toLocaleString("en")} callers waiting for approval`;
  return [{ measure, unit: "/s", value: median(rates.busy), baseline, target: { atLeast: 0.9 } }];
}
