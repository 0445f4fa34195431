import { type Dirent, lstatSync, readdirSync } from "node:fs";
import { remembered } from "../../path/remembered.js";
import { wildcardMatcher } from "../../path/wildcard.js";
import type { Site } from "../line.js";
import { judgeListing, pathIn } from "../places.js";

const MOST_MATCHES = 10_000;

export function isGlob(word: string): boolean {
  const bare = word.replace(/\\./gs, "_");
  return /[*?]/.test(bare) || (bare.includes("[") && bare.indexOf("[") < bare.lastIndexOf("]"));
}

export function unescaped(word: string): string {
  return word.replace(/\\(.)/gs, "$1").replaceAll("\0", "");
}

/**
 * The paths that a glob matches now, or undefined if that cannot be told. Where shells differ it gives the most:
 * `.*` matches `..` as it does before Bash 5.2, and `**` goes down through folders as it does under `globstar`.
 */
export function expandGlob(site: Site, word: string, written: string): string[] | undefined {
  const segments = word
    .replaceAll("\\\0", "")
    .replace(/\\(.)/gs, (pair, one) => (one === "/" ? one : pair))
    .split("/");
  let paths = [""];
  for (const [index, segment] of segments.entries()) {
    const end = index < segments.length - 1 ? "/" : "";
    if (!isGlob(segment)) {
      paths = paths.map((path) => path + unescaped(segment) + end);
      continue;
    }
    const matches = wildcardMatcher(segment);
    // In zsh, `***` also goes through links.
    if (!matches || segment === "***") return undefined;
    const takesDots = /^\\?\./.test(segment);
    const next = segment === "**" && end ? [...paths] : [];
    for (const path of paths) {
      judgeListing(site, path, written);
      const entries = entriesIn(pathIn(site.folder, path));
      if (takesDots) next.push(...[".", ".."].filter(matches).map((name) => path + name + end));
      for (const entry of entries) {
        site.line.checkTime();
        if ((entry.name.startsWith(".") && !takesDots) || (end && entry.isFile())) continue;
        if (entry.name.includes("\uFFFD")) return undefined;
        if (matches(entry.name)) next.push(path + entry.name + end);
        if (segment === "**" && entry.isDirectory()) paths.push(`${path}${entry.name}/`);
      }
      if (next.length > MOST_MATCHES) return undefined;
    }
    paths = next;
  }
  return paths.filter((path) => exists(pathIn(site.folder, path))).sort();
}

/** As for the shell, what cannot be listed holds nothing. */
function entriesIn(folder: string): Dirent[] {
  return remembered(`entries of ${folder}`, () => {
    try {
      return readdirSync(folder, { withFileTypes: true });
    } catch {
      return [];
    }
  });
}

function exists(path: string): boolean {
  try {
    return lstatSync(path, { throwIfNoEntry: false }) !== undefined;
  } catch {
    return false;
  }
}
