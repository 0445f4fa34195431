import { z } from "zod";
import { quote } from "../../model/text.js";

/** What HTTP tools and HTTP lookups have in common: how they are written in a policy. */

export function methodOption<const Methods extends readonly [string, ...string[]]>(
  methods: Methods,
): z.ZodType<Methods[number]> {
  return z.preprocess((value) => (typeof value === "string" ? value.trim().toUpperCase() : value), z.enum(methods));
}

export const headersOption: z.ZodType<Record<string, string>> = z.record(
  z.string(),
  z.preprocess(
    (value) => (typeof value === "number" || typeof value === "boolean" ? String(value) : value),
    z.string(),
  ),
);

const SET_BY_TRANSPORT = new Set(["content-length", "transfer-encoding", "connection", "upgrade", "accept-encoding"]);

/** The headers under lower-case names. Throws if one cannot be sent, without quoting its value. */
export function checkedHeaders(headers: Record<string, string> = {}): Record<string, string> {
  const entries = Object.entries(headers).map(([name, typed]) => {
    const value = typed.trim();
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name))
      throw new Error("A header's name has a space or a sign that HTTP forbids.");
    const header = `The header ${quote(name)}`;
    if (SET_BY_TRANSPORT.has(name.toLowerCase())) throw new Error(`${header} is set by the gateway. Remove it.`);
    if (/[^\t -~]/.test(value)) throw new Error(`${header} has a line break or a character outside ASCII.`);
    if (/\{(args\.|principal\.|value\})/.test(value)) throw new Error(`${header} has a placeholder. Only url can.`);
    return [name.toLowerCase(), value];
  });
  return Object.fromEntries(entries);
}

const SHORTEST_CREDENTIAL = 6;
const NOT_CREDENTIALS = /^(accept|accept-language|content-type|user-agent)$/;

/** Returns a function that blanks whatever in `url` and `headers` may be a credential. Error pages often quote them. */
export function credentialMask(url: string, headers: Record<string, string>): (text: string) => string {
  const { username, password, pathname, search, searchParams } = new URL(url.trim());
  const values = Object.entries(headers).flatMap(([name, value]) => (NOT_CREDENTIALS.test(name) ? [] : [value]));
  const credentials = [
    ...values,
    ...values.flatMap((value) => value.replace(/^\w+ /, "").split(/[\s;,="]+/)),
    username,
    password,
    ...searchParams.values(),
    ...search.split("&").map((pair) => pair.slice(pair.indexOf("=") + 1)),
    ...pathname.split("/").filter((segment) => segment.length >= 16),
  ]
    .filter((text) => text.length >= SHORTEST_CREDENTIAL)
    .flatMap((text) => [text, JSON.stringify(text).slice(1, -1), text.replaceAll("/", "\\/"), encodeURIComponent(text)])
    .sort((one, other) => other.length - one.length);
  return (text) => credentials.reduce((masked, credential) => masked.replaceAll(credential, "[hidden]"), text);
}
