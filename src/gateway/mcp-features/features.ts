import { featuresOpenTo, identify } from "../../decision/access.js";
import { isStopped } from "../../decision/stops.js";
import type { CallContext } from "../../model/call.js";
import type { Delegation } from "../../model/delegation.js";
import { MINUTE, SECOND } from "../../model/duration.js";
import type { JsonObject } from "../../model/json.js";
import type { CallIds, Failure, Success } from "../../model/outcome.js";
import type { Caller, Principal } from "../../model/principal.js";
import { failure, type Refusal } from "../../model/refusal.js";
import { quote, shorten } from "../../model/text.js";
import type { UpstreamFault } from "../../runners/mcp/fault.js";
import { LISTS, type ListMethod } from "../../runners/mcp/lists.js";
import type { Feature } from "../../runners/mcp/options.js";
import { resultOfFault } from "../../runners/mcp/results.js";
import type { ListListener, UpstreamRun } from "../../runners/mcp/upstream.js";
import type { RunResult } from "../../runners/runner.js";
import { withTimeLimit } from "../../runners/time-limit.js";
import { findingOfRun, outcomeOfRun } from "../../state/calls/outcomes.js";
import { acceptResult } from "../../state/calls/results.js";
import { record } from "../../state/events/record.js";
import { stopsIn } from "../../state/limits/stops.js";
import { addLabels } from "../../state/sessions/sessions.js";
import type { Transaction } from "../../state/transaction.js";
import { admit } from "../call/admit.js";
import { joinTask } from "../call/delegate.js";
import type { Core } from "../runtime/core.js";
import { conversationFor } from "./conversation.js";
import { type FeatureMethod, featuresNeeded, itemsOf, type OpenUpstream, route, upstreamsOpenTo } from "./routing.js";

export type { FeatureMethod };

const TIMEOUT = 5 * MINUTE;
/** A client's handshake waits for them. */
const INSTRUCTIONS_WITHIN = 20 * SECOND;
const LONGEST_INSTRUCTIONS = 32_000;

type FeatureCall = CallIds & { principal: Caller; sessionId?: string; delegation?: Delegation };

interface FeatureRequest {
  principal: Principal;
  method: FeatureMethod | "resources/subscribe";
  params: JsonObject;
  context?: CallContext;
  signal?: AbortSignal;
}

/** What MCP servers offer besides tools. Its way is that of a call, without arguments to judge: access, record, run, record. */
export class McpFeatures {
  readonly #core: Core;

  constructor(core: Core) {
    this.#core = core;
  }

  /** What is open to this principal on at least one upstream. */
  features(principal: Principal): ReadonlySet<Feature> {
    return new Set(upstreamsOpenTo(this.#core, principal).flatMap(({ features }) => [...features]));
  }

  async list(principal: Principal, method: ListMethod): Promise<JsonObject[]> {
    const lists = this.#opened(principal, LISTS[method].capability as Feature).map((open) => itemsOf(open, method));
    const items = new Map<string, JsonObject>();
    for (const list of await Promise.all(lists))
      for (const [name, item] of list) items.set(name, items.get(name) ?? item);
    return this.#core.policy.masker.hideCredentials([...items.values()]);
  }

  /** What the upstreams whose instructions are open say of how to use them. One that is down or slow says nothing. */
  async instructions(principal: Principal): Promise<string[]> {
    const texts = this.#opened(principal, "instructions").map(async ({ name, upstream }) => {
      const introduction = upstream.introduction().catch(() => undefined);
      const { instructions } = (await withTimeLimit(introduction, INSTRUCTIONS_WITHIN, () => undefined)) ?? {};
      if (instructions === undefined) return [];
      const text = shorten(this.#core.policy.masker.hideCredentials(instructions), LONGEST_INSTRUCTIONS);
      return [`The server ${quote(name)} says of its own tools:\n${text}`];
    });
    return (await Promise.all(texts)).flat();
  }

  request(
    request: FeatureRequest,
    attachments: Pick<UpstreamRun, "conversation" | "onProgress" | "traceHeaders">,
  ): Promise<Success | Failure> {
    return this.#pass(request, ({ name, upstream }, featureCall) => {
      const conversation = conversationFor(this.#core, name, featureCall, attachments.conversation);
      const run = { ...attachments, ...featureCall, conversation, signal: request.signal, timeoutMs: TIMEOUT };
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
        stop = await upstream.watchResource(
          principal.agent,
          uri,
          () => this.#isOpen(principal, name, "resources") && listener(),
        );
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
    const stops = upstreamsOpenTo(this.#core, principal).map(({ name, upstream }) =>
      upstream.watchLists((list) => this.#isOpen(principal, name, list) && listener(list)),
    );
    return () => {
      for (const stop of stops) stop();
    };
  }

  async #pass(
    { principal, method, params: given, context }: FeatureRequest,
    perform: (offer: OpenUpstream, featureCall: FeatureCall) => Promise<RunResult>,
  ): Promise<Success | Failure> {
    const core = this.#core;
    const owner = principal.agent;
    const admitted = admit({ principal, tool: method, arguments: given, context }, {});
    try {
      await joinTask(core, admitted);
    } catch {
      return failure(admitted, { code: "log.unwritable" });
    }
    const { callId, traceId, sessionId, delegation, args: params, agentSupplied } = admitted;
    const ids = { callId, traceId };
    const asked = { method, params, step: agentSupplied.step, attributes: agentSupplied.attributes };
    const unusable = admitted.refusal ?? admitted.argumentsRefusal;
    const offer = unusable ? undefined : await route(upstreamsOpenTo(core, principal), method, params);
    // A resource or a prompt reaches the model just as a tool's result does.
    const label = (tx: Transaction, call: FeatureCall, upstream: string): Promise<void> =>
      addLabels(tx, call, method === "completion/complete" ? [] : (tx.policy.upstreamLabels.get(upstream) ?? []));
    try {
      // Access is decided under the lock, by the policy that is then in force.
      const started = await core.write(
        async (tx): Promise<FeatureCall | Failure> => {
          const identity = identify(tx.policy, principal);
          const caller = "caller" in identity ? identity.caller : undefined;
          const open = caller && offer && featuresOpenTo(tx.policy, caller, offer.name);
          const stopped =
            caller && isStopped(await stopsIn(tx.db), caller, [], delegation?.chain)
              ? ({ code: "call.stopped", params: { tool: method } } as const)
              : undefined;
          if (stopped || !open || !featuresNeeded(method, params).every((feature) => open.has(feature))) {
            const refusal: Refusal = stopped ??
              unusable ?? { code: "feature.unknown", params: { name: nameIn(params) } };
            const claimed = caller ? undefined : principal;
            record(
              tx,
              { ...ids, principal: caller, sessionId, delegation },
              { type: "request.refused", refusal, ...asked, claimed },
            );
            return failure(ids, refusal);
          }
          const call = { ...ids, principal: caller, sessionId, delegation };
          record(tx, call, { type: "request.started", upstream: offer.name, ...asked });
          await label(tx, call, offer.name);
          return call;
        },
        { owner },
      );
      if ("status" in started || !offer) return started as Failure;

      const accepted = await acceptResult(core.policy.masker, await perform(offer, started), { secrets: [] });
      const { message, cause, ...result } = accepted.forLog;
      const finding = findingOfRun(method, accepted.ended, message);
      await core.write(
        async (tx) => {
          const ending = { status: "SUCCESS", refusal: finding && { ...finding, cause }, ...result } as const;
          record(tx, started, { type: "request.finished", method, upstream: offer.name, ...ending });
          await label(tx, started, offer.name);
        },
        { owner },
      );
      return outcomeOfRun({ ...ids, tool: method }, accepted, accepted.forCaller.message);
    } catch {
      // None of these requests has an effect, so one whose ending went unrecorded can simply be made again.
      return failure(ids, { code: "log.unwritable" });
    }
  }

  #opened(principal: Principal, feature: Feature): OpenUpstream[] {
    return upstreamsOpenTo(this.#core, principal).filter(({ features }) => features.has(feature));
  }

  /** Asked for each notification, because a reload may have closed it since. */
  #isOpen(principal: Principal, upstream: string, feature: Feature): boolean {
    return this.#opened(principal, feature).some(({ name }) => name === upstream);
  }
}

function nameIn({ name, uri, ref }: JsonObject): string {
  const named = name ?? uri ?? ref ?? null;
  return typeof named === "string" ? named : JSON.stringify(named);
}
