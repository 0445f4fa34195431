import { randomBytes } from "node:crypto";
import { joinDefinition } from "../../catalog/catalog.js";
import { bringsOwnSchema } from "../../catalog/misfits.js";
import { amountOf } from "../../decision/amounts.js";
import { type Decision, decide, EMPTY_STATE } from "../../decision/decide.js";
import { inspect } from "../../decision/inspect.js";
import { requireUsableCondition } from "../../gateway/admin/condition.js";
import { admit } from "../../gateway/call/admit.js";
import { originFinder } from "../../guards/source/find.js";
import { hasherFor } from "../../guards/source/hashes.js";
import { notePrompt, noteResult } from "../../guards/source/note.js";
import type { ToolDefinition } from "../../model/call.js";
import { isJsonObject, type Json, memberOf } from "../../model/json.js";
import { quote } from "../../model/text.js";
import { noSuch } from "../../policy/load/fields.js";
import type { NamedLookup, OriginFinder, Policy, ToolPolicy } from "../../policy/policy.js";
import { lookupsUsedBy } from "../../policy/policy.js";
import { LookupFailure } from "../../runners/lookup.js";
import { grantOf } from "../stand-ins.js";
import type { TestCase } from "./cases.js";

/** The evaluator, with a test case standing in for the store, the clock and every lookup. */

function scriptedLookups(policy: Policy, tool: ToolPolicy, test: TestCase, gaps: string[]): Map<string, NamedLookup> {
  function answer(name: string, value: Json | undefined): Json {
    if (test.failing_lookups?.includes(name)) throw new LookupFailure(`the lookup ${name} failed`);
    const given = memberOf(test.lookups, name);
    // An owner is never a map, so a map gives the owner of each thing.
    const isByValue = value !== undefined && isJsonObject(given);
    const found = isByValue ? memberOf(given, String(value)) : given;
    if (found !== undefined) return found;
    gaps.push(`It gives no answer for the lookup ${name}${isByValue ? ` of ${quote(value)}` : ""}.`);
    throw new LookupFailure("no answer");
  }
  return new Map(
    lookupsUsedBy(tool).map((name) => [
      name,
      { url: policy.lookups.get(name)?.url, find: async ({ value }) => answer(name, value) },
    ]),
  );
}

function scriptedOrigins(policy: Policy, { session: { prompt = "", results = {} } = {} }: TestCase): OriginFinder {
  const hasher = hasherFor(randomBytes(32));
  const noted = Object.entries(results).map(([tool, result]) => ({
    ...noteResult(hasher, result, "", policy.trustedTools?.get(tool)),
    call: { tool, callId: "" },
  }));
  return originFinder(hasher, [notePrompt(hasher, prompt), ...noted]);
}

/** Throws when the case does not say enough for any decision to mean something. */
export async function decideCase(
  policy: Policy,
  definitions: ReadonlyMap<string, ToolDefinition>,
  test: TestCase,
): Promise<Decision> {
  const { principal, tool, arguments: args, session, granted } = test;
  const request = admit({ principal, tool, arguments: args, context: { sessionId: session?.id } }, {});
  const stranger = Object.keys(session?.results ?? {}).find((name) => !policy.tools.has(name));
  if (stranger !== undefined) throw new Error(noSuch("tool", stranger, policy.tools.keys()));
  if (test.delegated_by?.length)
    request.delegation = {
      parentCallId: "",
      chain: [...test.delegated_by, principal.agent],
      rootSessionId: session?.id,
    };
  const totals = new Map(Object.entries(test.counted ?? {}).map(([rule, total]) => [rule, amountOf(total)]));
  const grants = granted ? [grantOf(tool, granted === true ? undefined : granted.when)] : [];
  const state = { ...EMPTY_STATE, labels: session?.labels ?? [], grants, totals };
  const now = test.time ?? Date.now();
  const gaps: string[] = [];
  const inspection = await inspect(policy, request, {
    schemaOf(named) {
      const definition = named.upstream === undefined ? undefined : definitions.get(named.name);
      if (named.upstream !== undefined && !definition) throw new Error(`The schema of ${named.name} is not known.`);
      return joinDefinition(policy, bringsOwnSchema(named) ? { ...named, allowUnknown: true } : named, definition);
    },
    sessionOf: async () => state,
    originsFor: async () => scriptedOrigins(policy, test),
    lookupsFor: (named) => scriptedLookups(policy, named, test, gaps),
    now,
    enforces: true,
  });
  if (gaps.length > 0) throw new Error(gaps.join(" "));
  // A condition that cannot be used covers no call, which would pass for a refusal.
  if (typeof granted === "object" && inspection.tool && inspection.live) {
    const schema = bringsOwnSchema(inspection.tool) ? { additionalProperties: true } : inspection.live.inputSchema;
    requireUsableCondition(granted.when, inspection.tool, schema);
  }
  return decide(inspection, state, now, { is: "new" });
}
