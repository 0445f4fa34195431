import type { LockedStore } from "../store/store.js";
import { type Checkpoint, openCheckpoint } from "./checkpoint.js";
import { readRotations } from "./handover.js";
import type { KeySource } from "./key-source.js";
import type { Signer } from "./keys.js";
import { Frontier, verifyConsistency } from "./merkle.js";
import { readConsistencyProof, readFrontier, tampered } from "./stored-tree.js";

/** A tree that this writer signed or has checked. */
export interface Head {
  checkpoint: string | null;
  tree: Frontier;
  signer: Signer;
}

/**
 * The head that a batch may extend: it matches its signed checkpoint and contains the last one that this writer saw.
 * Extending anything else would put a genuine signature on a forgery.
 */
export async function trustedHead(store: LockedStore, last: Head | undefined, keys: KeySource): Promise<Head> {
  const { checkpoint } = store;
  if (checkpoint === null) {
    if (last?.checkpoint || (await store.extent()).lastSeq !== null) throw tampered("its checkpoint is missing");
    return { checkpoint, tree: new Frontier(), signer: keys.forNewLog() };
  }
  if (checkpoint === last?.checkpoint) return last;

  let signer = last?.signer;
  let signed = signer && openCheckpoint(checkpoint, signer.verifier);
  if (!signer || !signed) {
    signer = await currentSigner(store, checkpoint, keys);
    signed = openCheckpoint(checkpoint, signer.verifier) as Checkpoint;
  }

  const tree = await readFrontier(store, signed.size);
  if (!tree.root().equals(signed.root)) throw tampered("its entries do not match its signed checkpoint");
  if (last?.checkpoint) {
    const seen = { size: last.tree.size, root: last.tree.root() };
    const extendsSeen =
      seen.size <= signed.size &&
      verifyConsistency(seen, signed, await readConsistencyProof(store, seen.size, signed.size));
    if (!extendsSeen) throw tampered(`it no longer contains the ${seen.size} entries that this gateway has seen`);
  }
  return { checkpoint, tree, signer };
}

/** Read afresh, since another process may have rotated the key. */
async function currentSigner(store: LockedStore, checkpoint: string, keys: KeySource): Promise<Signer> {
  const held = keys.read();
  if (held.length === 0)
    throw new Error('its signing key is missing. Restore the key file, or name it with "audit.key"');
  const signer = held.find(({ verifier }) => openCheckpoint(checkpoint, verifier));
  const rotatedTo = (await readRotations(store)).at(-1)?.key;
  if (rotatedTo !== undefined && !held.some(({ verifier }) => verifier.text === rotatedTo)) {
    throw new Error(`its key has been rotated to ${rotatedTo}, and "audit.key" does not hold that key`);
  }
  if (!signer) throw tampered("its checkpoint is not signed by this gateway's key");
  if ((rotatedTo ?? signer.verifier.text) !== signer.verifier.text) {
    throw tampered("its checkpoint is signed by a retired key");
  }
  return signer;
}
