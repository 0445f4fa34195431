import type { AuditRecord } from "../../model/event.js";
import type { StoreReader } from "../../store/store.js";
import { isSignedBy, signNote, splitNote } from "../tree/checkpoint.js";
import { recordOf } from "../tree/entry.js";
import { HASH_BYTES, type TreeHead } from "../tree/merkle.js";
import { decodeBase64, parseVerifierKey, type Signer, type Verifier } from "./keys.js";

/** It has spaces, which no origin has, so a handover can never pass for a checkpoint. */
const TITLE = "sallyport key rotation v1";
const MOST_ROTATIONS = 100_000;

/** One key's word that another takes over, from the tree as it then stood. */
interface Handover extends TreeHead {
  from: Verifier;
  to: Verifier;
}

export function signHandover({ size, root }: TreeHead, from: Signer, to: Signer): string {
  const lines = [TITLE, size, root.toString("base64"), from.verifier.text, to.verifier.text];
  return signNote(`${lines.join("\n")}\n`, [from, to]);
}

/** The handover, if it is well formed and both of the keys that it names have signed it. */
export function openHandover(note: unknown): Handover | undefined {
  if (typeof note !== "string") return undefined;
  const [title, size = "", encodedRoot = "", ...keys] = splitNote(note)?.text.slice(0, -1).split("\n") ?? [];
  const root = decodeBase64(encodedRoot);
  if (title !== TITLE || !/^[1-9]\d{0,14}$/.test(size) || root?.length !== HASH_BYTES || keys.length !== 2) {
    return undefined;
  }
  try {
    const [from, to] = keys.map(parseVerifierKey) as [Verifier, Verifier];
    const isSound = from.name === to.name && isSignedBy(note, from) && isSignedBy(note, to);
    return isSound ? { size: Number(size), root, from, to } : undefined;
  } catch {
    return undefined;
  }
}

/** The log's `key.rotated` entries as they stand, oldest first. */
export async function readRotations(store: StoreReader): Promise<AuditRecord[]> {
  return (await store.entries({ type: "key.rotated", limit: MOST_ROTATIONS })).map(recordOf);
}
