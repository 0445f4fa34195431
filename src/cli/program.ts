import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { messageOf, SallyportError } from "../model/errors.js";
import { visible } from "../model/text.js";

/** Only the one that is asked for is loaded. */
export const COMMANDS: Record<string, () => Promise<{ register(program: Command): void }>> = {
  init: () => import("./init.js"),
  add: () => import("./add.js"),
  check: () => import("./check.js"),
  pin: () => import("./pin.js"),
  mcp: () => import("./mcp.js"),
  serve: () => import("./serve.js"),
  "sign-in": () => import("./sign-in.js"),
  token: () => import("./token.js"),
  hook: () => import("./hook.js"),
  call: () => import("./call.js"),
  approvals: () => import("./approvals.js"),
  admin: () => import("./admin.js"),
  audit: () => import("./audit.js"),
  replay: () => import("./replay.js"),
  suggest: () => import("./suggest.js"),
  store: () => import("./store.js"),
};

const USAGE_ERROR = 2;

const program = new Command("sallyport")
  .description("A security gateway for AI agents' tool calls.")
  .version(createRequire(import.meta.url)("../../package.json").version)
  .option("-c, --config <file>", "the policy (default: sallyport.yaml)")
  .option("--env <name>", "one of the policy's environments")
  .option("--json", "print JSON")
  .configureHelp({ showGlobalOptions: true })
  .exitOverride();

function report(error: unknown, asked: string | undefined): void {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : USAGE_ERROR;
    return;
  }
  const message = messageOf(error);
  process.stderr.write(`${message.split("\n").map(visible).join("\n")}\n`);
  if (program.opts().json && asked !== "mcp" && error instanceof SallyportError) {
    const { code, issues } = error;
    process.stdout.write(
      `${JSON.stringify({ ok: false, code, message, issues, problems: Object(error).problems }, null, 2)}\n`,
    );
  }
  process.exitCode = 1;
}

/** `asked` is the command that the command line names, if any. */
export async function run(asked: string | undefined): Promise<void> {
  // A reader such as `head` may leave early.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") report(error, asked);
  });
  // There is nowhere to say that standard error has failed, and a service goes on without it.
  process.stderr.on("error", () => {});

  try {
    const isKnown = asked !== undefined && Object.hasOwn(COMMANDS, asked);
    for (const [name, load] of Object.entries(COMMANDS)) {
      if (!isKnown || name === asked) (await load()).register(program);
    }
    await program.parseAsync();
  } catch (error) {
    report(error, asked);
  }
  // The policy's module may have left a pool or a timer open.
  process.stderr.write("", () => process.stdout.write("", () => process.exit()));
}
