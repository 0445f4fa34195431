import { join } from "node:path";
import pg from "pg";
import type { Gateway } from "sallyport";
import { postgresBin, startPostgres } from "../../test/support/postgres.js";
import { interleave, latencies, median, type Row, type Setting, throughput } from "../harness.js";
import { startRelay } from "../relay.js";
import { callOnce, openWorkload } from "../workload.js";

const ROUND_TRIP_MS = 10;

/** Calls on a PostgreSQL that is a network away, in round trips. Each replica makes one call at a time. */
export async function distant({ scale, newFolder }: Setting): Promise<Row[]> {
  if (!postgresBin) throw new Error("PostgreSQL is not installed.");
  const cluster = await startPostgres();
  const relay = await startRelay(cluster.port, ROUND_TRIP_MS);
  try {
    const store = (await cluster.newDatabase()).replace(`:${cluster.port}/`, `:${relay.port}/`);
    const key = join(newFolder(), "audit.key");
    const replicas: Gateway[] = [];
    while (replicas.length < 3) replicas.push(await openWorkload(newFolder(), { store, key }));
    // Too few calls are timed to warm the code up.
    await throughput(3000 * scale, (index) => callOnce(replicas[0] as Gateway, index));
    const client = new pg.Client(store);
    await client.connect();
    const count = Math.ceil(20 * scale);
    const calls = (replica: Gateway): Promise<number[]> => latencies(count, (index) => callOnce(replica, index));
    const times = await interleave({
      roundTrip: () => latencies(count, () => client.query("SELECT 1")),
      one: () => calls(replicas[0] as Gateway),
      three: async () => (await Promise.all(replicas.map(calls))).flat(),
    });
    await Promise.all([client.end(), ...replicas.map((replica) => replica.close())]);
    const baseline = { name: "one round trip", value: median(times.roundTrip.flat()) };
    return [
      {
        measure: `Library call on PostgreSQL ${ROUND_TRIP_MS} ms away, p50`,
        unit: "ms",
        value: median(times.one.flat()),
        baseline,
        target: { atMost: 4.5 },
      },
      {
        measure: "The same, three replicas calling at once",
        unit: "ms",
        value: median(times.three.flat()),
        baseline,
        target: { atMost: 12 },
      },
    ];
  } finally {
    relay.close();
    await cluster.destroy();
  }
}
