import { join } from "node:path";
import { createGateway, type GatewayOptions } from "sallyport";
import { onTestFinished } from "vitest";
import { scratchFolder } from "./environment.js";

export const bot = { agent: "bot" };

/** A policy in which `bot` may call every tool given, at low risk unless the tool says otherwise. */
export function policyFor(tools: Record<string, object>, rest: object = {}) {
  return {
    version: 1,
    roles: { worker: {} },
    agents: { bot: { roles: ["worker"] } },
    tools: Object.fromEntries(
      Object.entries(tools).map(([name, tool]) => [name, { risk_level: "low", allowed_roles: ["worker"], ...tool }]),
    ),
    ...rest,
  };
}

/** A real gateway on a fresh SQLite file, closed when the test ends. `logs` collects what it logged. */
export async function openGateway(policy: GatewayOptions["policy"], options: Partial<GatewayOptions> = {}) {
  const logs: any[] = [];
  const collect = (level: string) => (fields: object, message: string) => logs.push({ level, message, ...fields });
  const logger = { debug: collect("debug"), info: collect("info"), warn: collect("warn"), error: collect("error") };
  const store = options.store ?? (typeof policy === "string" ? undefined : join(scratchFolder(), "store.db"));
  const gateway = await createGateway({ policy, logger, ...options, store });
  onTestFinished(() => gateway.close());
  return Object.assign(gateway, { logs });
}
