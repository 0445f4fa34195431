import type { Brief } from "../../model/brief.js";
import { chainText } from "../../model/delegation.js";
import { SallyportError } from "../../model/errors.js";
import { isJsonObject, type Json, type JsonObject } from "../../model/json.js";
import { visible } from "../../model/text.js";
import { english } from "../../model/wording/en/english.js";
import type { Questions } from "../../runners/mcp/conversation.js";
import { within } from "../../runners/time-limit.js";
import type { McpConnection, McpRequest } from "./request.js";

const STATE = /^confirm ([^ ]+) ([^ ]+)$/;

/** The call that a user was asked about, and the digest of what they were shown. */
type Shown = Pick<Brief, "callId" | "digest">;

/**
 * Ends a new client's request with the question. Any replica can take the answer, since the state names the call.
 * It needs no signature: it is worth no more than the answer beside it, and `confirm` checks whose call it is.
 */
export function confirmationRequired(brief: Brief): JsonObject {
  const requestState = `confirm ${brief.callId} ${brief.digest}`;
  return { resultType: "input_required", inputRequests: questionAbout(brief), requestState };
}

export function shownBefore({ state }: McpRequest): Shown | undefined {
  const [, callId, digest] = (typeof state === "string" && STATE.exec(state)) || [];
  return callId && digest ? { callId, digest } : undefined;
}

/** Asks an old client's user. No answer in time, or before the gateway closes, is no answer. */
export async function askToConfirm(mcpRequest: McpRequest, brief: Brief, milliseconds: number): Promise<JsonObject> {
  const { closing } = mcpRequest.connection.gateway;
  const withdrawn = new AbortController();
  const withdraw = (): void => withdrawn.abort();
  if (closing.aborted || mcpRequest.signal.aborted) return {};
  closing.addEventListener("abort", withdraw);
  mcpRequest.signal.addEventListener("abort", withdraw);
  try {
    return await within(milliseconds, withdrawn.signal, ({ signal }) => mcpRequest.push(questionAbout(brief), signal));
  } catch {
    return {};
  } finally {
    closing.removeEventListener("abort", withdraw);
    mcpRequest.signal.removeEventListener("abort", withdraw);
  }
}

/** Passes on the user's decision. False when they made none, or the call has moved on since they were asked. */
export async function passOnAnswer(
  { gateway, principal }: McpConnection,
  shown: Shown,
  answers: JsonObject,
): Promise<boolean> {
  const accept = decisionIn(answers.confirmation);
  if (accept === undefined) return false;
  try {
    await gateway.approvals.confirm(shown.callId, { principal, accept, seen: shown.digest });
    return true;
  } catch (error) {
    if (error instanceof SallyportError) return false;
    throw error;
  }
}

function decisionIn(answer: Json | undefined): boolean | undefined {
  if (!isJsonObject(answer)) return undefined;
  if (answer.action === "decline") return false;
  const confirm = answer.action === "accept" && isJsonObject(answer.content) ? answer.content.confirm : undefined;
  return typeof confirm === "boolean" ? confirm : undefined;
}

function questionAbout(brief: Brief): Questions {
  const { agent, chain, tool, impact, arguments: given, edited, requirements, findings, origins } = brief;
  const lines = [
    `${agent} wants to call ${tool}.`,
    ...(chain ? [`The task was handed down: ${chainText(brief)}.`] : []),
    // Before the impact, which may be long.
    ...english.findings(findings, given).map(({ path, text }) => `Check before you allow it: ${path}: ${text}`),
    impact,
    ...requirements.map(({ reason }) => `Why you are asked: ${reason}`),
    "",
    edited ? "Arguments, as an approver has changed them:" : "Arguments, from the agent:",
    // In full: the answer covers every character.
    ...Object.entries(given).map(([name, value]) => `  ${JSON.stringify(name)}: ${JSON.stringify(value)}`),
    ...(origins ? ["", "Where the values came from:"] : []),
    ...english.origins(origins).map(({ path, text }) => `  ${path}: ${text}`),
  ];
  // A required field with no default, because some hosts accept an empty form without showing it.
  const confirm = { type: "boolean", title: "Allow this call" };
  const requestedSchema = { type: "object", properties: { confirm }, required: ["confirm"] };
  const params = { mode: "form", message: lines.map(visible).join("\n"), requestedSchema };
  return { confirmation: { method: "elicitation/create", params } };
}
