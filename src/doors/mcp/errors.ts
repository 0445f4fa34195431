import { ProtocolError, ProtocolErrorCode } from "@modelcontextprotocol/server";
import { isJsonObject } from "../../model/json.js";
import type { Failure, Outcome } from "../../model/outcome.js";
import { PROTOCOL_ERROR_KEY } from "../../runners/mcp/conversation.js";
import { OUTCOME_KEY } from "./tool-result.js";

/** The protocol error with which an MCP server answered, if it did. */
export function upstreamError(outcome: Outcome): ProtocolError | undefined {
  if (outcome.status !== "ERROR" || !isJsonObject(outcome.result)) return undefined;
  const { _meta } = outcome.result;
  const error = isJsonObject(_meta) ? _meta[PROTOCOL_ERROR_KEY] : undefined;
  if (!isJsonObject(error) || typeof error.code !== "number") return undefined;
  return new ProtocolError(error.code, outcome.message, error.data);
}

/** Only a tool can fail in its result; any other request fails with a protocol error. */
export function refusalError(outcome: Failure): ProtocolError {
  const code = outcome.status === "ERROR" ? ProtocolErrorCode.InternalError : ProtocolErrorCode.InvalidParams;
  return upstreamError(outcome) ?? new ProtocolError(code, outcome.message, { [OUTCOME_KEY]: outcome });
}

/** A refusal by the HTTP endpoint itself, before any request is read. */
export function errorResponse(
  status: number,
  message: string,
  code: number = ProtocolErrorCode.InvalidRequest,
): Response {
  return Response.json({ jsonrpc: "2.0", id: null, error: { code, message } }, { status });
}
