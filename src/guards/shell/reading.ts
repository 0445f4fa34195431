import { existsSync } from "node:fs";
import type { ShellReason } from "../../model/findings/shell.js";
import { flagsNamed, notReading, type Parsed, parseFlags } from "./flags.js";
import type { Site } from "./line.js";
import { judgeMatchedName, judgePath, judgeSearch, pathIn } from "./places.js";
import type { Program } from "./programs/program.js";
import { type Arg, literal } from "./words/arg.js";

/** A command that only reads, as the step that judges what it opens. Otherwise, why it may do more. */
export type Reading = (() => void) | ShellReason;

/** Holds arguments against an entry of the table. `operands` are those that follow a script. */
export function parseProgram(entry: Program, args: readonly Arg[]): (Parsed & { program: Program }) | ShellReason {
  const word = args[0]?.text ?? "";
  if (entry.subcommands && Object.hasOwn(entry.subcommands, word))
    return parseProgram(entry.subcommands[word] as Program, args.slice(1));
  const parsed = parseFlags(entry.flags ?? "", args);
  if ("code" in parsed) return parsed;
  const { flags, late } = parsed;
  const { script, mostOperands, operandsNeed, operandsMatch } = entry;

  const given = flagsNamed(flags, script?.flags ?? "");
  const first = script && given.length === 0 ? parsed.operands[0] : undefined;
  const operands = parsed.operands.slice(first ? 1 : 0);
  // Where flags end at the first operand, that is the script, whatever comes later.
  const isScriptLate = script?.onlyReads && late.some(({ text = "" }) => /^-(?:[^-]*e|-expression)/.test(text));
  const scripts = [first ?? (isScriptLate ? parsed.operands[0] : undefined), ...given.map(({ value }) => value)];
  const mayTake = entry.operands && (!operandsNeed || flagsNamed(flags, operandsNeed).length > 0);
  const mayDoMore = ({ text = "", mayChange }: Arg): boolean =>
    script?.onlyReads !== undefined && (mayChange || !script.onlyReads(text));
  const misfit =
    scripts.find((arg) => arg && (arg.text === undefined || arg.isOneOfMany || mayDoMore(arg))) ??
    operands.find(({ text = "" }) => !mayTake || operandsMatch?.test(text) === false) ??
    (mostOperands === undefined
      ? undefined
      : (late[mostOperands - 1] ?? operands.find((arg) => arg.found ?? arg.mayChange)));
  return misfit ? notReading(misfit) : { program: entry, flags, operands, late };
}

export function readProgram(site: Site, entry: Program, args: readonly Arg[]): Reading {
  const parsed = parseProgram(entry, args);
  if ("code" in parsed) return parsed;
  const { program, flags, operands, late } = parsed;
  const search = program.search?.(flags);
  const found = operands.find((arg) => arg.found);
  if (found && search) return notReading(found);

  return () => {
    for (const { takes, value } of flags) if (takes === "<" && value) judgePath(site, value);
    for (const { given, search } of operands.flatMap((arg) => arg.found?.roots ?? [])) judgeSearch(site, given, search);
    if (program.operands !== "paths" && program.operands !== "folders") return;
    const paths = operands.filter((arg) => !arg.found);
    if (paths.length === 0 && (search || program.operands === "folders")) paths.push(literal("."));
    // BSD's programs open a flag's value if it follows a file. Those that search take flags anywhere.
    const isThere = ({ text = "/" }: Arg): boolean => text !== "/" && existsSync(pathIn(site.folder, text));
    for (const path of new Set([...paths, ...(program.search ? [] : late.filter(isThere))]))
      (program.onlyLists && path.isOneOfMany ? judgeMatchedName : judgePath)(site, path);
    for (const { text } of paths) if (search && text !== undefined && text !== "-") judgeSearch(site, text, search);
  };
}
