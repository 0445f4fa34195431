import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { CLI } from "./servers.js";

/** For measuring `suggest`, which needs a log that covers days. */

const PRINT_PEAK = 'data:text/javascript,process.on("exit",()=>console.error(process.resourceUsage().maxRSS))';

/** Runs `work` on a clock that starts `days` ago, and that it may move forward. */
export async function inThePast(days: number, work: (skip: (minutes: number) => void) => Promise<void>): Promise<void> {
  const { now } = Date;
  let behind = days * 86_400_000;
  Date.now = () => now() - behind;
  try {
    await work((minutes) => {
      behind -= Math.round(minutes * 60_000);
    });
  } finally {
    Date.now = now;
  }
}

export interface Suggested {
  policy: string;
  changes: { tool: string; kind: string; summary: string }[];
  megabytes: number;
}

export async function runSuggest(policy: string): Promise<Suggested> {
  const args = ["--import", PRINT_PEAK, CLI, "suggest", "--json", "-c", policy];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args);
  return { ...JSON.parse(stdout), megabytes: Number(stderr.trim().split("\n").at(-1)) / 1024 };
}
