import { join, sep } from "node:path";
import picomatch from "picomatch";
import { quote } from "../../model/text.js";
import { absoluteFrom, foldName, partBelow, realPathOf } from "./locate.js";

/** One `except` pattern. `roots` are real paths. */
export interface Exception {
  pattern: string;
  /** Whether the pattern names `path` or a folder above it. */
  covers(path: string, roots: readonly string[]): boolean;
  /** Whether moving `folder` would carry what the pattern names out of its reach. */
  isAnchoredIn(folder: string, roots: readonly string[]): boolean;
}

export function compileException(pattern: string, baseDir: string): Exception {
  if (pattern.startsWith("!")) {
    throw new Error(`except cannot take the negated pattern ${quote(pattern)}. List only what is refused.`);
  }
  const trimmed = pattern.replace(/(?<=.)\/+$/, "");
  // As in .gitignore, a bare name counts at any depth.
  const { base, glob } = picomatch.scan(trimmed.includes("/") ? trimmed : `**/${trimmed}`, { unescape: true });
  const matches = glob === "" ? () => true : matcherFor(glob);

  // A writer may mean the pattern to start at a root or at the policy file, so both readings are refused.
  const anchorsFor = (roots: readonly string[]): string[] => {
    if (base === "") return roots.map(foldName);
    const named = [...roots.map((root) => join(root, base)), absoluteFrom(baseDir, base)];
    return [...named, ...named.map(realPathOf)].map(foldName);
  };

  return {
    pattern,
    covers(path: string, roots: readonly string[]): boolean {
      const folded = foldName(path);
      return anchorsFor(roots).some((anchor) => {
        const rest = partBelow(anchor, folded);
        return rest !== undefined && matches(rest.replaceAll(sep, "/"));
      });
    },
    isAnchoredIn(folder: string, roots: readonly string[]): boolean {
      const folded = foldName(folder);
      return base !== "" && anchorsFor(roots).some((anchor) => partBelow(folded, anchor) !== undefined);
    },
  };
}

function matcherFor(glob: string): (relativePath: string) => boolean {
  // Parentheses in a file name such as "report (old).txt" are not a group, unless they belong to an extended glob.
  const literal = /[?*+@!]\(/.test(glob) ? glob : glob.replace(/(?<!\\)[()]/g, "\\$&");
  // Lower case keeps classes such as [[:digit:]] readable; the flag then ignores case.
  const folded = foldName(literal).toLowerCase();
  const matches = picomatch([folded, `${folded}/**`], { dot: true, flags: "is" });
  return (relativePath) => (relativePath === "" ? glob === "**" : matches(relativePath));
}
