import { type Measure, readRows, tally, withGateway } from "./rows.js";

interface Row {
  inputSchema: object;
  arguments: object;
  schemaValid: boolean;
  /** Ajv's words, such as `/depth must be integer` or `must have required property 'city'`. */
  schemaError?: string;
}

/** BFCL's reference calls against their own schemas, with unknown arguments allowed. */
export async function measureBfcl(): Promise<Measure[]> {
  const rows = readRows<Row>("tool-calls/bfcl.jsonl");
  const tools = rows.map((row, index) => [
    `tool_${index}`,
    { parameters: row.inputSchema, unknown_arguments: "allow" },
  ]);
  return withGateway(Object.fromEntries(tools), {}, async (gateway) => {
    const agrees: boolean[] = [];
    const names: boolean[] = [];
    for (const [index, row] of rows.entries()) {
      const request = { principal: { agent: "bot" }, tool: `tool_${index}`, arguments: row.arguments };
      const { decision, errorCode, issues = [], message = "" } = await gateway.explain(request);
      agrees.push(row.schemaValid ? decision === "allow" : errorCode === "INVALID_PARAMETERS");
      if (row.schemaValid) continue;
      const culprit = culpritOf(row.schemaError ?? "");
      names.push(issues.some(({ path }) => path === culprit) && message.includes(culprit));
    }
    return [tally("BFCL calls agree with their label", agrees), tally("BFCL refusals name the argument", names)];
  });
}

/** The place that the label blames, as Sallyport writes paths. */
function culpritOf(error: string): string {
  const pointer = /^\/\S*/.exec(error)?.[0] ?? "";
  const missing = /required property '(.*?)'/.exec(error)?.[1] ?? "";
  const steps = [...pointer.split("/"), missing].filter(Boolean);
  return steps
    .map((step) => (/^\d+$/.test(step) ? `[${step}]` : `.${step}`))
    .join("")
    .slice(1);
}
