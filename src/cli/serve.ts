import { setFlagsFromString } from "node:v8";
import { type Command, InvalidArgumentError } from "commander";
import { createLogger } from "../gateway/runtime/logger.js";
import { messageOf } from "../model/errors.js";
import { print, withGateway } from "./context.js";

export const DEFAULT_PORT = 7410;

function portOption(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) < 2 ** 16) return Number(text);
  throw new InvalidArgumentError("Give a number from 0 to 65535; 0 takes any free port.");
}

function stopSignal(): Promise<string> {
  return new Promise((resolve) => {
    // Only the first is caught, so a second of either kind ends the process at once.
    const stop = (signal: string): void => {
      process.off("SIGINT", stop).off("SIGTERM", stop);
      resolve(signal);
    };
    process.on("SIGINT", stop).on("SIGTERM", stop);
  });
}

export function register(program: Command): void {
  program
    .command("serve")
    .description("serve the HTTP API, MCP at /mcp, and the console")
    .option("--port <number>", "0 takes any free port", portOption, DEFAULT_PORT)
    .option("--host <address>", "the address to listen on; put TLS in front of any but loopback", "127.0.0.1")
    .action((options: { port: number; host: string }, command: Command) => {
      // Calls that wait for one commit look long-lived to V8, which would from then on make every call in the old heap.
      setFlagsFromString("--no-allocation-site-pretenuring");
      const logger = createLogger("info");
      const stopped = stopSignal();
      return withGateway(command, { purpose: "service", logger, watch: true }, async (gateway) => {
        const { listen } = await import("../doors/http/server.js");
        const { url, drain } = await listen(gateway, options);
        // A broken policy is logged and recorded by the reload itself.
        process.on("SIGHUP", () => gateway.reload().catch(() => {}));
        // The policy's module is the host's code, and one stray promise of its own must not cut off every caller.
        process.on("unhandledRejection", (error) =>
          logger.error({ cause: messageOf(error) }, "A promise was left rejected"),
        );
        print(
          command,
          { url },
          () => `Listening on ${url}\nFor a link into the console, run: sallyport sign-in --url ${url}`,
        );
        logger.info({ signal: await stopped }, "Draining");
        await drain();
      });
    });
}
