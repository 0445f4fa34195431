import type { Json } from "../../model/json.js";

/** Why a request to an MCP server has no result. Its message holds no credential or address. */
export class UpstreamFault extends Error {
  override readonly name: string = "UpstreamFault";
  /** Whether the server acted on the request. */
  readonly reached: "no" | "maybe" | "answered";
  /** The protocol error that the server answered with. */
  readonly answer: { code: number; data?: Json } | undefined;
  /** The server no longer knows this connection, so a new one may work. */
  isSessionLost: boolean = false;

  constructor(reached: UpstreamFault["reached"], message: string, answer?: UpstreamFault["answer"]) {
    super(message);
    this.reached = reached;
    this.answer = answer;
  }
}
