import { MINUTE } from "../../model/duration.js";
import { sha256Hex } from "../../model/ids.js";
import type { Policy } from "../../policy/policy.js";
import { hashOfToken } from "../../policy/tokens.js";
import { type Credential, staffCredential, Unauthenticated } from "./credential.js";

/** So that a key which its issuer withdraws stops counting, even for a token that lives long. */
const LONGEST_REMEMBERED_MS = 5 * MINUTE;
const MOST_REMEMBERED = 10_000;

/** Tokens are found by their hashes, so the time that a search takes says nothing about them. */
interface Known {
  listed: Map<string, Credential>;
  verified: Map<string, { credential: Credential; until: number }>;
}

const byPolicy = new WeakMap<Policy, Known>();

function knownTo(policy: Policy): Known {
  let known = byPolicy.get(policy);
  if (known) return known;
  known = { listed: new Map(), verified: new Map() };
  for (const [id, { tokens }] of policy.people) {
    for (const token of tokens) known.listed.set(hashOfToken(token), staffCredential(policy, id) as Credential);
  }
  for (const [agent, { tokens }] of policy.agents) {
    for (const token of tokens) known.listed.set(hashOfToken(token), { kind: "agent", principal: { agent } });
  }
  byPolicy.set(policy, known);
  return known;
}

/** The holder of one of the policy's own tokens. */
export function holderOf(policy: Policy, tokenHash: string): Credential | undefined {
  return knownTo(policy).listed.get(tokenHash);
}

/** Who holds a bearer token: one of the policy's own, or a JWT from an issuer that it names. */
export async function bearerOf(policy: Policy, token: string): Promise<Credential> {
  const hash = sha256Hex(token);
  const { listed, verified } = knownTo(policy);
  const seen = verified.get(hash);
  const known = listed.get(hash) ?? (seen && seen.until > Date.now() ? seen.credential : undefined);
  if (known) return known;
  if (policy.service.issuers.length === 0) throw new Unauthenticated("The token is not valid.");

  const { credential, expiresAt } = await (await import("./jwt.js")).verifyJwt(policy, token);
  if (verified.size >= MOST_REMEMBERED) verified.clear();
  verified.set(hash, { credential, until: Math.min(expiresAt, Date.now() + LONGEST_REMEMBERED_MS) });
  return credential;
}
