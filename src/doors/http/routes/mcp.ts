import { z } from "zod";
import { type Route, route, whenGone } from "../route.js";
import { baseUrlFor } from "../site.js";

const PURPOSES = { POST: "Send a message", GET: "Open a session's stream", DELETE: "End a session" } as const;
const METADATA = "/.well-known/oauth-protected-resource";

export const MCP: Route[] = [
  ...(["POST", "GET", "DELETE"] as const).map((method) =>
    route({
      method,
      path: "/mcp",
      name: `mcp${method[0]}${method.slice(1).toLowerCase()}`,
      summary: `MCP over Streamable HTTP. ${PURPOSES[method]}`,
      access: "agent",
      answer: ["application/json", "text/event-stream"],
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
