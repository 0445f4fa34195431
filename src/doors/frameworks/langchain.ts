import { type BaseMessage, ToolMessage } from "@langchain/core/messages";
import { ensureConfig } from "@langchain/core/runnables";
import { isRunnableToolLike, type StructuredToolInterface, type ToolRunnableConfig } from "@langchain/core/tools";
import { toJsonSchema } from "@langchain/core/utils/json_schema";
import { interopParseAsync, isInteropZodSchema } from "@langchain/core/utils/types";
import { Command, isCommand, isGraphBubbleUp } from "@langchain/langgraph";
import { z } from "zod";
import type { Gateway } from "../../gateway/door.js";
import { newId } from "../../model/ids.js";
import { isJsonObject, type Json, type JsonObject, objectIn } from "../../model/json.js";
import type { Outcome } from "../../model/outcome.js";
import type { CallSurroundings } from "./call-context.js";
import { asDoor, cannotGuard, type FrameworkTool, offeredTools, PAUSED, runsInFramework } from "./framework-tool.js";
import type { Task } from "./graph-answers.js";
import { NodeCalls } from "./graph-pause.js";
import { contentOf, outputOf, type Part, partsOf, textOf } from "./model-text.js";
import type { GuardOptions } from "./options.js";
import { RememberedCall } from "./remembered-call.js";
import { schemaToOffer } from "./tool-formats.js";
import { fingerprintOf, ToolUse } from "./tool-use.js";

export type { ApprovalAnswer, ApprovalRequest, WaitingCall } from "./graph-answers.js";
export type { GuardOptions };

type Config = ToolRunnableConfig & { state?: { messages?: BaseMessage[] } | BaseMessage[] };

interface Invocation {
  config: Config;
  /** Absent when the tool is invoked with bare arguments. */
  id: string | undefined;
  /** What the tool threw to pause or redirect the graph. */
  bubbled?: unknown;
}

const schemas = new WeakMap<object, JsonObject>();
/** By the task's scratchpad, which is new each time that the task starts. */
const nodes = new WeakMap<object, NodeCalls>();

function nodeOf(task: Task): NodeCalls {
  const node = nodes.get(task.__pregel_scratchpad) ?? new NodeCalls(task);
  nodes.set(task.__pregel_scratchpad, node);
  return node;
}

function schemaOf({ schema }: StructuredToolInterface): JsonObject {
  // By default it would describe the parser's output, in which an argument with a default is required.
  const converted =
    schemas.get(schema) ?? (toJsonSchema(schema, { io: "input", unrepresentable: "any" }) as JsonObject);
  schemas.set(schema, converted);
  return converted;
}

/** Invokes the tool in its usual way, except that its function gets `value` and its schema is not applied again. */
async function invokeWith(
  tool: StructuredToolInterface,
  value: unknown,
  call: object,
  config: Config,
): Promise<unknown> {
  const { _call: own } = Object(tool);
  const schema = z.any().transform(() => value);
  if (own) return Object.assign(Object.create(tool), { schema, _call: own.bind(tool) }).invoke(call, config);
  // A runnable's `asTool` parses only what looks like a tool call.
  if (isRunnableToolLike(tool) && Object(value).type !== "tool_call") return tool.invoke(value, config);
  throw new Error("its arguments cannot be given to it as they were checked");
}

/** What is kept of a tool's output, from which `revive` makes it again when a node restarts. */
function resultOf(output: unknown): unknown {
  if (isCommand(output)) return { command: output };
  if (!ToolMessage.isInstance(output)) return output;
  const { content, artifact, status } = output;
  if (status === "error") throw new Error(partsOf(content, "text") ?? "it gave no reason");
  return artifact === undefined ? content : { content, artifact };
}

function revive(result: Json, fields: { name: string; tool_call_id: string }): ToolMessage | Command {
  const { command, content = result, artifact } = objectIn(result);
  if (isJsonObject(command)) return new Command(command as never);
  const shown = typeof content === "string" || Array.isArray(content) ? content : JSON.stringify(content);
  return new ToolMessage({ ...fields, status: "success", content: shown as string, artifact });
}

function frameworkTool(tool: StructuredToolInterface, invocation: Invocation): FrameworkTool {
  const { config, id } = invocation;
  let takesText = false;
  return {
    description: tool.description,
    inputSchema: schemaOf(tool),
    async parse(args) {
      const parsed = isInteropZodSchema(tool.schema) ? await interopParseAsync(tool.schema, args) : args;
      takesText = typeof parsed !== "object" && isJsonObject(args);
      return takesText ? { input: parsed } : parsed;
    },
    async run(args, { signal }) {
      const call = { type: "tool_call", name: tool.name, id, args };
      const value = takesText ? Object(args).input : args;
      const output = await invokeWith(tool, value, call, { ...config, signal }).catch((thrown) => {
        if (!isGraphBubbleUp(thrown)) throw thrown;
        invocation.bubbled = thrown;
        throw new Error(PAUSED);
      });
      return { output, result: resultOf(output) };
    },
  };
}

/**
 * Summaries, other agents' reports and tools' results are put in human messages too. The user's own bear no mark or
 * name, and come first or after the model's answer.
 */
function userMessagesIn(messages: readonly BaseMessage[]): CallSurroundings["userMessages"] {
  let isUsersTurn = true;
  return messages.flatMap((message) => {
    const { type, name, content, additional_kwargs: marks } = message;
    const hasResult = Array.isArray(content) && content.some((part) => part?.type === "tool_result");
    if (type === "ai") isUsersTurn = !Object(message).tool_calls?.length;
    else if (type === "tool" || hasResult || marks?.lc_source) isUsersTurn = false;
    return type === "human" && isUsersTurn && !name ? partsOf(content, "text") : [];
  });
}

function surroundingsOf(
  { state, metadata, configurable }: Config,
  id: string | undefined,
): CallSurroundings & { turn?: string } {
  const messages = (Array.isArray(state) ? state : state?.messages) ?? [];
  const turn = messages.findLast((message) =>
    Object(message).tool_calls?.some((call: { id?: string }) => call.id === id),
  );
  const thought = turn?.additional_kwargs?.reasoning_content;
  return {
    turn: turn?.id,
    step: metadata?.langgraph_step as number | undefined,
    userMessages: userMessagesIn(messages),
    // A graph that runs inside another has a `|` in its namespace. In a hand-built one, any node may write the messages.
    isTopLevel:
      metadata?.ls_integration === "langchain_create_agent" && /^[^|]+$/.test(configurable?.checkpoint_ns ?? ""),
    prompt: partsOf(messages.findLast(({ type }) => type === "human")?.content, "text"),
    reasoning:
      partsOf(turn?.contentBlocks, "reasoning") ??
      partsOf(turn?.content, "thinking") ??
      (typeof thought === "string" ? thought : partsOf(turn?.content, "text")),
  };
}

/** A data block, which LangChain's providers each turn into their own form. */
function blockOf(part: Part): { type: string } & Record<string, unknown> {
  if (part.type === "text") return part;
  const block = { type: part.type, source_type: "base64", mime_type: part.mediaType, data: part.data };
  return part.type === "file" ? { ...block, metadata: { filename: part.filename } } : block;
}

function answerOf(use: ToolUse, outcome: Outcome, id: string | undefined): unknown {
  const { tool: name } = use.asked;
  const isPlain = outcome.status === "SUCCESS" && !outcome.message;
  if (id === undefined) return isPlain ? outputOf(use, outcome).output : textOf(outcome);
  const fields = { name, tool_call_id: id };
  // Returned, not thrown: under any `wrapToolCall` middleware a throw would end the whole run.
  if (outcome.status !== "SUCCESS") return new ToolMessage({ ...fields, status: "error", content: textOf(outcome) });
  if (outcome.fallback || outcome.resultAltered === "withheld" || !runsInFramework(use.gateway.policy.tools.get(name)))
    return new ToolMessage({ ...fields, status: "success", content: contentOf(outcome, blockOf) });

  const { output, isOwn } = outputOf(use, outcome);
  const answer = isOwn ? output : revive(outcome.result, fields);
  const told = isCommand(answer) ? Object(answer.update).messages?.find?.(ToolMessage.isInstance) : answer;
  if (outcome.message && ToolMessage.isInstance(told)) {
    const { content } = told;
    const note = { type: "text", text: outcome.message };
    told.content = typeof content === "string" ? `${note.text}\n${content}` : [note, ...content];
  }
  return answer;
}

/** The tools that the principal may use, with every call going through the gateway. */
export async function guardTools<Tool extends { name: string }>(
  gateway: Gateway,
  tools: readonly Tool[],
  options: GuardOptions,
): Promise<Tool[]> {
  const door = asDoor(gateway);
  const all = tools as unknown as readonly StructuredToolInterface[];
  const offered = await offeredTools(
    door,
    options,
    all.map(({ name }) => name),
  );

  async function invoke(tool: StructuredToolInterface, input: unknown, given: Config = {}): Promise<unknown> {
    const {
      type,
      id = given.toolCall?.id,
      args,
    } = Object(input).type === "tool_call" ? Object(input) : { args: input };
    const { configurable, signal } = ensureConfig(given);
    const isReplayable = type !== undefined && Boolean(configurable?.__pregel_checkpointer);
    const invocation: Invocation = { config: given, id };
    const { turn, ...context } = surroundingsOf(given, id);
    // A tool with no schema takes bare text, and shows it to the model as `input`.
    const named = typeof args === "string" ? { input: args } : args;
    const node = isReplayable && options.pause !== false ? nodeOf(configurable as Task) : undefined;

    async function run(): Promise<{ use: ToolUse; outcome: Outcome }> {
      const use = await ToolUse.open(door, options, {
        toolCallId: id ?? newId(),
        tool: tool.name,
        args: named,
        ...context,
        signal,
        find(name) {
          const found = name === tool.name ? tool : all.find((candidate) => candidate.name === name);
          return found && frameworkTool(found, invocation);
        },
      });
      // Middleware may edit the arguments and keep the id. That is then a new call, checked like any other.
      const place = [String(configurable?.thread_id), turn ?? configurable?.checkpoint_ns, fingerprintOf(named)];
      const remembered = new RememberedCall(use, ...place);
      const running = isReplayable
        ? (node?.run(use, remembered) ?? remembered.run("any", options.wait))
        : use.waitFor(await use.call(), options.wait);
      const outcome = use.report(await running.catch((error) => use.unrecorded(error)));
      if (invocation.bubbled === undefined) return { use, outcome };
      if (isReplayable) await remembered.renew();
      throw invocation.bubbled;
    }

    const { use, outcome } = await (node?.during(run()) ?? run());
    return node && outcome.status === "PENDING_APPROVAL" ? node.pause() : answerOf(use, outcome, id);
  }

  return all
    .filter(({ name }) => offered.has(name))
    .map((tool) => {
      if (typeof tool.invoke !== "function") throw cannotGuard(tool.name, "it runs at the provider");
      const guarded = (input: unknown, config?: Config): Promise<unknown> => invoke(tool, input, config);
      const description = offered.get(tool.name)?.description ?? tool.description;
      const shown = schemaToOffer(schemaOf(tool));
      const changes = { description, ...(shown !== schemaOf(tool) && { schema: shown }) };
      // It keeps its class and fields. `stream` and `batch` go through `invoke`.
      return Object.assign(Object.create(tool), tool, changes, { invoke: guarded, call: guarded });
    });
}
