import { readFile } from "node:fs/promises";
import { MINUTE } from "../../model/duration.js";
import { shorten } from "../../model/text.js";
import type { BucketSettings } from "../../policy/load/audit-settings.js";
import { exchange } from "./s3-exchange.js";
import { field, rootElementOf } from "./xml.js";

/** Credentials come only from what the policy or the environment names. No metadata service is tried on the off chance. */

const RENEW_BEFORE_MS = 5 * MINUTE;
const ECS_AGENT = "http://169.254.170.2";
/** Where AWS lets a container's credentials come from without TLS: loopback, and the agents of ECS and EKS. */
const LOCAL_AGENT = /^(localhost|127(\.\d+){3}|\[::1\]|169\.254\.170\.23?|\[fd00:ec2::23\])$/;

interface Credentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string | undefined;
  /** Without it, they are read again for each request. */
  expiresAt?: number;
}

export function awsDomain(region: string): string {
  return `${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
}

async function textOf(file: string): Promise<string> {
  const text = await readFile(file, "utf8").catch((error) => {
    throw new Error(`its credentials cannot be read from ${file} (${error.code})`);
  });
  return text.trim();
}

/** `read` gives a field by the name that AWS or Alibaba Cloud has for it. */
function credentialsIn(source: string, read: (name: string) => unknown): Credentials {
  const first = (...names: string[]): string | undefined =>
    names.map(read).find((value): value is string => typeof value === "string" && value !== "");
  const accessKeyId = first("AccessKeyId");
  const secretAccessKey = first("SecretAccessKey", "AccessKeySecret");
  if (!accessKeyId || !secretAccessKey) throw new Error(`${source} gives no AccessKeyId and SecretAccessKey`);
  const sessionToken = first("SessionToken", "Token", "SecurityToken");
  // These go into headers, and the error for a faulty header would quote it.
  if (/[^!-~]/.test(accessKeyId + (sessionToken ?? ""))) throw new Error(`${source} gives malformed credentials`);
  const expiresAt = Date.parse(first("Expiration") ?? "");
  if (expiresAt <= Date.now()) throw new Error(`the credentials from ${source} have expired`);
  return { accessKeyId, secretAccessKey, sessionToken, expiresAt };
}

function credentialsInJson(source: string, text: string): Credentials {
  let fields: Record<string, unknown>;
  try {
    fields = Object(JSON.parse(text));
  } catch {
    // The parser's own message quotes the text.
    throw new Error(`${source} does not give JSON`);
  }
  return credentialsIn(source, (name) => fields[name]);
}

/** A token is sent there, and secrets come back. */
function privateUrl(variable: string, text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  const isPrivate = url?.protocol === "https:" || (url?.protocol === "http:" && LOCAL_AGENT.test(url.hostname));
  if (url && isPrivate && !url.username && !url.password) return url;
  throw new Error(`${variable} must lead to an https:// URL, to loopback, or to the agent of ECS or EKS`);
}

async function fromWebIdentity(tokenFile: string, region: string, signal?: AbortSignal): Promise<Credentials> {
  const { env } = process;
  const url = privateUrl("AWS_ENDPOINT_URL_STS", env.AWS_ENDPOINT_URL_STS || `https://sts.${awsDomain(region)}`);
  const body = new URLSearchParams({
    Action: "AssumeRoleWithWebIdentity",
    Version: "2011-06-15",
    RoleArn: env.AWS_ROLE_ARN ?? "",
    RoleSessionName: env.AWS_ROLE_SESSION_NAME || "sallyport",
    WebIdentityToken: await textOf(tokenFile),
  });
  const { status, text } = await exchange(url, { method: "POST", body }, signal);
  const root = rootElementOf(text);
  if (status !== 200)
    throw new Error(`STS answered ${status} ${shorten(field(root, "Error", "Code") ?? "", 100)}`.trim());
  return credentialsIn("STS", (name) => field(root, "AssumeRoleWithWebIdentityResult", "Credentials", name));
}

async function fromContainerAgent(url: URL, signal?: AbortSignal): Promise<Credentials> {
  const source = "the container's credentials agent";
  const { AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: file, AWS_CONTAINER_AUTHORIZATION_TOKEN: given } = process.env;
  const token = file ? await textOf(file) : given;
  if (/[^ -~]/.test(token ?? "")) throw new Error(`the token for ${source} is malformed`);
  const headers: Record<string, string> = token ? { authorization: token } : {};
  const { status, text } = await exchange(url, { headers, skipsProxy: url.protocol === "http:" }, signal);
  if (status !== 200) throw new Error(`${source} answered ${status}`);
  return credentialsInJson(source, text);
}

async function obtain(settings: BucketSettings, signal?: AbortSignal): Promise<Credentials> {
  const { env } = process;
  const file = settings.credentials_file;
  if (file !== undefined) return { ...credentialsInJson(file, await textOf(file)), expiresAt: undefined };
  const [accessKeyId, secretAccessKey, sessionToken] = settings.access_key_id
    ? [settings.access_key_id, settings.secret_access_key, settings.session_token]
    : [env.AWS_ACCESS_KEY_ID, env.AWS_SECRET_ACCESS_KEY, env.AWS_SESSION_TOKEN];
  if (accessKeyId && secretAccessKey) return { accessKeyId, secretAccessKey, sessionToken: sessionToken || undefined };
  if (env.AWS_WEB_IDENTITY_TOKEN_FILE && env.AWS_ROLE_ARN)
    return fromWebIdentity(env.AWS_WEB_IDENTITY_TOKEN_FILE, settings.region, signal);
  const { AWS_CONTAINER_CREDENTIALS_RELATIVE_URI: path, AWS_CONTAINER_CREDENTIALS_FULL_URI: full } = env;
  if (path) return fromContainerAgent(privateUrl("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", ECS_AGENT + path), signal);
  if (full) return fromContainerAgent(privateUrl("AWS_CONTAINER_CREDENTIALS_FULL_URI", full), signal);
  throw new Error(
    "it has no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, give the container a role, or give " +
      "keys or a credentials_file in the policy",
  );
}

/** Returns the way to get credentials that are good now. */
export function credentialsFor(settings: BucketSettings): (signal?: AbortSignal) => Promise<Credentials> {
  let held: Credentials | undefined;
  return async (signal) => {
    if (held?.expiresAt && held.expiresAt - Date.now() > RENEW_BEFORE_MS) return held;
    held = await obtain(settings, signal);
    return held;
  };
}
