import { type Command, InvalidArgumentError } from "commander";
import { LINK_LASTS_MS, SignIns } from "../doors/identity/sign-ins.js";
import { formatDuration } from "../model/duration.js";
import { print, withGateway } from "./context.js";
import { operator } from "./operator.js";
import { DEFAULT_PORT } from "./serve.js";

function urlOption(text: string): string {
  if (/^https?:\/\/[^\s?#]+$/.test(text) && URL.canParse(text)) return text.replace(/\/+$/, "");
  throw new InvalidArgumentError(`Give an address such as http://127.0.0.1:${DEFAULT_PORT}.`);
}

export function register(program: Command): void {
  program
    .command("sign-in")
    .description("print a link that signs in to the console once")
    .option("--as <name>", "as one of the policy's people, rather than as an admin")
    .option("--url <url>", "where the console is (default: public_url, or else this machine)", urlOption)
    .action((options: { as?: string; url?: string }, command: Command) =>
      withGateway(command, { purpose: "decisions" }, async (gateway) => {
        const code = await new SignIns(gateway).newLink(operator(gateway, options.as));
        // After the #, the code reaches no server's log and no link preview.
        const url = `${options.url ?? gateway.policy.publicUrl ?? `http://127.0.0.1:${DEFAULT_PORT}`}/sign-in#${code}`;
        print(command, { url }, () => `${url}\nIt works once, within ${formatDuration(LINK_LASTS_MS)}.`);
      }),
    );
}
