import type { ChatApp } from "../channels/apps/settings.js";
import type { Channel } from "../channels/channel.js";
import type { Guard, GuardContext, Verdict } from "../guards/guard.js";
import type { TrustedTool } from "../guards/source/source-guard.js";
import type { ArgumentPath, Place } from "../model/argument-path.js";
import type { RiskLevel, ToolDefinition } from "../model/call.js";
import type { AllowedFinding } from "../model/findings/allowed.js";
import type { CountedPer, ReasonFinding } from "../model/findings/reasons.js";
import type { Json, JsonObject, JsonSchema } from "../model/json.js";
import type { Origin } from "../model/origin.js";
import type { Issue } from "../model/outcome.js";
import type { Person } from "../model/principal.js";
import type { ResultRules } from "../model/result-rules.js";
import type { Masker } from "../privacy/mask.js";
import type { RequestReads } from "../runners/http/url-template.js";
import type { Lookup } from "../runners/lookup.js";
import type { UpstreamOptions } from "../runners/mcp/options.js";
import type { Runner } from "../runners/runner.js";
import type { Expression, Scope } from "./expression/expression.js";
import type { Template } from "./expression/template.js";
import type { AuditSettings } from "./load/audit-settings.js";
import type { ServiceSettings } from "./load/service-settings.js";
import type { AskSettings } from "./load/shapes.js";
import type { Path, PolicyProblem } from "./problems.js";

/** The name for the policy as it stands, with no environment laid over it. */
export const BASE_ENVIRONMENT = "production";

/** Everything that a policy says, checked and compiled. It never changes; a reload makes another. */
export interface Policy {
  /** SHA-256 of the policy with its contracts, its APIs' documents, its chosen environment and the variables that are no secret. */
  digest: string;
  /** What the digest is of, with credentials left out. */
  document: JsonObject;
  file?: string;
  baseDir: string;
  env?: string;
  /** A change to one of these calls for a reload. */
  sourceFiles: readonly string[];
  /** What those files held when they were read. */
  sourceDigests: ReadonlyMap<string, string>;
  /** What no `path` guard lets through. */
  ownFiles: readonly string[];
  store: string;
  publicUrl?: string;
  audit: AuditSettings;
  service: ServiceSettings;
  upstreams: ReadonlyMap<string, UpstreamOptions>;
  /** The labels in each upstream's `defaults`. */
  upstreamLabels: ReadonlyMap<string, readonly string[]>;
  tools: ReadonlyMap<string, ToolPolicy>;
  /** The tools that `source` guards name, each with its named fields and the way to them. Absent if there is no such guard. */
  trustedTools?: ReadonlyMap<string, ReadonlyMap<string, readonly string[]>>;
  lookups: ReadonlyMap<string, NamedLookup>;
  roles: ReadonlyMap<string, Role>;
  agents: ReadonlyMap<string, Agent>;
  people: ReadonlyMap<string, Person & { tokens: readonly string[] }>;
  rules: readonly Rule[];
  mode: Mode;
  approval: { enabled: boolean; holdMs: number };
  breaker?: { failures: number; suspendForMs: number };
  chatApps: readonly ChatApp[];
  /** The id of the person who has each account on a chat app, by `accountKey`. */
  accounts: ReadonlyMap<string, string>;
  /** By person, their ids on all chat apps. */
  accountIds: ReadonlyMap<string, readonly string[]>;
  channels: ReadonlyMap<string, Channel>;
  /** The channels whose URL and secret this process has. */
  reachableChannels: readonly Channel[];
  masker: Masker;
  /** Upstream tools as they were pinned, when there is a lock file. */
  pins?: ReadonlyMap<string, ToolDefinition>;
  /** Patterns for the files of policy tests. */
  tests: readonly string[];
  /** A remark on a part of the policy, with its file and line. */
  problemAt(path: Path, message: string): PolicyProblem;
  warnings: readonly PolicyProblem[];
  /** Mistakes that did not matter for the purpose that it was loaded for, but that keep calls from being checked. */
  gaps: readonly PolicyProblem[];
}

/** Under `observe`, checks are worked out and recorded, and the call runs whatever they say. */
export type Mode = "enforce" | "observe";

interface Role {
  permissions: ReadonlySet<string>;
  grantable: ReadonlySet<string>;
}

export interface Agent {
  roles: readonly string[];
  tenant?: string;
  /** The other agents that may make calls from within its own. */
  delegatesTo: readonly string[];
  sessionType: "interactive" | "automated";
  tokens: readonly string[];
  mode?: Mode;
  quotas: { openCalls: number; heldBytes: number };
  /** Present when it may name a user, and one of these tenants, in `onBehalfOf`. */
  actsFor?: { tenants: readonly string[] | "any" };
}

export interface NamedLookup {
  find: Lookup;
  url?: RequestReads;
}

/** A place where the policy names an argument, to be checked against the tool's schema once that is known. */
interface ArgumentUse {
  path: ArgumentPath;
  /** A shadow rule reads it, and must keep no call from running. */
  isShadow?: boolean;
  problem(message: string): PolicyProblem;
}

/** The same for several tools, such as an upstream's default guard. One name that fits one of the tools is enough. */
export interface SharedUse {
  paths: readonly ArgumentPath[];
  /** What a condition compares the argument with. */
  value?: Json;
  /** The tools, or the upstream that offers them. */
  among: readonly ToolPolicy[] | string;
  isShadow?: boolean;
  problem(message: string): PolicyProblem;
}

/** Everywhere that the value at a place in the arguments has appeared in the call's session. */
export interface OriginFinder {
  (value: string, place: Place): Origin[];
  /** It has none of the user's words to look in. */
  lacksUsersWords?: boolean;
}

export interface GuardInput extends GuardContext {
  originsOf: OriginFinder;
  /** The call is in a session that keeps origins. */
  hasSession: boolean;
  scope: Scope;
  /** The answer of a named lookup for one value. */
  lookUp(name: string, value: Json): Promise<Json>;
}

export interface BoundGuard extends Pick<Guard, "ownFileAt"> {
  type: string;
  paths: readonly ArgumentPath[];
  /** The same, as text. */
  arg: string;
  /** The most values that it judges in one call. */
  mostValues: number;
  /**
   * `source` sees a value before any guard rewrites it. `text` needs nothing but the value. `owner` comes next, so that
   * `facts` never tell of another's things.
   */
  stage: "source" | "text" | "owner" | "facts";
  allowed: AllowedFinding;
  /** The same, with live bounds worked out. It may throw. */
  allowedIn?(scope: Scope): AllowedFinding;
  /** `allowed` in words, as a noun phrase: `a path inside /srv/files`. */
  allows: string;
  /** What its live bounds are made from. */
  inputs: Expression["inputs"];
  lookup?: string;
  trustedTools?: readonly TrustedTool[];
  /** A live bound reads the session's labels. */
  readsSession: boolean;
  /**
   * What becomes of a call without its argument. `refuse` and `default` both judge and send the schema's default;
   * where there is none, `default` lets the call pass.
   */
  whenAbsent: "refuse" | "default" | "pass";
  onViolation: "ask" | "deny";
  /** It can hold a call for a person. */
  mayAsk: boolean;
  /** From its upstream's `defaults`, so the tool need not have the argument. */
  isDefault: boolean;
  /** A remark on this guard, with its file and line. */
  problem(message: string): PolicyProblem;
  check(value: Json, input: GuardInput, place: Place): Verdict | Promise<Verdict>;
}

export interface ToolPolicy {
  name: string;
  description?: string;
  riskLevel: RiskLevel;
  mode?: Mode;
  readOnly: boolean;
  allowedRoles?: readonly string[];
  requiredPermissions?: readonly string[];
  parameters?: JsonSchema;
  refine?: (args: JsonObject) => Promise<Issue[]>;
  allowUnknown: boolean;
  guards: readonly BoundGuard[];
  /** The types of its upstream's default guards. An argument that looks like one of theirs needs a guard too. */
  defaultGuardTypes: ReadonlySet<string>;
  /** Arguments that only look like that. */
  unguarded: readonly ArgumentPath[];
  /** Arguments that are no part of what makes two calls the same. */
  ignoredArguments: readonly string[];
  /** The lookup for each fact. */
  facts: ReadonlyMap<string, string>;
  /** A call is refused if one of these is not found. */
  requiredFacts: readonly string[];
  labels: readonly string[];
  sensitive: readonly ArgumentPath[];
  maskResult: boolean;
  result?: ResultRules;
  impact?: Template;
  timeoutMs: number;
  fallback?: string;
  /** The policy's `approval`, overlaid with the tool's own. */
  approval: AskSettings;
  /** The rules whose `tools` it meets, and whose `risk_level` it has or can be raised to. */
  rules: Rule[];
  uses: ArgumentUse[];
  sharedUses: SharedUse[];
  upstream?: string;
  upstreamName: string;
  api?: string;
  /** What an API's document says of its operation. */
  definition?: ToolDefinition;
  /** Why that operation cannot be used, if it cannot. */
  flaw?: string;
  runByCaller: boolean;
  url?: RequestReads;
  /** For a function or an HTTP endpoint. */
  runner?: Runner;
}

/** Whether a call can wait for a person though no rule asks: for its high risk, or for a guard. */
export function asksWithoutRule({ riskLevel, guards }: ToolPolicy): boolean {
  return riskLevel === "high" || guards.some(({ mayAsk }) => mayAsk);
}

/** The names of the lookups that its facts and guards use. */
export function lookupsUsedBy({ facts, guards }: ToolPolicy): string[] {
  return [...facts.values(), ...guards.flatMap(({ lookup }) => lookup ?? [])];
}

export interface Limit {
  /** What each call adds; a plain count has none. */
  sum?: Expression;
  max: number;
  /** Absent for a limit on the calls that are running. */
  windowMs?: number;
  per: readonly CountedPer[];
  /** Calls count apart if these differ. Each gives text. */
  perValues: readonly Expression[];
}

export interface Rule {
  id: string;
  /** Where it is in the policy. */
  at: Path;
  effect: "ask" | "deny";
  /** Records what it would have done, and changes nothing. */
  shadow: boolean;
  /** The author's own words, or else its conditions spelt out. */
  reason: string;
  finding: ReasonFinding;
  riskLevels?: readonly RiskLevel[];
  raisesRisk?: RiskLevel;
  when?: Expression;
  over?: Limit;
  isOutsideHours?: (time: number) => boolean;
  approval: AskSettings;
}
