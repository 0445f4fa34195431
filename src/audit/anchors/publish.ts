import { setImmediate as nextTurn } from "node:timers/promises";
import { sha256Hex } from "../../model/ids.js";
import type { StoreReader } from "../../store/store.js";
import { type Checkpoint, parseCheckpoint } from "../tree/checkpoint.js";
import { leafHash } from "../tree/merkle.js";
import { readFrontier, tampered } from "../tree/stored-tree.js";
import { checkpointKey, entriesKey, type Vault } from "./vault.js";

const ENTRIES_AN_OBJECT = 5000;
const PAGE = 500;

interface Publication {
  logId: string;
  /** A checkpoint that the writer trusts. */
  note: string;
  /** The first entry that the anchor lacks. */
  from: number;
  /** Told how many entries the anchor has, so that a long backlog need not start again. */
  onSent(entries: number): Promise<void>;
}

/** Sends entries, and then the checkpoint that covers them. Payloads stay behind: an anchor cannot erase. */
export async function publish(store: StoreReader, vault: Vault, what: Publication, signal: AbortSignal): Promise<void> {
  const { logId, note } = what;
  const checkpoint = parseCheckpoint(note) as Checkpoint;
  const tree = await readFrontier(store, what.from);
  while (tree.size < checkpoint.size) {
    const first = tree.size;
    const end = Math.min(first + ENTRIES_AN_OBJECT, checkpoint.size);
    let text = "";
    while (tree.size < end) {
      signal.throwIfAborted();
      const rows = await store.entries({ fromSeq: tree.size, beforeSeq: end, limit: PAGE, largestPayload: 0 });
      if (rows.length === 0) throw tampered(`entry ${tree.size} is missing`);
      for (const { entry } of rows) {
        tree.append(leafHash(entry));
        text += `${entry}\n`;
      }
      await nextTurn();
    }
    const root = end === checkpoint.size ? checkpoint.root : (await readFrontier(store, end)).root();
    if (!tree.root().equals(root)) throw tampered(`one of entries ${first} to ${end - 1} is not what was signed`);
    await vault.put(entriesKey(logId, first, end - 1, sha256Hex(text)), text, signal);
    if (end < checkpoint.size) await what.onSent(end);
  }
  await vault.put(checkpointKey(logId, checkpoint), note, signal);
}
