import { randomBytes } from "node:crypto";
import { existsSync, readFileSync, realpathSync, renameSync } from "node:fs";
import { dirname } from "node:path";
import { makePrivateFolder } from "../store/private-folder.js";
import { writeDurably } from "./durable-file.js";
import { generatePrivateKey, parsePrivateKey, type Signer } from "./keys.js";

/** Where the log's signing key is. It is never in the database. Around a rotation there are two, the newer last. */
export interface KeyLocation {
  /** The key itself, from the environment. */
  text?: string;
  /** Otherwise its file. With neither, the key lasts as long as the process. */
  file?: string;
  /** The policy names this key, so a new log uses it as it is. */
  supplied: boolean;
  /** The name for a key that has yet to be made. */
  origin?: string;
  /** It is in a variable that this process lacks, as an auditor's does. Nothing may be signed in its place. */
  isWithheld?: true;
}

export interface KeySource {
  /** Reads the keys afresh, oldest first. */
  read(): Signer[];
  /** The key for an empty log. Called with the store locked, so only one process makes it. */
  forNewLog(): Signer;
  /** Makes a key and keeps it after the others. Called with the store locked. */
  add(origin: string): Signer;
  /** Destroys the keys before this one. Called with the store locked. */
  dropBefore(signer: Signer): void;
}

export function newOrigin(base: string = "sallyport"): string {
  return `${base}/${randomBytes(8).toString("hex")}`;
}

export function keySource(location: KeyLocation): KeySource {
  const { file } = location;
  let { text } = location;

  function lines(): string[] {
    const written = text ?? (file !== undefined && existsSync(file) ? readFileSync(file, "utf8") : "");
    return written.split(/\s+/).filter(Boolean);
  }

  function keep(keys: readonly string[]): void {
    const written = `${keys.join("\n")}\n`;
    if (file === undefined) {
      text = written;
      return;
    }
    try {
      makePrivateFolder(dirname(file));
      writeDurably(existsSync(file) ? realpathSync(file) : file, written);
    } catch (cause) {
      throw new Error(`its key file ${file} cannot be written (${Object(cause).code})`, { cause });
    }
  }

  const read = (): Signer[] => lines().map(parsePrivateKey);

  function add(origin: string): Signer {
    if (location.isWithheld) throw new Error('the environment variable in "audit.key" is not set');
    const key = generatePrivateKey(origin);
    keep([...lines(), key]);
    return parsePrivateKey(key);
  }

  return {
    read,
    add,
    forNewLog() {
      const supplied = location.supplied ? read().at(-1) : undefined;
      if (supplied) return supplied;
      // A key already there is kept beside the new one: it may have signed another log.
      if (file !== undefined && existsSync(file)) renameSync(file, `${file}.${Date.now()}.old`);
      return add(location.origin ?? newOrigin());
    },
    dropBefore({ verifier }) {
      const keys = lines();
      const place = keys.findIndex((key) => parsePrivateKey(key).verifier.text === verifier.text);
      if (place > 0) keep(keys.slice(place));
    },
  };
}
