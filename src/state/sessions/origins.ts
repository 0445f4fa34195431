import { createHmac } from "node:crypto";
import type { NotedIn } from "../../guards/source/find.js";
import { type Hasher, hasherFor } from "../../guards/source/hashes.js";
import { type InSession, sharedSessionOf } from "../../model/delegation.js";
import { keyOf } from "../../model/ids.js";
import type { RowId } from "../../store/store.js";
import type { TableReader } from "../../store/tables.js";
import type { Transaction } from "../transaction.js";
import { type Entry, ORIGIN_LISTS, ORIGINS, slotKey } from "./origin-rows.js";
import { applySessionDeadlines, ENDS, emptySession, saveSession, sharedSessionKey, viewSession } from "./sessions.js";

/** Where the values of a session came from, for the `source` guard. */

const MOST_ORIGINS = 400;
const MOST_BYTES = 2 * 2 ** 20;

/** Each session has its own key, so that the store does not show which sessions saw the same value. */
export function hasherOf(fingerprintKey: Uint8Array, session: string): Hasher {
  return hasherFor(createHmac("sha256", fingerprintKey).update(`origins ${session}`).digest());
}

/** Oldest first. */
export async function loadOrigins(
  tables: TableReader & { load(ids: readonly RowId[]): Promise<void> },
  session: string,
): Promise<NotedIn[]> {
  const slots = (await viewSession(tables, session))?.originSlots ?? 0;
  const keys = Array.from({ length: slots }, (_, slot) => slotKey(session, slot));
  await tables.load(keys.map((key) => ({ table: ORIGINS.name, key })));
  const rows = await Promise.all(keys.map((key) => tables.get(ORIGINS, key)));
  return rows.filter((row) => row !== undefined).sort((one, other) => one.at - other.at);
}

/** What `saveOrigin` takes. It is made before the lock is taken. */
export interface NewOrigin {
  noted: NotedIn;
  digest: string;
  bytes: number;
}

export function newOrigin(noted: NotedIn): NewOrigin {
  const hashes = [noted.all, noted.echoed, ...Object.entries(noted.fields ?? {}).flat()].join();
  return { noted, digest: keyOf(noted.call?.tool, hashes).slice(0, 12), bytes: hashes.length };
}

/** What saving an origin reads, besides its session's own row. */
export function rowsOfOrigins(session: string): RowId[] {
  return [ORIGIN_LISTS, ENDS].map(({ name }) => ({ table: name, key: session }));
}

export async function saveOrigin(
  tx: Transaction,
  call: InSession & { traceId?: string },
  { noted, digest, bytes }: NewOrigin,
): Promise<void> {
  const { db } = tx;
  const key = sharedSessionKey(call);
  const session = (await applySessionDeadlines(tx, key, true)) ?? emptySession(sharedSessionOf(call), db.now);
  const listed = session.originSlots ? ((await db.get(ORIGIN_LISTS, key)) ?? []) : [];
  // A host sends the same prompt with every call of a turn.
  if (listed.some(([, known]) => known === digest)) return;

  const canPass = !noted.call || tx.policy.trustedTools?.has(noted.call.tool) === true;
  const added: Entry = [-1, digest, bytes, canPass ? 1 : 0];
  const entries = [...listed, added];
  for (
    let total = entries.reduce((sum, [, , size]) => sum + size, 0);
    entries.length > MOST_ORIGINS || total > MOST_BYTES;
  ) {
    // Pages of untrusted text must not push out what the user said.
    const [[slot, , size]] = entries.splice(
      Math.max(
        0,
        entries.findIndex(([, , , passes]) => !passes),
      ),
      1,
    ) as [Entry];
    if (slot < 0) return void db.put(ORIGIN_LISTS, key, entries);
    db.delete(ORIGINS, slotKey(key, slot));
    total -= size;
  }
  const taken = new Set(entries.map(([slot]) => slot));
  do added[0]++;
  while (taken.has(added[0]));
  db.put(ORIGIN_LISTS, key, entries);
  db.put(ORIGINS, slotKey(key, added[0]), { ...noted, at: db.now, traceId: call.traceId });
  db.charge(bytes);
  if (added[0] >= (session.originSlots ?? 0)) saveSession(tx, key, { ...session, originSlots: added[0] + 1 });
}
