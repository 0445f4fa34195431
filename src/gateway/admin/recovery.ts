import { createHash } from "node:crypto";
import { open, rm } from "node:fs/promises";
import { syncFolderOf } from "../../audit/keys/durable-file.js";
import { newOrigin } from "../../audit/keys/key-source.js";
import type { Signer } from "../../audit/keys/keys.js";
import { BUNDLE_HEADER, jsonLine } from "../../audit/read/bundle.js";
import { type AnchoredHistory, type LostCall, readAnchoredHistory } from "../../audit/read/lost-history.js";
import { type Progress, scan, sizeOf } from "../../audit/read/scan.js";
import { isSignedBy } from "../../audit/tree/checkpoint.js";
import { logIdOf } from "../../audit/verify/walk.js";
import type { KnownHead } from "../../audit/write/rollback.js";
import { withdraw } from "../../channels/outbox.js";
import { messageOf, SallyportError } from "../../model/errors.js";
import { CALLS, type Call, isOpen } from "../../state/calls/calls.js";
import { giveUpOn } from "../../state/calls/deadlines.js";
import { deleteValues } from "../../state/calls/values.js";
import { recordPolicy } from "../../state/events/policy.js";
import { SESSIONS, type Session, takeBack } from "../../state/sessions/sessions.js";
import type { Transaction } from "../../state/transaction.js";
import { keepOutOfGit } from "../../store/private-folder.js";
import type { LockedStore, LogExtent, StoreReader } from "../../store/store.js";
import type { Table } from "../../store/tables.js";
import type { OperatorGateway } from "../runtime/open.js";
import type { Actor } from "../types.js";
import { invalid, noteOf } from "./people.js";
import { dropOldKeys, keeperOf, makesItsOwnKeys } from "./rotation.js";

/** After tampering or a restored backup: the old log goes to a file, and a new one starts in the same store. */

const PAGE = 200;

interface OpenCall {
  callId: string;
  tool: string;
  was: Call["state"];
}

export interface Recovery {
  /** The SHA-256 of the file that keeps the old log. */
  evidence: string;
  entries: number;
  /** Calls that were open, and now await review. */
  closed: number;
  /** Those calls. Each may have run in the part of the history that is lost. */
  open: OpenCall[];
  /** Where the mark or an anchor had seen more of the log than the store has, and how many entries. */
  ahead: { source: string; entries: number }[];
  /** The latest calls that an anchor saw start, and the store has no record of. */
  lost: LostCall[];
  key: string;
}

/** Every row as it stands, with its index columns and hashes: what was tampered with is itself evidence. */
async function keepEvidence(
  store: StoreReader,
  checkpoint: string | null,
  file: string,
  onProgress: Progress | undefined,
): Promise<Pick<Recovery, "evidence" | "entries">> {
  const handle = await open(file, "wx", 0o600).catch((error) => {
    throw invalid(error.code === "EEXIST" ? `${file} exists already.` : `Cannot write ${file}: ${messageOf(error)}.`);
  });
  keepOutOfGit(file);
  const digest = createHash("sha256");
  const write = (text: string): Promise<void> => {
    digest.update(text);
    return handle.appendFile(text);
  };
  let entries = 0;
  try {
    await write(BUNDLE_HEADER);
    for await (const rows of scan(store, { onProgress })) {
      const lines = rows.map(({ entry, payload, hashes, ...columns }) => {
        const row = {
          ...columns,
          hashes: Buffer.from(hashes instanceof Uint8Array ? hashes : String(hashes)).toString("base64"),
        };
        return jsonLine({ entry, payload, row });
      });
      await write(lines.join(""));
      entries += rows.length;
    }
    await write(jsonLine({ checkpoint }));
    await handle.sync();
  } finally {
    await handle.close();
  }
  syncFolderOf(file);
  return { evidence: digest.digest("hex"), entries };
}

interface Past {
  /** The ids of the old log and of all before it. */
  replaces: string[];
  /** Whether the key is known to have signed any of them. */
  hasSigned(signer: Signer): boolean;
  ahead: Recovery["ahead"];
  lost: LostCall[];
}

/** What the store, the mark and the anchors know between them, since the store may have lost any part of it. */
async function readPast({ core, anchors }: OperatorGateway, extent: LogExtent): Promise<Past> {
  const { store, heads } = core.log;
  const [first, second] = await store.entries({ fromSeq: 0, limit: 2 });
  const logId = first && logIdOf(first.entry);
  // The entry may be damaged, so it is searched rather than parsed.
  const setAside: string[] = (second?.type === "log.recovered" && second.entry.match(/(?<=")[0-9a-f]{16}(?=")/g)) || [];
  const size = sizeOf(extent);
  const marked = heads.marked(logId);

  const histories: AnchoredHistory[] = [];
  // The store's note of what it has sent may be damaged too. The whole anchor is then read.
  const statuses = await anchors.status().catch(() => []);
  for (const [index, vault] of (await anchors.vaults()).entries()) {
    const sent = Math.min(statuses[index]?.anchoredSize || 0, size);
    const startOf = (id: string): number => (id === logId ? sent : setAside.includes(id) ? Infinity : 0);
    try {
      histories.push(await readAnchoredHistory(store, vault, startOf));
    } catch (error) {
      throw invalid(
        `The anchor ${vault.name} cannot be read: ${messageOf(error)}. Mend it, or take it out of the policy.`,
      );
    }
  }
  const anchored = histories.flatMap((history) => history.heads);
  const known: KnownHead[] = [...marked, ...anchored];
  const notes = [String(extent.checkpoint), ...anchored.map(({ note }) => note)];
  const named = [first, ...(await store.entries({ type: "key.rotated", limit: 10_000 }))];
  const lost = new Map(histories.flatMap(({ calls }) => calls).map((call) => [call.callId, call]));
  return {
    replaces: [...new Set([logId ?? "", ...setAside, ...known.map((head) => head.logId)])].filter(Boolean).sort(),
    hasSigned: ({ verifier }) =>
      notes.some((note) => isSignedBy(note, verifier)) ||
      named.some((row) => String(row?.entry).includes(verifier.text)) ||
      marked.some(({ keyId }) => keyId === verifier.id.toString("hex")),
    ahead: known
      .filter((head) => (head.logId === logId ? head.size > size : !setAside.includes(head.logId)))
      .map(({ source, size }) => ({ source, entries: size })),
    lost: [...lost.values()],
  };
}

/** A row that cannot be made sense of is dropped, rather than standing in the way of recovery. */
async function eachRow<Row>(
  old: StoreReader,
  { db }: Transaction,
  table: Table<Row>,
  visit: (row: Row, key: string) => unknown,
): Promise<void> {
  for (let after: string | undefined; ; ) {
    const rows = await old.listRows(table.name, { after, limit: PAGE });
    for (const { key, value } of rows) {
      try {
        await visit(JSON.parse(value), key);
      } catch (error) {
        if (!(error instanceof SyntaxError || error instanceof TypeError)) throw error;
        db.delete(table, key);
        if (table.name === CALLS.name) deleteValues(db, key);
      }
    }
    if (rows.length < PAGE) return;
    after = rows.at(-1)?.key;
  }
}

async function closeOpenCalls(old: StoreReader, tx: Transaction): Promise<OpenCall[]> {
  const closed: OpenCall[] = [];
  // An allowance may have been used up or revoked in the part of the history that is lost.
  await eachRow<Session>(old, tx, SESSIONS, (session, key) =>
    takeBack(tx, key, session, () => true, { reason: "revoked" }),
  );
  await eachRow<Call>(old, tx, CALLS, async (call) => {
    if (!isOpen(call)) return;
    withdraw(tx.db, [...tx.policy.channels.values()], { agent: call.principal.agent, callId: call.callId });
    // Even one that was only waiting may have been approved and run since, so it gives back nothing that it reserved.
    const run = call.run ?? { startedAt: call.requestedAt, byCaller: false, maskResult: false };
    await giveUpOn(tx, { ...call, run }, "the audit log was replaced while it was open", call.state);
    closed.push({ callId: call.callId, tool: call.tool, was: call.state });
  });
  return closed;
}

export async function recover(
  gateway: OperatorGateway,
  request: { file: string; by?: Actor; note?: string; onProgress?: Progress },
): Promise<Recovery> {
  const { core, policy } = gateway;
  const { store, keys } = core.log;
  const approver = keeperOf(policy, request.by);
  const note = noteOf(request.note);
  const extent = await store.extent();
  const { replaces, hasSigned, ahead, lost } = await readPast(gateway, extent);

  // A key that went on to sign a different history would have contradicted itself.
  const supplied = makesItsOwnKeys(policy) ? undefined : keys.read().at(-1);
  if (!makesItsOwnKeys(policy) && (!supplied || hasSigned(supplied))) {
    throw invalid(
      'A new log needs a key of its own. Make one with "sallyport audit new-key --origin NAME", and put it in ' +
        '"audit.key" in place of the old one, wherever a gateway runs.',
    );
  }
  const kept = await keepEvidence(store, extent.checkpoint, request.file, request.onProgress);

  let started: { signer: Signer; old: LockedStore } | undefined;
  let closed: OpenCall[] = [];
  await core.log.replace(
    async (old) => {
      if (JSON.stringify(await old.extent()) !== JSON.stringify(extent)) {
        await rm(request.file);
        throw new SallyportError("STALE", "The log is still being written to. Stop every gateway, and try again.");
      }
      started = { old, signer: supplied ?? keys.add(newOrigin(policy.audit.key.origin)) };
      return started.signer;
    },
    async (db) => {
      const tx: Transaction = { db, policy, logger: core.logger, wakeOutboxSender: () => {} };
      db.record({ type: "log.recovered", replaces, evidence: kept.evidence, approver, payload: { note, ahead } });
      db.delete({ name: "policy", index: () => ({}) }, "last");
      await recordPolicy(tx);
      closed = await closeOpenCalls(started?.old as LockedStore, tx);
    },
  );
  const signer = started?.signer as Signer;
  // A store that is missing may yet turn up, and its key is then what shows it to be genuine.
  if (!supplied && kept.entries > 0) await dropOldKeys(core, signer);
  return { ...kept, closed: closed.length, open: closed, ahead, lost, key: signer.verifier.text };
}
