import type { ToolDefinition } from "../model/call.js";
import { didYouMean, quote } from "../model/text.js";
import type { Policy } from "../policy/policy.js";
import type { PolicyProblem } from "../policy/problems.js";
import { type Offer, survey } from "./survey.js";

export interface Definitions {
  /** By the policy's name for each tool. */
  found: ReadonlyMap<string, ToolDefinition>;
  offers: ReadonlyMap<string, Offer>;
  /** Servers that could not be asked, and tools that their servers lack. */
  problems: PolicyProblem[];
}

/** Asks the policy's upstreams for the definitions of the tools that it names. */
export async function liveDefinitions(policy: Policy): Promise<Definitions> {
  const offers = await survey(policy.upstreams, policy.baseDir);
  const problems = [...offers].flatMap(([name, { problem }]) =>
    problem === undefined ? [] : [policy.problemAt(["upstreams", name], problem)],
  );
  const found = new Map<string, ToolDefinition>();
  for (const { name, upstream, upstreamName } of policy.tools.values()) {
    const offered = upstream === undefined ? undefined : offers.get(upstream)?.tools;
    const definition = offered?.get(upstreamName);
    if (definition) found.set(name, definition);
    else if (offered) {
      const message = `The upstream ${upstream} has no tool ${quote(upstreamName)}.`;
      problems.push(policy.problemAt(["tools", name], message + didYouMean(upstreamName, offered.keys())));
    }
  }
  return { found, offers, problems };
}
