import { mkdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";

/** Where the gateway keeps its store and key, unless the policy says otherwise. */
export const STATE_FOLDER = ".sallyport";

/** Makes `folder` for its owner alone, if it is not there yet. */
export function makePrivateFolder(folder: string): void {
  const isNew = mkdirSync(folder, { recursive: true, mode: 0o700 }) !== undefined;
  // It will hold the signing key, and it usually sits in a repository.
  if (isNew && basename(folder) === STATE_FOLDER) writeFileSync(join(folder, ".gitignore"), "*\n");
}
