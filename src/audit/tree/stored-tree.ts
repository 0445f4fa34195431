import { SallyportError } from "../../model/errors.js";
import type { StoreReader } from "../../store/store.js";
import {
  consistencyPath,
  Frontier,
  foldSubtrees,
  HASH_BYTES,
  inclusionPath,
  type Span,
  type Subtree,
  subtreesOf,
} from "./merkle.js";

/** Frontiers and proofs from the hashes in the store. They prove nothing until checked against a signed root. */

export function tampered(problem: string): SallyportError {
  return new SallyportError(
    "LOG_TAMPERED",
    `The audit log cannot be trusted: ${problem}. Run "sallyport audit verify".`,
  );
}

async function readSubtrees(store: StoreReader, spans: readonly Span[]): Promise<(span: Span) => Buffer[]> {
  const stored = await store.hashes([...new Set(spans.flatMap(subtreesOf).map((subtree) => subtree.lastLeaf))]);
  const hashOf = ({ level, lastLeaf }: Subtree): Buffer => {
    const found = stored.get(lastLeaf)?.subarray?.(level * HASH_BYTES, (level + 1) * HASH_BYTES);
    if (found?.length !== HASH_BYTES) throw tampered(`entry ${lastLeaf} or its hashes are missing`);
    return Buffer.from(found);
  };
  return (span) => subtreesOf(span).map(hashOf);
}

/** The entries whose hashes hold the frontier of a tree of this size. */
export function edgeOf(size: number): number[] {
  return subtreesOf([0, size]).map(({ lastLeaf }) => lastLeaf);
}

export async function readFrontier(store: StoreReader, size: number): Promise<Frontier> {
  const whole: Span = [0, size];
  return new Frontier(size, (await readSubtrees(store, [whole]))(whole));
}

async function readProofs(store: StoreReader, paths: readonly Span[][]): Promise<Buffer[][]> {
  const subtrees = await readSubtrees(store, paths.flat());
  return paths.map((path) => path.map((span) => foldSubtrees(subtrees(span))));
}

export function readInclusionProofs(store: StoreReader, indexes: readonly number[], size: number): Promise<Buffer[][]> {
  return readProofs(
    store,
    indexes.map((index) => inclusionPath(index, size)),
  );
}

export async function readConsistencyProof(store: StoreReader, oldSize: number, size: number): Promise<Buffer[]> {
  return (await readProofs(store, [consistencyPath(oldSize, size)])).flat();
}
