import { execFile } from "node:child_process";
import { join } from "node:path";
import { repository } from "./environment.js";

export const cliPath = join(repository, "dist/cli/main.js");
export const filesystemServer = join(repository, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");

/** Runs the built CLI as a child process. */
export function sallyport(args: string[], options: { cwd: string; env?: Record<string, string>; input?: string }) {
  return new Promise<{ code: number; stdout: string; stderr: string; json: () => any }>((resolve) => {
    const settings = { cwd: options.cwd, env: { ...process.env, ...options.env }, maxBuffer: 64 * 1024 * 1024 };
    const child = execFile(process.execPath, [cliPath, ...args], settings, (_error, stdout, stderr) =>
      resolve({ code: child.exitCode ?? -1, stdout, stderr, json: () => JSON.parse(stdout) }),
    );
    child.stdin?.end(options.input);
  });
}
