import { execFile } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { build } from "rolldown";
import type { Gateway } from "sallyport";
import { check, interleave, latencies, median, type Row, type Setting, throughput } from "../harness.js";
import { INITIALIZE, mcpCaller, type Server, startSallyport } from "../servers.js";
import { openWorkload, TOKEN } from "../workload.js";

const WORKER = fileURLToPath(new URL("../worker.ts", import.meta.url));
const MEMORY_LIMIT = { atMost: 250 };
const run = promisify(execFile);
const count = (amount: number): string => amount.toLocaleString("en");

/** Compiled ahead, since a TypeScript loader's own thread would count towards the worker's memory. */
async function workerIn(folder: string): Promise<<Figures>(...args: string[]) => Promise<Figures>> {
  const file = join(folder, "worker.mjs");
  const paths = { sallyport: import.meta.resolve("sallyport") };
  await build({ input: WORKER, platform: "node", external: ["sallyport"], output: { file, paths } });
  return async (...args) => JSON.parse((await run(process.execPath, [file, ...args])).stdout);
}

/** Times the traces of calls spread over the whole log, other ones in each round. */
async function tracer(gateway: Gateway, entries: number): Promise<() => Promise<number[]>> {
  let round = 0;
  return async () => {
    const places = Array.from({ length: 200 }, (_, step) => Math.floor((step * entries) / 200) + 2 * round + 3);
    round++;
    const found = await Promise.all(places.map((before) => gateway.audit.search({ before, limit: 1 })));
    const ids = found.flat().flatMap(({ traceId }) => traceId ?? []);
    return latencies(ids.length, async (index) => {
      const trace = await gateway.audit.trace(ids[index] as string);
      check(trace.length === 2, trace);
    });
  };
}

export async function size({ scale, newFolder }: Setting): Promise<Row[]> {
  const inWorker = await workerIn(newFolder());
  const calls = 1_000_000 * scale;
  const sizes = { small: calls / 100, medium: calls / 10, large: calls };
  const folders = { small: newFolder(), medium: newFolder(), large: newFolder() };
  const copies = { [sizes.small]: folders.small, [sizes.medium]: folders.medium, [sizes.large]: folders.large };
  const filled = await inWorker<Record<"halfway" | "end" | "peak" | "bytes", number>>(
    "fill",
    newFolder(),
    String(calls),
    JSON.stringify(copies),
  );

  const [small, large] = [await openWorkload(folders.small), await openWorkload(folders.large)];
  const traces = await interleave({ small: await tracer(small, sizes.small), large: await tracer(large, sizes.large) });
  await Promise.all([small.close(), large.close()]);

  type Verified = Record<"seconds" | "peak", number>;
  const verified = await interleave(
    {
      medium: () => inWorker<Verified>("verify", folders.medium),
      large: () => inWorker<Verified>("verify", folders.large),
    },
    3,
  );
  const verifyRow = (figure: keyof Verified, measure: string, unit: string, atMost: number): Row => ({
    measure,
    unit,
    value: median(verified.large.map((sample) => sample[figure])),
    baseline: {
      name: `${count(sizes.medium)} entries`,
      value: median(verified.medium.map((sample) => sample[figure])),
    },
    target: { atMost },
  });
  return [
    {
      measure: `audit trace in ${count(sizes.large)} entries`,
      unit: "ms",
      value: median(traces.large.flat()),
      baseline: { name: `in ${count(sizes.small)}`, value: median(traces.small.flat()) },
      target: { atMost: 2 },
    },
    verifyRow("seconds", `audit verify, ${count(sizes.large)} entries`, "s", 11),
    verifyRow("peak", "The same, peak memory", "MB", 1.5),
    { measure: `Peak memory over ${count(calls)} calls`, unit: "MB", value: filled.peak, target: MEMORY_LIMIT },
    {
      measure: "Memory at their end",
      unit: "MB",
      value: filled.end,
      baseline: { name: "halfway", value: filled.halfway },
      target: { atMost: 1.1 },
    },
    { measure: "Stored for each call", unit: "bytes", value: filled.bytes / calls },
  ];
}

/** In turn: an MCP session whose client leaves, one that leaves with its stream open, and half a request. */
async function abandon(server: Server, index: number): Promise<void> {
  const session = index % 3 < 2 ? (await server.post("/mcp", INITIALIZE)).headers["mcp-session-id"] : undefined;
  const socket = connect(server.port, "127.0.0.1").on("error", () => {});
  const headers = `Host: 127.0.0.1:${server.port}\r\nAuthorization: Bearer ${TOKEN}\r\n`;
  await once(socket, "connect");
  if (index % 3 === 1) {
    socket.write(`GET /mcp HTTP/1.1\r\n${headers}Accept: text/event-stream\r\nMcp-Session-Id: ${session}\r\n\r\n`);
    await Promise.race([once(socket, "data"), sleep(200)]);
  } else if (index % 3 === 2) {
    await new Promise((resolve) =>
      socket.write(`POST /v1/calls HTTP/1.1\r\n${headers}Content-Length: 999\r\n\r\n{`, resolve),
    );
  }
  socket.destroy();
}

export async function abandoned({ scale, newFolder }: Setting): Promise<Row[]> {
  const server = await startSallyport(newFolder(), "upstream");
  const half = 5000 * scale;
  async function memoryAfterHalf(): Promise<number> {
    await throughput(half, (index) => abandon(server, index), 16);
    await (await mcpCaller(server))(0);
    return Number((await run("ps", ["-o", "rss=", "-p", String(server.child.pid)])).stdout) / 1024;
  }
  try {
    const [halfway, end] = [await memoryAfterHalf(), await memoryAfterHalf()];
    return [
      {
        measure: `Service memory after ${count(2 * half)} abandoned connections`,
        unit: "MB",
        value: end,
        target: MEMORY_LIMIT,
      },
      {
        measure: "The same",
        unit: "MB",
        value: end,
        baseline: { name: "halfway", value: halfway },
        target: { atMost: 1.1 },
      },
    ];
  } finally {
    await server.stop();
  }
}
