import { type Command, Option } from "commander";
import { FEED_FORMATS, type FeedOptions, openFeed } from "../../audit/read/feed.js";
import { printPieces } from "../context.js";
import { countOption, withLog } from "../log-options.js";

type TailOptions = Pick<FeedOptions, "from" | "format" | "log"> & { follow?: boolean };

export function registerTail(audit: Command): void {
  audit
    .command("tail")
    .description("print every entry from one on as JSON Lines, for a SIEM or another program")
    .requiredOption("--from <entry>", "the first entry; 0 for the whole log", countOption)
    .option("--log <id>", "the log that --from counts in; exits 1 if it has been replaced")
    .option("-f, --follow", "go on printing new entries as they come")
    .addOption(new Option("--format <format>").choices(FEED_FORMATS).default("jsonl"))
    .action(({ follow, ...options }: TailOptions, command: Command) =>
      withLog(command, async ({ core, onEntry, closing }) => {
        const waiting = follow ? { onEntry, signal: closing } : undefined;
        const { logId, pieces } = await openFeed(core.log.store, { ...options, follow: waiting });
        if (logId && options.log === undefined) process.stderr.write(`When you resume, add: --log ${logId}\n`);
        await printPieces(pieces);
      }),
    );
}
