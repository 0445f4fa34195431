import { availableParallelism, cpus } from "node:os";
import { parseArgs } from "node:util";
import { type Row, type Setting, withFolders } from "./harness.js";
import { explain } from "./rows/explain.js";
import { api, mcp } from "./rows/http.js";
import { latency, load, postgres, waiting } from "./rows/library.js";
import { abandoned, size } from "./rows/scale.js";
import { start } from "./rows/start.js";

/** `npm run bench -- [--json] [--quick] [group...]` */

const GROUPS: Record<string, (setting: Setting) => Promise<Row[]>> = {
  latency,
  load,
  explain,
  mcp,
  api,
  postgres,
  start,
  waiting,
  abandoned,
  size,
};

function figure(value: number): string {
  return value.toLocaleString("en", { maximumSignificantDigits: 3 });
}

function judge(row: Row): Row & { ratio?: number; met?: boolean } {
  const ratio = row.baseline && row.value / row.baseline.value;
  const { target } = row;
  const compared = ratio ?? row.value;
  return {
    ...row,
    ratio,
    met: target && ("atMost" in target ? compared <= target.atMost : compared >= target.atLeast),
  };
}

function line({ measure, unit, value, baseline, ratio, target, met }: ReturnType<typeof judge>): string {
  const amount = (number: number): string => `${figure(number)}${unit.startsWith("/") ? "" : " "}${unit}`;
  const bound = (number: number): string => (baseline ? `${number}x` : amount(number));
  const goal = target && ("atMost" in target ? `at most ${bound(target.atMost)}` : `at least ${bound(target.atLeast)}`);
  const cells = [
    measure,
    amount(value),
    baseline && `${amount(baseline.value)}, ${baseline.name}`,
    ratio && `${ratio.toFixed(2)}x`,
    goal && `${goal}: ${met ? "met" : "**missed**"}`,
  ];
  return `| ${cells.map((cell) => cell ?? "").join(" | ")} |`;
}

const { values, positionals } = parseArgs({
  options: { json: { type: "boolean" }, quick: { type: "boolean" } },
  allowPositionals: true,
});
const chosen = positionals.length > 0 ? positionals : Object.keys(GROUPS);
const machine = `Node ${process.versions.node}, ${availableParallelism()} cores of ${cpus()[0]?.model}`;
const { newFolder, removeAll } = withFolders();
const rows: Row[] = [];
try {
  if (!values.json)
    console.log(`${machine}\n\n| Measure | Sallyport | Baseline | Ratio | Target |\n|---|---|---|---|---|`);
  for (const name of chosen) {
    const group = GROUPS[name];
    if (!group) throw new Error(`There is no group ${name}. The groups are ${Object.keys(GROUPS).join(", ")}.`);
    for (const row of (await group({ scale: values.quick ? 0.1 : 1, newFolder })).map(judge)) {
      rows.push(row);
      if (!values.json) console.log(line(row));
    }
  }
  if (values.json) console.log(JSON.stringify({ machine, rows }, null, 2));
} finally {
  removeAll();
}
