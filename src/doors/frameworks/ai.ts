import { asSchema, type FlexibleSchema, jsonSchema, type ModelMessage, type Schema } from "ai";
import type { Gateway } from "../../gateway/door.js";
import { isJsonObject, type JsonObject } from "../../model/json.js";
import type { Outcome } from "../../model/outcome.js";
import { ApprovalStep, type UserYes } from "./approval-step.js";
import type { CallSurroundings } from "./call-context.js";
import { asDoor, cannotGuard, type FrameworkTool, offeredTools, runsInFramework } from "./framework-tool.js";
import { mixedPartsOf, outputOf, type Part, partsOf, textOf } from "./model-text.js";
import type { PauseOptions } from "./options.js";
import { withDefaults } from "./parsed-arguments.js";
import { schemaToOffer } from "./tool-formats.js";
import { ToolUse } from "./tool-use.js";

export type { PauseOptions as GuardOptions };

/** The parts of a tool that AI SDK 6 and 7 have in common. */
interface AiTool {
  type?: string;
  description?: unknown;
  inputSchema: FlexibleSchema;
  execute?(input: unknown, step: Step): unknown;
  needsApproval?: boolean | ((input: unknown, step: Step) => unknown);
  onInputAvailable?(call: Step & { input: unknown }): unknown;
  toModelOutput?(call: { toolCallId: string; input: unknown; output: unknown }): ModelOutput | PromiseLike<ModelOutput>;
}

interface Step {
  toolCallId: string;
  messages?: ModelMessage[];
  abortSignal?: AbortSignal;
}

interface ModelOutput {
  type: string;
  value?: unknown;
}

/** The `error` of the `tool-error` part of a call that gave no result. The model reads its message. */
export class ToolCallRefused extends Error {
  override readonly name: string = "ToolCallRefused";
  readonly outcome: Outcome;

  constructor(outcome: Outcome) {
    super(textOf(outcome));
    this.outcome = outcome;
  }
}

interface Described {
  tool: AiTool;
  schema: Schema;
  inputSchema: JsonObject;
}

/** Converting a schema costs more than all else that guarding a tool takes. */
const schemas = new WeakMap<object, Schema>();

async function describe(tool: AiTool): Promise<Described> {
  const schema = schemas.get(tool.inputSchema) ?? asSchema(tool.inputSchema);
  if (tool.inputSchema) schemas.set(tool.inputSchema, schema);
  return { tool, schema, inputSchema: (await schema.jsonSchema) as JsonObject };
}

async function parse({ validate }: Schema, args: unknown): Promise<unknown> {
  const parsed = await validate?.(args);
  if (parsed && !parsed.success) throw parsed.error;
  return parsed ? parsed.value : args;
}

/** A streaming tool's result is the last thing that it yields. */
async function finalOf(returned: unknown): Promise<unknown> {
  if (!Object(returned)[Symbol.asyncIterator]) return returned;
  let last: unknown;
  for await (last of returned as AsyncIterable<unknown>);
  return last;
}

function frameworkTool({ tool, schema, inputSchema }: Described, step: Step): FrameworkTool {
  const run: FrameworkTool["run"] = async (value, { signal }) => {
    const output = await finalOf(tool.execute?.(value, { ...step, abortSignal: signal }));
    return { output, result: output };
  };
  const description = typeof tool.description === "string" ? tool.description : undefined;
  return { description, inputSchema, parse: (args) => parse(schema, args), run: tool.execute && run };
}

/** The yes to this call that the history ends with. That alone proves nothing, since a client may have written it. */
function yesTo({ toolCallId, messages = [] }: Step): UserYes | undefined {
  const last = messages.at(-1);
  if (last?.role !== "tool") return undefined;
  if (last.content.some((part) => part.type === "tool-result" && part.toolCallId === toolCallId)) return undefined;
  const parts = messages.flatMap(({ content }) => (typeof content === "string" ? [] : [...content]));
  // Only what follows the latest call with this id is about that call.
  const since = parts.slice(parts.findLastIndex((part) => part.type === "tool-call" && part.toolCallId === toolCallId));
  const requests = since.flatMap((part) =>
    part.type === "tool-approval-request" && part.toolCallId === toolCallId && !part.isAutomatic ? part.approvalId : [],
  );
  const [id] = last.content.flatMap((part) =>
    part.type === "tool-approval-response" && part.approved && requests.includes(part.approvalId)
      ? part.approvalId
      : [],
  );
  return id === undefined ? undefined : { id, isFromClient: true };
}

/** The SDK shows a tool nothing of what started its run, so no agent is known to be top-level. */
function surroundingsOf(step: Step): CallSurroundings {
  const { messages } = step;
  if (!messages) return {};
  const userMessages = messages.filter(({ role }) => role === "user").map(({ content }) => partsOf(content, "text"));
  const replies = messages.filter(({ role }) => role === "assistant").length;
  // The reply that makes a call is among the messages only once the call has paused.
  return { prompt: userMessages.at(-1), userMessages, step: yesTo(step) ? replies : replies + 1 };
}

/** In the form that AI SDK 6 and 7 both take. */
function blockOf(part: Part): object {
  return part.type === "text" ? part : { ...part, type: `${part.type}-data` };
}

function modelOutputOf(output: unknown): ModelOutput {
  if (typeof output === "string") return { type: "text", value: output };
  const value = JSON.parse(JSON.stringify(output) ?? "null");
  const parts = mixedPartsOf(value);
  return parts ? { type: "content", value: parts.map(blockOf) } : { type: "json", value };
}

function withNote(note: string, { type, value }: ModelOutput): ModelOutput {
  if (type === "content" && Array.isArray(value)) return { type, value: [{ type: "text", text: note }, ...value] };
  return { type: "text", value: `${note}\n${typeof value === "string" ? value : JSON.stringify(value)}` };
}

interface Guarded {
  schema: Schema;
  /** Who wants a new call to pause. */
  whoAsks(args: unknown, step: Step): Promise<unknown>;
  decline(args: unknown, step: Step, approvalId: string): Promise<void>;
}

const guardedTools = new WeakMap<object, Guarded>();

/** Ends the requests that the user said no to in `messages`. The SDK tells a tool nothing of a no. */
export async function passOnDenials(tools: Record<string, object>, messages: readonly ModelMessage[]): Promise<void> {
  const parts = messages.flatMap(({ content }) => (typeof content === "string" ? [] : [...content]));
  const denied = new Set(
    parts.flatMap((part) => (part.type === "tool-approval-response" && !part.approved ? part.approvalId : [])),
  );
  for (const [index, part] of parts.entries()) {
    if (part.type !== "tool-approval-request" || !denied.has(part.approvalId)) continue;
    const { toolCallId, approvalId } = part;
    const latest = parts.findLastIndex((other) => other.type === "tool-call" && other.toolCallId === toolCallId);
    const call = parts[latest];
    // A no is none to a later call with the same id.
    if (call?.type === "tool-call" && latest < index)
      await guardedTools.get(tools[call.toolName] ?? {})?.decline(call.input, { toolCallId }, approvalId);
  }
}

/**
 * For AI SDK 7's `toolApproval`, which overrides what a tool says of itself. Yours is given the parsed arguments and
 * still decides, except that a call which the policy holds pauses the run unless yours denies it.
 */
export function guardApproval<Approval>(tools: Record<string, object>, approval: Approval): Approval {
  async function decide(name: string, args: unknown, step: Step, ask: (input: unknown) => unknown): Promise<unknown> {
    const guarded = guardedTools.get(tools[name] ?? {});
    const status = await ask(guarded ? await parse(guarded.schema, structuredClone(args)).catch(() => args) : args);
    if (["denied", "user-approval"].includes(Object(status).type ?? status) || yesTo(step)) return status;
    return (await guarded?.whoAsks(args, step).catch(() => {})) === "policy" ? "user-approval" : status;
  }
  if (typeof approval === "function") {
    return ((
      given: Pick<Step, "messages"> & { toolCall: { toolName: string; toolCallId: string; input: unknown } },
    ) => {
      const { toolCall, messages } = given;
      const ask = (input: unknown): unknown => approval({ ...given, toolCall: { ...toolCall, input } });
      return decide(toolCall.toolName, toolCall.input, { toolCallId: toolCall.toolCallId, messages }, ask);
    }) as Approval;
  }
  const entries = Object.entries(approval ?? {}).map(([name, own]) => [
    name,
    own &&
      ((args: unknown, step: Step) =>
        decide(name, args, step, (input) => (typeof own === "function" ? own(input, step) : own))),
  ]);
  return Object.fromEntries(entries);
}

/**
 * The same tools, with every call going through the gateway. Those that the principal may not use are not enumerable,
 * so the model is not shown them, and a call to one is still refused and recorded.
 */
export async function guardTools<Tools extends Record<string, { inputSchema: unknown }>>(
  gateway: Gateway,
  tools: Tools,
  options: PauseOptions,
): Promise<Tools> {
  const door = asDoor(gateway);
  const offered = await offeredTools(door, options, Object.keys(tools));
  const described = new Map<string, Described>();
  for (const [name, tool] of Object.entries(tools)) described.set(name, await describe(tool as AiTool));
  const approvalStep = new ApprovalStep(options);
  /** What to tell the model of calls whose arguments an approver changed. */
  const notes = new Map<string, string>();

  function guard(name: string, own: Described): AiTool {
    const { tool, schema, inputSchema } = own;
    if (offered.has(name) && !tool.execute && runsInFramework(offered.get(name)))
      throw cannotGuard(name, "it has no execute, so it runs at the provider or in the client");

    function useOf(args: unknown, step: Step): Promise<ToolUse> {
      return ToolUse.open(door, options, {
        toolCallId: step.toolCallId,
        tool: name,
        args,
        ...surroundingsOf(step),
        signal: step.abortSignal,
        find(wanted) {
          const found = described.get(wanted);
          return found && frameworkTool(found, step);
        },
      });
    }

    /** The SDK brings one call here by several ways, in no fixed order, and always with the same object. */
    const asked = new WeakMap<object, Promise<unknown>>();
    function whoAsks(args: unknown, step: Step): Promise<unknown> {
      if (!isJsonObject(args)) return Promise.resolve(undefined);
      const { needsApproval } = tool;
      const toolAsks = (value: unknown): unknown =>
        typeof needsApproval === "function" ? needsApproval.call(tool, value, step) : needsApproval;
      const asking = asked.get(args) ?? useOf(args, step).then((use) => approvalStep.whoAsks(use, toolAsks));
      asked.set(args, asking);
      return asking;
    }

    /** What this returns is what a pause shows and the history keeps, and it comes here again on resuming. */
    async function fillInDefaults(sent: unknown): Promise<{ success: true; value: unknown }> {
      const policy = door.policy.tools.get(name);
      const parser: FrameworkTool = { inputSchema, parse: (args) => parse(schema, args) };
      const filled = runsInFramework(policy) ? await withDefaults(parser, sent, policy) : sent;
      // In place, or the SDK would resume from what was sent, and refuse a default that differs each time.
      if (filled !== sent) Object.assign(Object(sent), filled);
      return { success: true, value: sent };
    }

    const guarded: AiTool = {
      ...tool,
      description: offered.get(name)?.description ?? tool.description,
      // With no check of the SDK's own, bad arguments reach the gateway, which records and explains them.
      inputSchema: jsonSchema(() => schemaToOffer(inputSchema), { validate: fillInDefaults }),
      // Unlike `needsApproval`, this is called whatever `toolApproval` is, so a pause of the host's finds the call held.
      async onInputAvailable(call) {
        await Promise.all([tool.onInputAvailable?.(call), whoAsks(call.input, call).catch(() => {})]);
      },
      // It is asked again on resuming, when AI SDK 6 takes false for a forged approval.
      needsApproval: async (args, step) => Boolean(yesTo(step) ?? (await whoAsks(args, step))),
      async execute(args, step) {
        const use = await useOf(args, step);
        const outcome = await approvalStep.execute(use, yesTo(step));
        // A fallback's result is not of this tool's type, and nor is the lack of one.
        if (outcome.status !== "SUCCESS" || outcome.fallback || outcome.resultAltered === "withheld")
          throw new ToolCallRefused(outcome);
        if (outcome.message) notes.set(step.toolCallId, outcome.message);
        else notes.delete(step.toolCallId);
        return outputOf(use, outcome).output;
      },
      async toModelOutput(call) {
        const { toolCallId, input, output } = call;
        const plain = tool.toModelOutput
          ? await tool.toModelOutput({ ...call, input: await parse(schema, structuredClone(input)).catch(() => input) })
          : modelOutputOf(output);
        const note = notes.get(toolCallId);
        return note === undefined ? plain : withNote(note, plain);
      },
    };
    guardedTools.set(guarded, {
      schema,
      whoAsks,
      decline: async (args, step, approvalId) => approvalStep.decline(await useOf(args, step), approvalId),
    });
    return guarded;
  }

  const guarded = {};
  for (const [name, own] of described)
    Object.defineProperty(guarded, name, { value: guard(name, own), enumerable: offered.has(name) });
  return guarded as Tools;
}
