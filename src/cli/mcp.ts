import type { Command } from "commander";
import { identify } from "../decision/access.js";
import { createLogger } from "../gateway/runtime/logger.js";
import { loadAjv } from "../guards/schema/validator.js";
import { SallyportError } from "../model/errors.js";
import { factOf } from "../model/refusal.js";
import {
  type PrincipalOptions,
  principalOf,
  sendConsoleToStderr,
  withGateway,
  withPrincipalOptions,
} from "./context.js";

export function register(program: Command): void {
  withPrincipalOptions(program.command("mcp"))
    .description("serve one agent's tools over MCP, on standard input and output")
    .action(async (options: PrincipalOptions, command: Command) => {
      // Standard output carries the protocol, and the policy's module may well print.
      sendConsoleToStderr();
      const logger = createLogger("warn");
      const end = await withGateway(command, { logger, watch: true }, async (gateway) => {
        const principal = principalOf(gateway.policy, options);
        const identity = identify(gateway.policy, principal);
        if ("refusal" in identity) throw new SallyportError("INVALID_REQUEST", factOf(identity.refusal));

        const stop = new AbortController();
        for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => stop.abort());
        // Starts the upstreams while the SDK and Ajv load. The client's own request reports any failure.
        gateway.listTools(principal).catch(() => {});
        const { serveOnStdio } = await import("../doors/mcp/stdio.js");
        loadAjv();
        return serveOnStdio(gateway, principal, stop.signal);
      });
      if (end === "ended") return;
      logger.error({}, "The MCP client read nothing for service.send_timeout, so its connection was closed");
      // The usual way out waits for standard output, which will never be flushed.
      process.stderr.write("", () => process.exit(1));
    });
}
