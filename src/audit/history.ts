import type { AuditRecord } from "../model/event.js";
import { sha256Hex } from "../model/ids.js";
import type { StoreReader } from "../store/store.js";
import { type Entry, recordOf } from "./entry.js";
import { leafHash, type TreeHead, verifyInclusion } from "./merkle.js";
import { readInclusionProofs, tampered } from "./stored-tree.js";

const PAGE = 500;

/** A call's entries, each proved to be in the signed tree. Repeats that merely joined are left out. */
export async function provenHistory(store: StoreReader, callId: string, tree: TreeHead): Promise<AuditRecord[]> {
  const records: AuditRecord[] = [];
  for (let fromSeq = 0; ; ) {
    const page = await store.entries({ callId, fromSeq, limit: PAGE });
    // Judged by the entry itself: its index columns are not signed.
    const rows = page.filter((row) => (JSON.parse(row.entry) as Entry).type !== "call.joined");
    if (rows.some((row) => row.seq >= tree.size)) throw tampered("it has entries beyond its checkpoint");
    const seqs = rows.map((row) => row.seq);
    const proofs = await readInclusionProofs(store, seqs, tree.size);
    rows.forEach((row, index) => {
      const entry: Entry = JSON.parse(row.entry);
      const isGenuine =
        verifyInclusion(leafHash(row.entry), row.seq, proofs[index] ?? [], tree) &&
        entry.callId === callId &&
        (row.payload === null || sha256Hex(row.payload) === entry.payloadDigest);
      if (!isGenuine) throw tampered(`entry ${row.seq} is not what was signed`);
      records.push(recordOf(row));
    });
    if (page.length < PAGE) return records;
    fromSeq = (page.at(-1)?.seq ?? 0) + 1;
  }
}
