import type { Command } from "commander";
import { MOST_LOST_CALLS } from "../../audit/read/lost-history.js";
import { type Recovery, recover } from "../../gateway/admin/recovery.js";
import type { Erasure, ErasureRequest } from "../../gateway/types.js";
import { formatDuration, SECOND } from "../../model/duration.js";
import { SallyportError } from "../../model/errors.js";
import { counted, visible } from "../../model/text.js";
import { describeStore } from "../../store/open.js";
import { onlyOnce, print } from "../context.js";
import { anchorNotes, timeOption, withLog, withProgress } from "../log-options.js";
import { operator } from "../operator.js";
import { table } from "../table.js";
import { agrees } from "../terminal.js";

interface Confirmed {
  yes?: boolean;
  as?: string;
  note?: string;
}

/** Throws unless the person at the terminal agrees. */
async function confirm(what: string): Promise<void> {
  if (!process.stdin.isTTY)
    throw new SallyportError("INVALID_REQUEST", `${what}\nNothing was changed. Add --yes to go ahead.`);
  process.stderr.write(`${what}\n`);
  if (!(await agrees("It cannot be undone. Go ahead?")))
    throw new SallyportError("INVALID_REQUEST", "Nothing was changed.");
}

function erasureText({ payloads, rows, cancelled, running, warnings }: Erasure, isDone: boolean): string {
  const amount = `${counted(payloads, "payload")} in the log and ${counted(rows, "row")} of the working tables`;
  const calls = cancelled > 0 ? `, and ${isDone ? "cancelled" : "cancel"} ${counted(cancelled, "waiting call")}` : "";
  return [
    payloads + rows === 0
      ? "There is nothing to erase."
      : `${isDone ? "Erased" : "This would erase"} ${amount}${calls}.`,
    ...(running > 0 ? [`Left alone: ${counted(running, "running call")}. Erase again when that has ended.`] : []),
    ...warnings.map((warning) => `Note: ${visible(warning)}`),
  ].join("\n");
}

function mayHaveRun({ entries, open, ahead, lost }: Recovery): string[] {
  const lines = ahead.map(
    (known) => `The store had ${counted(entries, "entry", "entries")}, and ${known.source} had seen ${known.entries}.`,
  );
  if (ahead.length > 0) {
    lines.push("Any call in the missing entries may have run. Check your tools' own records.");
    lines.push('Any stop that was made in them is gone. Check "sallyport admin stops" before you restart.');
  }
  if (lost.length > 0) {
    const more = lost.length >= MOST_LOST_CALLS ? " These are the latest; its entries/ folder has the rest." : "";
    lines.push(`An anchor saw calls start that the store has no record of.${more}`);
    lines.push(...lost.map(({ callId, tool, time }) => `  ${callId}  ${tool}, started ${time}`));
  }
  if (open.length === 0) return [...lines, "No call was open."];
  return [
    ...lines,
    `${counted(open.length, "open call")} may have run, and cannot run now; see "sallyport admin reviews".`,
    ...open.map(({ callId, tool, was }) => `  ${callId}  ${tool}, was ${was}`),
  ];
}

function withConfirmation(command: Command): Command {
  return command
    .option("--note <text>", "kept on record, such as a ticket's number")
    .option("--as <name>", "act as one of the policy's people")
    .option("-y, --yes", "do not ask first");
}

export function registerUpkeep(audit: Command): void {
  audit
    .command("anchor")
    .description("send the log to the policy's anchors now; exits 1 if one cannot take it")
    .option("--status", "only say how far each is behind")
    .action((options: { status?: boolean }, command: Command) =>
      withLog(command, async ({ anchors }) => {
        const statuses = await (options.status ? anchors.status() : anchors.sendNow());
        if (statuses.length === 0) throw new SallyportError("NOT_FOUND", 'The policy has no "audit.anchors".');
        const rows = statuses.map(({ name, anchoredSize, lagEntries, lagSeconds, anchoredAt, error }) => [
          name,
          String(anchoredSize),
          lagEntries === 0
            ? "none"
            : `${counted(lagEntries, "entry", "entries")}, ${formatDuration(lagSeconds * SECOND)}`,
          anchoredAt ?? "never",
          error ?? "",
        ]);
        print(command, statuses, () => table([["ANCHOR", "ENTRIES", "LAG", "LAST SENT", "ERROR"], ...rows]));
        if (statuses.some(({ error }) => error !== undefined)) process.exitCode = 1;
      }),
    );

  const erase = audit
    .command("erase")
    .description("remove payloads from the log and the working tables, by user, trace or age")
    .option("--user <name>", "the calls made for this user", onlyOnce)
    .option("--tenant <name>", "with --user: only that tenant's user of the name", onlyOnce)
    .option("--no-tenant", "with --user: only the user of the name who has no tenant")
    .option("--trace <id>", "the calls of this trace", onlyOnce)
    .option("--before <time>", "everything before this time (2026-01-31) or older than this age (90d)", timeOption)
    .option("--dry-run", "only count what would go")
    .option("--vacuum", "then rewrite the database's files; calls are refused meanwhile");
  withConfirmation(erase).action(
    (
      options: Omit<ErasureRequest, "tenant"> & Confirmed & { trace?: string; tenant?: string | false },
      command: Command,
    ) =>
      withLog(command, async (gateway) => {
        const request = {
          ...options,
          tenant: options.tenant === false ? null : options.tenant,
          traceId: options.trace,
          by: operator(gateway, options.as),
        };
        if (!options.yes && !options.dryRun) {
          const planned = await gateway.audit.erase({ ...request, dryRun: true });
          if (planned.payloads + planned.rows > 0) await confirm(erasureText(planned, false));
        }
        const erasure = await gateway.audit.erase(request);
        const anchors = options.dryRun ? [] : await gateway.anchors.sendNow();
        const lines = [erasureText(erasure, !options.dryRun), ...anchorNotes(anchors)];
        print(command, { ...erasure, anchors }, () => lines.join("\n"));
        if (erasure.running > 0 && !options.dryRun) process.exitCode = 1;
      }),
  );

  const recovery = audit
    .command("recover")
    .description(
      "after tampering, a restored backup or a lost store: move the log to a file, close open calls, start a new log",
    )
    .argument("<file>", "a new file that will keep the old log as evidence");
  withConfirmation(recovery).action((file: string, options: Confirmed, command: Command) =>
    withLog(command, async (gateway) => {
      const by = operator(gateway, options.as);
      const store = describeStore(gateway.policy.store);
      if (!options.yes) {
        await confirm(
          visible(
            `This would move the log out of ${store} into ${file}, close every open call as unknown, and start a new log.`,
          ),
        );
      }
      const recovered = await withProgress("Keeping the old log", (onProgress) =>
        recover(gateway, { file, by, note: options.note, onProgress }),
      );
      const anchors = await gateway.anchors.sendNow();
      const lines = [
        `The old log (${counted(recovered.entries, "entry", "entries")}) is now only in ${file}. Keep it safe: its SHA-256 is on record.`,
        ...mayHaveRun(recovered),
        "Restart every gateway, and give the new log's key to whoever verifies it:",
        recovered.key,
        ...anchorNotes(anchors),
      ];
      print(command, { ...recovered, file, anchors }, () => lines.map(visible).join("\n"));
    }),
  );
}
