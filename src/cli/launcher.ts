import { existsSync } from "node:fs";
import { delimiter, dirname, isAbsolute, resolve } from "node:path";
import { fileURLToPath } from "node:url";

/** How another program starts this one. Absolute paths, since that program has its own folder and PATH. */
export function launcher(name: string, policy: string, ...flags: string[]): { command: string; args: string[] } {
  const main = fileURLToPath(new URL("main.js", import.meta.url));
  return { command: process.execPath, args: [main, name, "-c", resolve(policy), ...flags] };
}

/**
 * This shell's PATH, for a client's entry: a desktop app has a shorter one. The server's own folder would not do, since
 * a server starts other programs, as `#!/usr/bin/env node` does. Node's is added, as a version manager's link may not last.
 */
export function searchPath(): string {
  const folders = [...(process.env.PATH ?? "").split(delimiter), dirname(process.execPath)];
  return [...new Set(folders)].filter((folder) => isAbsolute(folder) && existsSync(folder)).join(delimiter);
}
