import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { check, interleave, median, type Row, type Setting } from "../harness.js";
import { CLI, INITIALIZE } from "../servers.js";

const FILESYSTEM_SERVER = fileURLToPath(
  new URL("../../node_modules/@modelcontextprotocol/server-filesystem/dist/index.js", import.meta.url),
);
const TOOLS = ["read_text_file", "list_directory", "search_files", "write_file", "edit_file"];

async function timeToToolList(args: string[]): Promise<number> {
  const started = performance.now();
  const child = spawn(process.execPath, args, { stdio: ["pipe", "pipe", "ignore"] });
  const exited = once(child, "exit");
  const send = (message: object): boolean => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  send(INITIALIZE);
  let elapsed = Number.NaN;
  for await (const line of createInterface({ input: child.stdout })) {
    const { id, result } = JSON.parse(line);
    if (id === 0) {
      send({ method: "notifications/initialized" });
      send({ id: 1, method: "tools/list" });
    } else if (id === 1) {
      elapsed = performance.now() - started;
      check(
        TOOLS.every((name) => result.tools.some((tool: { name: string }) => tool.name === name)),
        result,
      );
      child.stdin.end();
    }
  }
  await exited;
  check(elapsed > 0, "no tool list came");
  return elapsed;
}

export async function start({ newFolder }: Setting): Promise<Row[]> {
  const [folder, workspace] = [newFolder(), newFolder()];
  const defaults = { allowed_roles: ["files"], guards: [{ arg: "path", type: "path", within: [workspace] }] };
  const policy = {
    agents: { bot: { roles: ["files"] } },
    upstreams: { files: { command: process.execPath, args: [FILESYSTEM_SERVER, workspace], defaults } },
    tools: Object.fromEntries(TOOLS.map((name) => [name, { upstream: "files" }])),
  };
  const file = join(folder, "policy.json");
  writeFileSync(file, JSON.stringify(policy));
  const times = await interleave({
    ours: () => timeToToolList([CLI, "-c", file, "mcp"]),
    direct: () => timeToToolList([FILESYSTEM_SERVER, workspace]),
  });
  const baseline = { name: "the filesystem server, started directly", value: median(times.direct) };
  return [
    {
      measure: "sallyport mcp, start to first tool list",
      unit: "ms",
      value: median(times.ours),
      baseline,
      target: { atMost: 2.5 },
    },
  ];
}
