import type { z } from "zod";
import { oncePer } from "../../model/once.js";
import { type AuthOptions, authProblem, Tokens } from "../../runners/http/auth.js";
import type { HttpEndpoint, serviceOptions } from "../../runners/http/http-tool.js";
import { compileTest } from "../expression/expression.js";
import type { NamedLookup, ToolPolicy } from "../policy.js";
import { lookupsUsedBy } from "../policy.js";
import type { Path } from "../problems.js";
import type { Draft } from "./draft.js";
import { namesIn, noSuch, orReport } from "./fields.js";

/** `auth` and `success_when`, wherever they are written. */

export interface ServiceSetting {
  draft: Draft;
  lookups: ReadonlyMap<string, NamedLookup>;
}

const tokenLookups = oncePer((_draft: Draft) => new Set<string>());
/** Tools with the same `auth` share their tokens. */
const sharedTokens = oncePer((_draft: Draft) => new Map<string, Tokens>());

/** Reports a name that neither the policy nor the code has. */
export function lookupNamed({ draft, lookups }: ServiceSetting, name: string, at: Path): NamedLookup | undefined {
  const declared = namesIn(draft, "lookups");
  if (!lookups.has(name) && !declared.includes(name))
    draft.report(at, noSuch("lookup", name, [...lookups.keys(), ...declared]), "calls");
  return lookups.get(name);
}

export function checkAuth({ draft, lookups }: ServiceSetting, auth: AuthOptions, at: Path): void {
  const problem = draft.hasUnset(at) ? undefined : authProblem(auth);
  if (problem) draft.report(at, `It ${problem}.`);
  if (auth.type !== "lookup") return;
  tokenLookups(draft).add(auth.lookup);
  const lookup = lookupNamed({ draft, lookups }, auth.lookup, [...at, "lookup"]);
  if (lookup?.url?.usesValue || lookup?.url?.argumentPaths.length)
    draft.report([...at, "lookup"], `A token depends on the caller alone, but ${auth.lookup} reads an argument.`);
}

export function checkTokenLookups(draft: Draft, tools: Iterable<ToolPolicy>): void {
  for (const tool of tools) {
    for (const lookup of lookupsUsedBy(tool).filter((one) => tokenLookups(draft).has(one)))
      draft.report(
        ["tools", tool.name],
        `${lookup} gives tokens, and what a fact or a guard looks up is recorded in the log.`,
      );
  }
}

export function readService(
  setting: ServiceSetting,
  { url, headers, auth, success_when }: z.output<typeof serviceOptions>,
  at: Path,
): Omit<HttpEndpoint, "method" | "layout"> {
  const { draft, lookups } = setting;
  const saysSuccess =
    success_when === undefined
      ? undefined
      : orReport(draft, [...at, "success_when"], () => compileTest(success_when, "result"));
  if (!auth) return { url, headers, saysSuccess };

  checkAuth(setting, auth, [...at, "auth"]);
  if (Object.keys(headers ?? {}).some((name) => name.toLowerCase() === "authorization"))
    draft.report([...at, "headers"], "auth sets the header Authorization. Delete one of the two.");
  const key = JSON.stringify(auth);
  const tokens = sharedTokens(draft).get(key) ?? new Tokens(auth, (name) => lookups.get(name)?.find);
  sharedTokens(draft).set(key, tokens);
  return { url, headers, saysSuccess, tokens };
}
