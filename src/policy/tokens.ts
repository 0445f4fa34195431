import { sha256Hex } from "../model/ids.js";

export const TOKEN_HASH: RegExp = /^sha256:[0-9a-f]{64}$/i;

/** The SHA-256 of a policy's `token`, which is written either as itself or as that hash. */
export function hashOfToken(written: string): string {
  return TOKEN_HASH.test(written) ? written.slice("sha256:".length).toLowerCase() : sha256Hex(written);
}
