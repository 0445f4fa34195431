import { matchesPin } from "../catalog/pins.js";
import { compileArgumentsSchema } from "../guards/schema/arguments-schema.js";
import { missingFrom } from "../guards/schema/declared.js";
import { formatPath } from "../model/argument-path.js";
import type { ToolDefinition } from "../model/call.js";
import { messageOf } from "../model/errors.js";
import type { JsonSchema } from "../model/json.js";
import { driftOf } from "../policy/drift.js";
import type { Policy, ToolPolicy } from "../policy/policy.js";
import type { PolicyProblem } from "../policy/problems.js";

/** The policy held against what its tools say of themselves. */

type Known = ReadonlyMap<string, ToolDefinition>;

/** A framework's own tool brings its schema with each call, so none is known here. */
export function bringsOwnSchema({ upstream, parameters, runner, runByCaller }: ToolPolicy): boolean {
  return upstream === undefined && parameters === undefined && !runner && !runByCaller;
}

function schemasOf(tool: ToolPolicy, known: Known): JsonSchema[] {
  const own = tool.upstream === undefined ? undefined : known.get(tool.name)?.inputSchema;
  return [tool.parameters, own].filter((schema) => schema !== undefined);
}

function faultsOf(policy: Policy, tool: ToolPolicy, known: Known): PolicyProblem[] {
  const definition = tool.upstream === undefined ? undefined : known.get(tool.name);
  if (bringsOwnSchema(tool) || (tool.upstream !== undefined && !definition)) return [];
  const at = ["tools", tool.name];
  const faults: PolicyProblem[] = [];
  if (definition && policy.pins && !matchesPin(definition, policy.pins.get(tool.name))) {
    const state = policy.pins.has(tool.name) ? "has changed since it was pinned" : "is not pinned";
    const message = `${tool.name} ${state}, so it is withheld (TOOL_CHANGED). Run "sallyport pin" to read it.`;
    faults.push(policy.problemAt(at, message));
  }
  const schemas = schemasOf(tool, known);
  try {
    compileArgumentsSchema(schemas, { allowUnknown: tool.allowUnknown });
  } catch (error) {
    return [...faults, policy.problemAt([...at, "parameters"], `Its schema cannot be used: ${messageOf(error)}`)];
  }
  return [...faults, ...driftOf(tool, schemas)];
}

/** Everything for which a running gateway would disable or withhold a tool. */
export function toolFaults(policy: Policy, known: Known): PolicyProblem[] {
  return [...policy.tools.values()].flatMap((tool) => faultsOf(policy, tool, known));
}

/** A default guard applies only where its argument is given, so a misspelt one guards nothing and says nothing. */
export function idleDefaultGuards(policy: Policy, known: Known): PolicyProblem[] {
  return [...policy.upstreams.keys()].flatMap((upstream) => {
    const tools = [...policy.tools.values()].filter((tool) => tool.upstream === upstream);
    if (!tools.every(({ name }) => known.has(name))) return [];
    const guards = tools[0]?.guards.filter((guard) => guard.inherited) ?? [];
    return guards.flatMap(({ paths }, index) =>
      paths.flatMap((path) => {
        const reasons = tools.map((tool) => missingFrom(schemasOf(tool, known), path));
        if (reasons.includes(undefined)) return [];
        const hint = reasons.map((reason) => / Did you mean .*/.exec(reason ?? "")?.[0]).find(Boolean) ?? "";
        const message = `None of the tools of ${upstream} has the argument ${formatPath(path)}, so this guards nothing.`;
        return [policy.problemAt(["upstreams", upstream, "defaults", "guards", index, "arg"], message + hint)];
      }),
    );
  });
}
