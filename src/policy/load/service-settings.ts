import { z } from "zod";
import { HOUR, MINUTE, SECOND } from "../../model/duration.js";
import { isJsonObject, objectIn } from "../../model/json.js";
import { confidentialUrl, duration, oneOrMany, word } from "../../model/options.js";
import { hashOfToken, TOKEN_HASH } from "../tokens.js";
import type { Draft } from "./draft.js";
import { readFields } from "./fields.js";

const SHORTEST_SAFE_TOKEN = 20;

const text = z.string().trim().min(1);

/** RFC 6749's scope-token. It is written into a header, between quotes. */
const scope = text.regex(/^([\x21\x23-\x5b\x5d-\x7e]+|.*\$\{.*)$/, "must be one scope, with no spaces or quotes");

/** Which claim of a token says what, for an agent. */
const agentClaims = z.strictObject({
  agent: text,
  tenant: text.optional(),
  user: text.optional(),
  roles: text.optional(),
  assume_email_verified: z.boolean().optional(),
});

/** The same for a person. Someone who is among the policy's `people` gets roles and tenants from there instead. */
const personClaims = z.strictObject({
  id: text.default("sub"),
  roles: text.optional(),
  tenants: text.optional(),
  role_map: z.record(z.string(), oneOrMany(text)).optional(),
  default_tenants: z.union([word(["any"]), oneOrMany(text)]).optional(),
  assume_email_verified: z.boolean().optional(),
});

const issuerShape = z
  .strictObject({
    issuer: confidentialUrl,
    audience: oneOrMany(text).refine((list) => list.length > 0, "must not be empty"),
    jwks_url: confidentialUrl.optional(),
    scopes: oneOrMany(scope).optional(),
    agents: agentClaims.optional(),
    people: personClaims.optional(),
  })
  .refine(
    ({ agents, people }) => (agents === undefined) !== (people === undefined),
    "must have either agents or people, so that no token can be both",
  )
  .refine(({ scopes, people }) => !scopes || !people, "has scopes, which only an entry for agents can use");

const oidcShape = z.strictObject({
  issuer: confidentialUrl,
  client_id: text,
  client_secret: text.optional(),
  scopes: oneOrMany(text).optional(),
  people: personClaims.prefault({}),
});

export const serviceShape = z.strictObject({
  hosts: oneOrMany(text.regex(/^([^\s/:]+|.*\$\{.*)$/, "must be a host name, with no scheme or port")).optional(),
  origins: oneOrMany(text.regex(/^(https?:\/\/[^\s/]+|.*\$\{.*)$/, "must be like https://app.example.com")).optional(),
  jwt: oneOrMany(issuerShape).optional(),
  oidc: oidcShape.optional(),
  sign_in_for: duration.optional(),
  drain: duration.optional(),
  send_timeout: duration.refine((ms) => ms >= SECOND, "must be at least 1s").optional(),
  max_requests: z.int().min(1).optional(),
  max_requests_each: z.int().min(1).optional(),
});

export type AgentClaims = z.output<typeof agentClaims>;
export type PersonClaims = z.output<typeof personClaims>;
export type Issuer = z.output<typeof issuerShape>;
export type OidcSettings = z.output<typeof oidcShape>;

export interface ServiceSettings {
  hosts: readonly string[];
  origins: readonly string[];
  issuers: readonly Issuer[];
  oidc?: OidcSettings;
  signInMs: number;
  drainMs: number;
  /** How long a client may take nothing of what it is sent. */
  sendTimeoutMs: number;
  /** Agents' requests open at once: in all, and for one agent. */
  mostRequests: number;
  mostRequestsEach: number;
}

export function readServiceSettings(draft: Draft): ServiceSettings {
  const { fields } = readFields(draft, serviceShape, draft.value.service, ["service"]);
  if (fields.oidc && draft.value.public_url === undefined) {
    draft.report(["service", "oidc"], "It needs public_url, to which the provider sends people back.");
  }
  checkTokens(draft);
  return {
    hosts: (fields.hosts ?? []).map((host) => host.toLowerCase()),
    origins: (fields.origins ?? []).map((origin) => origin.toLowerCase()),
    issuers: fields.jwt ?? [],
    oidc: fields.oidc,
    signInMs: fields.sign_in_for ?? 8 * HOUR,
    drainMs: fields.drain ?? 25 * SECOND,
    sendTimeoutMs: fields.send_timeout ?? MINUTE,
    mostRequests: fields.max_requests ?? 8192,
    mostRequestsEach: fields.max_requests_each ?? 2048,
  };
}

function checkTokens(draft: Draft): void {
  const holders = new Map<string, string>();
  for (const section of ["agents", "people"]) {
    const entries = draft.value[section];
    for (const [name, holder] of Object.entries(objectIn(entries))) {
      const at = [section, name, "token"];
      if (!isJsonObject(holder) || draft.hasUnset(at)) continue;
      for (const written of [holder.token].flat()) {
        if (typeof written !== "string") continue;
        const token = written.trim();
        const [hash, owner] = [hashOfToken(token), `${section}.${name}`];
        const other = holders.get(hash) ?? owner;
        holders.set(hash, owner);
        if (other !== owner) draft.report(at, `It is also the token of ${other}. A token names one holder.`);
        else if (/^sha256:/i.test(token) && !TOKEN_HASH.test(token))
          draft.report(at, "A hash must be sha256: and 64 hexadecimal digits.");
        else if (/[^\x21-\x7e]/.test(token))
          draft.report(at, "A token travels in a header, so it must be ASCII with no spaces.");
        else if (token.length < SHORTEST_SAFE_TOKEN)
          draft.warn(at, 'It is short enough to guess. "sallyport token" makes a good one.');
      }
    }
  }
}
