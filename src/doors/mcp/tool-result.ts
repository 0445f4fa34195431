import { RESUME_TOOL } from "../../model/call.js";
import { isJsonObject, type Json, type JsonObject } from "../../model/json.js";
import type { Outcome } from "../../model/outcome.js";

export const OUTCOME_KEY = "dev.sallyport/outcome";

/** What the door must know of a tool in order to present its result. */
interface Origin {
  /** The tool that ran belongs to an MCP server, so its result is an MCP result already. */
  isUpstream: boolean;
  /** The tool that the client named has an output schema, against which it checks any success. */
  hasOutputSchema?: boolean;
}

export function toolResult(outcome: Outcome, origin: Origin): JsonObject {
  const { result, ...rest } = outcome as Outcome & { result?: Json };
  const withOutcome = (answer: JsonObject): JsonObject => ({
    ...answer,
    _meta: { ...(answer._meta as JsonObject), [OUTCOME_KEY]: rest as Json },
  });
  const own = origin.isUpstream && isJsonObject(result) ? withoutOutcome(result) : undefined;
  const isSubstituted = "edited" in outcome || "fallback" in outcome;
  if (outcome.status !== "SUCCESS") {
    if (own && !isSubstituted) return withOutcome(own);
    // Never structured content: an old client checks it against the output schema even in an error.
    return withOutcome({ content: [text(messageFor(outcome))], isError: true });
  }
  // With no structured content, a client takes only an error from a tool that has an output schema.
  if (outcome.resultAltered === "withheld")
    return withOutcome({ content: [text(outcome.message ?? "")], ...(origin.hasOutputSchema && { isError: true }) });
  const answer = own ?? contentOf(outcome.result);
  if (outcome.message === undefined) return answer;
  const content = [text(outcome.message), ...((answer.content ?? []) as Json[])];
  // Another tool's result cannot fit the schema of the one that was named.
  return withOutcome(outcome.fallback && origin.hasOutputSchema ? { content, isError: true } : { ...answer, content });
}

function messageFor(outcome: Exclude<Outcome, { status: "SUCCESS" }>): string {
  if (outcome.status === "AUTHORIZED") return "This tool is run by its caller, which an MCP client cannot do.";
  if (outcome.status !== "PENDING_APPROVAL" && outcome.status !== "IN_PROGRESS") return outcome.message;
  return `${outcome.message} To get the result, call ${RESUME_TOOL} with {"callId": "${outcome.callId}"}.`;
}

function contentOf(result: Json): JsonObject {
  if (typeof result === "string") return { content: [text(result)] };
  return { content: [text(JSON.stringify(result))], ...(isJsonObject(result) && { structuredContent: result }) };
}

function text(words: string): JsonObject {
  return { type: "text", text: words };
}

/** A server must not be able to speak as the gateway. */
function withoutOutcome(result: JsonObject): JsonObject {
  if (!isJsonObject(result._meta)) return result;
  const { [OUTCOME_KEY]: _, ...meta } = result._meta;
  return { ...result, _meta: meta };
}
