import type { Grant } from "../decision/allowances.js";
import type { CheckedArguments } from "../decision/arguments.js";
import { formatPath } from "../model/argument-path.js";
import type { JsonObject } from "../model/json.js";
import type { NamedLookup, OriginFinder, Policy, ToolPolicy } from "../policy/policy.js";
import { lookupsUsedBy } from "../policy/policy.js";
import { LookupFailure } from "../runners/lookup.js";

/** Outside a gateway, all that is known of a grant is its tool and its condition. */
export function grantOf(tool: string, when?: string): Grant {
  return { id: "", tools: [tool], when, callsLeft: 1, expiresAt: Infinity, forOneTask: false };
}

/** Lookups that give the answers on record, and reach nothing. */
export function recordedLookups(policy: Policy, tool: ToolPolicy, payload: JsonObject): Map<string, NamedLookup> {
  const owners = (payload.owners ?? []) as CheckedArguments["owners"];
  const facts = (payload.facts ?? {}) as JsonObject;
  return new Map(
    lookupsUsedBy(tool).map((name) => {
      const find: NamedLookup["find"] = async ({ value }) => {
        const fact = [...tool.facts].find(([fact, lookup]) => lookup === name && Object.hasOwn(facts, fact))?.[0];
        const owner = owners.find((answer) => answer.lookup === name && answer.value === value)?.owner;
        const answer = value !== undefined ? owner : fact === undefined ? undefined : facts[fact];
        if (answer === undefined) throw new LookupFailure("its answer is not on record");
        return answer;
      };
      return [name, { find, url: policy.lookups.get(name)?.url }];
    }),
  );
}

/** The origins on record, which name no value and so are never masked. */
export function recordedOrigins(payload: JsonObject): OriginFinder {
  const recorded = (payload.origins ?? []) as unknown as CheckedArguments["origins"];
  const byPlace = new Map(recorded.map(({ place, origins }) => [formatPath(place), origins]));
  return (_value, place) => {
    const origins = byPlace.get(formatPath(place));
    if (!origins) throw new LookupFailure("its origins are not on record");
    return origins;
  };
}
