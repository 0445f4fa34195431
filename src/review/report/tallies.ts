import { toolsOpenTo } from "../../decision/access.js";
import type { RuleResults } from "../../decision/rules.js";
import { formatPath } from "../../model/argument-path.js";
import type { AuditRecord } from "../../model/event.js";
import type { GuardFault } from "../../model/findings/refusals.js";
import type { ErrorCode, Would } from "../../model/outcome.js";
import { shorten } from "../../model/text.js";
import type { Policy } from "../../policy/policy.js";
import { argumentName, Durations, LONGEST_NAME, Tally } from "./counts.js";
import type { Report, RuleFindings } from "./types.js";

import { UnenforcedCalls } from "./unenforced.js";

const TOP = 20;
const LONGEST_PROBLEM = 300;

type Counted = keyof Omit<RuleFindings, "rule" | "agreement" | "medianMs">;
type Row<List extends readonly object[]> = Omit<List[number], "count">;

/** The arguments that a refusal blames. */
function blamedIn({ issues = [], finding }: Pick<Would, "issues" | "finding">): string[] {
  const { faults = [] } = (finding?.params ?? {}) as { faults?: GuardFault[] };
  const paths = [...issues.map(({ path }) => path), ...faults.map(({ place }) => formatPath(place))];
  return [...new Set(paths.map(argumentName))];
}

/** What a team tunes its policy by, gathered one record at a time. */
export class Tallies {
  readonly #policy: Policy;
  readonly #refusals = new Tally<Row<Report["topRefusals"]>>();
  readonly #denied = new Tally<Row<Report["deniedTools"]>>();
  readonly #arguments = new Tally<Row<Report["failingArguments"]>>();
  readonly #rules = new Map<string, { counts: Record<Counted, number>; waits: Durations }>();
  readonly #unenforced = { observe: new UnenforcedCalls(), approval_off: new UnenforcedCalls() };
  readonly #shadowErrors = new Tally<{ rule: string }, Pick<Report["shadowErrors"][number], "example">>();
  readonly #waits = new Durations();
  readonly #used = new Set<string>();
  #timeoutApprovals = 0;

  constructor(policy: Policy) {
    this.#policy = policy;
    for (const { id } of policy.rules) this.#rule(id);
  }

  add(record: AuditRecord): void {
    const { type, callId = "", rules = [], durationMs = 0, payload } = record;
    const count = (what: Counted): void => {
      for (const rule of rules) this.#rule(rule).counts[what]++;
    };
    if (type === "approval.requested" && !payload?.recheck) count("asked");
    if (type === "call.refused" && record.code === "RULE_DENIED") count("denied");
    if (type === "approval.edited") count("edited");
    if (type === "approval.expired") count("timedOut");
    if (type === "approval.expired" && payload?.action === "approve") this.#timeoutApprovals++;
    if (type === "call.started" && record.approver !== undefined) count("byStanding");
    if (type === "call.started" || type === "approval.requested") this.#noteUse(record);
    if (type === "approval.granted" || type === "approval.rejected") {
      count(type === "approval.granted" ? "approved" : "rejected");
      for (const waits of [this.#waits, ...rules.map((rule) => this.#rule(rule).waits)]) waits.add(durationMs);
    }
    if (type === "call.started" && payload?.would) this.#addUnenforced(record, payload.would as unknown as Would);
    if (Array.isArray(payload?.shadow) && !payload.recheck && type !== "approval.edited") {
      for (const { rule, effect, problem } of payload.shadow as RuleResults["shadow"]) {
        if (effect !== "error") this.#rule(rule).counts.inShadow++;
        else
          this.#shadowErrors.add(
            { rule },
            { example: { callId, problem: problem && shorten(problem, LONGEST_PROBLEM) } },
          );
      }
    }
  }

  /** `isShown` picks the agents whose unused tools are listed. */
  summary(
    isShown: (agentsTenant: string | undefined) => boolean,
  ): Omit<Report, "since" | "until" | "totals" | "bucketMs" | "timeline" | "awaitingReview" | "erased"> {
    const policy = this.#policy;
    const rules = [...this.#rules].map(([rule, { counts, waits }]): RuleFindings => {
      const decided = counts.approved + counts.rejected;
      return {
        rule,
        ...counts,
        agreement: decided > 0 ? counts.approved / decided : null,
        medianMs: waits.percentile(50),
      };
    });
    const permissions = [...policy.roles].flatMap(([role, { permissions: held }]) =>
      [...held]
        .filter((permission) => !this.#used.has(`role\n${role}\n${permission}`))
        .map((permission) => ({ role, permission })),
    );
    const tools = [...policy.agents].flatMap(([agent, settings]) => {
      const open = isShown(settings.tenant) ? toolsOpenTo(policy, settings).map(({ name }) => name) : [];
      const unused = open.filter((tool) => !this.#used.has(`agent\n${agent}\n${tool}`));
      return unused.length > 0 ? [{ agent, tools: unused }] : [];
    });
    const acted = (rule: RuleFindings): number => rule.asked + rule.denied + rule.wouldAsk + rule.wouldDeny;
    return {
      topRefusals: this.#refusals.top(TOP),
      deniedTools: this.#denied.top(TOP),
      failingArguments: this.#arguments.top(TOP),
      observed: this.#unenforced.observe.summary(),
      approvalOff: this.#unenforced.approval_off.summary(),
      shadowErrors: this.#shadowErrors.top(Number.POSITIVE_INFINITY),
      rules: rules.sort((one, other) => acted(other) - acted(one)),
      waiting: this.#waits.summary(),
      unused: { permissions, tools },
      timeoutApprovals: this.#timeoutApprovals,
    };
  }

  #rule(id: string): { counts: Record<Counted, number>; waits: Durations } {
    const known = this.#rules.get(id) ?? {
      counts: {
        asked: 0,
        approved: 0,
        rejected: 0,
        timedOut: 0,
        edited: 0,
        byStanding: 0,
        denied: 0,
        wouldAsk: 0,
        wouldDeny: 0,
        inShadow: 0,
      },
      waits: new Durations(),
    };
    this.#rules.set(id, known);
    return known;
  }

  /** Takes the entry that ended a call which did not run. */
  addRefusal(record: AuditRecord): void {
    const { agent = "(unknown)", payload } = record;
    const code = record.code as ErrorCode;
    const tool = record.tool ?? shorten(String(payload?.claimedTool ?? "(unknown)"), LONGEST_NAME);
    this.#refusals.add({ tool, code });
    if (code === "PERMISSION_DENIED" || code === "TOOL_NOT_FOUND") this.#denied.add({ agent, tool, code });
    for (const argument of blamedIn(payload ?? {})) this.#arguments.add({ tool, argument, code });
  }

  #addUnenforced(record: AuditRecord, would: Would): void {
    const { tool = "" } = record;
    const { because, decision, code, rules } = would;
    this.#unenforced[because].add(record, would);
    for (const rule of rules) this.#rule(rule).counts[decision === "ask" ? "wouldAsk" : "wouldDeny"]++;
    if (code) for (const argument of blamedIn(would)) this.#arguments.add({ tool, argument, code, observed: true });
  }

  #noteUse({ agent, roles = [], tool: name = "", payload }: AuditRecord): void {
    for (const tool of [name, payload?.fallback]) {
      if (typeof tool !== "string") continue;
      this.#used.add(`agent\n${agent}\n${tool}`);
      for (const permission of this.#policy.tools.get(tool)?.requiredPermissions ?? []) {
        for (const role of roles) this.#used.add(`role\n${role}\n${permission}`);
      }
    }
  }
}
