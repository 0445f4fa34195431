import { joinDefinition, type Resolution } from "../../catalog/catalog.js";
import { identify } from "../../decision/access.js";
import type { Grant } from "../../decision/allowances.js";
import { type Decision, decide, EMPTY_STATE } from "../../decision/decide.js";
import { inspect, type Resolved } from "../../decision/inspect.js";
import type { Ask, Prior } from "../../decision/requirements.js";
import type { Count } from "../../decision/rules.js";
import { formatPath } from "../../model/argument-path.js";
import { delegationIn, sharedSessionOf } from "../../model/delegation.js";
import type { AuditRecord } from "../../model/event.js";
import type { Json, JsonObject } from "../../model/json.js";
import type { Issue } from "../../model/outcome.js";
import type { Principal } from "../../model/principal.js";
import { errorCodeOf } from "../../model/refusal.js";
import type { Policy, ToolPolicy } from "../../policy/policy.js";
import { isMasked } from "../../privacy/mask.js";
import {
  type CountedLimit,
  countedLimitsOf,
  giveBack,
  type Reservation,
  readTotals,
  reserve,
} from "../../state/limits/counters.js";
import { leavePlaces, takePlaces } from "../../state/limits/places.js";
import { labelsLastFor, sessionKey } from "../../state/sessions/sessions.js";
import { grantOf, recordedLookups, recordedOrigins } from "../stand-ins.js";
import { type Answer, answerOf, denial } from "./decisions.js";
import { outlineOf, type PolicyOutline } from "./outline.js";
import { isNotPolicy, issuesOn, readsMasked, toolOf, wasInvalid, wasUnreadable } from "./records.js";
import { GRANTS, LABELS, ReplayTables } from "./tables.js";

/** Why a call cannot be judged. */
export type Obstacle = "erased" | "masked" | "not_looked_up" | "guard_in_code" | "schema_unknown" | "not_policy";

/** A call that the candidate lets in: what it asks, if it is held, and what it has counted. */
export interface Admitted {
  asks: readonly Ask[];
  reservations: Reservation[];
  /** For limits on running calls: what it counts towards once it starts, and the places that it then takes. */
  limits?: readonly CountedLimit[];
  counts?: readonly Count[];
  places?: string[];
}

/** `waived` is present where the candidate lets a call run only because it is observed. */
export type Judgement = (Answer & { admitted?: Admitted; waived?: Answer }) | { obstacle: Obstacle };

/** Puts recorded calls, in their order, through a candidate policy's checks. It keeps that policy's own counts and labels. */
export class Judge {
  readonly tables = new ReplayTables();
  /** The policies that calls were recorded under, by digest. */
  readonly outlines = new Map<string | undefined, PolicyOutline>();
  readonly #policy: Policy;
  readonly #outline: PolicyOutline;
  readonly #labels: Set<string>;
  readonly #resolved = new Map<ToolPolicy, Resolution>();

  constructor(policy: Policy) {
    this.#policy = policy;
    this.#outline = outlineOf(policy.document);
    this.#labels = new Set([...policy.tools.values()].flatMap((tool) => tool.labels));
  }

  /** With `held`, the record is an approver's edit of that call, or its start. */
  async judge(record: AuditRecord, held?: Admitted): Promise<Judgement> {
    const { payload } = record;
    const policy = this.#policy;
    if (!payload) return { obstacle: "erased" };
    const principal = this.#principalOf(record, payload);
    if (!principal || isNotPolicy(record)) return { obstacle: "not_policy" };

    const name = toolOf(record);
    const named = policy.tools.get(name);
    const sessionId = payload.sessionId as string | undefined;
    const sent = (payload.arguments ?? {}) as JsonObject;
    // Where the schema is not known here, its defaults are those that were sent then.
    const filled = (payload.enforcedArguments ?? payload.checkedArguments) as JsonObject | undefined;
    const args = !named || this.#knowsSchema(named) ? sent : { ...filled, ...sent };
    const delegation = delegationIn(payload);
    const shared = sharedSessionOf({ principal, sessionId, delegation });
    const key = this.#sessionOf(shared.principal, shared.sessionId);
    const known = await this.tables.get(LABELS, key);
    const inherited = ((payload.labels ?? []) as string[]).filter(
      (label) => this.#labels.has(label) && !known?.accountedFor.includes(label),
    );
    const labels = await this.#label(key, shared.sessionId, inherited, []);
    const session = { labels, grants: await this.#grantsFor(record, this.#sessionOf(principal, sessionId), name) };
    const schemaVerdict = named && this.#schemaVerdict(record, named);
    const { now } = this.tables;

    const inspection = await inspect(
      policy,
      { principal, tool: name, args, sessionId, delegation },
      {
        schemaOf: (tool) => {
          const { live, refusal } = this.#resolve(tool);
          if (!live) return { refusal };
          return { live: schemaVerdict ? { ...live, validate: async () => schemaVerdict, refine: undefined } : live };
        },
        sessionOf: async () => session,
        originsFor: async () => recordedOrigins(payload),
        lookupsFor: (tool) => recordedLookups(policy, tool, payload),
        now,
      },
    );
    if (!inspection.tool) return denial(inspection.refusal);
    const limits = countedLimitsOf(inspection, key);
    const totals = await readTotals(this.tables, limits, held?.reservations);
    const prior: Prior = held ? { is: "edit", asks: held.asks } : { is: "new" };
    const state = { ...EMPTY_STATE, ...session, totals };
    const enforced = decide({ ...inspection, isObserved: false }, state, now, prior);
    const obstacle = this.#obstacleTo(record, inspection, enforced, schemaVerdict !== undefined);
    if (obstacle) return { obstacle };

    const decision = inspection.isObserved ? decide(inspection, state, now, prior) : enforced;
    if (decision.effect === "refuse") return denial(decision.refusal);
    await giveBack(this.tables, held?.reservations ?? []);
    const { counts } = decision.rules;
    const admitted = { asks: decision.asks, reservations: await reserve(this.tables, limits, counts), limits, counts };
    const answer = answerOf(decision);
    if (!inspection.isObserved) return { ...answer, admitted };
    const waived = enforced.effect === "run" ? undefined : answerOf(enforced);
    return { ...answer, verdict: { ...answer.verdict, observed: true }, admitted, waived };
  }

  /** A call runs under the candidate for as long as it really did, since nothing else says how long it takes. */
  async noteStart({ callId = "", payload }: AuditRecord, admitted: Admitted | undefined): Promise<void> {
    if (!admitted?.limits || !admitted.counts) return;
    const until = Date.parse(String(payload?.deadline));
    admitted.places = await takePlaces(this.tables, admitted.limits, admitted.counts, [callId, until]);
  }

  async noteEnd({ callId = "", code }: AuditRecord, admitted: Admitted | undefined): Promise<void> {
    if (admitted?.places && code !== "OUTCOME_UNKNOWN") await leavePlaces(this.tables, admitted.places, callId);
  }

  /** Follows the making or the end of a grant. */
  async noteGrant(record: AuditRecord): Promise<void> {
    const { type, payload } = record;
    const principal = payload && this.#principalOf(record, payload);
    if (!principal) return;
    const key = this.#sessionOf(principal, payload.sessionId as string | undefined);
    const id = String(payload.grantId);
    const grants = ((await this.tables.get(GRANTS, key))?.grants ?? []).filter(
      (grant) => grant.id !== id && grant.expiresAt > this.tables.now,
    );
    if (type === "grant.created") {
      // A masked condition is taken to hold, so that no looser change is missed.
      const when = isMasked(payload.when) ? undefined : (payload.when as string | undefined);
      grants.push({ id, tools: payload.tools as string[], when, expiresAt: Date.parse(String(payload.expiresAt)) });
    }
    this.tables.put(GRANTS, key, { grants });
  }

  /** A call that went ahead names the grant that covered it. One that a later check refused does not. */
  async #grantsFor({ type, code, payload }: AuditRecord, session: string, tool: string): Promise<Grant[]> {
    if (payload?.grantId !== undefined) return [grantOf(tool)];
    if (type !== "call.refused" || code === "PERMISSION_DENIED") return [];
    const { grants = [] } = (await this.tables.get(GRANTS, session)) ?? {};
    return grants
      .filter(({ tools, expiresAt }) => tools.includes(tool) && expiresAt > this.tables.now)
      .map(({ when }) => grantOf(tool, when));
  }

  /** The record's tool ran, or `would` have under the candidate, or both. */
  async noteRun(record: AuditRecord, { did, would }: { did: boolean; would: boolean }): Promise<void> {
    const { payload } = record;
    const principal = payload && this.#principalOf(record, payload);
    if (!principal) return;
    const name = toolOf(record);
    const shared = sharedSessionOf({
      principal,
      sessionId: payload.sessionId as string | undefined,
      delegation: delegationIn(payload),
    });
    const given = did ? this.outlines.get(record.policy)?.labels.get(name) : [];
    const wouldGive = would ? this.#policy.tools.get(name)?.labels : [];
    await this.#label(
      this.#sessionOf(shared.principal, shared.sessionId),
      shared.sessionId,
      wouldGive ?? [],
      given ?? [],
    );
  }

  #sessionOf(principal: Principal, sessionId: string | undefined): string {
    const identity = identify(this.#policy, principal);
    return sessionKey("caller" in identity ? identity.caller : principal, sessionId);
  }

  /** Adds to a session's labels, keeps it from going idle, and returns them all. */
  async #label(
    key: string,
    sessionId: string | undefined,
    added: readonly string[],
    given: readonly Json[],
  ): Promise<string[]> {
    const known = await this.tables.get(LABELS, key);
    const labels = [...new Set([...(known?.labels ?? []), ...added])];
    const accountedFor = [...new Set([...(known?.accountedFor ?? []), ...given])];
    if (labels.length + accountedFor.length > 0)
      this.tables.put(LABELS, key, { labels, accountedFor, endsAt: this.tables.now + labelsLastFor(sessionId) });
    return labels;
  }

  /** Why the decision that was reached on the record's values says nothing about the real ones. */
  #obstacleTo(
    record: AuditRecord,
    inspection: Resolved,
    decision: Decision,
    hasSchemaVerdict: boolean,
  ): Obstacle | undefined {
    const { tool, request, live, checked } = inspection;
    if (inspection.isObserved && wasUnreadable(record)) return "not_policy";
    if (live && !hasSchemaVerdict && isMasked(request.args)) return "masked";
    if (!checked) return undefined;
    if (wasInvalid(record) && !this.#knowsSchema(tool)) return "schema_unknown";
    if (this.#lacksGuard(tool)) return "guard_in_code";
    if (readsMasked(tool, request.args, record.payload ?? {})) return "masked";
    const code = decision.effect === "refuse" ? errorCodeOf(decision.refusal) : undefined;
    if (code === "LOOKUP_FAILED") return "not_looked_up";
    return code === "POLICY_ERROR" && isMasked(request.args) ? "masked" : undefined;
  }

  #principalOf({ agent, tenant, roles, policy }: AuditRecord, payload: JsonObject): Principal | undefined {
    if (agent === undefined) return payload.claimedPrincipal as Principal | undefined;
    // The roles on record are what the agent held then. They bind the candidate only if the host had narrowed them.
    const wasNarrowed = this.outlines
      .get(policy)
      ?.roles.get(agent)
      ?.some((role) => !roles?.includes(String(role)));
    return { agent, tenant, user: payload.user as string | undefined, roles: wasNarrowed ? roles : undefined };
  }

  /** A guard whose code this process lacks has been left out of the tool. */
  #lacksGuard({ name, upstream, api }: ToolPolicy): boolean {
    const places = [
      formatPath(["tools", name, "guards"]),
      formatPath(["upstreams", upstream ?? "", "defaults", "guards"]),
      formatPath(["apis", api ?? "", "defaults", "guards"]),
    ];
    return this.#policy.gaps.some(
      ({ path }) => path.endsWith(".type") && places.some((place) => path.startsWith(place)),
    );
  }

  /** Where the schema has not changed, its recorded issues stand: that also speaks for a server's own schema. */
  #schemaVerdict(record: AuditRecord, tool: ToolPolicy): Issue[] | undefined {
    const { code, roles, policy } = record;
    const wasChecked = code !== "PERMISSION_DENIED" && code !== "TOOL_NOT_FOUND" && roles !== undefined;
    const digest = this.outlines.get(policy)?.schemas.get(tool.name);
    if (!wasChecked || digest === undefined || digest !== this.#outline.schemas.get(tool.name)) return undefined;
    return wasInvalid(record) ? issuesOn(record) : [];
  }

  #knowsSchema({ name, upstream, parameters, definition }: ToolPolicy): boolean {
    return upstream === undefined ? (parameters ?? definition) !== undefined : this.#policy.pins?.has(name) === true;
  }

  /** A schema that is not known here may have any argument. */
  #resolve(tool: ToolPolicy): Resolution {
    const policy = this.#policy;
    const pin = tool.upstream === undefined ? undefined : policy.pins?.get(tool.name);
    const definition = this.#knowsSchema(tool) ? pin : { inputSchema: { additionalProperties: true } };
    const resolution = this.#resolved.get(tool) ?? joinDefinition({ ...policy, pins: undefined }, tool, definition);
    this.#resolved.set(tool, resolution);
    return resolution;
  }
}
