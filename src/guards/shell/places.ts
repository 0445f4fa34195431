import { existsSync } from "node:fs";
import { isAbsolute, join, parse, relative, sep } from "node:path";
import type { GuardFinding } from "../../model/findings/guards.js";
import type { ShellReason } from "../../model/findings/shell.js";
import { faultAt } from "../path/bounds.js";
import { absoluteFrom, LONGEST_PATH, type Location, locate, partBelow, realPathOf } from "../path/locate.js";
import { holdsOwnFile, leadsToOwnFile } from "../path/own-files.js";
import { reachedFrom, type Search } from "../path/reach.js";
import { remembered } from "../path/remembered.js";
import type { Line, Site } from "./line.js";
import type { Arg } from "./words/arg.js";

/** Holds the paths of a command against `paths` and the gateway's own files. */

const LONGEST_NAME = 255;
const MOST_ENTRIES = 500_000;
const MOST_GUESSES = 64;
/** These lead elsewhere for the command than for the gateway, or to a disk, a socket or a process's secrets. `/inet` is gawk's. */
const DEVICES = /^\/(dev|proc|inet[46]?)(\/|$)/;

/** The shell has dealt with `~` already, so one that is left is a name like any other. */
export function pathIn(folder: string, path: string): string {
  return isAbsolute(path) ? path : folder + sep + path;
}

/** `mayMove` is for a program that could move or delete a folder, with all that it holds. */
export function judgePath(site: Site, { text, written }: Arg, mayMove = false): void {
  if (text === undefined) site.report({ code: "unknown", params: { word: written } });
  else if (text !== "/dev/null") {
    // A glob's matches outside the permitted folders are not told.
    const reasons = reasonsAt(site.line, pathIn(site.folder, text), mayMove, text);
    const path = written === "." ? site.folder : written;
    const isOutside = reasons.some(({ code }) => code === "outside");
    for (const reason of reasons)
      if (isOutside) site.report({ ...reason, params: { ...reason.params, path } } as ShellReason, written);
      else site.report(reason);
  }
}

/** For a glob's match whose contents stay unread. `du -sh *` is not refused because the policy lies in that folder. */
export function judgeMatchedName(site: Site, arg: Arg): void {
  judgePath({ ...site, report: (reason, word) => reason.code !== "own_file" && site.report(reason, word) }, arg);
}

/** For a folder that a glob lists, whether or not anything in it matches. */
export function judgeListing(site: Site, folder: string, written: string): void {
  for (const { code } of reasonsAt(site.line, pathIn(site.folder, folder), false, written))
    if (code === "outside" || code === "device") site.report({ code, params: { path: written } });
}

function reasonsAt(line: Line, absolute: string, mayMove: boolean, path: string): ShellReason[] {
  line.checkTime();
  try {
    if (absolute.length > LONGEST_PATH) return [{ code: "unresolvable", params: { path } }];
    const location = locate(absolute);
    const isDevice = [location.path, ...location.aliases].some((name) => DEVICES.test(name));
    const fault = remembered(`fault of ${mayMove} ${absolute}`, () => faultOf(line, location, mayMove));
    return [
      ...(fault ? [reasonFor(fault, path)] : []),
      ...(isDevice ? [{ code: "device" as const, params: { path } }] : []),
    ];
  } catch {
    return [{ code: "unresolvable", params: { path } }];
  }
}

function faultOf(
  { bounds, job: { ownFiles, start } }: Line,
  location: Location,
  mayMove: boolean,
): GuardFinding | undefined {
  const { path } = location;
  // They are refused outside the permitted folders too, where anything else may only ask.
  if (leadsToOwnFile(location, bounds.roots, ownFiles)) return { code: "path.own_file" };
  // Nearly every command is given the folder that it works in, as in `git add .`.
  const isMoved = mayMove && ![realPathOf(start), ...bounds.roots].some((home) => partBelow(path, home) !== undefined);
  if (isMoved && holdsOwnFile(path, ownFiles)) return { code: "path.holds_own_files" };
  return faultAt(location, bounds, { ownFiles, tool: { name: "", riskLevel: "high", readOnly: !isMoved } });
}

function reasonFor({ code, params }: GuardFinding, path: string): ShellReason {
  if (code === "path.excluded") return { code: "excluded", params: { path, pattern: params.pattern } };
  if (code === "path.holds_excluded") return { code: "holds_excluded", params: { path, pattern: params.pattern } };
  if (code === "path.holds_own_files") return { code: "holds_own_files", params: { path } };
  return { code: code === "path.own_file" ? "own_file" : "outside", params: { path } };
}

/** For a program that reads the contents of all that lies below `given`. */
export function judgeSearch(site: Site, given: string, search: Search): void {
  const { line } = site;
  const absolute = pathIn(site.folder, given);
  // What is wrong with the folder itself is reported already, and what lies outside is not looked at.
  if (reasonsAt(line, absolute, false, given).length > 0) return;
  const start = realPathOf(absolute);
  line.searches.push(() => {
    let entries = 0;
    try {
      // From the top, a search would go through every device.
      if (start === parse(start).root) throw new Error("it starts at the top");
      for (const reached of reachedFrom(start, line.bounds, line.job.ownFiles, search)) {
        if (reached)
          return site.report({ code: "reaches", params: { path: join(given, relative(start, reached.path)) } });
        if (++entries > MOST_ENTRIES) throw new Error("it holds too much");
        line.checkTime();
      }
    } catch {
      site.report({ code: "unsearchable", params: { path: given } });
    }
  });
}

/**
 * For a program whose arguments are not understood, any word may be a path or hold one, as `--out=a`, `-oa`, `@a` and
 * `HEAD:a` do. Unless it `isAllowed`, and so would run unseen, a word such as `/api/users` is taken for what it seems.
 */
export function judgeGuessedPaths(site: Site, arg: Arg, isAllowed: boolean): void {
  const { text, written } = arg;
  if (text === undefined) return;
  const isFlag = text.startsWith("-");
  const value = /^[\w.-]+=(.+)/s.exec(text)?.[1] ?? (/^-\w./s.test(text) ? text.slice(2) : undefined);
  const likely = [...(isFlag ? [] : [text]), ...(value === undefined ? [] : [value])];
  const letters = /^-([a-z]{2,12})/i.exec(text)?.[1] ?? "";
  const pieces = /\s/.test(text)
    ? []
    : text.replace(/\b(?!file:)\w{2,12}:\/\/[^,]*/gi, "").split(/[=:,@]/, MOST_GUESSES);
  const possible = [text, ...[...letters].map((_, index) => text.slice(index + 2)), ...pieces].filter(
    (path) => /[^/]/.test(path) && path.length <= LONGEST_PATH && existsSync(absoluteFrom(site.folder, path)),
  );
  for (const path of new Set([...likely, ...possible])) {
    if (path === "" || path.split("/").some((name) => name.length > LONGEST_NAME)) continue;
    if (/\s/.test(path) && path.length > LONGEST_PATH) continue;
    if (!isAllowed && isAbsolute(path) && !existsSync(`/${path.split("/").find(Boolean) ?? "\0"}`)) continue;
    // Many programs expand a `~` that the shell left.
    for (const reading of new Set([path, path.startsWith("~") ? absoluteFrom(site.folder, path) : path]))
      judgePath(site, { text: reading, written }, true);
  }
}
