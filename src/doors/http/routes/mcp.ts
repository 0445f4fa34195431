import { z } from "zod";
import { isJsonObject } from "../../../model/json.js";
import { SMALL_BODY_BYTES, weightOf } from "../input.js";
import { type Http, type Route, route, whenGone } from "../route.js";
import { baseUrlFor } from "../site.js";

const PURPOSES = { POST: "Send a message", GET: "Open a session's stream", DELETE: "End a session" } as const;
const METADATA = "/.well-known/oauth-protected-resource";

/** A session's cancellation, answer or end. Turned away, it would leave a call to run that its client has given up. */
async function isFollowUp({ req, env: { incoming } }: Http): Promise<boolean> {
  if (req.header("mcp-session-id") === undefined || weightOf(incoming) > SMALL_BODY_BYTES) return false;
  if (req.method !== "POST") return req.method === "DELETE";
  const message: unknown = await req.raw
    .clone()
    .json()
    .catch(() => {});
  if (!isJsonObject(message)) return false;
  return "id" in message ? !("method" in message) : message.method === "notifications/cancelled";
}

export const MCP: Route[] = [
  ...(["POST", "GET", "DELETE"] as const).map((method) =>
    route({
      method,
      path: "/mcp",
      name: `mcp${method[0]}${method.slice(1).toLowerCase()}`,
      summary: `MCP over Streamable HTTP. ${PURPOSES[method]}`,
      access: "agent",
      answer: ["application/json", "text/event-stream"],
      isFollowUp,
      handle: ({ mcp, http, caller }) => mcp.handle(http.req.raw, caller.principal, (leave) => whenGone(http, leave)),
    }),
  ),
  // RFC 9728 puts a resource's path after the well-known name. MCP clients try the bare name next.
  ...["/mcp", ""].map((resource) =>
    route({
      method: "GET",
      path: METADATA + resource,
      name: resource ? "describeMcpResource" : "describeResource",
      summary: "OAuth protected resource metadata",
      access: "open",
      answer: z.looseObject({ resource: z.string(), authorization_servers: z.array(z.string()).optional() }),
      handle({ gateway: { policy }, http }) {
        const issuers = new Set(policy.service.issuers.filter(({ agents }) => agents).map(({ issuer }) => issuer));
        return {
          resource: baseUrlFor(policy, http.env.incoming) + resource,
          resource_name: "Sallyport",
          authorization_servers: issuers.size > 0 ? [...issuers] : undefined,
          bearer_methods_supported: ["header"],
        };
      },
    }),
  ),
];
