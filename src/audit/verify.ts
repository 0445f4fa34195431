import { setImmediate as nextTurn } from "node:timers/promises";
import { SallyportError } from "../model/errors.js";
import { sha256Hex } from "../model/ids.js";
import type { EntryColumns, EntryRow, StoreReader } from "../store/store.js";
import { type Checkpoint, openCheckpoint, parseCheckpoint } from "./checkpoint.js";
import { columnsOf, type Entry, FORMAT_VERSION } from "./entry.js";
import type { KeySource } from "./key-source.js";
import { parseVerifierKey, type Verifier } from "./keys.js";
import { Frontier, HASH_BYTES, leafHash } from "./merkle.js";

const PAGE = 500;
const MOST_PROBLEMS = 100;

export interface VerifyOptions {
  /** The log's verifier key, from a place that whoever runs the store cannot change. */
  key?: string;
  /** A checkpoint kept elsewhere. The log must still contain it. */
  checkpoint?: string;
}

export interface Problem {
  /** The entry at fault, where one can be named. */
  seq?: number;
  message: string;
}

export interface Verification {
  ok: boolean;
  size: number;
  /** In the order of the log, at most 100. */
  problems: Problem[];
  /** The key that signatures were checked with. */
  key?: string;
  /** What this result does not show. */
  warnings: string[];
}

/** Checks every entry, payload, index column and stored hash against the signed checkpoint. */
export async function verifyLog(store: StoreReader, keys: KeySource, options: VerifyOptions): Promise<Verification> {
  const given = options.key === undefined ? undefined : parseVerifierKey(options.key);
  const keptNote = options.checkpoint === undefined ? undefined : normaliseNote(options.checkpoint);
  const kept = keptNote === undefined ? undefined : parseCheckpoint(keptNote);
  if (keptNote !== undefined && !kept) {
    throw new SallyportError("INVALID_REQUEST", 'Not a checkpoint. "sallyport audit checkpoint" prints one.');
  }

  const { checkpoint: note, firstSeq, lastSeq } = await store.extent();
  const signed = note === null ? undefined : parseCheckpoint(note);
  const size = signed?.size ?? (lastSeq ?? -1) + 1;
  const walk = new Walk(kept);
  if (firstSeq !== null && firstSeq < 0) walk.report(firstSeq, "was inserted before the start of the log");
  await walk.through(store, size);
  if (lastSeq !== null && lastSeq >= size)
    walk.report(Math.max(size, firstSeq ?? 0), "is not covered by the checkpoint");

  const { problems } = walk;
  const local = given ? undefined : keys.read()?.verifier;
  const key = given ?? local ?? walk.namedKey;
  if (note === null && lastSeq === null) {
    if (key) problems.push({ message: "The log is empty, though its key exists. It has been removed or replaced." });
  } else if (note === null || !signed) {
    problems.push({ message: "The log's checkpoint is missing or damaged." });
  } else {
    if (!key || !openCheckpoint(note, key)) problems.push({ message: "The checkpoint is not signed by this key." });
    if (key && walk.namedKey && walk.namedKey.text !== key.text) walk.report(0, "names a different key");
    if (walk.isWhole && !walk.tree.root().equals(signed.root)) {
      problems.push({ message: "The entries do not add up to the signed checkpoint: the tree has been rewritten." });
    }
  }
  if (keptNote !== undefined && kept) {
    if (!key || !openCheckpoint(keptNote, key))
      problems.push({ message: "The kept checkpoint is not signed by this key." });
    else if (kept.size > size) walk.report(size, `is missing: the kept checkpoint has ${kept.size} entries`);
  }

  const warnings = given
    ? []
    : [
        local
          ? "No key was given, so the gateway's own key file was used. Whoever can change that file can forge the log."
          : "No key was given, so the key named in the log itself was used. Whoever can change the store can forge both.",
      ];
  return { ok: problems.length === 0, size, problems, key: key?.text, warnings };
}

/** Undoes what saving a note in an editor or a shell variable does to it. */
function normaliseNote(text: string): string {
  return `${text.replaceAll("\r\n", "\n").trim()}\n`;
}

/** One pass over the entries, in constant memory. */
class Walk {
  readonly problems: Problem[] = [];
  readonly tree = new Frontier();
  namedKey: Verifier | undefined;
  /** Once an entry is wrong or missing, so is every hash above it, and saying so adds nothing. */
  isWhole = true;
  readonly #kept: Checkpoint | undefined;

  constructor(kept: Checkpoint | undefined) {
    this.#kept = kept;
  }

  report(seq: number, problem: string): void {
    if (this.problems.length < MOST_PROBLEMS) this.problems.push({ seq, message: `Entry ${seq} ${problem}.` });
  }

  async through(store: StoreReader, size: number): Promise<void> {
    let next = 0;
    while (next < size) {
      const rows = await store.entries({ fromSeq: next, beforeSeq: size, limit: PAGE });
      if (rows.length === 0) break;
      for (const row of rows) {
        if (row.seq > next) this.#break(next, "is missing");
        this.#checkHashes(row);
        this.#checkContent(row);
        next = row.seq + 1;
      }
      await nextTurn();
    }
    if (next < size) this.#break(next, "is missing");
  }

  #break(seq: number, problem: string): void {
    this.isWhole = false;
    this.report(seq, problem);
  }

  #checkHashes(row: EntryRow): void {
    const leaf = leafHash(String(row.entry));
    const stored = Buffer.from(row.hashes instanceof Uint8Array ? row.hashes : []);
    if (!leaf.equals(stored.subarray(0, HASH_BYTES))) this.#break(row.seq, "does not match its hash");
    if (!this.isWhole) return;

    const completed = this.tree.append(leaf);
    const wrong = completed.findIndex(
      (hash, level) => !hash.equals(stored.subarray(level * HASH_BYTES).subarray(0, HASH_BYTES)),
    );
    if (wrong > 0) {
      this.#break(
        row.seq + 1 - 2 ** wrong,
        `or one up to ${row.seq} has been changed: their joint hash does not match`,
      );
    } else if (stored.length !== completed.length * HASH_BYTES) {
      this.report(row.seq, "has stray hashes");
    }
    if (this.tree.size === this.#kept?.size && !this.tree.root().equals(this.#kept.root)) {
      this.problems.push({ message: `The first ${this.tree.size} entries are not those of the kept checkpoint.` });
    }
  }

  #checkContent(row: EntryRow): void {
    try {
      const entry: Entry = JSON.parse(row.entry);
      if (entry.v !== FORMAT_VERSION) throw new Error("unknown version");
      if (entry.seq !== row.seq) this.report(row.seq, "is out of place");
      if (row.seq === 0) this.namedKey = parseVerifierKey(entry.key ?? "");
      if (row.payload === null || sha256Hex(row.payload) !== entry.payloadDigest) {
        this.report(row.seq, row.payload === null ? "has lost its payload" : "has a changed payload");
        return;
      }
      const expected = columnsOf(entry, Date.parse(entry.time), JSON.parse(row.payload));
      const column = (Object.keys(expected) as (keyof EntryColumns)[]).find((name) => expected[name] !== row[name]);
      if (column) this.report(row.seq, `has a changed index column (${column})`);
    } catch {
      this.report(row.seq, `is not an entry of format version ${FORMAT_VERSION}`);
    }
  }
}
