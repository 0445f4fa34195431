import { ProtocolError, SdkError, SdkErrorCode, SdkHttpError } from "@modelcontextprotocol/client";
import { withinDepth } from "../../model/faithful.js";
import type { Json } from "../../model/json.js";
import { UpstreamFault } from "./fault.js";
import { NotSent, STREAM_LOST } from "./transports.js";

// Failures of name lookup, connecting and the TLS handshake all come before the first byte of a request.
const BEFORE_SENDING = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$|CERT|^UNABLE_TO_/;

/** Puts whatever the SDK threw in our own words, since its messages quote addresses and response bodies. */
export function diagnose(error: unknown): UpstreamFault {
  if (error instanceof UpstreamFault) return error;
  if (error instanceof NotSent) return new UpstreamFault("no", "it had stopped");
  if (error instanceof ProtocolError) {
    if (error.data === STREAM_LOST) return new UpstreamFault("maybe", "the connection broke");
    return new UpstreamFault("answered", error.message, { code: error.code, data: withinDepth(error.data as Json) });
  }
  if (error instanceof SdkHttpError) {
    const { status } = error;
    const fault = new UpstreamFault(status < 500 && status >= 400 ? "no" : "maybe", `it answered HTTP ${status}`);
    // The specification says 404 for a forgotten session; many servers say 400.
    fault.isSessionLost = status === 404 || status === 400;
    return fault;
  }
  const code = systemCode(error);
  if (code) return new UpstreamFault(BEFORE_SENDING.test(code) ? "no" : "maybe", `the connection failed (${code})`);
  const hasClosed = error instanceof SdkError && error.code === SdkErrorCode.ConnectionClosed;
  return new UpstreamFault("maybe", hasClosed ? "it stopped" : "its answer was not valid MCP");
}

function systemCode(error: unknown): string | undefined {
  for (let cause = error; cause instanceof Error; cause = cause.cause) {
    const { code } = cause as NodeJS.ErrnoException;
    if (typeof code === "string" && !(cause instanceof SdkError)) return code;
  }
  return undefined;
}
