import { randomBytes } from "node:crypto";
import { existsSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { keepOutOfGit, makePrivateFolder } from "../../store/private-folder.js";
import { writeDurably } from "./durable-file.js";
import { generatePrivateKey, parsePrivateKey, type Signer } from "./keys.js";

/** Where the log's signing key is. It is never in the database. Around a rotation there are two, the newer last. */
interface KeyLocation {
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
  /** The file, if it holds a key that the gateway made for a log which has since begun. */
  leftBehind(): string | undefined;
  /** The log has begun. */
  noteInUse(): void;
  /** The key for an empty log. Called with the store locked, so only one process makes it. */
  forNewLog(): Signer;
  /** Makes a key and keeps it after the others. Called with the store locked. */
  add(origin: string): Signer;
  /** Destroys the keys before this one. Called with the store locked. */
  dropBefore(signer: Signer): void;
}

/** A file with this ending lies beside a new key until its log's first commit, so a crash between them is no alarm. */
const UNUSED = ".unused";
const COMPANIONS = [UNUSED, ".*.new", ".*.old"];

export function newOrigin(base: string = "sallyport"): string {
  return `${base}/${randomBytes(8).toString("hex")}`;
}

export function keySource(location: KeyLocation): KeySource {
  const { file } = location;
  let { text } = location;
  const generatedFile = location.supplied ? undefined : file;

  function lines(): string[] {
    const written = text ?? (file !== undefined && existsSync(file) ? readFileSync(file, "utf8") : "");
    return written.split(/\s+/).filter(Boolean);
  }

  function keep(keys: readonly string[], isForNewLog: boolean = false): void {
    const written = `${keys.join("\n")}\n`;
    if (file === undefined) {
      text = written;
      return;
    }
    try {
      makePrivateFolder(dirname(file));
      const real = existsSync(file) ? realpathSync(file) : file;
      keepOutOfGit(real, COMPANIONS);
      if (isForNewLog && generatedFile) writeDurably(generatedFile + UNUSED, "");
      writeDurably(real, written);
    } catch (cause) {
      throw new Error(`its key file ${file} cannot be written (${Object(cause).code})`, { cause });
    }
  }

  const read = (): Signer[] => lines().map(parsePrivateKey);

  function add(origin: string, isForNewLog: boolean = false): Signer {
    if (location.isWithheld) throw new Error('the environment variable in "audit.key" is not set');
    const key = generatePrivateKey(origin);
    keep([...lines(), key], isForNewLog);
    return parsePrivateKey(key);
  }

  return {
    read,
    add,
    leftBehind: () =>
      generatedFile && lines().length > 0 && !existsSync(generatedFile + UNUSED) ? generatedFile : undefined,
    noteInUse() {
      if (!generatedFile) return;
      keepOutOfGit(generatedFile, COMPANIONS);
      try {
        rmSync(generatedFile + UNUSED, { force: true });
      } catch {
        // The next process that can write here removes it.
      }
    },
    forNewLog: () => read().at(-1) ?? add(location.origin ?? newOrigin(), true),
    dropBefore({ verifier }) {
      const keys = lines();
      const place = keys.findIndex((key) => parsePrivateKey(key).verifier.text === verifier.text);
      if (place > 0) keep(keys.slice(place));
    },
  };
}
