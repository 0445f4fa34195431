import { missingFrom } from "../guards/schema/declared.js";
import type { JsonSchema } from "../model/json.js";
import type { ToolPolicy } from "./policy.js";
import type { PolicyProblem } from "./problems.js";

/** Where the policy names an argument that the tool's schemas lack. A guard on such a name would guard nothing. */
export function driftOf(tool: ToolPolicy, schemas: readonly JsonSchema[]): PolicyProblem[] {
  // With no schema and any argument welcome, there is nothing to hold a name against.
  if (schemas.length === 0 && tool.allowUnknown) return [];
  return tool.uses.flatMap(({ path, problem }) => {
    const missing = missingFrom(schemas, path);
    return missing === undefined ? [] : [problem(/[.?]$/.test(missing) ? missing : `${missing}.`)];
  });
}
