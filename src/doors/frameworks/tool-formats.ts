import { isDeepStrictEqual } from "node:util";
import type { ToolListing } from "../../model/call.js";
import type { JsonObject } from "../../model/json.js";
import { portableArgumentName, portableToolName } from "../../model/portable-name.js";
import { portableSchema, withNote } from "./portable-schema.js";

type ObjectSchema = JsonObject & { type: "object" };

/** A function tool of OpenAI's Chat Completions API. */
interface OpenAiTool {
  type: "function";
  function: { name: string; description?: string; parameters: ObjectSchema };
}

/** A function tool of OpenAI's Responses API. */
interface OpenAiResponsesTool {
  type: "function";
  name: string;
  description?: string;
  parameters: ObjectSchema;
  strict: false;
}

/** A client tool of Anthropic's Messages API. */
interface AnthropicTool {
  name: string;
  description?: string;
  input_schema: ObjectSchema;
}

/** A changed name may have lost its meaning, and refusals use the real one, so the description gives it. */
function labelOf({ name, description }: { name: string; description?: string }): {
  name: string;
  description?: string;
} {
  const shown = portableToolName(name);
  if (shown !== name) return { name: shown, description: description ? `${name}: ${description}` : name };
  return description === undefined ? { name } : { name, description };
}

/** A server guards the same tools again for each request. */
const offered = new WeakMap<JsonObject, JsonObject>();

/** For a framework's own tool: the very same schema, unless a provider would refuse it. */
export function schemaToOffer(own: JsonObject): JsonObject {
  const known = offered.get(own);
  if (known) return known;
  const { $schema: _dialect, ...rest } = own;
  const portable = portableSchema(own);
  // A tool that takes bare text has no arguments to name.
  const schema = (own.type ?? "object") !== "object" || isDeepStrictEqual(portable, rest) ? own : portable;
  offered.set(own, schema);
  return schema;
}

/** Anthropic has a rule for the names of arguments too. */
function withPortableArguments(schema: ReturnType<typeof portableSchema>): ObjectSchema {
  const properties = Object.entries(schema.properties).map(([name, one]) => {
    const shown = portableArgumentName(name);
    return [shown, shown === name ? one : withNote(one as JsonObject, `This is the argument ${name}.`)];
  });
  const { required } = schema;
  return {
    ...schema,
    properties: Object.fromEntries(properties),
    ...(Array.isArray(required) && { required: required.map((name) => portableArgumentName(String(name))) }),
  };
}

export function toOpenAiTools(listings: readonly ToolListing[]): OpenAiTool[] {
  return listings.map((tool) => ({
    type: "function",
    function: { ...labelOf(tool), parameters: portableSchema(tool.inputSchema) },
  }));
}

/** Not strict: that mode would make every optional argument required. */
export function toOpenAiResponsesTools(listings: readonly ToolListing[]): OpenAiResponsesTool[] {
  return toOpenAiTools(listings).map((tool) => ({ type: "function", ...tool.function, strict: false }));
}

export function toAnthropicTools(listings: readonly ToolListing[]): AnthropicTool[] {
  return listings.map((tool) => ({
    ...labelOf(tool),
    input_schema: withPortableArguments(portableSchema(tool.inputSchema)),
  }));
}
