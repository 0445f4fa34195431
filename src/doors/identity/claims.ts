import { identifierProblem } from "../../model/faithful.js";
import { isJsonObject, memberOf } from "../../model/json.js";
import type { Claimed } from "../../model/principal.js";
import { quote } from "../../model/text.js";
import type { AgentClaims, Issuer, OidcSettings, PersonClaims } from "../../policy/load/service-settings.js";
import { mappedPerson, sourceOf } from "../../policy/mapped-people.js";
import type { Policy } from "../../policy/policy.js";
import {
  type AgentCredential,
  IncompleteClaims,
  type StaffCredential,
  staffCredential,
  Unauthenticated,
} from "./credential.js";

/** From the claims of a verified token to an agent or a person. */

type Claims = Readonly<Record<string, unknown>>;

/** A claim's name may hold dots, as a URL does; otherwise they lead into objects, as in `realm_access.roles`. */
export function claimAt(claims: Claims, name: string): unknown {
  if (Object.hasOwn(claims, name)) return claims[name];
  return name.split(".").reduce<unknown>(memberOf, claims);
}

function asName(value: unknown): unknown {
  return Number.isSafeInteger(value) ? String(value) : value;
}

/** Undefined if the token does not say. Entra ID has a claim of its own for this, and some providers send a string. */
export function isEmailVerified({ email_verified, xms_edov }: Claims): boolean | undefined {
  const said = email_verified ?? xms_edov;
  return said === undefined ? undefined : ["true", "1"].includes(String(said).toLowerCase());
}

function nameIn(claims: Claims, claim: string, map: AgentClaims | PersonClaims): string {
  const name = asName(claimAt(claims, claim));
  const problem = name === undefined ? "is missing" : identifierProblem(name);
  if (problem) throw new Unauthenticated(`The token's claim ${quote(claim)} ${problem}.`);
  // Many providers let people type any address into their own profile.
  if (claim === "email" && !(isEmailVerified(claims) ?? map.assume_email_verified)) {
    throw new IncompleteClaims("verified_email", "The token does not say that its e-mail address is verified.");
  }
  return name as string;
}

/** OAuth writes scopes as one string. Any other string is one name, spaces and all. Undefined if there is no such claim. */
function namesIn(claims: Claims, claim: string | undefined): string[] | undefined {
  const value = claim === undefined ? undefined : claimAt(claims, claim);
  if (value === undefined) return undefined;
  const isScopes = typeof value === "string" && (claim === "scope" || claim === "scp");
  const names = isScopes ? value.split(" ") : [value].flat().map(asName);
  return names.filter((name): name is string => !identifierProblem(name));
}

/** Whether the token says that this claim exists but is kept elsewhere, as Entra ID does for over 200 groups. */
function isLeftOut(claims: Claims, claim: string): boolean {
  if (claimAt(claims, claim) !== undefined) return false;
  const { _claim_names: elsewhere, hasgroups } = claims;
  const isNamed = isJsonObject(elsewhere) && [claim, claim.split(".")[0] ?? ""].some((name) => name in elsewhere);
  return isNamed || (claim === "groups" && hasgroups !== undefined);
}

export function agentFrom(policy: Policy, claims: Claims, map: AgentClaims): AgentCredential {
  const agent = nameIn(claims, map.agent, map);
  const known = policy.agents.get(agent);
  if (!known) throw new Unauthenticated(`The token is for ${quote(agent)}, which is not an agent of the policy.`);
  const tenant = map.tenant === undefined ? undefined : nameIn(claims, map.tenant, map);
  if (tenant !== undefined && (known.tenant ?? tenant) !== tenant) {
    throw new Unauthenticated("The token names a tenant other than the agent's own.");
  }
  const user = map.user === undefined ? undefined : nameIn(claims, map.user, map);
  const roles = map.roles === undefined ? undefined : (namesIn(claims, map.roles) ?? []);
  return { kind: "agent", principal: { agent, tenant, user, roles } };
}

/** A person as their provider described them. */
interface Vouched {
  id: string;
  claimed: Claimed;
}

export function vouchedIn(policy: Policy, claims: Claims, provider: OidcSettings | Issuer): Vouched {
  const map = provider.people as PersonClaims;
  const id = nameIn(claims, map.id, map);
  const leftOut = [map.roles, map.tenants].find((claim) => claim !== undefined && isLeftOut(claims, claim));
  if (leftOut !== undefined && !policy.people.has(id)) {
    throw new IncompleteClaims("groups", `The provider left the claim ${quote(leftOut)} out of the token.`);
  }
  const groups = namesIn(claims, map.roles) ?? [];
  return { id, claimed: { source: sourceOf(provider), groups, tenants: namesIn(claims, map.tenants) } };
}

/** Who they are under this policy, if anybody. */
export function personFor(policy: Policy, { id, claimed }: Vouched): StaffCredential | undefined {
  const listed = staffCredential(policy, id);
  const actor = listed ? undefined : mappedPerson(policy, id, claimed);
  return actor ? { kind: "staff", person: { id, roles: actor.roles, tenants: actor.tenants }, actor } : listed;
}

export function requirePerson(policy: Policy, vouched: Vouched): StaffCredential {
  const person = personFor(policy, vouched);
  if (person) return person;
  throw new Unauthenticated(
    `${quote(vouched.id)} is not one of the policy's people, and the token gives them no role.`,
  );
}
