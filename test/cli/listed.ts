import { join } from "node:path";
import { repository } from "../support/environment.js";

/** The options of an upstream that offers the tools in `file`. */
export function listed(file = "tools.json") {
  return { command: process.execPath, args: [join(repository, "test/cli/fixtures/listed.mjs"), file] };
}

/** An MCP tool whose arguments are all text. */
export function toolTaking(name: string, args: string[], more: object = {}) {
  const properties = Object.fromEntries(args.map((arg) => [arg, { type: "string" }]));
  return { name, description: `Does ${name}.`, inputSchema: { type: "object", properties }, ...more };
}
