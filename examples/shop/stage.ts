import { execFile, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { cpSync, mkdtempSync, openSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { Agent } from "./agent.js";
import { openShop } from "./shop.js";

/** The shop and `sallyport serve`, running on a scratch copy of this folder. */
export interface Stage {
  folder: string;
  shopUrl: string;
  gatewayUrl: string;
  agent: Agent;
  /** Runs the command line, in a process of its own. */
  sallyport(...args: string[]): Promise<{ exitCode: number | null; output: string }>;
  close(): Promise<void>;
}

const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

export async function setStage(port: string): Promise<Stage> {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "sallyport-shop-")));
  for (const name of ["sallyport.yaml", "contracts", "workspace", "payroll.txt"]) {
    cpSync(fileURLToPath(new URL(name, import.meta.url)), join(folder, name), { recursive: true });
  }
  const tokens = { SHOP_TOKEN: randomBytes(24).toString("hex"), BOT_TOKEN: randomBytes(24).toString("hex") };
  const shop = await openShop(tokens.SHOP_TOKEN);
  const settings = { cwd: folder, env: { ...process.env, ...tokens, SHOP_URL: shop.url } };

  const log = join(folder, "serve.log");
  const service = spawn(process.execPath, [CLI, "serve", "--port", port], {
    ...settings,
    stdio: ["ignore", "pipe", openSync(log, "w")],
  });
  const exited = once(service, "exit");
  async function close(): Promise<void> {
    service.kill();
    await exited;
    shop.close();
    rmSync(folder, { recursive: true, force: true });
  }

  const lines = createInterface(service.stdout as NodeJS.ReadableStream);
  const [firstLine] = await Promise.race([once(lines, "line"), exited]);
  const gatewayUrl = /^Listening on (\S+)/.exec(String(firstLine))?.[1];
  if (gatewayUrl === undefined) {
    const cause = readFileSync(log, "utf8");
    await close();
    throw new Error(`The gateway did not start. ${cause}`);
  }

  const sallyport: Stage["sallyport"] = (...args) =>
    new Promise((resolve) => {
      const child = execFile(process.execPath, [CLI, ...args], settings, (_error, stdout, stderr) =>
        resolve({ exitCode: child.exitCode, output: (stdout + stderr).trimEnd() }),
      );
    });
  return { folder, shopUrl: shop.url, gatewayUrl, agent: new Agent(gatewayUrl, tokens.BOT_TOKEN), sallyport, close };
}
