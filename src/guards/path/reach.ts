import { type Dirent, readdirSync } from "node:fs";
import { join } from "node:path";
import type { GuardFinding } from "../../model/findings/guards.js";
import { type Bounds, faultAt } from "./bounds.js";
import { type Ignoring, ignoringAbove, ignoringIn, isIgnored } from "./ignore-files.js";
import { locate, partBelow, statsOf } from "./locate.js";
import { holdsOwnFile, isOwnFile } from "./own-files.js";

/** What a recursive search of a folder's contents would open that a guard keeps closed. */

/** How a program chooses what to open. With nothing set: every file, and no link. */
export interface Search {
  /** Whether it opens the links that it meets, or also goes on through those that lead to folders. */
  links?: "opened" | "followed";
  /** Whether it skips names that start with a dot, and what ignore files name, as ripgrep does. */
  skips?: { hidden: boolean; ignored: boolean };
  /** The gateway's own files do not count as closed. */
  passesOwnFiles?: boolean;
  /** True takes an entry whatever `skips` says, false leaves it out, and undefined leaves it to `skips`. */
  takes?(entry: { name: string; path: string; isFolder: boolean; isLink: boolean }): boolean | undefined;
}

interface Reached {
  path: string;
  finding: GuardFinding;
}

const READER = { name: "", riskLevel: "low", readOnly: true } as const;

/**
 * Yields each closed file below `start`, which is a real path, the nearest first. It also yields undefined for every
 * entry that it passes, so that the caller can bound the work or pause. It throws if a link cannot be followed.
 */
export function* reachedFrom(
  start: string,
  bounds: Bounds,
  ownFiles: readonly string[],
  { links, skips, passesOwnFiles, takes }: Search = {},
): Generator<Reached | undefined> {
  const onlyOwnFiles = bounds.exceptions.isEmpty && !links;
  const root = bounds.roots.find((one) => partBelow(one, start) !== undefined) ?? start;
  const seen = new Set([start]);
  const queue: [string, Ignoring | undefined][] = [[start, skips && ignoringAbove(start)]];
  for (const [folder, above] of queue) {
    const mayHoldOwn = !passesOwnFiles && (holdsOwnFile(folder, ownFiles) || isOwnFile(folder, root, ownFiles));
    if (onlyOwnFiles && !mayHoldOwn) continue;
    const entries = entriesOf(folder);
    const ignoring = above && entries.length > 0 ? ignoringIn(folder, above) : undefined;
    const isSkipped = (name: string, isFolder: boolean): boolean => {
      if (!skips || !ignoring || ignoring.shows.some((shows) => shows(name))) return false;
      return (skips.hidden && name.startsWith(".")) || (skips.ignored && isIgnored(ignoring, folder, name, isFolder));
    };
    for (const entry of entries) {
      yield undefined;
      const { name } = entry;
      const path = join(folder, name);
      if (entry.isSymbolicLink() && !links) continue;
      const target = entry.isSymbolicLink() ? locate(path) : undefined;
      const isFolder = (target && links === "followed" ? statsOf(target.path) : entry)?.isDirectory() === true;
      if (!(takes?.({ name, path, isFolder, isLink: target !== undefined }) ?? !isSkipped(name, isFolder))) continue;

      const finding = target ? faultAt(target, bounds, { ownFiles, tool: READER }) : undefined;
      if (finding) yield { path, finding };
      else if (isFolder) {
        const real = target?.path ?? path;
        if (!seen.has(real)) queue.push([real, ignoring]);
        seen.add(real);
      } else if (mayHoldOwn && isOwnFile(path, root, ownFiles)) yield { path, finding: { code: "path.own_file" } };
      else {
        const pattern = bounds.exceptions.excluding(path, bounds.roots);
        if (pattern) yield { path, finding: { code: "path.excluded", params: { pattern } } };
      }
    }
  }
}

/** What is missing, or is a file, holds nothing. A folder that only the gateway cannot read is an error. */
function entriesOf(folder: string): Dirent[] {
  const entries = statsOf(folder)?.isDirectory() ? readdirSync(folder, { withFileTypes: true }) : [];
  if (entries.some(({ name }) => name.includes("\uFFFD"))) throw new Error("a name is not UTF-8");
  return entries;
}
