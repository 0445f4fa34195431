import type { Upstreams } from "../catalog/upstreams.js";
import { type CallContext, LIMITS } from "../model/call.js";
import { MINUTE } from "../model/duration.js";
import { newId, newTraceId } from "../model/ids.js";
import type { JsonObject } from "../model/json.js";
import { type CallIds, type Failure, failure, type Refusal, type Success } from "../model/outcome.js";
import type { Caller, Principal } from "../model/principal.js";
import { quote } from "../model/text.js";
import { identify, isOpenTo } from "../policy/access.js";
import type { Policy } from "../policy/policy.js";
import type { Conversation } from "../runners/mcp/conversation.js";
import type { UpstreamFault } from "../runners/mcp/fault.js";
import { LISTS, type ListMethod } from "../runners/mcp/lists.js";
import { FEATURES, type Feature } from "../runners/mcp/options.js";
import { resultOfFault } from "../runners/mcp/results.js";
import type { ListListener, UpstreamRun } from "../runners/mcp/upstream.js";
import type { RunResult } from "../runners/runner.js";
import { storedResult } from "../state/stored-result.js";
import { type Details, record, type Subject, type Turn } from "../state/turn.js";
import { guardConversation } from "./exposed-conversation.js";
import { type ExposedMethod, itemsOf, type Opening, route } from "./exposed-routing.js";

export type { ExposedMethod };

const TIMEOUT = 5 * MINUTE;
const CODES = { failed: "TOOL_FAILED", not_started: "TOOL_UNAVAILABLE", unknown: "OUTCOME_UNKNOWN" } as const;
const UNRECORDED: Refusal = { code: "AUDIT_UNAVAILABLE", message: "The audit log cannot be written. Try again later." };

export interface ExposedHost {
  /** The policy in force. */
  readonly policy: Policy;
  readonly catalog: { upstreams: Upstreams };
  write(command: (turn: Turn) => Promise<void>): Promise<void>;
}

type Passage = CallIds & { principal: Caller; sessionId?: string };

export interface ExposedRequest {
  principal: Principal;
  method: ExposedMethod | "resources/subscribe";
  params: JsonObject;
  context?: CallContext;
  signal?: AbortSignal;
}

/** What MCP servers offer besides tools. Its way is that of a call, without arguments to judge: access, record, run, record. */
export class Exposed {
  readonly #host: ExposedHost;

  constructor(host: ExposedHost) {
    this.#host = host;
  }

  /** What is open to this principal on at least one upstream. */
  features(principal: Principal): ReadonlySet<Feature> {
    return new Set(this.#openings(principal).flatMap(({ features }) => [...features]));
  }

  async list(principal: Principal, method: ListMethod): Promise<JsonObject[]> {
    const lists = this.#opened(principal, LISTS[method].capability as Feature).map((open) => itemsOf(open, method));
    const items = new Map<string, JsonObject>();
    for (const list of await Promise.all(lists))
      for (const [name, item] of list) items.set(name, items.get(name) ?? item);
    return [...items.values()];
  }

  request(
    request: ExposedRequest,
    attachments: Pick<UpstreamRun, "conversation" | "onProgress" | "traceHeaders">,
  ): Promise<Success | Failure> {
    return this.#pass(request, ({ name, upstream }, passage) => {
      const conversation = this.guard(attachments.conversation, name, passage);
      const run = { ...attachments, ...passage, conversation, signal: request.signal, timeoutMs: TIMEOUT };
      return upstream.request(request.method, request.params, run);
    });
  }

  async subscribe(
    principal: Principal,
    uri: string,
    listener: () => void,
  ): Promise<{ outcome: Success | Failure; stop: () => void }> {
    let stop = (): void => {};
    const request = { principal, method: "resources/subscribe", params: { uri } } as const;
    const outcome = await this.#pass(request, async ({ name, upstream }) => {
      try {
        stop = await upstream.watchResource(uri, () => this.#isOpen(principal, name, "resources") && listener());
        return { ended: "succeeded", result: {} };
      } catch (fault) {
        return resultOfFault(name, fault as UpstreamFault);
      }
    });
    if (outcome.status !== "SUCCESS") stop();
    return { outcome, stop };
  }

  /** Returns the way to stop. */
  onListChanged(principal: Principal, listener: ListListener): () => void {
    const stops = this.#openings(principal).map(({ name, upstream }) =>
      upstream.watchLists((list) => this.#isOpen(principal, name, list) && listener(list)),
    );
    return () => {
      for (const stop of stops) stop();
    };
  }

  /** What `upstream` may have of the caller's conversation while it serves the call that `subject` names. */
  guard(
    conversation: Conversation | undefined,
    upstream: string,
    subject: Subject & { principal: Principal },
  ): Conversation | undefined {
    const opening = conversation && this.#openings(subject.principal).find(({ name }) => name === upstream);
    if (!conversation || !opening) return undefined;
    return guardConversation(conversation, opening.features, (type, text) =>
      this.#record(subject, { type, own: { upstream }, text }),
    );
  }

  async #pass(
    { principal, method, params, context }: ExposedRequest,
    perform: (opening: Opening, passage: Passage) => Promise<RunResult>,
  ): Promise<Success | Failure> {
    const ids = { callId: newId(), traceId: identifier(context?.traceId) ?? newTraceId() };
    const identity = identify(this.#host.policy, principal);
    const caller = "caller" in identity ? identity.caller : undefined;
    const subject = { ...ids, principal: caller, sessionId: identifier(context?.sessionId) };
    const opening = await route(this.#openings(principal), method, params);
    try {
      if (!caller || !opening) {
        const message = `${quote(params.name ?? params.uri ?? params.ref ?? null)} does not exist, or is not open to you.`;
        const refused = failure(ids, { code: "PERMISSION_DENIED", message });
        const text = { params, claimed: caller ? undefined : principal };
        await this.#record(subject, { type: "request.refused", ...verdictOf(refused), own: { method }, text });
        return refused;
      }
      const own = { method, upstream: opening.name };
      await this.#record(subject, { type: "request.started", own, text: { params } });
      const ran = await perform(opening, { ...subject, principal: caller });
      const outcome = outcomeOf(ids, ran);
      const ending = { own: { ...own, ...storedResult(outcome.result, []) }, text: { message: outcome.message } };
      await this.#record(subject, { type: "request.finished", ...verdictOf(outcome), ...ending });
      return outcome;
    } catch {
      // None of these requests has an effect, so one whose ending went unrecorded can simply be made again.
      return failure(ids, UNRECORDED);
    }
  }

  #record(subject: Subject, details: Details): Promise<void> {
    return this.#host.write(async (turn) => record(turn, subject, details));
  }

  #openings(principal: Principal): Opening[] {
    const { policy, catalog } = this.#host;
    const identity = identify(policy, principal);
    return [...policy.upstreams].flatMap(([name, { expose }]) => {
      const upstream = catalog.upstreams.get(name);
      if (!expose || !upstream || !("caller" in identity)) return [];
      const features = FEATURES.filter((feature) => {
        const { allowed_roles: allowedRoles, required_permissions: requiredPermissions } = expose[feature] ?? {};
        return isOpenTo(policy, identity.caller, { allowedRoles, requiredPermissions });
      });
      return [{ name, upstream, features: new Set(features) }];
    });
  }

  #opened(principal: Principal, feature: Feature): Opening[] {
    return this.#openings(principal).filter(({ features }) => features.has(feature));
  }

  /** Asked for each notification, because a reload may have closed it since. */
  #isOpen(principal: Principal, upstream: string, feature: Feature): boolean {
    return this.#opened(principal, feature).some(({ name }) => name === upstream);
  }
}

function identifier(given: unknown): string | undefined {
  const isSound = typeof given === "string" && /^[^\p{C}]+$/u.test(given);
  return isSound && Buffer.byteLength(given) <= LIMITS.identifierBytes ? given : undefined;
}

function verdictOf(outcome: Success | Failure): Pick<Details, "status" | "code"> {
  return { status: outcome.status, code: outcome.status === "SUCCESS" ? undefined : outcome.errorCode };
}

function outcomeOf(ids: CallIds, ran: RunResult): Success | Failure {
  if (ran.ended === "succeeded") return { status: "SUCCESS", ...ids, result: ran.result };
  const failed = failure(ids, { code: CODES[ran.ended], message: ran.message });
  return ran.ended === "failed" && ran.result !== undefined ? { ...failed, result: ran.result } : failed;
}
