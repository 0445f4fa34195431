import { describe, expect, test } from "vitest";
import { measureBfcl } from "../../bench/data/bfcl.js";
import { measureJsonSchema } from "../../bench/data/json-schema.js";
import type { Measure } from "../../bench/data/rows.js";
import { measureTau } from "../../bench/data/tau.js";
import { measureToolSchemas } from "../../bench/data/tool-schemas.js";
import { lacksShared } from "../support/environment.js";

function expectShare(measures: Measure[], share: number) {
  expect(measures).not.toEqual([]);
  for (const { measure, passed, total } of measures) expect(passed / total, measure).toBeGreaterThanOrEqual(share);
}

describe.skipIf(lacksShared("data/tool-schemas.jsonl"))("on public data", () => {
  test("99.9% of published tool schemas load and can be called", async () => {
    expectShare(await measureToolSchemas(), 0.999);
  });

  test("97% of the JSON Schema Test Suite agrees, and the rest is what the docs name", async () => {
    const measures = await measureJsonSchema();
    expectShare(measures.slice(0, 1), 0.97);
    const files = measures.slice(1).map(({ measure }) => /, (\w+) only/.exec(measure)?.[1]);
    expect(files.sort()).toEqual(["ref", "unevaluatedItems", "unevaluatedProperties"]);
  });

  test("BFCL calls get their label, and each refusal names the argument", async () => {
    expectShare(await measureBfcl(), 1);
  });

  test("tau-bench users reach their own things and nobody else's", async () => {
    expectShare(await measureTau(), 1);
  });
});
