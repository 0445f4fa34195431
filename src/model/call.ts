import type { JsonObject, JsonSchema } from "./json.js";
import type { Principal } from "./principal.js";

export const LIMITS = {
  requestBytes: 4 * 1024 * 1024,
  resultBytes: 16 * 1024 * 1024,
  values: 100_000,
  /** What a value counts for beside its text, where work and memory are shared out. */
  bytesForValue: 32,

  depth: 64,
  identifierBytes: 256,
  attributes: 16,
} as const;

export const RISK_LEVELS = ["low", "medium", "high"] as const;
export type RiskLevel = (typeof RISK_LEVELS)[number];

export interface CallContext {
  traceId?: string;
  sessionId?: string;
  task?: string;
  prompt?: string;
  reasoning?: string;
  /** The running call that this one is made from, by a sub-agent. */
  parentCallId?: string;
  /** Names the model's step. */
  step?: string | number;
  /** Up to 16 short texts, such as a model or a ticket. */
  attributes?: Record<string, string>;
  /** The absolute path of the folder in which the host will run the call. */
  cwd?: string;
}

export interface CallRequest {
  principal: Principal;
  tool: string;
  /** A JSON object. Anything else is refused, with the reason. */
  arguments?: unknown;
  context?: CallContext;
  idempotencyKey?: string;
  signal?: AbortSignal;
  /** Milliseconds to wait for a person; 0 by default. */
  wait?: number;
}

/** What a tool says about itself. An MCP upstream's other fields (`outputSchema`, `annotations`, ...) ride in `extras`. */
export interface ToolDefinition {
  description?: string;
  inputSchema?: JsonSchema;
  extras?: JsonObject;
}

/** A tool as one principal sees it. */
export interface ToolListing {
  name: string;
  description?: string;
  inputSchema: JsonObject;
  riskLevel: RiskLevel;
  /** Whether a call waits for a person. */
  approval: "always" | "sometimes" | "never";
  /** The caller runs it, after `AUTHORIZED`. */
  runByCaller?: true;
  /** The MCP server that it belongs to. Its results are MCP tool results. */
  upstream?: string;
  extras?: JsonObject;
}

/** The gateway's own tool over MCP, whose name no other may take. */
export const RESUME_TOOL = "sallyport_resume";
