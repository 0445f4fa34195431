import { messageOf, SallyportError } from "../../model/errors.js";
import type { StoreReader } from "../../store/store.js";
import type { Anchors } from "../anchors/anchors.js";
import { AnchorCheck, type AnchorVerdict } from "../anchors/check.js";
import type { KeySource } from "../keys/key-source.js";
import { parseVerifierKey, type Verifier } from "../keys/keys.js";
import { type Progress, SignedRows, sizeOf } from "../read/scan.js";
import { normaliseNote, openCheckpoint, parseCheckpoint } from "../tree/checkpoint.js";
import type { HeadKeeper } from "../write/head-keeper.js";
import { type KnownHead, shortfall } from "../write/rollback.js";
import { type Caveat, type Problem, problemOf, sentenceOf } from "./findings.js";
import { logIdOf, Walk } from "./walk.js";

export interface VerifyOptions {
  /** Any one of the log's verifier keys, from a place that whoever runs the store cannot change. */
  key?: string;
  /** A checkpoint kept elsewhere. The log must still contain it. */
  checkpoint?: string;
  /** False leaves the policy's anchors unread. */
  anchors?: boolean;
  signal?: AbortSignal;
  /** Told how many entries have been checked, of how many. */
  onProgress?: Progress;
}

export interface Verification {
  ok: boolean;
  size: number;
  /** Entries whose payload is gone. */
  erased: number;
  /** Entries that are wrong or missing, however few of them `problems` lists. */
  badEntries: number;
  /** In the order of the log, at most 100. */
  problems: Problem[];
  /** The log's current key. */
  key?: string;
  anchors: AnchorVerdict[];
  /** What this result does not show. */
  warnings: string[];
  /** The warnings as data. */
  caveats: Caveat[];
}

/** What knows of the log from outside its store. */
export interface Witnesses {
  anchors: Anchors;
  heads: HeadKeeper;
}

/** What a store and a bundle both need: a walk over the entries, and then the signatures. */
export class Verifying {
  readonly walk = new Walk();
  readonly caveats: Caveat[] = [];
  readonly #given: Verifier | undefined;
  readonly #kept: { note: string; size: number; root: Buffer } | undefined;

  constructor({ key, checkpoint }: VerifyOptions) {
    this.#given = key === undefined ? undefined : parseVerifierKey(key);
    if (checkpoint === undefined) return;
    const note = normaliseNote(checkpoint);
    const kept = parseCheckpoint(note);
    if (!kept)
      throw new SallyportError("INVALID_REQUEST", 'Not a checkpoint. "sallyport audit checkpoint" prints one.');
    this.#kept = { note, ...kept };
    this.walk.onGrowth = () => {
      const { tree } = this.walk;
      if (tree.size !== kept.size || tree.root().equals(kept.root)) return;
      this.walk.report({ code: "kept.differs", params: { size: tree.size } });
    };
  }

  /** `own` are the gateway's keys, which stand in when none was given. */
  conclude(note: string | null, size: number, own: () => Verifier[] = () => []): Verification {
    const { walk, caveats } = this;
    const trusted = this.#given ? [this.#given] : own();
    const current = walk.keys.at(-1)?.verifier;
    const signed = parseCheckpoint(String(note));

    if (note === null && size === 0) {
      if (trusted.length > 0) walk.report({ code: "log.empty" });
    } else if (!signed) {
      walk.report({ code: "checkpoint.damaged" });
    } else {
      if (!current || !openCheckpoint(String(note), current)) walk.report({ code: "checkpoint.unsigned" });
      if (walk.isWhole && walk.tree.size >= size && !walk.tree.root().equals(signed.root)) {
        walk.report({ code: "log.rewritten" });
      }
      this.#checkTrust(trusted);
    }

    const kept = this.#kept;
    const keptKey = kept && walk.keyAt(kept.size);
    if (kept && kept.size > size)
      walk.report({ code: "entry.missing_kept", params: { seq: size, last: kept.size - 1 } });
    else if (kept && !(keptKey && openCheckpoint(kept.note, keptKey))) {
      walk.report({ code: "kept.unsigned" });
    }
    if (walk.recovery) {
      const { time, approver: by } = walk.recovery;
      caveats.push({ code: "log.recovered", params: { by, time } });
    }
    const problems = walk.finish(size);
    return {
      ok: problems.length === 0,
      size,
      erased: walk.erased,
      badEntries: walk.badEntries,
      problems,
      key: current?.text,
      anchors: [],
      warnings: caveats.map(sentenceOf),
      caveats,
    };
  }

  #checkTrust(trusted: readonly Verifier[]): void {
    const { walk, caveats } = this;
    if (!this.#given) caveats.push({ code: trusted.length === 0 ? "key.from_log" : "key.own" });
    if (trusted.length === 0) return;
    const place = walk.keys.findLastIndex(({ verifier }) => trusted.some(({ text }) => text === verifier.text));
    const successor = walk.keys[place + 1];
    if (place < 0) walk.report({ code: "log.other_key" });
    else if (successor) caveats.push({ code: "key.retired", params: { seq: successor.seq } });
  }
}

/** Checks every entry, payload, index column and stored hash against the signed checkpoint, and that against the anchors. */
export async function verifyLog(
  store: StoreReader,
  keys: KeySource,
  witnesses: Witnesses | undefined,
  options: VerifyOptions,
): Promise<Verification> {
  const { signal } = options;
  const verifying = new Verifying(options);
  const { walk, caveats } = verifying;
  // Before and after, so that a rotation meanwhile leaves the log with a key that is known.
  const ownKeys = (): Verifier[] => (options.key === undefined ? keys.read().map(({ verifier }) => verifier) : []);
  const ownAtFirst = ownKeys();

  const [first] = await store.entries({ fromSeq: 0, beforeSeq: 1, limit: 1 });
  const logId = first && logIdOf(first.entry);
  // Read before the log is, since gateways may be moving both on.
  let marked: KnownHead[] = [];
  try {
    marked = witnesses?.heads.marked(logId) ?? [];
  } catch (error) {
    caveats.push({ code: "mark.unchecked", params: { cause: messageOf(Object(error).cause) } });
  }
  const vaults = options.anchors === false ? [] : ((await witnesses?.anchors.vaults()) ?? []);
  const checks = vaults.map((vault) => new AnchorCheck(vault, logId, walk, signal));
  const { onGrowth } = walk;
  walk.onGrowth = () => {
    onGrowth?.();
    for (const check of checks) check.compare();
  };

  const rows = new SignedRows(store, options.onProgress);
  for await (const page of rows) {
    signal?.throwIfAborted();
    for (const check of checks) await check.readUpTo((page.at(-1)?.seq ?? 0) + 1);
    for (const row of page) walk.add(row);
  }
  const { checkpoint, firstSeq, lastSeq } = rows.extent;
  const size = sizeOf(rows.extent);
  if (firstSeq !== null && firstSeq < 0) walk.report({ code: "entry.before_start", params: { seq: firstSeq } });
  if (lastSeq !== null && lastSeq >= size) {
    const [beyond] = await store.headers(size, 1);
    walk.report({ code: "entry.unsigned", params: { seq: beyond?.seq ?? lastSeq } });
  }

  const verdicts: AnchorVerdict[] = [];
  for (const check of checks) verdicts.push(await check.finish(size, store, caveats));
  signal?.throwIfAborted();
  const verification = verifying.conclude(checkpoint, size, () => [...ownAtFirst, ...ownKeys()]);
  // Only a log that is sound in itself can be compared with a head.
  const log = logId ? { logId, replaces: walk.recovery?.replaces ?? [], size, root: walk.tree.root() } : undefined;
  for (const known of verification.ok && (log || size === 0) ? marked : []) {
    const cause = await shortfall(store, log, known);
    if (cause) verification.problems.push(problemOf({ code: "log.rolled_back", params: { cause } }));
    verification.ok &&= !cause;
  }
  const isHeldToPast = options.checkpoint !== undefined || verdicts.some(({ anchoredSize }) => anchoredSize > 0);
  if (verification.ok && size > 0 && !isHeldToPast) {
    caveats.push({ code: "log.unwitnessed" });
  }
  return { ...verification, anchors: verdicts, warnings: caveats.map(sentenceOf) };
}
