import { lstatSync, readdirSync, readlinkSync, realpathSync, type Stats } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, parse, resolve, sep } from "node:path";
import { remembered } from "./remembered.js";

// The calls here are synchronous because each takes microseconds, far less than a trip through the thread pool.

const SEPARATOR = sep === "/" ? "/" : /[\\/]/;
export const LONGEST_PATH = 4096;
const MOST_LINKS = 40;
// K, ; and ` are the only ASCII characters that another character normalises to.
const HAS_OTHER_SPELLINGS = /[^ -~]|[K;`]/;

export interface Location {
  /** Absolute, with no link, `.` or `..` left in it. It need not exist. */
  path: string;
  /** Where the last name is a link: that link, in its real folder. A trailing `/` or `/.` is no name. */
  link?: string;
  /** The names that led there through links. */
  aliases: string[];
}

/** Joins without folding `..`, which after a link means the parent of the link's target. */
export function absoluteFrom(base: string, path: string): string {
  if (path === "~" || path.startsWith("~/")) return homedir() + path.slice(1);
  return isAbsolute(path) ? path : base + sep + path;
}

/** Where an absolute path leads, following links as the operating system does, dangling ones too. */
export function locate(absolute: string): Location {
  if (isOwnRealPath(absolute)) return { path: absolute, aliases: [] };
  const aliases: string[] = [];
  const missing: string[] = [];
  let link: string | undefined;
  let existing = parse(absolute).root;
  const ahead = namesIn(absolute);
  for (let name = ahead.shift(); name !== undefined; name = ahead.shift()) {
    if (name === "..") {
      if (missing.pop() === undefined) existing = dirname(existing);
      continue;
    }
    const entry = missing.length === 0 ? findEntry(existing, name) : undefined;
    if (entry === undefined) {
      missing.push(name);
    } else if (entry.stats.isSymbolicLink()) {
      if (aliases.push(resolve(entry.path, ahead.join(sep))) > MOST_LINKS) throw new Error("too many links");
      if (ahead.length === 0) link ??= join(realpathSync.native(existing), basename(entry.path));
      const target = readlinkSync(entry.path);
      if (isAbsolute(target)) existing = parse(target).root;
      ahead.unshift(...namesIn(target));
    } else {
      existing = entry.path;
    }
  }
  // Where the file system ignores case, this gives the names as they are stored.
  return { path: join(realpathSync.native(existing), missing.join(sep)), link, aliases };
}

/** Where a path from the policy leads. One that cannot be followed stands for itself. */
export function realPathOf(absolute: string): string {
  return remembered(`real path of ${absolute}`, () => {
    try {
      return locate(absolute).path;
    } catch {
      return resolve(absolute);
    }
  });
}

/** The entry that a path from the policy names: its real folder, and its last name even if that is a link. */
export function entryOf(absolute: string): string {
  return join(realPathOf(dirname(absolute)), basename(absolute));
}

/** The part of `path` below `folder`: empty for the folder itself, undefined for anything outside it. */
export function partBelow(folder: string, path: string): string | undefined {
  if (path === folder) return "";
  const prefix = folder.endsWith(sep) ? folder : folder + sep;
  return path.startsWith(prefix) ? path.slice(prefix.length) : undefined;
}

/** One spelling for all that some file system takes to be the same name. Only for deciding what to refuse. */
export function foldName(path: string): string {
  return path.normalize("NFD").toLowerCase().toUpperCase().normalize("NFC");
}

export function statsOf(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOTDIR") return undefined;
    throw error;
  }
}

function namesIn(path: string): string[] {
  const names = path.slice(parse(path).root.length).split(SEPARATOR);
  return names.filter((name) => name !== "" && name !== ".");
}

function isOwnRealPath(path: string): boolean {
  try {
    return realpathSync.native(path) === path;
  } catch {
    return false;
  }
}

/** For a missing name, the MCP filesystem server opens an entry that differs only in Unicode normalisation. */
function findEntry(folder: string, name: string): { path: string; stats: Stats } | undefined {
  const path = join(folder, name);
  const stats = statsOf(path);
  if (stats) return { path, stats };
  if (!HAS_OTHER_SPELLINGS.test(name) || !statsOf(folder)?.isDirectory()) return undefined;
  const spellings = remembered(`spellings in ${folder}`, () => spellingsIn(folder));
  const [twin, another] = spellings.get(name.normalize("NFC")) ?? [];
  if (another !== undefined) throw new Error("two entries have this name");
  return twin === undefined ? undefined : { path: join(folder, twin), stats: lstatSync(join(folder, twin)) };
}

/** The entries of a folder that can be spelt in several ways, by their normal form. */
function spellingsIn(folder: string): Map<string, string[]> {
  const spellings = new Map<string, string[]>();
  for (const entry of readdirSync(folder)) {
    if (!HAS_OTHER_SPELLINGS.test(entry)) continue;
    const normal = entry.normalize("NFC");
    spellings.set(normal, [...(spellings.get(normal) ?? []), entry]);
  }
  return spellings;
}
