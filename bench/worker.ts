import { copyFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { check, throughput } from "./harness.js";
import { callOnce, openWorkload } from "./workload.js";

/** Work whose memory is measured, and so has a process to itself. It prints its figures as JSON. */

const megabytes = (): number => process.memoryUsage.rss() / 2 ** 20;
const peakMegabytes = (): number => process.resourceUsage().maxRSS / 1024;

/** Makes `calls` calls, two entries each. Each of `copies` gets the store as it was at that many entries. */
async function fill(folder: string, calls: number, copies: Record<string, string>): Promise<object> {
  let gateway = await openWorkload(folder);
  const stops = [...new Set([...Object.keys(copies).map((entries) => Number(entries) / 2), calls / 2, calls])].sort(
    (a, b) => a - b,
  );
  const memory: Record<number, number> = {};
  let made = 0;
  for (const stop of stops) {
    await throughput(stop - made, (index) => callOnce(gateway, made + index));
    [made, memory[stop]] = [stop, megabytes()];
    const copy = copies[2 * stop];
    if (copy === undefined) continue;
    await gateway.close();
    for (const file of ["store.db", "audit.key"]) copyFileSync(join(folder, file), join(copy, file));
    gateway = await openWorkload(folder);
  }
  await gateway.close();
  return {
    halfway: memory[calls / 2],
    end: memory[calls],
    peak: peakMegabytes(),
    bytes: statSync(join(folder, "store.db")).size,
  };
}

async function verify(folder: string): Promise<object> {
  const gateway = await openWorkload(folder);
  const started = performance.now();
  const verification = await gateway.audit.verify({ key: await gateway.audit.key() });
  const seconds = (performance.now() - started) / 1000;
  check(verification.ok, verification);
  await gateway.close();
  return { seconds, peak: peakMegabytes() };
}

const [job, folder = "", calls, copies = "{}"] = process.argv.slice(2);
console.log(JSON.stringify(await (job === "fill" ? fill(folder, Number(calls), JSON.parse(copies)) : verify(folder))));
