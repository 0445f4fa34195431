import { createWriteStream, existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { type Command, Option } from "commander";
import { type CallStatus, presentStatuses } from "../audit/read/call-history.js";
import type { ExportOptions } from "../audit/read/export.js";
import { findGrantMaking } from "../audit/read/grant-making.js";
import { traceRecords } from "../audit/read/reader.js";
import { messageOf, SallyportError } from "../model/errors.js";
import type { AuditRecord } from "../model/event.js";
import { quote, shorten } from "../model/text.js";
import { callerOf, toolOf, unenforcedNote } from "./audit/entry-text.js";
import { registerKeys } from "./audit/keys.js";
import { registerReport } from "./audit/report.js";
import { registerTail } from "./audit/tail.js";
import { timelineText } from "./audit/timeline.js";
import { registerUpkeep } from "./audit/upkeep.js";
import { registerVerify } from "./audit/verify.js";
import { type GlobalOptions, print, printList, printPieces } from "./context.js";
import { countOption, type FilterOptions, filterOf, withFilter, withLog, withProgress } from "./log-options.js";
import { table } from "./table.js";
import { visibleLines } from "./terminal.js";

/** The entry that tells how a call ended may not be among the matches, so each row says if its call has moved on. */
function outcomeOf(record: AuditRecord, present: ReadonlyMap<string, CallStatus>): string {
  const [then, now] = [record, present.get(record.callId ?? "")].map((one) => one?.code ?? one?.status);
  const outcome = then && now && now !== then ? `${then}, now ${now}` : then;
  return [outcome, unenforcedNote(record)].filter(Boolean).join(" ");
}

function searchText(
  records: readonly AuditRecord[],
  present: ReadonlyMap<string, CallStatus>,
  { limit, arg, value }: FilterOptions,
): string {
  const byValue = (arg ?? value) === undefined ? "" : " A value that is masked or erased cannot be found.";
  if (records.length === 0) return `Nothing matches.${byValue}`;
  const columns = Object.entries({ STEP: "step", GRANT: "grantId" }).filter(([, name]) =>
    records.some(({ payload }) => payload?.[name] !== undefined),
  );
  const rows = records.map((record) => [
    String(record.seq),
    record.time.replace(/\.\d+Z/, "Z"),
    record.type,
    toolOf(record) ?? "",
    outcomeOf(record, present),
    record.callId ?? "",
    shorten(callerOf(record), 60),
    ...columns.map(([, name]) => String(record.payload?.[name] ?? "")),
  ]);
  const more = records.length === limit ? `\nFor older entries, add --before ${records.at(-1)?.seq}.` : "";
  return (
    table([
      ["ENTRY", "TIME", "EVENT", "TOOL", "OUTCOME", "CALL", "CALLER", ...columns.map(([title]) => title)],
      ...rows,
    ]) + more
  );
}

/** To a new file for its owner alone, or to standard output. A file that could not be finished is removed. */
async function writeOut(pieces: AsyncIterable<string> | string[], file: string | undefined): Promise<void> {
  if (file === undefined) return printPieces(pieces);
  if (existsSync(file)) throw new SallyportError("INVALID_REQUEST", `${file} exists already.`);
  try {
    await pipeline(pieces, createWriteStream(file, { flags: "wx", mode: 0o600 }));
  } catch (error) {
    const { syscall } = Object(error);
    if (syscall !== "open") await rm(file, { force: true });
    if (syscall === undefined) throw error;
    throw new SallyportError("INVALID_REQUEST", `Cannot write ${file}: ${messageOf(error)}.`, { cause: error });
  }
}

function formatFor(file: string | undefined): ExportOptions["format"] {
  return /\.csv$/i.test(file ?? "") ? "csv" : /\.jsonl$/i.test(file ?? "") ? "jsonl" : "bundle";
}

export function register(program: Command): void {
  const audit = program.command("audit").description("read, verify, export and look after the audit log");

  audit
    .command("trace")
    .description("the whole story of a trace, or of one call")
    .argument("[id]", "a trace id or a call id (default: the latest trace)")
    .option("--full", "cut no value short")
    .action((given: string | undefined, options: { full?: boolean }, command: Command) =>
      withLog(command, async (gateway) => {
        const id = given ?? (await gateway.audit.search()).find(({ callId }) => callId)?.traceId;
        if (id === undefined) throw new SallyportError("NOT_FOUND", "The log has no recent call.");
        const { store } = gateway.core.log;
        const read = (): AsyncGenerator<AuditRecord> => traceRecords(store, id.trim());
        if ((await read().next()).done)
          throw new SallyportError("NOT_FOUND", `The log has no trace or call ${quote(id)}.`);
        await printList(command, read(), (records) =>
          timelineText(records, {
            ...options,
            findGrant: (grantId, usedAt) => findGrantMaking(store, grantId, usedAt),
          }),
        );
      }),
    );

  withFilter(audit.command("search"))
    .description("entries that meet every condition given, newest first")
    .option("--limit <count>", "at most 1000", countOption, 50)
    .option("--before <entry>", "only entries before this one", countOption)
    .action((options: FilterOptions, command: Command) =>
      withLog(command, async (gateway) => {
        const records = await gateway.audit.search(filterOf(options));
        // Only the table says where each call stands now.
        const tabled = command.optsWithGlobals<GlobalOptions>().json ? [] : records;
        const callIds = tabled.flatMap(({ callId, status }) => (callId && status ? [callId] : []));
        const present = await presentStatuses(gateway.core.log.store, callIds);
        print(command, records, () => searchText(records, present, options));
      }),
    );

  registerTail(audit);
  registerVerify(audit);

  audit
    .command("checkpoint")
    .description("print the latest signed checkpoint, to keep somewhere else")
    .action((_options: object, command: Command) =>
      withLog(command, async (gateway) => {
        const checkpoint = await gateway.audit.checkpoint();
        print(command, { checkpoint }, () => visibleLines(checkpoint));
      }),
    );

  withFilter(audit.command("export"))
    .description("write the whole log as a bundle that verifies offline, or chosen entries as JSON Lines or CSV")
    .addOption(
      new Option("--format <format>", "default: by the file's ending, else bundle").choices(["bundle", "jsonl", "csv"]),
    )
    .option("-o, --output <file>", "a new file (default: standard output)")
    .action((options: FilterOptions & Partial<ExportOptions> & { output?: string }, command: Command) =>
      withLog(command, async (gateway) => {
        const { output, format = formatFor(output) } = options;
        if (format === "bundle") await gateway.audit.checkpoint();
        const write = (onProgress?: ExportOptions["onProgress"]): Promise<void> =>
          writeOut(gateway.audit.export({ format, filter: filterOf(options), onProgress }), output);
        await (output === undefined && process.stdout.isTTY ? write() : withProgress("Exporting", write));
        if (output !== undefined) print(command, { ok: true, format, file: output }, () => `Wrote ${output}.`);
      }),
    );

  audit
    .command("prove")
    .description("write one call's receipt, a C2SP tlog-proof that shows no other call")
    .argument("<callId>")
    .option("--no-payloads", "leave out the user, prompt, arguments and result")
    .option("-o, --output <file>", "a new file (default: standard output)")
    .action((callId: string, { output, payloads }: { output?: string; payloads: boolean }, command: Command) =>
      withLog(command, async (gateway) => {
        const receipt = await gateway.audit.prove(callId.trim(), { payloads });
        if (output === undefined) return print(command, { receipt }, () => visibleLines(receipt));
        await writeOut([receipt], output);
        print(command, { ok: true, file: output }, () => `Wrote ${output}.`);
      }),
    );

  registerReport(audit);
  registerKeys(audit);
  registerUpkeep(audit);
}
