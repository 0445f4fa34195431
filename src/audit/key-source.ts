import { randomBytes } from "node:crypto";
import { closeSync, existsSync, fsyncSync, openSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { makePrivateFolder } from "../store/private-folder.js";
import { generatePrivateKey, parsePrivateKey, type Signer } from "./keys.js";

/** Where the log's signing key is. It is never in the database. */
export interface KeyLocation {
  /** The key itself, from the environment. */
  text?: string;
  /** Otherwise its file. With neither, the key lasts as long as the process. */
  file?: string;
  /** The policy names this key, so a new log uses it as it is. */
  supplied: boolean;
  /** The name for a key that has yet to be made. */
  origin?: string;
}

export interface KeySource {
  /** Reads the key afresh; undefined when there is none. */
  read(): Signer | undefined;
  /** The key for an empty log. Called with the store locked, so only one process makes it. */
  forNewLog(): Signer;
}

export function keySource(location: KeyLocation): KeySource {
  const { file } = location;
  let { text } = location;

  function read(): Signer | undefined {
    if (text !== undefined) return parsePrivateKey(text);
    return file !== undefined && existsSync(file) ? parsePrivateKey(readFileSync(file, "utf8")) : undefined;
  }

  function forNewLog(): Signer {
    const supplied = location.supplied ? read() : undefined;
    if (supplied) return supplied;
    const key = generatePrivateKey(location.origin ?? `sallyport/${randomBytes(8).toString("hex")}`);
    if (file === undefined) text = key;
    else writeKeyFile(file, key);
    return parsePrivateKey(key);
  }

  return { read, forNewLog };
}

/** Durably, and for the owner alone. A key already there is kept beside it: it may have signed another log. */
export function writeKeyFile(file: string, key: string): void {
  makePrivateFolder(dirname(file));
  if (existsSync(file)) renameSync(file, `${file}.${Date.now()}.old`);
  writeFileSync(file, `${key}\n`, { flag: "wx", mode: 0o600, flush: true });
  if (process.platform === "win32") return;
  const folder = openSync(dirname(file), "r");
  try {
    fsyncSync(folder);
  } finally {
    closeSync(folder);
  }
}
