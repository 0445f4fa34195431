import { isDeepStrictEqual } from "node:util";
import type { ToolDefinition } from "../model/call.js";

/** All of a definition that a model or a client reads. `_meta` is the server's own business. */
export function pinOf({ description, inputSchema, extras = {} }: ToolDefinition): ToolDefinition {
  const { _meta, ...shown } = extras;
  return JSON.parse(
    JSON.stringify({ description, inputSchema, extras: Object.keys(shown).length > 0 ? shown : undefined }),
  );
}

export function matchesPin(definition: ToolDefinition, pin: ToolDefinition | undefined): boolean {
  return pin !== undefined && pin !== null && isDeepStrictEqual(pinOf(definition), pinOf(pin));
}
