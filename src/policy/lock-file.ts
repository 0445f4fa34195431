import { existsSync, renameSync, writeFileSync } from "node:fs";
import type { ToolDefinition } from "../model/call.js";
import { isJsonObject } from "../model/json.js";
import { visibleJson } from "../model/text.js";
import { readSource } from "./load/source.js";
import { PolicyError } from "./problems.js";

export const LOCK_FILE = "sallyport.lock";

/** The pinned definitions by the policy's name for each tool, or undefined when there is no lock file. */
export function readLockFile(file: string): Map<string, ToolDefinition> | undefined {
  return existsSync(file) ? pinsIn(file, readSource(file).value) : undefined;
}

export function pinsIn(file: string, value: unknown): Map<string, ToolDefinition> {
  if (isJsonObject(value) && value.version === 1 && isJsonObject(value.tools)) {
    return new Map(Object.entries(value.tools as Record<string, ToolDefinition>));
  }
  throw new PolicyError([
    { file, path: "", message: 'It is not a lock file of version 1. Delete it and run "sallyport pin".' },
  ]);
}

/** Replaces the file in one step, since running gateways watch it. */
export function writeLockFile(file: string, pins: ReadonlyMap<string, ToolDefinition>): void {
  const tools = Object.fromEntries([...pins].sort(([one], [other]) => (one < other ? -1 : 1)));
  // Characters that cannot be seen are escaped, so that whoever reviews the file sees all that a model will.
  const text = visibleJson(JSON.stringify({ version: 1, tools }, null, 2));
  const draft = `${file}.${process.pid}.tmp`;
  writeFileSync(draft, `${text}\n`, { flag: "wx" });
  renameSync(draft, file);
}
