import { setTimeout as sleep } from "node:timers/promises";
import {
  type CallToolRequestOptions,
  type CallToolRequestParams,
  CLIENT_CAPABILITIES_META_KEY,
  Client,
  isInputRequiredResult,
  LOG_LEVEL_META_KEY,
  ProtocolError,
  ProtocolErrorCode,
  SERVER_INFO_META_KEY,
  type ServerCapabilities,
  type Tool,
} from "@modelcontextprotocol/client";
import { LONGEST_TIMER } from "../../model/duration.js";
import { InFlight } from "../../model/in-flight.js";
import { isJsonObject, type JsonObject } from "../../model/json.js";
import { withinDepth } from "../../model/result.js";
import type { Run } from "../runner.js";
import { unlessAborted } from "../time-limit.js";
import { classifyError } from "./classify-error.js";
import { type Conversation, QUESTION_FEATURES, type Question, type Questions } from "./conversation.js";
import { type Credentials, fixedHeaders } from "./credentials.js";
import { UpstreamFault } from "./fault.js";
import { atBoundedRate } from "./notices.js";
import type { Feature, UpstreamOptions } from "./options.js";
import { PRODUCT } from "./product.js";
import { Roots } from "./roots.js";
import type { ServerProcess } from "./server-process.js";
import { ANY_OBJECT, callAsTask } from "./tasks.js";
import { HttpTransport, NotSent, SseTransport, StdioTransport } from "./transports.js";

const CALL_ID_KEY = "dev.sallyport/callId";
const MOST_ROUNDS = 100;
const POLL_MS = 250;

/** One request, and whom it is for. Only `signal` ends the wait. */
export interface RequestContext extends Pick<Run, "onProgress" | "traceHeaders"> {
  /** Of a tool call. A sub-agent behind the tool names it as its parent. */
  callId?: string;
  signal: AbortSignal;
  /** The agent in whose turn it is sent. The gateway's own requests have none. */
  owner?: string;
  conversation?: Conversation;
  /** A tool's schema, which says what arguments are repeated in HTTP headers. */
  inputSchema?: unknown;
  /** The tool runs only as a task. */
  needsTask?: boolean;
}

interface Pending extends RequestContext {
  onLog?: (message: JsonObject) => void;
  pushedQuestions: number;
}

export interface Introduction {
  instructions?: string;
  /** What it has for a client to read besides tools. */
  features: Feature[];
}

/** `probe` asks first whether the server is a modern one. `sse` is the HTTP transport of 2024-11-05. */
export type Opening = "initialize" | "probe" | "sse";

export type NotificationListener = (method: string, params: JsonObject) => void;

/**
 * One connection to an MCP server. To ask its client for input, a legacy server (up to 2025-11-25) pushes a request,
 * while a modern one (2026-07-28) returns `input_required` and is sent the request again. This hides the difference.
 */
export class Connection {
  /** False once it should be replaced. Requests that are under way may still finish. */
  isUsable: boolean = true;
  readonly #client: Client;
  readonly #options: UpstreamOptions;
  readonly #credentials: Credentials | undefined;
  readonly #pending: InFlight<Pending> = new InFlight();
  #transport: StdioTransport | HttpTransport | SseTransport | undefined;
  readonly #roots: Roots;

  constructor(options: UpstreamOptions, onNotification: NotificationListener, credentials?: Credentials) {
    this.#options = options;
    this.#credentials = credentials;
    const asked = Object.entries(QUESTION_FEATURES).filter(([, feature]) => options.expose?.[feature]);
    this.#client = new Client(PRODUCT, {
      capabilities: Object.fromEntries(
        asked.map(([, feature]) => [feature, feature === "roots" ? { listChanged: true } : {}]),
      ),
      inputRequired: { autoFulfill: false },
      // The default is the console, and stdout may be carrying MCP.
      logger: { debug: () => {}, warn: () => {} },
    });
    this.#roots = new Roots(this.#client, () => this.isBusy);
    this.#client.onclose = () => {
      this.isUsable = false;
    };
    this.#client.fallbackRequestHandler = ({ method, params }, { mcpReq }) =>
      this.#answer(this.#hide({ method, params }) as Question, mcpReq.signal);
    this.#client.fallbackNotificationHandler = async ({ method, params = {} }) => {
      if (method !== "notifications/message") return onNotification(method, params as JsonObject);
      // A list or a subscription may be on its way for someone else, and the message may be about that.
      soleCallerRequest([...this.#pending])?.onLog?.(params as JsonObject);
    };
  }

  get isModern(): boolean {
    return this.#client.getProtocolEra() === "modern";
  }

  get capabilities(): ServerCapabilities {
    return this.#client.getServerCapabilities() ?? {};
  }

  get introduction(): Introduction {
    const instructions = this.#hide(this.#client.getInstructions() ?? "").trim() || undefined;
    const offers = { ...this.capabilities, instructions };
    return { instructions, features: (["instructions", "resources", "prompts"] as const).filter((one) => offers[one]) };
  }

  get isBusy(): boolean {
    return this.#pending.size > 0;
  }

  async open(child: ServerProcess | undefined, way: Opening): Promise<void> {
    const { url = "" } = this.#options;
    if (way === "probe") this.#client.setVersionNegotiation({ mode: "auto" });
    try {
      this.#transport = child
        ? new StdioTransport(child)
        : new (way === "sse" ? SseTransport : HttpTransport)(
            new URL(url),
            fixedHeaders(this.#options),
            this.#credentials,
          );
      await this.#client.connect(this.#transport, { timeout: LONGEST_TIMER });
      if (this.#options.expose?.logging && this.capabilities.logging && !this.isModern) {
        await this.#client.setLoggingLevel("debug").catch(() => {});
      }
    } catch (error) {
      throw classifyError(error);
    }
  }

  /** Resolves to the complete result, or rejects with an `UpstreamFault`. */
  async request(method: string, params: JsonObject, given: RequestContext): Promise<JsonObject> {
    const { onProgress, conversation } = given;
    const log = conversation?.log;
    const context: Pending = {
      pushedQuestions: 0,
      onLog: log && atBoundedRate((message) => log.send(this.#hide(message))),
      ...given,
      onProgress: onProgress && atBoundedRate((report) => onProgress(this.#hide(report))),
    };
    const forget = this.#pending.add(context);
    const hasSession = this.#client.transport?.sessionId !== undefined;
    let hasAnswered = false;
    try {
      if (conversation && this.#options.expose?.roots && !this.isModern) {
        await unlessAborted(this.#roots.bringUpToDate(conversation), context.signal).catch(() => {});
        if (context.signal.aborted || !this.isUsable) throw new NotSent();
      }
      for (let round = 0, retry = {}; round < MOST_ROUNDS; round++) {
        const result = withinDepth(await this.#send(method, { ...params, ...retry }, context));
        hasAnswered = true;
        // A caller's result is masked where it is accepted, so that the outcome can say that it was.
        if (!isInputRequiredResult(result)) return withoutServerInfo(context.owner ? result : this.#hide(result));
        const inputResponses = await askCaller(this.#hide(result.inputRequests ?? {}) as Questions, context);
        retry = { inputResponses, requestState: result.requestState };
      }
      throw new UpstreamFault("maybe", `it still wanted more input after ${MOST_ROUNDS} rounds`);
    } catch (error) {
      const fault = classifyError(error, hasSession);
      // Many servers answer 400 for a session that they have forgotten, so the next request starts a new one.
      const isBroken = fault.reached === "no" || fault.httpStatus === 400 || fault.httpStatus === 404;
      if (isBroken && !context.signal.aborted) this.isUsable = false;
      // The server may have acted in an earlier round.
      throw fault.reached === "no" && hasAnswered ? new UpstreamFault("maybe", fault.message) : fault;
    } finally {
      forget();
      if (!this.isUsable && !this.isBusy) void this.close();
    }
  }

  /** Asks a modern server for notifications, which a legacy one sends unasked. */
  listen(...request: Parameters<Client["listen"]>): ReturnType<Client["listen"]> {
    return this.#client.listen(...request).catch((error) => Promise.reject(classifyError(error)));
  }

  async close(): Promise<void> {
    this.isUsable = false;
    const transport = this.#transport;
    if (transport instanceof HttpTransport) {
      await Promise.race([transport.terminateSession().catch(() => {}), sleep(POLL_MS, undefined, { ref: false })]);
    }
    await this.#client.close().catch(() => {});
    // The client does not own the transport until the server has said which revision it speaks.
    if (!(transport instanceof StdioTransport)) await transport?.close();
  }

  #hide<Value>(value: Value): Value {
    return this.#credentials ? (this.#credentials.hide(value as JsonObject) as Value) : value;
  }

  async #send(method: string, params: JsonObject, context: RequestContext): Promise<JsonObject> {
    const { signal, conversation, onProgress, traceHeaders, callId, owner = "" } = context;
    if (this.#transport instanceof StdioTransport && this.#transport.isCongested) {
      await this.#transport.turnToWrite(owner, signal).catch(() => {});
      if (signal.aborted || !this.isUsable) throw new NotSent();
    }
    const meta: JsonObject = { ...traceHeaders };
    if (callId !== undefined) meta[CALL_ID_KEY] = callId;
    if (this.isModern) {
      meta[CLIENT_CAPABILITIES_META_KEY] = conversation?.capabilities ?? {};
      if (conversation?.log) meta[LOG_LEVEL_META_KEY] = conversation.log.level;
    }
    const sent = Object.keys(meta).length > 0 ? Object.assign({}, params, { _meta: meta }) : params;
    const options = { signal, timeout: LONGEST_TIMER, onprogress: onProgress, allowInputRequired: true };
    if (method !== "tools/call") return this.#client.request({ method, params: sent }, ANY_OBJECT, options);
    if (context.needsTask && !this.isModern && this.capabilities.tasks?.requests?.tools?.call)
      return callAsTask(this.#client, sent, options);
    // Given no output schema, the SDK leaves judging the result to the real client.
    const toolDefinition = { name: params.name, inputSchema: context.inputSchema ?? {} } as Tool;
    const settings: CallToolRequestOptions = { toolDefinition, ...options };
    return (await this.#client.callTool(sent as CallToolRequestParams, settings)) as JsonObject;
  }

  #answer(question: Question, signal: AbortSignal): Promise<JsonObject> {
    const ask = (): Promise<JsonObject> => this.#askSoleCaller(question, signal);
    if (question.method !== "roots/list" || !this.#options.expose?.roots) return ask();
    const hasCaller = [...this.#pending].some(({ conversation }) => conversation);
    return this.#roots.answer(hasCaller, signal, ask);
  }

  async #askSoleCaller(question: Question, signal: AbortSignal): Promise<JsonObject> {
    const context = soleCallerRequest([...this.#pending].filter(({ conversation }) => conversation));
    if (!context?.conversation) throw new ProtocolError(ProtocolErrorCode.MethodNotFound, "No client can be asked");
    if (++context.pushedQuestions > MOST_ROUNDS)
      throw new ProtocolError(ProtocolErrorCode.InvalidRequest, `A call may ask at most ${MOST_ROUNDS} questions`);
    return (await context.conversation.ask({ question }, AbortSignal.any([signal, context.signal])))
      .question as JsonObject;
  }
}

/** A pushed message does not say which request it is about, so it is passed on only where there can be no doubt. */
function soleCallerRequest([first, ...others]: Pending[]): Pending | undefined {
  return others.every((other) => other.conversation?.client === first?.conversation?.client) ? first : undefined;
}

async function askCaller(
  questions: Questions,
  { conversation, signal }: RequestContext,
): Promise<JsonObject | undefined> {
  if (Object.keys(questions).length === 0) return sleep(POLL_MS, undefined, { signal });
  if (!conversation) throw new UpstreamFault("answered", "The tool needs input that this caller cannot give.");
  return conversation.ask(questions, signal);
}

/** The server's name and version are meant for the gateway, not for the gateway's own client. */
function withoutServerInfo(result: JsonObject): JsonObject {
  if (!isJsonObject(result._meta) || !(SERVER_INFO_META_KEY in result._meta)) return result;
  const { _meta, ...rest } = result;
  const { [SERVER_INFO_META_KEY]: _, ...meta } = _meta as JsonObject;
  return Object.keys(meta).length > 0 ? { ...rest, _meta: meta } : rest;
}
