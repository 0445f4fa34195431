import { objectIn } from "../../model/json.js";
import { nearMiss, quote } from "../../model/text.js";
import type { Policy } from "../policy.js";
import type { Draft } from "./draft.js";

/** An override under a misspelt name makes a new entry, and the one that it was meant to restrict stays as it was. */

export function checkNameSpelling(draft: Draft, policy: Pick<Policy, "tools" | "roles">): void {
  checkClosedTools(draft, policy, checkOverrides(draft, "tools", "tool"));
  checkOverrides(draft, "agents", "agent");
  checkOverrides(draft, "people", "person");
  checkOverrides(draft, "roles", "role");
}

/** Returns both names of each pair that it reports. */
function checkOverrides(draft: Draft, section: string, kind: string): string[] {
  const earlier = new Set<string>();
  const suspects: string[] = [];
  for (const { at, value } of draft.layers) {
    // A contract is one tool, and overrides nothing.
    if (at[0] === section) earlier.add(String(at[1]));
    const entries = at.length === 0 ? value[section] : undefined;
    const names = new Set(Object.keys(objectIn(entries)));
    if (names.size === 0) continue;
    // Whoever writes both names in one place knows that they are two.
    const unmentioned = [...earlier].filter((name) => !names.has(name));
    for (const name of names) {
      const meant = earlier.has(name) ? undefined : nearMiss(name, unmentioned);
      earlier.add(name);
      if (meant === undefined) continue;
      suspects.push(name, meant);
      draft.report(
        [section, name],
        `This makes a new ${kind}, and changes nothing for the one with nearly its name. Did you mean ${quote(meant)}? ` +
          `If they are two, add beside it: ${quote(meant)}: {}`,
      );
    }
  }
  return suspects;
}

function checkClosedTools(draft: Draft, { tools, roles }: Pick<Policy, "tools" | "roles">, reported: string[]): void {
  for (const { name, allowedRoles, requiredPermissions = [] } of tools.values()) {
    const saysWhoMayCall =
      allowedRoles !== undefined ||
      requiredPermissions.length > 0 ||
      [...roles.values()].some(({ grantable }) => grantable.has(name));
    const meant = saysWhoMayCall || reported.includes(name) ? undefined : nearMiss(name, tools.keys());
    if (!saysWhoMayCall && meant === undefined) continue;
    draft.requireMatch(
      ["callers", name],
      saysWhoMayCall,
      ["tools", name],
      () =>
        `Nobody may call this tool, so what it says would never apply. Did you mean ${quote(meant ?? "")}? ` +
        "If they are two, give it allowed_roles: [ROLE], or allowed_roles: [] to keep it closed.",
    );
  }
}
