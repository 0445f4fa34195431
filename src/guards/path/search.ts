import { basename, relative } from "node:path";
import type { GuardFinding } from "../../model/findings/guards.js";
import { pause } from "../../model/slices.js";
import type { GuardContext, Verdict } from "../guard.js";
import type { Bounds } from "./bounds.js";
import { realPathOf } from "./locate.js";
import { reachedFrom, type Search } from "./reach.js";

/** A path guard's `search`, for a tool that reads all that is in the folder that it is given. */

/** Each names another argument of the tool. */
interface SearchOptions {
  /** It holds one pattern for the files to search. */
  only?: string;
  /** It holds ripgrep's globs, with spaces between, and what is closed is added to them. */
  narrow?: string;
}

const MOST_ENTRIES = 200_000;
const MOST_EXCLUSIONS = 200;
const BY_EXTENSION = /^(?!\/)[\w*/-]*\*\.(\w+|\{\w+(?:,\w+)*\})$/;

/** The endings that a name must have to match one of `globs`, where that is plain. */
function endingsIn(globs: readonly string[]): string[] | undefined {
  const lists = globs.map((glob) => BY_EXTENSION.exec(glob)?.[1]?.toLowerCase().match(/\w+/g) ?? undefined);
  return lists.length === 0 || lists.includes(undefined) ? undefined : lists.flat().map((ending) => `.${ending}`);
}

function hasEnding(name: string, endings: readonly string[] | undefined): boolean {
  return endings?.some((ending) => name.toLowerCase().endsWith(ending)) ?? true;
}

/** A bare name holds wherever ripgrep starts. What could split the list, or mean more than itself, becomes a wildcard. */
function exclusionOf(path: string): string {
  return `!${basename(path).replace(/[^\p{L}\p{N}._-]+/gu, "*")}`;
}

export async function judgeSearchedFolder(
  passed: string,
  bounds: Bounds,
  { only, narrow }: SearchOptions,
  { args, ownFiles }: GuardContext,
): Promise<Verdict> {
  const ask = (finding: GuardFinding): Verdict => ({ ok: false, finding, effect: "ask", value: passed });
  const given = args[narrow ?? only ?? ""];
  const text = typeof given === "string" ? given : "";
  const globs = narrow === undefined ? [text] : text.split(/\s+/).filter(Boolean);
  // A glob that is no exclusion also brings back what an ignore file hides.
  const wanted = globs.filter((glob) => narrow === undefined || !/^![^,]*$/.test(glob));
  const endings = endingsIn(wanted);
  const exclusions = new Set<string>();

  const takes: Search["takes"] = ({ name, path, isFolder }) => {
    if (!isFolder) return hasEnding(name, endings);
    if (narrow === undefined) return true;
    if (!bounds.exceptions.excluding(path, bounds.roots))
      return (wanted.length > 0 && hasEnding(name, endings)) || undefined;
    exclusions.add(exclusionOf(path));
    return false;
  };
  const search: Search =
    narrow === undefined ? { takes, links: "opened" } : { takes, skips: { hidden: false, ignored: true } };

  const start = realPathOf(passed);
  let entries = 0;
  try {
    for (const reached of reachedFrom(start, bounds, ownFiles, search)) {
      if (reached && narrow === undefined)
        return ask({ code: "path.search_reaches", params: { path: relative(start, reached.path) } });
      if (reached) exclusions.add(exclusionOf(reached.path));
      if (++entries > MOST_ENTRIES || exclusions.size > MOST_EXCLUSIONS) return ask({ code: "path.search_unknown" });
      if (entries % 256 === 0) await pause();
    }
  } catch {
    return ask({ code: "path.search_unknown" });
  }
  if (narrow === undefined || exclusions.size === 0) return { ok: true, value: passed };
  // The last glob that matches a name decides.
  const narrowed = [...globs.filter((glob) => !exclusions.has(glob)), ...[...exclusions].sort()];
  return { ok: true, value: passed, others: { [narrow]: narrowed.join(" ") } };
}
