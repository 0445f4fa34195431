import { SallyportError } from "../../model/errors.js";
import type { StoreReader } from "../../store/store.js";
import { parseCheckpoint } from "../tree/checkpoint.js";
import type { Leaf } from "../tree/entry.js";
import { type Verification, Verifying, type VerifyOptions } from "../verify/verify.js";
import { type Progress, SignedRows } from "./scan.js";

/** A whole log as one file of JSON lines: a header, the entries with their payloads, and the checkpoint. */

const FORMAT = "sallyport-bundle";

/** Some readers end a line at U+0085, U+2028 or U+2029, and a terminal obeys controls, so those are escaped too. */
export function jsonLine(value: object): string {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return `${JSON.stringify(value).replace(/[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g, escaped)}\n`;
}

export const BUNDLE_HEADER: string = jsonLine({ format: FORMAT, v: 1 });

export async function* writeBundle(store: StoreReader, onProgress?: Progress): AsyncGenerator<string> {
  const line = ({ entry, payload }: Leaf): string => jsonLine({ entry, payload });
  const rows = new SignedRows(store, onProgress);
  yield BUNDLE_HEADER;
  for await (const page of rows) yield page.map(line).join("");
  yield jsonLine({ checkpoint: rows.extent.checkpoint });
}

function parseLine(text: string): Record<string, unknown> {
  try {
    return Object(JSON.parse(text));
  } catch {
    return {};
  }
}

export async function verifyBundle(
  lines: AsyncIterable<string>,
  options: Pick<VerifyOptions, "key" | "checkpoint">,
): Promise<Verification> {
  const verifying = new Verifying(options);
  const { walk } = verifying;
  const notBundle = new SallyportError(
    "INVALID_REQUEST",
    'This is neither a bundle from "sallyport audit export" nor a receipt from "sallyport audit prove", in UTF-8.',
  );
  let seq: number | undefined;
  let note: string | undefined;
  for await (const text of lines) {
    if (text.trim() === "") continue;
    const { format, v, entry, payload, checkpoint } = parseLine(text.trim());
    if (seq === undefined) {
      if (format !== FORMAT || v !== 1) throw notBundle;
      seq = 0;
    } else if (note !== undefined) {
      walk.report({ code: "bundle.goes_on" });
      break;
    } else if (typeof entry === "string" && (typeof payload === "string" || payload === null)) {
      walk.add({ seq: seq++, entry, payload });
    } else if (checkpoint !== undefined) {
      note = String(checkpoint);
    } else {
      walk.report({ code: "bundle.bad_line", params: { seq: seq++ } });
    }
  }
  if (seq === undefined) throw notBundle;
  if (note === undefined) walk.report({ code: "bundle.cut_short" });
  const claimed = parseCheckpoint(note ?? "")?.size ?? seq;
  if (claimed < seq) walk.report({ code: "entry.unsigned", params: { seq: claimed } });
  if (options.checkpoint === undefined) {
    verifying.caveats.push({ code: "bundle.unwitnessed" });
  }
  return verifying.conclude(note ?? "", claimed);
}
