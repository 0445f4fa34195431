import { sha256Hex } from "../model/ids.js";
import type { Json } from "../model/json.js";
import { shorten } from "../model/text.js";
import { maskAll } from "../privacy/mask.js";

const LARGEST_BYTES = 64 * 1024;
const HEAD_LENGTH = 8 * 1024;

/** A result as the log keeps it: masked, and if very large, only its head and the digest of the whole. */
export function storedResult(result: Json | undefined, secrets: readonly string[]): object {
  if (result === undefined) return {};
  // Masked before it is cut, since half a secret can no longer be recognised.
  const masked = maskAll(result, secrets);
  const text = JSON.stringify(result);
  const bytes = Buffer.byteLength(text);
  if (bytes <= LARGEST_BYTES) return { result: masked };
  const head = shorten(masked === result ? text : JSON.stringify(masked), HEAD_LENGTH);
  return { largeResult: { head, bytes, sha256: sha256Hex(text) } };
}
