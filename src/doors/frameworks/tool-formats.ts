import type { ToolListing } from "../../model/call.js";
import type { JsonObject } from "../../model/json.js";

type ObjectSchema = JsonObject & { type: "object" };

/** A function tool of OpenAI's Chat Completions API. */
export interface OpenAiTool {
  type: "function";
  function: { name: string; description?: string; parameters: ObjectSchema };
}

/** A function tool of OpenAI's Responses API. */
export interface OpenAiResponsesTool {
  type: "function";
  name: string;
  description?: string;
  parameters: ObjectSchema;
  strict: false;
}

/** A client tool of Anthropic's Messages API. */
export interface AnthropicTool {
  name: string;
  description?: string;
  input_schema: ObjectSchema;
}

function schemaOf({ inputSchema }: ToolListing): ObjectSchema {
  // The dialect is for the gateway's validator. OpenAI refuses an object schema that has no `properties`.
  const { $schema: _dialect, ...schema } = inputSchema;
  return { ...schema, type: "object", properties: schema.properties ?? {} };
}

function labelOf({ name, description }: ToolListing): { name: string; description?: string } {
  return description === undefined ? { name } : { name, description };
}

export function toOpenAiTools(listings: readonly ToolListing[]): OpenAiTool[] {
  return listings.map((tool) => ({ type: "function", function: { ...labelOf(tool), parameters: schemaOf(tool) } }));
}

/** Not strict: that mode would make every optional argument required. */
export function toOpenAiResponsesTools(listings: readonly ToolListing[]): OpenAiResponsesTool[] {
  return toOpenAiTools(listings).map((tool) => ({ type: "function", ...tool.function, strict: false }));
}

export function toAnthropicTools(listings: readonly ToolListing[]): AnthropicTool[] {
  return listings.map((tool) => ({ ...labelOf(tool), input_schema: schemaOf(tool) }));
}
