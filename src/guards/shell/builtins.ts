import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { realPathOf } from "../path/locate.js";
import { notReading, parseFlags } from "./flags.js";
import type { Site } from "./line.js";
import { judgePath, pathIn } from "./places.js";
import type { Reading } from "./reading.js";
import { type Ending, either, isScratchVariable, type ShellState, withVariable } from "./state.js";
import { type Arg, literal } from "./words/arg.js";

/** The shell's own commands: those that only read, and what the others do to the rest of the line. */

type Reader = (site: Site, args: readonly Arg[]) => Reading;

const opensNothing: Reader = () => () => {};
const takesNumber: Reader = (_site, args) => {
  const misfit = args.find(({ text = "" }, index) => index > 0 || !/^\d{1,3}$/.test(text));
  return misfit ? notReading(misfit) : () => {};
};

/** Where a number is wanted, zsh takes any other text for arithmetic, which can run a command. */
const isNumber = ({ text = "" }: Arg): boolean => /^-?[\d.]+$/.test(text);

export const FILE_TEST = /^-[a-hkprsuwxGLNOS]$/;
export const FILE_COMPARISON = /^-(nt|ot|ef)$/;

const test: Reader = (site, args) => {
  const wordAt = (index: number): string => args[index]?.text ?? "";
  const isBeside = (index: number, operator: RegExp): boolean =>
    [index - 1, index + 1].some((at) => operator.test(wordAt(at)));
  // `-v 'a[$(rm b)]'` runs the command in the brackets.
  const misfit = args.find(
    (arg, index) =>
      arg.text === undefined || /^-[vRt]$/.test(arg.text) || (isBeside(index, /^-(eq|ne|[lg][te])$/) && !isNumber(arg)),
  );
  if (misfit) return notReading(misfit);
  const isPath = (arg: Arg, index: number): boolean =>
    (FILE_TEST.test(wordAt(index - 1)) && !arg.text?.startsWith("-")) || isBeside(index, FILE_COMPARISON);
  return () => {
    for (const path of args.filter(isPath)) judgePath(site, path);
  };
};

const printf: Reader = (_site, [format = literal(""), ...values]) => {
  const conversions = (format.text ?? "").replaceAll("%%", "_");
  // `-v` and `%n` set a variable.
  if (format.text === undefined || format.isOneOfMany || /^--$|^-v|%[^%a-zA-Z]*[hjlLtz]*n/.test(conversions))
    return notReading(format);
  const misfit = /%(?!-?[\d.]*[sb])/.test(conversions) ? values.find((value) => !isNumber(value)) : undefined;
  return misfit ? notReading(misfit) : () => {};
};

const READERS: Record<string, Reader> = {
  ":": opensNothing,
  true: opensNothing,
  false: opensNothing,
  echo: opensNothing,
  printf,
  test,
  "[": test,
  break: takesNumber,
  continue: takesNumber,
  exit: takesNumber,
  cd(site, args) {
    const target = targetOf(args);
    if (!target) return { code: "construct" };
    return () => {
      for (const folder of foldersAfter(site, target))
        if (existsSync(folder)) judgePath(site, { text: folder, written: target.written });
    };
  },
  read(_site, args) {
    const parsed = parseFlags("-r", args, true);
    if ("code" in parsed) return parsed;
    const misfit = parsed.operands.find(({ text = "" }) => !isScratchVariable(text));
    return misfit ? { code: "variable", params: { name: misfit.written } } : () => {};
  },
};

export const BUILTINS: ReadonlyMap<string, Reader> = new Map(Object.entries(READERS));

/** Undefined for `cd -` and the like, which lead to a folder from before the line. */
function targetOf(args: readonly Arg[]): Arg | undefined {
  const [target = literal(homedir()), another] = args[0]?.text === "--" ? args.slice(1) : args;
  return another || target.text === undefined || /^[-+]/.test(target.text) ? undefined : target;
}

/** Bash drops `..` as text first, and follows links as the system does only if that fails. */
function foldersAfter({ folder }: Site, { text = "" }: Arg): string[] {
  const [logical, physical] = [resolve(folder, text), realPathOf(pathIn(folder, text))];
  return realPathOf(logical) === physical ? [logical] : [logical, physical];
}

const SETS_VARIABLES = new Set(
  ". declare eval export getopts let local mapfile printf read readarray readonly source typeset unset".split(" "),
);

/** How a command that the shell runs itself leaves it. `onlyReads` says that it passed as one of the `BUILTINS`. */
export function endingOf(site: Site, state: ShellState, [name, ...args]: readonly Arg[], onlyReads: boolean): Ending {
  const program = name?.text ?? "";
  if (program === "cd" || program === "pushd" || program === "popd") {
    const target = program === "cd" || (program === "pushd" && args.length > 0) ? targetOf(args) : undefined;
    if (target) return { ok: { ...state, folders: foldersAfter(site, target) }, failed: state };
    site.report({ code: "construct" });
  }
  if (program === "read" && onlyReads)
    return either(args.reduce((next, { text = "" }) => withVariable(next, text, undefined), state));
  return either(SETS_VARIABLES.has(program) && !onlyReads ? { ...state, variables: new Map() } : state);
}
