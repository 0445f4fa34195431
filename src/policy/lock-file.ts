import { existsSync } from "node:fs";
import type { ToolDefinition } from "../model/call.js";
import { isJsonObject } from "../model/json.js";
import { PolicyError } from "./problems.js";
import { readSource } from "./source.js";

export const LOCK_FILE = "sallyport.lock";

/** The pinned definitions by the policy's name for each tool, or undefined when there is no lock file. */
export function readLockFile(file: string): Map<string, ToolDefinition> | undefined {
  if (!existsSync(file)) return undefined;
  const { value } = readSource(file);
  if (isJsonObject(value) && value.version === 1 && isJsonObject(value.tools)) {
    return new Map(Object.entries(value.tools as Record<string, ToolDefinition>));
  }
  throw new PolicyError([
    { file, path: "", message: 'It is not a lock file of version 1. Delete it and run "sallyport pin".' },
  ]);
}
