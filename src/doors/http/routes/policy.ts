import { z } from "zod";
import { coversTenant } from "../../../model/principal.js";
import { viewOfPolicy } from "../../../review/policy-view.js";
import { Problem } from "../problems.js";
import { type Route, route } from "../route.js";
import { anyObject, explanation, identifier, principal } from "../shapes.js";

export const POLICY: Route[] = [
  route({
    method: "GET",
    path: "/v1/policy",
    name: "getPolicy",
    summary: "Who may call what, under which checks. It holds no credential",
    access: "audit",
    answer: z.looseObject({
      digest: z.string(),
      agents: z.array(anyObject),
      tools: z.array(anyObject),
      rules: z.array(anyObject),
    }),
    handle: ({ gateway, caller }) => viewOfPolicy(gateway, caller.person),
  }),
  route({
    method: "POST",
    path: "/v1/policy/explain",
    name: "explainCall",
    summary: "What would happen to a call. It asks lookups, but runs and records nothing",
    access: "audit",
    body: z.strictObject({
      principal,
      tool: identifier,
      arguments: z.unknown().optional(),
      sessionId: identifier.optional(),
    }),
    answer: explanation,
    handle({ gateway, caller, body: { sessionId, ...request } }) {
      const { agent, tenant } = request.principal;
      if (!coversTenant(caller.person, gateway.policy.agents.get(agent)?.tenant ?? tenant)) {
        throw new Problem("NOT_ALLOWED", "Name one of your own tenants.");
      }
      return gateway.explain({ ...request, context: { sessionId } });
    },
  }),
];
