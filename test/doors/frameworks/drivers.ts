import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { AIMessage } from "@langchain/core/messages";
import { Command, MemorySaver, MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import * as agents from "@openai/agents";
import { assistantMessage, functionCall, modelResponder, ScriptedModel } from "@openai/agents/testing";
import * as ai7 from "ai";
import { MockLanguageModelV3 as Mock7 } from "ai/test";
import * as ai6 from "ai6";
import { MockLanguageModelV3 as Mock6 } from "ai6/test";
import { createAgent, fakeModel, tool as langchainTool } from "langchain";
import * as adapter7 from "sallyport/ai";
import { guardTools as guardLangchain } from "sallyport/langchain";
import { guardTools as guardAgents } from "sallyport/openai-agents";
import { repository, scratchFolder } from "../../support/environment.js";

/** Each framework's own loop and mock model, behind one face. Every leg of a run guards the tools afresh, as a server would. */

export interface ToolSpec {
  schema: any;
  run: (args: any) => unknown;
  /** The framework's own settings for the tool. */
  more?: object;
}

export type Turn = { id: string; tool: string; args: unknown }[];

interface Leg {
  /** The tools that the model was shown, and the tool results that it last read. */
  shown: string[];
  read: string[];
  isPaused: boolean;
  /** The arguments of each call, as the framework's own pause shows them. */
  asksAbout: unknown[];
  /** Goes on from this leg's saved state, however often it is called. The model then makes the calls in `turns`. */
  resume(approved: boolean, turns?: Turn[]): Promise<Leg>;
}

export type Driver = (gateway: any, tools: Record<string, ToolSpec>, options: any, turns: Turn[]) => Promise<Leg>;

export const PROMPT = "Refund my late order.";

const usage = {
  inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 1, text: 1, reasoning: 0 },
};

/** The built adapter as it loads where `ai` is version 6. */
async function adapter6() {
  const folder = pathToFileURL(join(repository, "dist/doors/frameworks/"));
  const source = readFileSync(new URL("ai.js", folder), "utf8")
    .replace(/from "(\.[^"]+)"/g, (_, path) => `from "${new URL(path, folder)}"`)
    .replace('from "ai"', `from "${pathToFileURL(join(repository, "node_modules/ai6/dist/index.mjs"))}"`);
  const file = join(scratchFolder({ "dist/ai6.mjs": source }), "dist/ai6.mjs");
  return import(file);
}

interface AiHabits {
  stream?: boolean;
  passesOnDenials?: boolean;
  edit?: (messages: any[]) => void;
  toolApproval?: (tools: any) => unknown;
}

export function aiDriver(version: 6 | 7, how: AiHabits = {}): Driver {
  const [sdk, Mock]: any[] = version === 6 ? [ai6, Mock6] : [ai7, Mock7];
  return (gateway, specs, options, firstTurns) => {
    async function leg(messages: any[], turns: Turn[]): Promise<Leg> {
      const own = Object.entries(specs).map(([name, { schema, run, more }]) => [
        name,
        sdk.tool({ description: name, inputSchema: schema, execute: run, ...more }),
      ]);
      const adapter = version === 6 ? await adapter6() : adapter7;
      const tools = await adapter.guardTools(gateway, Object.fromEntries(own), options);
      if (how.passesOnDenials) await adapter.passOnDenials(tools, messages);
      const script = [...turns];
      let request: any = { prompt: [] };
      const answer = (asked: any) => {
        request = asked;
        const content = (script.shift() ?? []).map(({ id, tool, args }) => {
          return { type: "tool-call", toolCallId: id, toolName: tool, input: JSON.stringify(args) };
        });
        return { content, finishReason: { unified: content.length > 0 ? "tool-calls" : "stop" }, usage, warnings: [] };
      };
      const model = new Mock({
        doGenerate: async (asked: any) => answer(asked),
        doStream: async (asked: any) => {
          const { content, finishReason } = answer(asked);
          return {
            stream: sdk.simulateReadableStream({ chunks: [...content, { type: "finish", finishReason, usage }] }),
          };
        },
      });
      const result = await (how.stream ? sdk.streamText : sdk.generateText)({
        model,
        tools,
        messages,
        stopWhen: sdk.stepCountIs(9),
        toolApproval: how.toolApproval?.(tools),
      });
      const added = version === 6 ? (await result.response).messages : await result.responseMessages;
      const requests = (await result.content).filter((part: any) => part.type === "tool-approval-request");
      const saved = JSON.stringify([...messages, ...added]);
      return {
        shown: (request.tools ?? []).map((tool: any) => tool.name),
        read: request.prompt
          .flatMap((message: any) => (message.role === "tool" ? message.content : []))
          .map(
            ({ output }: any) =>
              output.reason ?? (typeof output.value === "string" ? output.value : JSON.stringify(output)),
          ),
        isPaused: requests.length > 0,
        asksAbout: requests.map(({ toolCall }: any) => toolCall.input),
        resume(approved, next = []) {
          const content = requests.map(({ approvalId }: any) => ({
            type: "tool-approval-response",
            approvalId,
            approved,
          }));
          const history = [...JSON.parse(saved), { role: "tool", content }];
          how.edit?.(history);
          return leg(history, next);
        },
      };
    }
    return leg([{ role: "user", content: PROMPT }], firstTurns);
  };
}

agents.setTracingDisabled(true);

interface AgentsHabits {
  /** Makes the tools that are guarded out of the plain ones. */
  arrange?: (tools: any[], guard: (tools: any[]) => Promise<any[]>) => any[] | Promise<any[]>;
  namespace?: string;
  alwaysApprove?: boolean;
  alwaysReject?: boolean;
}

export const agentsDriver =
  (how: AgentsHabits = {}): Driver =>
  (gateway, specs, options, firstTurns) => {
    async function leg(input: (agent: any) => Promise<any>, turns: Turn[]): Promise<Leg> {
      const own = Object.entries(specs).map(([name, { schema, run, more }]) =>
        agents.tool({ name, description: name, parameters: schema, execute: run, ...more }),
      );
      let request: any = { tools: [], input: [] };
      const steps = [...turns, []].map((turn) =>
        modelResponder((call: any) => {
          request = call.request;
          const calls = turn.map(({ id, tool, args }) =>
            functionCall(tool, args as any, { callId: id, id: randomUUID(), namespace: how.namespace }),
          );
          return calls.length > 0 ? calls : [assistantMessage("Done.")];
        }),
      );
      const guard = (plain: any[]) => guardAgents(gateway, plain, { prompt: PROMPT, ...options });
      const tools = await guard((await how.arrange?.(own, guard)) ?? own);
      const agent = new agents.Agent({ name: "support", model: new ScriptedModel(steps), tools });
      const result = await agents.run(agent, await input(agent), { toolNotFoundBehavior: "return_error_to_model" });
      const saved = result.state.toString();
      return {
        shown: request.tools.map((tool: any) => tool.name),
        read: [request.input]
          .flat()
          .filter((item: any) => item.type === "function_call_result")
          .map((item: any) => item.output.text ?? item.output),
        isPaused: result.interruptions.length > 0,
        get asksAbout() {
          return result.interruptions.map((item) => JSON.parse(item.arguments!));
        },
        resume: (approved, next = []) =>
          leg(async (restored) => {
            const state = await agents.RunState.fromString(restored, saved);
            for (const item of state.getInterruptions())
              approved
                ? state.approve(item, { alwaysApprove: how.alwaysApprove })
                : state.reject(item, { alwaysReject: how.alwaysReject });
            return state;
          }, next),
      };
    }
    return leg(async () => PROMPT, firstTurns);
  };

export const REASONING = "The order was late.";

export function langchainDriver(kind: "agent" | "graph", more: object = {}): Driver {
  return (gateway, specs, options, firstTurns) => {
    const checkpointer = new MemorySaver();
    async function leg(input: any, configurable: object, turns: Turn[]): Promise<Leg> {
      const own = Object.entries(specs).map(([name, { schema, run, more }]) =>
        langchainTool(run, { name, description: name, schema, ...more }),
      );
      const tools = await guardLangchain(gateway, own, options);
      let read: string[] = [];
      const model = fakeModel();
      for (const turn of [...turns, []]) {
        model.respond((messages: any[]) => {
          read = messages.filter(({ type }) => type === "tool").map(({ text }) => text);
          const tool_calls = turn.map(({ id, tool, args }) => ({ id, name: tool, args: args as any }));
          return new AIMessage({ content: [{ type: "reasoning", reasoning: REASONING }], tool_calls });
        });
      }
      const graph: any =
        kind === "agent"
          ? createAgent({ model, tools, checkpointer, ...more })
          : new StateGraph(MessagesAnnotation)
              .addNode("model", async ({ messages }) => ({ messages: [await model.invoke(messages)] }))
              .addNode("tools", new ToolNode(tools))
              .addEdge("__start__", "model")
              .addConditionalEdges("model", toolsCondition)
              .addEdge("tools", "model")
              .compile({ checkpointer });
      const result = await graph.invoke(input, { configurable });
      const saved = structuredClone({ storage: checkpointer.storage, writes: checkpointer.writes });
      const interrupts = result.__interrupt__ ?? [];
      function answer(resume: unknown, next: Turn[] = []) {
        // As from a backup: the checkpointer is put back as it was at the pause.
        Object.assign(checkpointer, structuredClone(saved));
        return leg(resume === null ? null : new Command({ resume }), configurable, next);
      }
      return {
        shown: tools.map(({ name }) => name),
        read,
        isPaused: interrupts.length > 0,
        asksAbout: interrupts.flatMap(({ value }: any) => value.calls?.map((call: any) => call.arguments) ?? []),
        result,
        interrupts,
        answer,
        resume: (approved, next) =>
          answer(Object.fromEntries(interrupts.map(({ id }: any) => [id, { approved }])), next),
      } as Leg;
    }
    return leg({ messages: [{ role: "user", content: PROMPT }] }, { thread_id: "thread-1" }, firstTurns);
  };
}

export const DRIVERS: Record<string, Driver> = {
  "AI SDK 6": aiDriver(6),
  "AI SDK 7": aiDriver(7),
  "AI SDK 7, streaming": aiDriver(7, { stream: true }),
  "OpenAI Agents": agentsDriver(),
  "LangChain's createAgent": langchainDriver("agent"),
  "a LangGraph ToolNode": langchainDriver("graph"),
};
