import type { Tool } from "@modelcontextprotocol/server";
import type { ToolListing } from "../../model/call.js";
import { isJsonObject, type JsonObject } from "../../model/json.js";
import { RESUME_TOOL } from "./tool-result.js";

const RESUME: Tool = {
  name: RESUME_TOOL,
  description:
    "Gets the result of an earlier tool call that was waiting for approval. It approves nothing: " +
    "if nobody has decided yet, it waits a while and says so.",
  inputSchema: {
    type: "object",
    properties: { callId: { type: "string", description: "The callId given when the call was held." } },
    required: ["callId"],
    additionalProperties: false,
  },
};

export function mcpTools(listings: readonly ToolListing[]): Tool[] {
  const offered = listings.filter(({ name, runByCaller }) => !runByCaller && name !== RESUME_TOOL);
  const tools = offered.map(mcpTool);
  return offered.some(({ approval }) => approval !== "never") ? [...tools, RESUME] : tools;
}

function mcpTool({ name, description, inputSchema, extras = {} }: ToolListing): Tool {
  // `execution` offers tasks, which the gateway does not carry.
  const { execution: _, ...kept } = extras;
  return { ...kept, name, description, inputSchema: objectSchema(inputSchema) } as Tool;
}

/** Clients reject the whole list over one schema that is not of type object, or has `true` for a property. */
function objectSchema(schema: JsonObject): JsonObject {
  if (!isJsonObject(schema.properties)) return { ...schema, type: "object" };
  const properties = Object.entries(schema.properties).map(([name, property]) => {
    return [name, typeof property === "boolean" ? (property ? {} : { not: {} }) : property];
  });
  return { ...schema, type: "object", properties: Object.fromEntries(properties) };
}
