import { readdirSync, type Stats } from "node:fs";
import { dirname, join, parse, sep } from "node:path";
import { SECOND } from "../../model/duration.js";
import { entryOf, foldName, type Location, partBelow, realPathOf, statsOf } from "./locate.js";
import { remembered } from "./remembered.js";

/** The gateway's own files, as they lie on disk. Paths are real, and names are folded. */
interface Survey {
  at: number;
  names: Set<string>;
  /** The folders that hold them directly. */
  parents: Set<string>;
  /** The names of every folder above them. */
  ancestors: Set<string>;
}

// A policy may have thousands of contract files, too many to follow on every call.
const surveys = new WeakMap<readonly string[], Survey>();

function survey(ownFiles: readonly string[]): Survey {
  const known = surveys.get(ownFiles);
  if (known && performance.now() - known.at < SECOND) return known;
  // An own file may itself be a link, and then both ends count.
  const paths = ownFiles.flatMap((file) => [realPathOf(file), entryOf(file)]);
  const parents = new Set(paths.map((path) => dirname(path)));
  const ancestors = new Set<string>();
  for (const parent of parents) {
    for (let folder = parent; folder !== dirname(folder); folder = dirname(folder)) ancestors.add(foldName(folder));
  }
  const fresh = { at: performance.now(), names: new Set(paths.map(foldName)), parents, ancestors };
  surveys.set(ownFiles, fresh);
  return fresh;
}

/** Whether a real path inside `root` is an own file, a companion such as `store.db-wal`, or a hard link to either. */
export function isOwnFile(path: string, root: string, ownFiles: readonly string[]): boolean {
  const own = survey(ownFiles);
  if (hasOwnName(path, path === root ? dirname(root) : root, own)) return true;
  const stats = statsOf(path);
  return (
    stats?.isFile() === true && stats.nlink > 1 && remembered("own inodes", () => inodesOf(own)).has(inodeOf(stats))
  );
}

/** The same for a path or its link, wherever they lie: inside one of `roots`, or outside them all. */
export function leadsToOwnFile(
  { path, link = path }: Location,
  roots: readonly string[],
  ownFiles: readonly string[],
): boolean {
  const rootOf = (one: string): string => roots.find((root) => partBelow(root, one) !== undefined) ?? parse(one).root;
  return [path, link].some((one) => isOwnFile(one, rootOf(one), ownFiles));
}

export function holdsOwnFile(folder: string, ownFiles: readonly string[]): boolean {
  return survey(ownFiles).ancestors.has(foldName(folder));
}

/** Only names below `folder` count, so a store called `data` does not close a root called `data-files`. */
function hasOwnName(path: string, folder: string, { names }: Survey): boolean {
  const folded = foldName(path);
  for (let end = foldName(folder).length + 1; end < folded.length; end++) {
    const next = folded[end];
    if ((next === "-" || next === "." || next === sep) && names.has(folded.slice(0, end))) return true;
  }
  return names.has(folded);
}

function inodeOf({ dev, ino }: Stats): string {
  return `${dev}:${ino}`;
}

function inodesOf(own: Survey): Set<string> {
  const inodes = new Set<string>();
  for (const parent of own.parents) {
    for (const name of statsOf(parent)?.isDirectory() ? readdirSync(parent) : []) {
      const path = join(parent, name);
      const stats = hasOwnName(path, parent, own) ? statsOf(path) : undefined;
      if (stats) inodes.add(inodeOf(stats));
    }
  }
  return inodes;
}
