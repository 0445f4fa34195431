import { isDeepStrictEqual } from "node:util";
import type { WrappedDefinition } from "../../catalog/catalog.js";
import { identify } from "../../decision/access.js";
import type { Attachments, DoorGateway } from "../../gateway/door.js";
import type { CallRequest } from "../../model/call.js";
import { canonicalJson } from "../../model/canonical-json.js";
import { messageOf, SallyportError } from "../../model/errors.js";
import { keyOf } from "../../model/ids.js";
import type { Explanation, Outcome } from "../../model/outcome.js";
import { describeAsJson } from "../../model/result.js";
import { createFunctionRunner } from "../../runners/function.js";
import type { Runner } from "../../runners/runner.js";
import { isStillOpen } from "../waiting.js";
import { type CallSurroundings, contextOf, type Provenance } from "./call-context.js";
import { type FrameworkTool, mayBeHeld, runsInFramework, warnOfNoPrompt } from "./framework-tool.js";
import type { CallOptions } from "./options.js";
import { asFallback, type ParsedArguments, parseArguments } from "./parsed-arguments.js";

/** What a model asked for, as a framework tells of it. */
export interface ToolRequest extends CallSurroundings {
  toolCallId: string;
  tool: string;
  args: unknown;
  unreadable?: Attachments["unreadable"];
  signal?: AbortSignal;
  /** Whatever else the framework has to tell this call from others with the same id. */
  place?: string[];
  /** The framework's tools by name: this one, its fallback, and those that share a rule with it. */
  find?: (name: string) => FrameworkTool | undefined;
}

/** A tool call's arguments as model APIs give them: JSON text, which is empty when there are none. */
export function readArguments(text: string): Pick<ToolRequest, "args" | "unreadable"> {
  try {
    return { args: text.trim() === "" ? {} : JSON.parse(text) };
  } catch {
    // The parser's own message quotes the text, which may hold what the tool calls sensitive.
    return { args: text, unreadable: { problem: "it is not valid JSON, or was cut short" } };
  }
}

export function fingerprintOf(args: unknown): string {
  // Stores may reorder the keys of a history.
  return keyOf(canonicalJson(describeAsJson(args)));
}

const NOT_YET: Runner = async () => ({ ended: "not_started", message: "its approval changed while it was checked" });

/** One use of a tool, and the things that can be asked of the gateway about it. */
export class ToolUse {
  readonly gateway: DoorGateway;
  readonly options: CallOptions;
  readonly asked: ToolRequest;
  /** The tool's own return value, when it ran for this very use. */
  ran: { output: unknown } | undefined;
  /** The run paused on this call, and the user has told it to go on. */
  hasYes: boolean = false;
  readonly #request: CallRequest;
  readonly #provenance: Provenance;
  /** By the names of the tool and its fallback. */
  readonly #parsed: Map<string, ParsedArguments>;
  #fingerprint: string | undefined;

  static async open(gateway: DoorGateway, options: CallOptions, asked: ToolRequest): Promise<ToolUse> {
    const { tools } = gateway.policy;
    const parsed = new Map<string, ParsedArguments>();
    for (const name of [asked.tool, tools.get(asked.tool)?.fallback]) {
      const tool = name === undefined ? undefined : asked.find?.(name);
      if (name === undefined || !tool) continue;
      const own = await parseArguments(
        tool,
        asked.args,
        runsInFramework(tools.get(name)) ? tools.get(name) : undefined,
      );
      parsed.set(name, name === asked.tool ? own : asFallback(own, parsed.get(asked.tool)?.args));
    }
    return new ToolUse(gateway, options, asked, parsed);
  }

  private constructor(
    gateway: DoorGateway,
    options: CallOptions,
    asked: ToolRequest,
    parsed: Map<string, ParsedArguments>,
  ) {
    this.gateway = gateway;
    this.options = options;
    this.asked = asked;
    this.#parsed = parsed;
    const { principal } = options;
    const { context, provenance } = contextOf(gateway.policy, options, asked);
    this.#provenance = provenance;
    const { inferredParent = options.parentCallId, promptMayBeModels, userTurns } = provenance;
    if (!inferredParent && promptMayBeModels && !userTurns?.length) warnOfNoPrompt(gateway, asked.tool);
    const { args } = parsed.get(asked.tool) ?? asked;
    this.#request = { principal, tool: asked.tool, arguments: args, context, signal: asked.signal };
  }

  get mayBeHeld(): boolean {
    return mayBeHeld(this.gateway, this.asked.tool);
  }

  get isChangedByParser(): boolean {
    return !isDeepStrictEqual(this.#request.arguments, this.asked.args);
  }

  /** Of what the model sent, since a default may differ each time. A call that was held unparsed does not match. */
  get fingerprint(): string {
    this.#fingerprint ??= fingerprintOf(this.isChangedByParser ? ["parsed", this.asked.args] : this.asked.args);
    return this.#fingerprint;
  }

  /** Gives one of the host's functions the parsed arguments, unless the parser refused them. */
  async ifValid<Result>(use: (value: unknown) => Result): Promise<Awaited<Result> | undefined> {
    const parsed = this.#parsed.get(this.asked.tool);
    return parsed && !parsed.objections ? await use(await parsed.forTool(parsed.args)) : undefined;
  }

  async decision(): Promise<Explanation["decision"]> {
    const { decision, joins } = await this.gateway.explain(this.#request, this.#attachments());
    // Only a held call can be joined without a key, and it has to be collected as one.
    return joins === undefined ? decision : "ask";
  }

  /** Makes a call that is expected to be held or refused. Whatever happens, the host's tool does not run. */
  async hold(): Promise<Outcome> {
    const { gateway } = this;
    const { joins } = await gateway.explain(this.#request, this.#attachments());
    // Repeating a call that has its approval would run it.
    const earlier = joins === undefined ? undefined : await gateway.status(joins, this.#request);
    if (earlier?.status === "PENDING_APPROVAL" && earlier.approved) return earlier;
    const { wrapped, ...rest } = this.#attachments();
    const attachments: Attachments = { ...rest, wrapped: { ...wrapped, run: NOT_YET }, pause: "begins" };
    return this.#carryOut(gateway.call(this.#request, attachments), NOT_YET);
  }

  call(idempotencyKey?: string): Promise<Outcome> {
    return this.#carryOut(this.gateway.call({ ...this.#request, idempotencyKey }, this.#attachments()));
  }

  resume(callId: string, wait: number | undefined): Promise<Outcome> {
    const { principal, signal } = this.#request;
    return this.#carryOut(this.gateway.resume(callId, { principal, wait, signal }, this.#attachments()));
  }

  /** Tells the host of a call that is still open, and waits for it. */
  async waitFor(outcome: Outcome, wait: number | undefined): Promise<Outcome> {
    return isStillOpen(outcome) && wait ? this.resume(this.report(outcome).callId, wait) : outcome;
  }

  /** Passes on the user's answer. A yes counts only where the policy asks the requester; a no always does. */
  async answer(callId: string, accept: boolean, seen?: string): Promise<void> {
    const { gateway, options } = this;
    try {
      await gateway.approvals.confirm(callId, { principal: options.principal, accept, seen });
    } catch (error) {
      // It is for staff to decide, is decided already or has changed. Its outcome says which.
      if (!(error instanceof SallyportError)) throw error;
      if (!accept) await gateway.decline(callId, options);
    }
  }

  refuseAltered(): Promise<Outcome> {
    return this.gateway.refuse(this.#request, "arguments_altered");
  }

  /** The outcome when the store failed before the gateway could be asked. */
  unrecorded(error: unknown): Outcome {
    return this.gateway.unrecorded(this.#request, error);
  }

  /** Tells the host. A listener that throws must not make a call that ran look as if it failed. */
  report(outcome: Outcome): Outcome {
    const { tool, toolCallId } = this.asked;
    const complain = (error: unknown): void =>
      this.gateway.logger.error({ cause: messageOf(error) }, "onOutcome threw");
    try {
      Promise.resolve(this.options.onOutcome?.(outcome, { tool, toolCallId })).catch(complain);
    } catch (error) {
      complain(error);
    }
    return outcome;
  }

  #wrapped(name: string): (WrappedDefinition & { run?: Runner }) | undefined {
    const parsed = this.#parsed.get(name);
    const tool = parsed?.tool ?? this.asked.find?.(name);
    if (!tool) return undefined;
    const { description, run } = tool;
    const { inputSchema, objections } = parsed ?? { ...tool, objections: undefined };
    if (!parsed || !run) return { description, inputSchema, objections };
    const runner = createFunctionRunner(async (args, call) => {
      const { output, result } = await run(await parsed.forTool(args), call);
      this.ran = { output };
      return result;
    });
    return { description, inputSchema, objections, unparsed: this.isChangedByParser && this.asked.args, run: runner };
  }

  #attachments(): Attachments {
    const { unreadable, tool, toolCallId, find } = this.asked;
    const told = { ...this.#provenance, unreadable, toolCallId };
    if (!find) return { ...told, cannotRunTools: true };
    const pause = this.hasYes ? "answered_yes" : undefined;
    return { ...told, pause, wrapped: this.#wrapped(tool), wrappedFallback: (name) => this.#wrapped(name) };
  }

  /** For a `run: caller` tool, the adapter is the caller. */
  async #carryOut(
    calling: Promise<Outcome>,
    runner: Runner | undefined = this.#wrapped(this.asked.tool)?.run,
  ): Promise<Outcome> {
    const outcome = await calling;
    const { policy } = this.gateway;
    const { principal, sessionId } = this.options;
    const tool = policy.tools.get(this.asked.tool);
    const identity = outcome.status === "AUTHORIZED" && identify(policy, principal);
    if (outcome.status !== "AUTHORIZED" || !identity || "refusal" in identity || !tool || !runner) return outcome;
    const run = {
      ...outcome,
      principal: identity.caller,
      sessionId,
      timeoutMs: tool.timeoutMs,
      timeLeft: () => this.gateway.timeLeft(outcome.callId),
    };
    const first = await runner(run);
    const end = first.ended === "unknown" && first.late ? await first.late : first;
    const report = end.ended === "succeeded" ? { result: end.result } : { error: end.message };
    return this.gateway.complete(outcome.callId, { principal, ...report });
  }
}
