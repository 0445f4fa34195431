import { existsSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { realPathOf } from "../path/locate.js";
import type { Search } from "../path/reach.js";
import { type Flag, flagsNamed, notReading, parseFlags } from "./flags.js";
import type { Site } from "./line.js";
import { judgePath, judgeSearch, pathIn } from "./places.js";
import { GIT_COMMANDS, GIT_FLAGS } from "./programs/git-table.js";
import { parseProgram, type Reading } from "./reading.js";
import { type Arg, literal } from "./words/arg.js";

/** git only reads with the table's commands. What is committed counts as readable, unless an excepted file is named. */
export function readGit(outer: Site, args: readonly Arg[]): Reading {
  const global = parseFlags(GIT_FLAGS, args, true);
  if ("code" in global) return global;
  const unknown = args.find(({ text }) => text === undefined);
  if (unknown) return notReading(unknown);
  const [command, second] = global.operands;
  if (!command) return () => {};
  if (command.mayChange) return notReading(command);
  const twoWords = second?.mayChange ? undefined : GIT_COMMANDS.get(`${command.text} ${second?.text}`);
  const entry = twoWords ?? (command.text?.includes(" ") ? undefined : GIT_COMMANDS.get(command.text ?? ""));
  if (!entry) return { code: "not_listed" };
  const rest = global.operands.slice(twoWords ? 2 : 1);
  const parsed = parseProgram(entry, rest);
  if ("code" in parsed) return parsed;
  // git reads its arguments in several passes, and one may take another's value for a flag.
  const dashed = [...parsed.flags.map(({ value }) => value), ...parsed.operands].find(
    (arg) => arg?.text?.startsWith("-") && rest.includes(arg),
  );
  if (dashed) return notReading(dashed);

  return () => {
    const site = movedBy(global.flags, outer);
    judgePath(site, literal("."));
    const top = judgeRepository(site);
    if (parsed.program.operands !== "revisions") return;
    const ranges = flagsNamed(parsed.flags, "-L").flatMap(({ value }) => (value?.text?.includes(":") ? [value] : []));
    for (const arg of [...parsed.operands, ...ranges]) judgeRevision(site, top, arg);

    // Outside a repository, `git diff a b` compares two folders on disk, as with --no-index.
    const pair = parsed.operands.slice(0, 2).map(({ text = "" }) => text);
    if (command.text === "diff" && pair.length === 2 && pair.every((path) => existsSync(pathIn(site.folder, path))))
      for (const path of pair) judgeSearch(site, path, {});
  };
}

function movedBy(flags: readonly Flag[], site: Site): Site {
  const moves = flagsNamed(flags, "-C").map(({ value }) => value?.text ?? "");
  return { ...site, folder: realPathOf(moves.reduce(pathIn, site.folder)) };
}

/** What git has taken in counts as readable, so `git add` and `git stash -u` are searches of what they would take. */
export function judgeGitIntake(outer: Site, args: readonly Arg[]): void {
  const global = parseFlags(GIT_FLAGS, args, true);
  if ("code" in global) return;
  const site = movedBy(global.flags, outer);
  const [command, ...words] = global.operands.map(({ text = "" }) => text);
  const has = (form: RegExp): boolean => words.some((word) => form.test(word));
  const isAdd = command === "add" || command === "stage";
  const takesIgnored = has(isAdd ? /^-[a-z]*f|^--f/i : /^-[a-z]*a|^--a/);
  if (!isAdd && !(command === "stash" && (takesIgnored || has(/^-[a-z]*u|^--inc/)))) return;

  // With -A, a list in a file, or a pattern that git reads itself, the words do not say which folders are meant.
  const isEverywhere = !isAdd || has(/^-[a-z]*A|^--(a|no-ignore-r|pathspec)|^:|[*?[\\]/);
  const top = relative(site.folder, judgeRepository(site) ?? site.folder);
  const search: Search = {
    skips: { hidden: false, ignored: !takesIgnored },
    takes: ({ name }) => (name === ".git" ? false : undefined),
    // A policy is there to be committed, and the store's folder is ignored.
    passesOwnFiles: !takesIgnored,
  };
  for (const path of isEverywhere ? new Set([".", top || "."]) : words) judgeSearch(site, path, search);
}

/**
 * Returns the top of the work tree. git takes any folder with a HEAD and a few other plain files for a bare
 * repository, and runs what its `config` names, so whoever can write files could plant one.
 */
export function judgeRepository(site: Site): string | undefined {
  for (let folder = realPathOf(site.folder); ; folder = dirname(folder)) {
    const has = (name: string): boolean => existsSync(join(folder, name));
    if (has("HEAD") && (has("refs") || has("commondir")) && basename(folder) !== ".git")
      site.report({ code: "repository" });
    if (has(".git")) return folder;
    if (folder === dirname(folder)) return undefined;
  }
}

/** `a`, `HEAD:a`, `:2:a`, `:/a` and `:(top)a` all name `a`, from here or from the top. `:!a` only leaves it out. */
function judgeRevision(site: Site, top: string | undefined, { text = "", written }: Arg): void {
  if (/^:(?:[!^]|\((?:\w+,)*exclude[,)])/.test(text)) return;
  judgePath(site, { text, written });
  for (const { index, 0: mark } of text.matchAll(/^:\([^)]*\)|^:\/|:/g)) {
    const path = text.slice(index + mark.length);
    const isFromHere = /^\.\.?\//.test(path) || /^:\((?!.*top)/.test(mark);
    if (path !== "" && !path.startsWith("/"))
      judgePath({ ...site, folder: isFromHere ? site.folder : (top ?? site.folder) }, { text: path, written });
  }
}
