import { normalise } from "../../src/guards/schema/normalise.js";
import { Validator } from "../../src/guards/schema/validator.js";
import type { Json, JsonSchema } from "../../src/model/json.js";
import { type Measure, readRows, tally } from "./rows.js";

interface Row {
  id: string;
  schema: JsonSchema;
  data: Json;
  valid: boolean;
}

/** The JSON Schema Test Suite, on the validator itself because its values are seldom objects. Formats are off. */
export async function measureJsonSchema(): Promise<Measure[]> {
  const rows = readRows<Row>("json-schema.jsonl");
  const wrong = new Set(rows.filter((row) => verdictOn(row) !== row.valid));
  const fileOf = (row: Row): string | undefined => row.id.split("/")[1];
  const agreement = (measure: string, some: Row[]): Measure =>
    tally(
      measure,
      some.map((row) => !wrong.has(row)),
    );
  return [
    agreement("JSON Schema Test Suite agrees", rows),
    ...[...new Set([...wrong].map(fileOf))].map((file) =>
      agreement(
        `JSON Schema Test Suite agrees, ${file} only`,
        rows.filter((row) => fileOf(row) === file),
      ),
    ),
  ];
}

function verdictOn({ schema, data }: Row): boolean | undefined {
  try {
    return new Validator(normalise(schema), { formats: false }).validate(data);
  } catch {
    return undefined;
  }
}
