import { getCookie, setCookie } from "hono/cookie";
import { sha256Hex } from "../../model/ids.js";
import type { Policy } from "../../policy/policy.js";
import type { Http } from "./route.js";
import { baseUrlFor } from "./site.js";

const KINDS = {
  /** The console's page is the same for everyone, so a link from chat works although this is not sent with it. */
  sallyport: "Strict",
  /** Must be sent when the identity provider sends the browser back. */
  sallyport_departure: "Lax",
} as const;

/** Under HTTPS the prefix keeps any other host of the domain from setting it. */
function prefixFor(http: Http, policy: Policy): "host" | undefined {
  return baseUrlFor(policy, http.env.incoming).startsWith("https:") ? "host" : undefined;
}

export function readCookie(http: Http, policy: Policy, name: keyof typeof KINDS): string | undefined {
  return getCookie(http, name, prefixFor(http, policy)) || undefined;
}

/** With no time to last, it is removed. */
export function writeCookie(
  http: Http,
  policy: Policy,
  name: keyof typeof KINDS,
  value: string,
  lastsMs: number,
): void {
  const maxAge = Math.min(Math.ceil(lastsMs / 1000), 400 * 24 * 3600);
  setCookie(http, name, value, { httpOnly: true, sameSite: KINDS[name], maxAge, prefix: prefixFor(http, policy) });
}

/** What a page must send back to change anything. Another site can make a browser send the cookie, but not this. */
export function csrfTokenOf(cookie: string): string {
  return sha256Hex(`csrf ${cookie}`);
}
