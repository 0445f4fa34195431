import { type CallToolResult, ProtocolError, ProtocolErrorCode } from "@modelcontextprotocol/server";
import { numberPlaces } from "../../catalog/long-integers.js";
import type { Attachments } from "../../gateway/door.js";
import { SchemaPlace } from "../../guards/schema/declared.js";
import { RESUME_TOOL } from "../../model/call.js";
import { isJsonObject, type JsonObject } from "../../model/json.js";
import { longIntegersIn, markAsNumbers } from "../../model/long-integers.js";
import type { Outcome } from "../../model/outcome.js";
import { isStillOpen } from "../waiting.js";
import { wayToLetGo } from "./arrival.js";
import { askToConfirm, confirmationRequired, passOnAnswer, shownBefore } from "./confirmation.js";
import { upstreamError } from "./errors.js";
import { showsForms } from "./questions.js";
import type { McpRequest } from "./request.js";
import type { Channel } from "./rounds.js";
import { toolResult } from "./tool-result.js";

/** Answers `tools/call`. */
export async function callTool(mcpRequest: McpRequest, { name, arguments: given }: JsonObject): Promise<JsonObject> {
  if (typeof name !== "string") throw new ProtocolError(ProtocolErrorCode.InvalidParams, "The tool's name is missing.");
  const shown = shownBefore(mcpRequest);
  // Whatever became of the answer, the call is looked up by its id, so this cannot start a second one.
  const isDecided = shown && (await passOnAnswer(mcpRequest.connection, shown, mcpRequest.answers));
  const subject = `tools/call ${name}`;
  const work = async (channel: Channel): Promise<JsonObject> => {
    const call = new ToolCall(mcpRequest, channel, name);
    if (shown) return call.present(await call.resume(shown.callId, isDecided ? call.holdLeft : 0));
    return call.carryOut(given);
  };
  return shown
    ? mcpRequest.connection.rounds.begin(mcpRequest, subject, work)
    : mcpRequest.connection.rounds.serve(mcpRequest, subject, work);
}

class ToolCall {
  readonly #visit: McpRequest;
  readonly #channel: Channel;
  readonly #name: string;
  readonly #holdEnds: number;

  constructor(mcpRequest: McpRequest, channel: Channel, name: string) {
    this.#visit = mcpRequest;
    this.#channel = channel;
    this.#name = name;
    this.#holdEnds = performance.now() + mcpRequest.connection.gateway.policy.approval.holdMs;
  }

  get holdLeft(): number {
    return Math.max(0, Math.round(this.#holdEnds - performance.now()));
  }

  get #attachments(): Attachments {
    const { onProgress, traceHeaders, conversation } = this.#channel;
    return { onProgress, traceHeaders, conversation, cannotRunTools: true };
  }

  async carryOut(given: unknown): Promise<JsonObject> {
    const { connection, capabilities } = this.#visit;
    const mayAsk = showsForms(capabilities);
    const letGo = wayToLetGo(given);
    if (!mayAsk && !letGo) return this.present(await this.#start(given, this.holdLeft));
    // The hold starts only once it is known whether the user must be asked, and large arguments are let go of.
    const outcome = await this.#start(given, 0);
    if (!isStillOpen(outcome)) return this.present(outcome);
    letGo?.();
    const isForUser = mayAsk && outcome.status === "PENDING_APPROVAL" && outcome.awaitsRequester;
    const brief = isForUser ? await connection.gateway.approvals.get(outcome.callId) : undefined;
    if (brief && connection.isModern) return confirmationRequired(brief);
    const isWorthWaiting =
      !brief || (await passOnAnswer(connection, brief, await askToConfirm(this.#visit, brief, this.holdLeft)));
    if ((!brief || !isWorthWaiting) && connection.gateway.closing.aborted) return this.present(outcome);
    return this.present(await this.resume(outcome.callId, isWorthWaiting ? this.holdLeft : 0));
  }

  resume(callId: string, wait: number): Promise<Outcome> {
    const { gateway, principal } = this.#visit.connection;
    return gateway.resume(callId, { principal, wait, signal: this.#channel.signal }, this.#attachments);
  }

  async present(outcome: Outcome): Promise<JsonObject> {
    const { gateway, principal, server, isModern } = this.#visit.connection;
    const isResumed = this.#name === RESUME_TOOL;
    if (outcome.status === "ERROR" && outcome.errorCode === "TOOL_NOT_FOUND" && !isResumed) {
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, outcome.message);
    }
    if (!("result" in outcome)) return toolResult(outcome, { isUpstream: false });
    const asked = isResumed ? (await gateway.approvals.get(outcome.callId))?.tool : this.#name;
    const isUpstream = gateway.policy.tools.get(outcome.fallback?.tool ?? asked ?? "")?.upstream !== undefined;
    const refusal = isUpstream && isModern ? upstreamError(outcome) : undefined;
    if (refusal?.code === ProtocolErrorCode.MissingRequiredClientCapability) throw refusal;
    const hasLongIntegers = isUpstream && longIntegersIn(Object(outcome.result).structuredContent).length > 0;
    const needsSchema = outcome.status === "SUCCESS" && (outcome.message !== undefined || !isModern || hasLongIntegers);
    const named = needsSchema ? await gateway.describeTool(this.#name, principal) : undefined;
    const outputSchema = named?.extras?.outputSchema as JsonObject | undefined;
    let result = toolResult(outcome, { isUpstream, hasOutputSchema: outputSchema !== undefined });
    if (hasLongIntegers && outputSchema) {
      // The client checks the result against the schema, so what that calls a number must be one again.
      const places = numberPlaces(() => SchemaPlace.rootOf([outputSchema]), result.structuredContent);
      result = markAsNumbers(
        result,
        places.map((place) => ["structuredContent", ...place]),
      );
      this.#visit.connection.onMarked?.();
    }
    // For an old client, structured content that is not an object has to be wrapped in one.
    return server.projectCallToolResult(result as CallToolResult, outputSchema) as JsonObject;
  }

  async #start(given: unknown, wait: number): Promise<Outcome> {
    if (this.#name === RESUME_TOOL) {
      return this.resume(isJsonObject(given) && typeof given.callId === "string" ? given.callId : "", wait);
    }
    const { connection, context } = this.#visit;
    const { gateway, principal, announcedContext } = connection;
    const request = {
      principal,
      tool: this.#name,
      arguments: given ?? {},
      context,
      signal: this.#channel.signal,
      wait,
    };
    if (announcedContext && (context === undefined || (isJsonObject(context) && context.sessionId === undefined))) {
      try {
        request.context = { ...(await announcedContext(this.#name, given)), ...context };
      } catch (error) {
        return gateway.unrecorded(request, error);
      }
    }
    return gateway.call(request, this.#attachments);
  }
}
