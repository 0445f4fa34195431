import { isDeepStrictEqual } from "node:util";
import { isGrantable, isObserved, isOpenTo } from "../decision/access.js";
import { approvalNeeded, askFor } from "../decision/requirements.js";
import type { DoorGateway } from "../gateway/door.js";
import type { Requirement } from "../model/brief.js";
import type { RiskLevel, ToolListing } from "../model/call.js";
import type { AllowedFinding } from "../model/findings/allowed.js";
import type { JsonObject } from "../model/json.js";
import { coversTenant, type Person } from "../model/principal.js";
import type { Agent, Policy, Rule, ToolPolicy } from "../policy/policy.js";
import { asksWithoutRule } from "../policy/policy.js";

/** The policy in force as staff read it: no tokens, addresses or commands. */
export interface PolicyView {
  digest: string;
  env?: string;
  agents: { name: string; roles: readonly string[]; tenant?: string; delegatesTo: string[] }[];
  tools: ToolView[];
  rules: RuleView[];
  /** False where the policy switches approval off, so that no rule asks. */
  asksPeople: boolean;
}

interface Deciders extends Pick<Requirement, "approvers" | "quorum"> {
  /** Who else may decide, after how long a wait. */
  escalate?: { afterMs: number; to: readonly string[] }[];
}

interface RuleView extends Pick<Requirement, "reason" | "finding"> {
  id: string;
  effect: "ask" | "deny";
  shadow: boolean;
  /** Who decides when it asks. That can differ between its tools, since each has settings of its own. */
  deciders: (Deciders & { tools: string[] })[];
}

export interface ToolView {
  name: string;
  description?: string;
  riskLevel: RiskLevel;
  approval: ToolListing["approval"];
  /** Absent while its upstream is down, or it is disabled or withheld. */
  parameters?: JsonObject;
  /** Agents that may call it, and those that may be granted it. */
  openTo: string[];
  grantableTo: string[];
  /** Those of them whose calls are only observed. */
  observedFor: string[];
  /** With `asks`, the guard can hold a call for a person. */
  guards: { arg: string; type: string; allows: string; allowed: AllowedFinding; asks: boolean }[];
  /** Who decides when it asks for its high risk or for a guard. */
  deciders?: Deciders;
  rules: string[];
}

function decidersOf(tool: ToolPolicy, rule?: Rule): Deciders {
  const { approvers, quorum, escalate } = askFor(tool, rule);
  return {
    approvers,
    quorum,
    escalate: escalate?.flatMap(({ afterMs, to }) => (to.length > 0 ? { afterMs, to } : [])),
  };
}

function decidersByRule(tools: readonly ToolPolicy[]): Map<Rule, RuleView["deciders"]> {
  const byRule = new Map<Rule, RuleView["deciders"]>();
  for (const tool of tools) {
    for (const rule of tool.rules.filter(({ effect }) => effect === "ask")) {
      const [groups, own] = [byRule.get(rule) ?? [], decidersOf(tool, rule)];
      const group = groups.find(({ tools: _, ...deciders }) => isDeepStrictEqual(deciders, own));
      if (group) group.tools.push(tool.name);
      else byRule.set(rule, [...groups, { ...own, tools: [tool.name] }]);
    }
  }
  return byRule;
}

/** What the policy in force does not enforce. */
export interface Enforcement extends Pick<PolicyView, "asksPeople"> {
  /** Tools whose calls are only observed, for any of `observedAgents`. */
  observedTools: string[];
  observedAgents: string[];
}

function agentsSeenBy(policy: Policy, person: Person): [string, Agent][] {
  return [...policy.agents].filter(([, { tenant }]) => tenant === undefined || coversTenant(person, tenant));
}

function observedFor(policy: Policy, tool: ToolPolicy, agents: readonly [string, Agent][]): string[] {
  const mayCall = (agent: Agent): boolean => isOpenTo(policy, agent, tool) || isGrantable(policy, agent, tool.name);
  return agents.filter(([name, agent]) => isObserved(policy, tool, name) && mayCall(agent)).map(([name]) => name);
}

export function enforcementOf(policy: Policy, person: Person): Enforcement {
  const agents = agentsSeenBy(policy, person);
  const observed = [...policy.tools.values()]
    .map((tool) => ({ tool: tool.name, names: observedFor(policy, tool, agents) }))
    .filter(({ names }) => names.length > 0);
  return {
    observedTools: observed.map(({ tool }) => tool),
    observedAgents: [...new Set(observed.flatMap(({ names }) => names))],
    asksPeople: policy.approval.enabled,
  };
}

export async function viewOfPolicy(gateway: DoorGateway, person: Person): Promise<PolicyView> {
  const { policy } = gateway;
  const agents = agentsSeenBy(policy, person);
  const namesOf = (test: (agent: Agent) => boolean): string[] =>
    agents.filter(([, agent]) => test(agent)).map(([name]) => name);

  async function toolView(tool: ToolPolicy): Promise<ToolView> {
    const live = await gateway.describeTool(tool.name);
    return {
      name: tool.name,
      description: live?.description ?? tool.description,
      riskLevel: tool.riskLevel,
      approval: approvalNeeded(policy, tool),
      parameters: live?.inputSchema,
      openTo: namesOf((agent) => isOpenTo(policy, agent, tool)),
      grantableTo: namesOf((agent) => !isOpenTo(policy, agent, tool) && isGrantable(policy, agent, tool.name)),
      observedFor: observedFor(policy, tool, agents),
      guards: tool.guards.map(({ arg, type, allows, allowed, mayAsk }) => ({
        arg,
        type,
        allows,
        allowed,
        asks: mayAsk,
      })),
      deciders: asksWithoutRule(tool) ? decidersOf(tool) : undefined,
      rules: tool.rules.map(({ id }) => id),
    };
  }

  const tools = [...policy.tools.values()];
  const seen = new Set(namesOf(() => true));
  const deciders = decidersByRule(tools);
  return {
    digest: policy.digest,
    env: policy.env,
    agents: agents.map(([name, { roles, tenant, delegatesTo }]) => ({
      name,
      roles,
      tenant,
      delegatesTo: delegatesTo.filter((other) => seen.has(other)),
    })),
    tools: await Promise.all(tools.map(toolView)),
    rules: policy.rules.map((rule) => {
      const { id, effect, shadow, reason, finding } = rule;
      return { id, effect, shadow, reason, finding, deciders: deciders.get(rule) ?? [] };
    }),
    asksPeople: policy.approval.enabled,
  };
}
