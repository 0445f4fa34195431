import { randomUUID } from "node:crypto";
import canonicalize from "canonicalize";
import { isoTime } from "../model/duration.js";
import type { AuditEvent, AuditRecord, EventFields, Payload } from "../model/event.js";
import { sha256Hex } from "../model/ids.js";
import type { EntryColumns, EntryRow } from "../store/store.js";

export const FORMAT_VERSION = 1;

/** What a leaf of the tree holds, as canonical JSON. */
export interface Entry extends EventFields {
  v: number;
  seq: number;
  time: string;
  /** SHA-256 of the payload as stored. The payload carries its own salt, so erasing it leaves nothing to guess from. */
  payloadDigest: string;
}

export type UnhashedRow = Omit<EntryRow, "hashes">;

export function canonicalJson(value: unknown): string {
  return canonicalize(value) as string;
}

export function columnsOf(entry: EventFields, time: number, payload: Payload | undefined): EntryColumns {
  return {
    time,
    type: entry.type,
    traceId: entry.traceId ?? null,
    callId: entry.callId ?? null,
    agent: entry.agent ?? null,
    tenant: entry.tenant ?? null,
    tool: entry.tool ?? null,
    status: entry.status ?? null,
    code: entry.code ?? null,
    user: payload?.user ?? null,
    session: payload?.sessionId ?? null,
  };
}

export function rowFor({ payload, ...fields }: AuditEvent, seq: number, time: number): UnhashedRow {
  const payloadText = JSON.stringify({ salt: randomUUID(), ...payload });
  const entry: Entry = {
    ...fields,
    v: FORMAT_VERSION,
    seq,
    time: isoTime(time),
    payloadDigest: sha256Hex(payloadText),
  };
  return { seq, entry: canonicalJson(entry), payload: payloadText, ...columnsOf(fields, time, payload) };
}

/** Reads a row as it stands. Whether it is genuine is for verification to say. */
export function recordOf(row: Pick<EntryRow, "entry" | "payload">): AuditRecord {
  const { v: _version, payloadDigest: _digest, ...fields } = JSON.parse(row.entry) as Entry;
  if (row.payload === null) return fields;
  const { salt: _salt, ...payload } = JSON.parse(row.payload);
  return { ...fields, payload };
}
