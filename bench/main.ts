import { availableParallelism, cpus } from "node:os";
import { parseArgs } from "node:util";
import {
  chosenFrom,
  figure,
  type Row,
  type Setting,
  STORES,
  type StoreName,
  type WideRow,
  withFolders,
} from "./harness.js";
import { distant } from "./rows/distant.js";
import { explain } from "./rows/explain.js";
import { growth } from "./rows/growth.js";
import { hook } from "./rows/hook.js";
import { api, mcp } from "./rows/http.js";
import { latency, load, postgres, waiting } from "./rows/library.js";
import { neighbours } from "./rows/neighbours.js";
import { openapi } from "./rows/openapi.js";
import { origins } from "./rows/origins.js";
import { abandoned, size } from "./rows/scale.js";
import { start } from "./rows/start.js";
import { suggest } from "./rows/suggest.js";

/** `npm run bench -- [--json] [--quick] [--input NAME]... [--store sqlite|postgres] [group...]` */

const GROUPS: Record<string, (setting: Setting) => Promise<Row[]> | AsyncIterable<Row | WideRow>> = {
  latency,
  load,
  explain,
  origins,
  mcp,
  api,
  postgres,
  distant,
  start,
  hook,
  waiting,
  abandoned,
  size,
  growth,
  suggest,
  openapi,
  neighbours,
};

const COLUMNS = ["Measure", "Sallyport", "Baseline", "Ratio", "Target"];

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

function widen(row: Row): WideRow {
  const figures = judge(row);
  const { measure, unit, value, baseline, ratio, target, met } = figures;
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
  return { columns: COLUMNS, cells: cells.map((cell) => cell || ""), figures };
}

const line = (cells: string[]): string => `| ${cells.join(" | ")} |`;

const { values, positionals } = parseArgs({
  options: {
    json: { type: "boolean" },
    quick: { type: "boolean" },
    input: { type: "string", multiple: true },
    store: { type: "string" },
  },
  allowPositionals: true,
});
const groups = chosenFrom(GROUPS, positionals.length > 0 ? positionals : undefined);
const store = values.store ? (chosenFrom(STORES, [values.store])[0]?.[0] as StoreName) : undefined;
const machine = `Node ${process.versions.node}, ${availableParallelism()} cores of ${cpus()[0]?.model}`;
const print = values.json ? (): void => {} : console.log;
const { newFolder, removeAll } = withFolders();
const setting: Setting = { scale: values.quick ? 0.1 : 1, newFolder, inputs: values.input, store };
const rows: WideRow[] = [];
// The servers are in process groups of their own, and are stopped as this process exits.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));
try {
  print(machine);
  for (const [, group] of groups) {
    for await (const measured of await group(setting)) {
      const row = "cells" in measured ? measured : widen(measured);
      if (row.columns !== rows.at(-1)?.columns) print(`\n${line(row.columns)}\n|${"---|".repeat(row.columns.length)}`);
      print(line(row.cells));
      rows.push(row);
    }
  }
  if (values.json) console.log(JSON.stringify({ machine, rows: rows.map(({ figures }) => figures) }, null, 2));
} finally {
  removeAll();
}
