import type { Tool } from "@modelcontextprotocol/server";
import type { ToolListing } from "../../model/call.js";
import { RESUME_TOOL } from "../../model/call.js";
import { isJsonObject, type Json, type JsonObject } from "../../model/json.js";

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
  // `execution` offers tasks. The gateway waits for a task itself, so to its client every call is an ordinary one.
  const { execution: _, outputSchema, ...kept } = extras;
  const output =
    isJsonObject(outputSchema) && outputSchema.type === "object" ? objectSchema(outputSchema) : outputSchema;
  return {
    ...kept,
    name,
    description,
    inputSchema: objectSchema(inputSchema),
    ...(output && { outputSchema: output }),
  } as Tool;
}

/** A property's schema as an object, from the shorter forms that the gateway's own check understands. */
function propertySchema(property: Json): Json {
  if (isJsonObject(property)) return property;
  return typeof property === "string" ? { type: property } : property === false ? { not: {} } : {};
}

/** Clients reject the whole list over one schema whose `type`, `properties` or `required` has an unusual form. */
function objectSchema({ properties, required, $schema, ...rest }: JsonObject): JsonObject {
  const schema: JsonObject = { ...(typeof $schema === "string" && { $schema }), ...rest, type: "object" };
  if (isJsonObject(properties))
    schema.properties = Object.fromEntries(
      Object.entries(properties).map(([name, one]) => [name, propertySchema(one)]),
    );
  if (Array.isArray(required) || typeof required === "string") schema.required = [required].flat();
  return schema;
}
