import * as client from "openid-client";
import { messageOf } from "../../model/errors.js";
import type { OidcSettings } from "../../policy/load/service-settings.js";
import type { Policy } from "../../policy/policy.js";
import { outwardFetch } from "../../runners/network/fetch.js";
import { isSlackTheProvider, requireAccount, slackAccountIn } from "./accounts.js";
import { claimAt, isEmailVerified, requirePerson, vouchedIn } from "./claims.js";
import { ProviderUnavailable, Unauthenticated } from "./credential.js";
import { callbackOf, type SignIn } from "./sign-ins.js";

const TIMEOUT_SECONDS = 10;

/** What the browser keeps between leaving for the provider and coming back. */
interface Departure {
  state: string;
  nonce: string;
  verifier: string;
}

/** Made afresh for each use: one that is kept would refuse a key that the provider has published in the last minute. */
type NewClient = () => client.Configuration;
/** One for each way of sending the client's secret, the likeliest first. */
type Clients = [NewClient, ...NewClient[]];

const providers = new WeakMap<OidcSettings, Clients>();

function waysToAuthenticate(secret: string | undefined, offered: readonly string[] = []): client.ClientAuth[] {
  if (secret === undefined) return [client.None()];
  const [basic, post] = [client.ClientSecretBasic(secret), client.ClientSecretPost(secret)];
  if (!offered.includes("client_secret_post")) return [basic];
  return offered.includes("client_secret_basic") ? [basic, post] : [post];
}

async function discover({ issuer, client_id: id, client_secret: secret }: OidcSettings): Promise<Clients> {
  // The policy admits http:// only on loopback.
  const execute = [
    client.enableNonRepudiationChecks,
    ...(/^http:/i.test(issuer) ? [client.allowInsecureRequests] : []),
  ];
  const options = { execute, timeout: TIMEOUT_SECONDS, [client.customFetch]: outwardFetch };
  const metadata = (await client.discovery(new URL(issuer), id, undefined, undefined, options)).serverMetadata();
  return waysToAuthenticate(secret, metadata.token_endpoint_auth_methods_supported).map((way) => () => {
    const configuration = new client.Configuration(metadata, id, undefined, way);
    configuration.timeout = TIMEOUT_SECONDS;
    configuration[client.customFetch] = outwardFetch;
    for (const enable of execute) enable(configuration);
    return configuration;
  }) as Clients;
}

async function clientsOf(settings: OidcSettings): Promise<Clients> {
  try {
    const clients = providers.get(settings) ?? (await discover(settings));
    providers.set(settings, clients);
    return clients;
  } catch (cause) {
    throw new ProviderUnavailable(`The identity provider cannot be reached: ${messageOf(cause)}.`);
  }
}

function refusesClient(error: unknown): boolean {
  if (error instanceof client.WWWAuthenticateChallengeError) return true;
  return error instanceof client.ResponseBodyError && (error.status === 401 || error.error === "invalid_client");
}

/**
 * A provider may offer both ways and take only one from this client: Google refuses Basic as the standard encodes it.
 * A refused client has not used the code up, so the other way is tried, and comes first from then on.
 */
async function redeem(
  settings: OidcSettings,
  url: URL,
  departure: Departure,
): ReturnType<typeof client.authorizationCodeGrant> {
  const checks = {
    expectedState: departure.state,
    expectedNonce: departure.nonce,
    pkceCodeVerifier: departure.verifier,
    idTokenExpected: true,
  };
  const [usual, other] = await clientsOf(settings);
  try {
    return await client.authorizationCodeGrant(usual(), url, checks);
  } catch (error) {
    if (!other || !refusesClient(error)) throw error;
    const tokens = await client.authorizationCodeGrant(other(), url, checks);
    providers.set(settings, [other, usual]);
    return tokens;
  }
}

/** Starts the authorization code flow, with PKCE. */
export async function depart(policy: Policy, settings: OidcSettings): Promise<{ url: URL; departure: Departure }> {
  const departure = {
    state: client.randomState(),
    nonce: client.randomNonce(),
    verifier: client.randomPKCECodeVerifier(),
  };
  const [provider] = await clientsOf(settings);
  const url = client.buildAuthorizationUrl(provider(), {
    redirect_uri: callbackOf(policy),
    scope: [...new Set(["openid", ...(settings.scopes ?? ["profile", "email"])])].join(" "),
    state: departure.state,
    nonce: departure.nonce,
    code_challenge: await client.calculatePKCECodeChallenge(departure.verifier),
    code_challenge_method: "S256",
  });
  return { url, departure };
}

/** Ends it. `search` is the query that the provider sent the browser back with. */
export async function arrive(
  policy: Policy,
  settings: OidcSettings,
  search: string,
  departure: Departure,
): Promise<SignIn> {
  const tokens = await redeem(settings, new URL(callbackOf(policy) + search), departure);
  const provider = (await clientsOf(settings))[0]();
  const claims = tokens.claims();
  if (!claims) throw new Unauthenticated("The provider sent no ID token.");
  if (isSlackTheProvider(policy)) return requireAccount(policy, slackAccountIn(claims));
  // In this flow a provider may keep all but the subject out of the ID token.
  const { id, roles, tenants } = settings.people;
  const lacksClaims =
    [id, roles, tenants].some((name) => name && claimAt(claims, name) === undefined) ||
    (id === "email" && isEmailVerified(claims) === undefined);
  const more: Record<string, unknown> =
    lacksClaims && provider.serverMetadata().userinfo_endpoint
      ? await client.fetchUserInfo(provider, tokens.access_token, claims.sub)
      : {};
  // An address and the word that it is verified must be about the same address.
  const isOtherAddress = claims.email !== undefined && claims.email !== more.email;
  const all = { ...more, ...(isOtherAddress && { email_verified: undefined, xms_edov: undefined }), ...claims };
  const vouched = vouchedIn(policy, all, settings);
  return { actor: requirePerson(policy, vouched).actor, issuer: settings.issuer, claimed: vouched.claimed };
}
