import type { IncomingMessage } from "node:http";
import { isIP } from "node:net";
import { quote } from "../../model/text.js";
import type { Policy } from "../../policy/policy.js";
import { Problem } from "./problems.js";

/** The names under which the service answers, and the pages that may call it. */

function hostnameOf(host: string): string {
  return host.replace(/:\d+$/, "").replace(/^\[(.*)\]$/, "$1");
}

/** Whether the request came in by the policy's `public_url`. */
function isPublic({ publicUrl }: Policy, host: string): boolean {
  return publicUrl !== undefined && new URL(publicUrl).host === host;
}

function hostOf(incoming: IncomingMessage): string {
  return incoming.headers.host?.toLowerCase() ?? "";
}

/** Whether the request is from the console itself, or from something that is no web page. */
export function isOwnOrigin(policy: Policy, incoming: IncomingMessage): boolean {
  const origin = incoming.headers.origin?.toLowerCase();
  if (origin === undefined || origin.replace(/^https?:\/\//, "") === hostOf(incoming)) return true;
  return policy.publicUrl !== undefined && origin === new URL(policy.publicUrl).origin;
}

/** A page can point its own name at this machine, but cannot pass as an address or as `localhost`. */
export function checkSite(policy: Policy, incoming: IncomingMessage): void {
  const { service, publicUrl } = policy;
  const name = hostnameOf(hostOf(incoming));
  const isKnown =
    isIP(name) > 0 ||
    name === "localhost" ||
    service.hosts.includes(name) ||
    (publicUrl !== undefined && new URL(publicUrl).hostname === name);
  if (!isKnown) {
    throw new Problem("NOT_ALLOWED", `The host ${quote(name)} is not that of public_url, or one of service.hosts.`);
  }
  const origin = incoming.headers.origin?.toLowerCase() ?? "";
  if (!isOwnOrigin(policy, incoming) && !service.origins.includes(origin)) {
    throw new Problem("NOT_ALLOWED", `The origin ${quote(origin)} is not one of service.origins.`);
  }
}

/** Where the service is, as this caller reaches it. A proxy may have put its own `Host` on the request. */
export function baseUrlFor(policy: Policy, incoming: IncomingMessage): string {
  const host = hostOf(incoming);
  const isProxied = incoming.headers["x-forwarded-for"] !== undefined || incoming.headers.forwarded !== undefined;
  return policy.publicUrl !== undefined && (isProxied || isPublic(policy, host)) ? policy.publicUrl : `http://${host}`;
}
