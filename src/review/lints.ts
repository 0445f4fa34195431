import { isGrantable, isOpenTo } from "../decision/access.js";
import { type Ask, askFor } from "../decision/requirements.js";
import { conflictOf, mayAnswer } from "../decision/votes.js";
import { REQUESTER } from "../model/principal.js";
import { didYouMean, listOf } from "../model/text.js";
import type { Policy, ToolPolicy } from "../policy/policy.js";
import { asksWithoutRule } from "../policy/policy.js";
import type { Path, PolicyProblem } from "../policy/problems.js";
import { whoDecides } from "../state/calls/outcomes.js";

/** What is valid in a policy, but is unlikely to be what its author meant. */

/** A rule whose question, left unanswered, ends in a run. */
export interface Unattended {
  rule: string;
  tool: string;
  afterMs: number;
  /** The tool itself, or its fallback. */
  runs: string;
}

function asksOf(policy: Policy, tool: ToolPolicy): { ask: Ask; at: Path }[] {
  if (!policy.approval.enabled) return [];
  const rules = tool.rules.filter((rule) => rule.effect === "ask" && !rule.shadow);
  const asks = rules.map((rule) => ({ ask: askFor(tool, rule), at: rule.at }));
  // Neither high risk nor a guard's ask ever runs at its timeout.
  const own = { ask: { ...askFor(tool), onTimeout: "deny" as const }, at: ["tools", tool.name] };
  return asksWithoutRule(tool) ? [own, ...asks] : asks;
}

function callersOf(policy: Policy, tool: ToolPolicy): { agent: string; tenant?: string }[] {
  return [...policy.agents]
    .filter(([, agent]) => isOpenTo(policy, agent, tool) || isGrantable(policy, agent, tool.name))
    .map(([agent, { tenant }]) => ({ agent, tenant }));
}

export function unattended(policy: Policy): Unattended[] {
  return [...policy.tools.values()].flatMap((tool) =>
    asksOf(policy, tool).flatMap(({ ask: { rule, onTimeout, timeoutMs } }) => {
      const runs = onTimeout === "approve" ? tool.name : onTimeout === "fallback" ? tool.fallback : undefined;
      return runs === undefined ? [] : [{ rule, tool: tool.name, afterMs: timeoutMs, runs }];
    }),
  );
}

function closedTools(policy: Policy): PolicyProblem[] {
  const given = new Set([...policy.roles.values()].flatMap((role) => [...role.permissions]));
  function why({ allowedRoles, requiredPermissions = [] }: ToolPolicy): string {
    const lacking = requiredPermissions.find((permission) => !given.has(permission));
    if (lacking !== undefined) return `no role gives the permission ${lacking}.${didYouMean(lacking, given)}`;
    if (allowedRoles || requiredPermissions.length > 0) return "no agent's roles open it.";
    return "it has no allowed_roles or required_permissions, and no agent can be granted it.";
  }
  return [...policy.tools.values()]
    .filter((tool) => callersOf(policy, tool).length === 0)
    .map((tool) => policy.problemAt(["tools", tool.name], `Nobody can call ${tool.name}: ${why(tool)}`));
}

/** Why the policy's people cannot settle this ask, if so. */
function shortfall(policy: Policy, tool: ToolPolicy, ask: Ask): string | undefined {
  const { approvers, quorum } = ask;
  // With no people listed, whoever holds the gateway is an admin. An identity provider can bring anyone.
  const isForAnyAdmin = approvers.length === 0 || approvers.includes("admin");
  if (approvers.includes(REQUESTER) || (isForAnyAdmin && policy.people.size === 0)) return undefined;
  const { oidc, issuers } = policy.service;
  if (oidc?.people.roles || issuers.some((issuer) => issuer.people?.roles)) return undefined;

  const people = [...policy.people.values()];
  const able = people.filter((person) => mayAnswer({ ...person, listed: true }, ask));
  if (able.length === 0) {
    const known = people.flatMap(({ id, roles }) => [id, ...roles]);
    return `none of the policy's people is one.${approvers.map((name) => didYouMean(name, known)).find(Boolean) ?? ""}`;
  }
  if (able.length < quorum) return `only ${listOf(able.map(({ id }) => id))} may answer.`;
  const unserved = callersOf(policy, tool).find(
    (caller) =>
      caller.tenant !== undefined && able.filter((person) => !conflictOf(policy, person, caller)).length < quorum,
  );
  return unserved && `too few of them have the tenant ${unserved.tenant}, to which ${unserved.agent} belongs.`;
}

function unanswerableAsks(policy: Policy): PolicyProblem[] {
  return [...policy.tools.values()].flatMap((tool) =>
    asksOf(policy, tool).flatMap(({ ask, at }) => {
      const subject = at[0] === "rules" ? `the rule ${ask.rule}` : `a request for ${tool.name}`;
      const escalations = (ask.escalate ?? [])
        .filter(({ to }) => to.length > 0)
        .map(({ to }) => ({ ...ask, approvers: [...to], quorum: 1 }));
      return [ask, ...escalations].flatMap((need) => {
        const why = shortfall(policy, tool, need);
        const when = need === ask ? "" : " by escalation";
        return why
          ? [policy.problemAt(at, `Nobody can answer ${subject}${when}: it needs ${whoDecides(need)}, and ${why}`)]
          : [];
      });
    }),
  );
}

function idleEscalations(policy: Policy): PolicyProblem[] {
  const tools = [...policy.tools.values()];
  const joined = new Set(
    tools.flatMap((tool) => asksOf(policy, tool).flatMap(({ ask }) => ask.escalate ?? [])).map(({ to }) => to),
  );
  const idle = new Map(
    tools.flatMap(({ name, approval }) =>
      (approval.escalate ?? []).flatMap(({ to }) => (to && !joined.has(to) ? [[to, name] as const] : [])),
    ),
  );
  const mend = "It does not join approvers that a rule names, so put escalate on that rule.";
  return policy.approval.enabled
    ? [...idle].map(([to, tool]) =>
        policy.problemAt(["tools", tool], `No request is ever escalated to ${listOf(to, "or")}. ${mend}`),
      )
    : [];
}

function idleChannels(policy: Policy): PolicyProblem[] {
  const tools = [...policy.tools.values()];
  const named = new Set(
    [...tools, ...policy.rules].flatMap(({ approval }) =>
      [approval, ...(approval.escalate ?? [])].flatMap(({ notify = [] }) => notify),
    ),
  );
  // Alerts about a tool that names no channel go to all of them.
  const gets = tools.some(({ approval }) => !approval.notify) ? "alerts, but no requests for approval" : "nothing";
  return [...policy.channels.keys()]
    .filter((name) => !named.has(name))
    .map((name) => policy.problemAt(["channels", name], `No notify names the channel ${name}, so it gets ${gets}.`));
}

/** With no channel in use, people watch the console or the terminal, and `idleChannels` tells of an unused one. */
function untoldAsks(policy: Policy): PolicyProblem[] {
  const tools = [...policy.tools.values()];
  if (!policy.approval.enabled || ![...tools, ...policy.rules].some(({ approval }) => approval.notify?.length))
    return [];
  const advice = `Give it notify: [${[...policy.channels.keys()].join(", ")}], or notify: [] if they watch the console.`;
  const untold = tools.flatMap((tool) => {
    const byRule = tool.rules.filter((rule) => rule.effect === "ask" && !rule.shadow && !rule.approval.notify);
    return [...(asksWithoutRule(tool) ? [undefined] : []), ...byRule]
      .filter((rule) => !tool.approval.notify && !askFor(tool, rule).approvers.includes(REQUESTER))
      .map((rule): [string, Path] =>
        rule ? [`the rule ${rule.id} asks`, rule.at] : [`a call to ${tool.name} waits`, ["tools", tool.name]],
      );
  });
  return [...new Map(untold)].map(([event, at]) => policy.problemAt(at, `Nobody is told when ${event}. ${advice}`));
}

export function lint(policy: Policy): PolicyProblem[] {
  const isOff = "Approval is off: high-risk calls, and those that a rule would ask about, run with nobody asked.";
  return [
    ...(policy.approval.enabled ? [] : [policy.problemAt(["approval", "enabled"], isOff)]),
    ...closedTools(policy),
    ...unanswerableAsks(policy),
    ...idleEscalations(policy),
    ...untoldAsks(policy),
    ...idleChannels(policy),
  ];
}
