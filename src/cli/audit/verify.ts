import { createReadStream, existsSync, statSync } from "node:fs";
import { createInterface } from "node:readline";
import type { Command } from "commander";
import { verifyBundle } from "../../audit/read/bundle.js";
import { RECEIPT_HEADER, type ReceiptCheck, verifyReceipt } from "../../audit/read/receipt.js";
import type { Progress } from "../../audit/read/scan.js";
import type { Verification, VerifyOptions } from "../../audit/verify/verify.js";
import { SallyportError } from "../../model/errors.js";
import { counted, visible } from "../../model/text.js";
import { readText } from "../../policy/load/source.js";
import { print } from "../context.js";
import { withLog, withProgress } from "../log-options.js";
import { timelineText } from "./timeline.js";

const PROBLEMS_SHOWN = 20;

function requireFile(file: string): string {
  if (existsSync(file) && !statSync(file).isDirectory()) return file;
  throw new SallyportError("NOT_FOUND", `There is no file ${file}.`);
}

function findings({ problems, warnings }: Pick<ReceiptCheck, "problems" | "warnings">): string[] {
  const more = problems.length > PROBLEMS_SHOWN ? ["  There are more; --json lists up to 100."] : [];
  return [
    ...problems.slice(0, PROBLEMS_SHOWN).map(({ message }) => `  ${message}`),
    ...more,
    ...warnings.map((warning) => `Note: ${warning}`),
  ];
}

function verificationText(verification: Verification): string {
  const { ok, size, erased, key, anchors } = verification;
  if (!ok) return ["FAILED: the log does not verify.", ...findings(verification)].map(visible).join("\n");
  if (size === 0) return "The log is empty: nothing has run yet.";
  return [
    `OK: ${counted(size, "entry", "entries")} verified${erased > 0 ? `, ${counted(erased, "payload")} erased on record` : ""}.`,
    `Key: ${key}`,
    ...anchors.map(
      ({ name, checkpoints, anchoredSize }) =>
        `Anchor ${name}: agrees with ${counted(checkpoints, "checkpoint")}, up to ${counted(anchoredSize, "entry", "entries")}.`,
    ),
    ...findings(verification),
  ]
    .map(visible)
    .join("\n");
}

async function receiptText(receipt: ReceiptCheck): Promise<string> {
  const { ok, records } = receipt;
  const verdict = ok
    ? `OK: the signed log has ${records.length === 1 ? "this entry" : `these ${records.length} entries`}.`
    : "FAILED: the receipt does not verify.";
  return [verdict, ...findings(receipt)].map(visible).join("\n") + (ok ? `\n\n${await timelineText(records)}` : "");
}

/** Needs no policy and no store. */
async function verifyFile(
  file: string,
  options: VerifyOptions,
  onProgress: Progress | undefined,
): Promise<Verification | ReceiptCheck> {
  const input = createReadStream(requireFile(file));
  const { size } = statSync(file);
  if (onProgress && size > 0) input.on("data", () => onProgress(input.bytesRead, size));
  const lines = createInterface({ input, crlfDelay: Number.POSITIVE_INFINITY })[Symbol.asyncIterator]();
  const first: string = (await lines.next()).value ?? "";
  async function* whole(): AsyncGenerator<string> {
    yield first;
    yield* lines;
  }
  if (first.trim() !== RECEIPT_HEADER) return verifyBundle(whole(), options);
  if (options.key === undefined || options.checkpoint !== undefined) {
    throw new SallyportError("INVALID_REQUEST", "A receipt is checked with the log's public key alone: give --key.");
  }
  let text = "";
  for await (const line of whole()) text += `${line}\n`;
  return verifyReceipt(text, options.key);
}

export function registerVerify(audit: Command): void {
  audit
    .command("verify")
    .description(
      "check the log against its signatures and anchors, or a bundle or receipt offline; exits 1 if it fails",
    )
    .argument("[file]", "a bundle from audit export, or a receipt from audit prove")
    .option("--key <key>", "the log's public key, or a file that holds it")
    .option("--checkpoint <file>", "a checkpoint kept elsewhere, which the log must still contain")
    .option("--no-anchors", "leave the policy's anchors unread")
    .action(async (file: string | undefined, given: VerifyOptions, command: Command) => {
      const { key, checkpoint, anchors } = given;
      const options: VerifyOptions = {
        key: key === undefined || /\+[0-9a-f]{8}\+/.test(key) ? key : readText(key),
        checkpoint: checkpoint === undefined ? undefined : readText(checkpoint),
        anchors,
      };
      const result = await withProgress("Verifying", (onProgress) =>
        file === undefined
          ? withLog(command, (gateway) => gateway.audit.verify({ ...options, onProgress }))
          : verifyFile(file, options, onProgress),
      );
      const text = "records" in result ? await receiptText(result) : verificationText(result);
      print(command, result, () => text);
      if (!result.ok) process.exitCode = 1;
    });
}
