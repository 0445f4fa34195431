import { relative } from "node:path";
import type { ShellReason } from "../../model/findings/shell.js";
import { realPathOf } from "../path/locate.js";
import { wildcardMatcher } from "../path/wildcard.js";
import { notReading } from "./flags.js";
import type { Site } from "./line.js";
import { pathIn } from "./places.js";
import { type Arg, type FoundFiles, literal } from "./words/arg.js";

/** Reads the expression of `find`, to tell that it only reads, and which files it may hand to another program. */

const words = (list: string): Set<string> => new Set(list.split(/\s+/));
const PLAIN = words("-empty -readable -writable -executable -true -false -depth -xdev -mount -prune -quit -daystart");
const WITH_VALUE = words(`-name -iname -path -ipath -wholename -regex -iregex -regextype -type -maxdepth -mindepth -size
  -mtime -mmin -atime -amin -ctime -cmin -newermt -perm -user -group -links -inum`);

interface Entry {
  name: string;
  /** As find prints it. */
  path: string;
  type: "f" | "d" | "l";
}

/** Whether an entry passes, or undefined if it may or may not. It adds the actions that it may come to to `reached`. */
type Test = (entry: Entry, reached: Set<Action>) => boolean | undefined;

interface Action {
  name: string;
  command?: Arg[];
}

export interface Find {
  /** What it looks at by name. */
  paths: Arg[];
  /** The commands of its `-exec` actions. */
  commands: Arg[][];
  /** What it prints, if that is nothing but names. */
  prints?: { found: FoundFiles; separator: "\n" | "\0" };
}

class Misfit extends Error {
  readonly arg: Arg;

  constructor(arg: Arg) {
    super();
    this.arg = arg;
  }
}

export function parseFind(site: Site, args: readonly Arg[]): Find | ShellReason {
  const unknown = args.find(({ text }) => text === undefined);
  if (unknown) return notReading(unknown);
  const count = args.findIndex(({ text = "" }) => /^-|^[(!]$/.test(text));
  const given = args.slice(0, count < 0 ? args.length : count);
  const roots = given.length > 0 ? given : [literal(".")];
  try {
    const { test, actions, paths } = parseExpression(args.slice(given.length));
    const foundBy = (action: Action | undefined, isSplit: boolean): FoundFiles => ({
      roots: roots.map(({ text: root = "" }) => {
        const start = realPathOf(pathIn(site.folder, root));
        const takes: NonNullable<FoundFiles["roots"][number]["search"]["takes"]> = ({
          name,
          path,
          isFolder,
          isLink,
        }) => {
          const printed = `${root.replace(/\/$/, "")}/${relative(start, path)}`;
          const reached = new Set<Action>();
          const passes = test({ name, path: printed, type: isLink ? "l" : isFolder ? "d" : "f" }, reached);
          const isTaken = action ? reached.has(action) : passes !== false;
          if (isTaken && isSplit && XARGS_SYNTAX.test(printed)) throw new Error("xargs would read it as other names");
          return isTaken || isFolder;
        };
        return { given: root, search: { links: "opened", takes } };
      }),
    });

    const commands = actions.flatMap((action) => {
      const withNames = (arg: Arg): Arg => {
        if (!arg.text?.includes("{}")) return arg;
        return { text: undefined, written: arg.text, found: arg.text === "{}" ? foundBy(action, false) : undefined };
      };
      return action.command ? [action.command.map(withNames)] : [];
    });
    const [only] = actions;
    const separator = only?.name === "-print0" ? "\0" : "\n";
    const printsNames =
      actions.length <= 1 &&
      /^-print0?$/.test(only?.name ?? "-print") &&
      !roots.some(({ text = "" }) => XARGS_SYNTAX.test(text));
    const prints = printsNames ? ({ found: foundBy(only, separator === "\n"), separator } as const) : undefined;
    return { paths: [...roots, ...paths], commands, prints };
  } catch (error) {
    if (error instanceof Misfit) return notReading(error.arg);
    throw error;
  }
}

const XARGS_SYNTAX = /[\s"'\\]/;

function parseExpression(args: readonly Arg[]): { test: Test; actions: Action[]; paths: Arg[] } {
  const actions: Action[] = [];
  const paths: Arg[] = [];
  let at = 0;
  const peek = (): string | undefined => args[at]?.text;
  const take = (...texts: string[]): boolean => texts.includes(peek() ?? "") && ++at > 0;
  function next(): Arg {
    const arg = args[at++];
    if (!arg || arg.isOneOfMany) throw new Misfit(arg ?? (args.at(-1) as Arg));
    return arg;
  }

  /** `decisive` is the result that ends the row early: true for `-o`, false for `-a`. */
  function row(tests: Test[], decisive: boolean): Test {
    return (entry, reached) => {
      let isSure = true;
      for (const test of tests) {
        const result = test(entry, reached);
        if (result === decisive) return decisive;
        isSure &&= result !== undefined;
      }
      return isSure ? !decisive : undefined;
    };
  }

  function anyOf(): Test {
    const tests = [allOf()];
    while (take("-o", "-or")) tests.push(allOf());
    return row(tests, true);
  }

  function allOf(): Test {
    const tests: Test[] = [];
    while (![undefined, ")", "-o", "-or"].includes(peek())) if (!take("-a", "-and")) tests.push(term());
    return row(tests, false);
  }

  function term(): Test {
    const arg = next();
    const name = arg.text ?? "";
    if (name === "!" || name === "-not") {
      const test = term();
      return (entry, reached) => {
        const result = test(entry, reached);
        return result === undefined ? undefined : !result;
      };
    }
    if (name === "(") {
      const test = anyOf();
      next();
      return test;
    }
    if (WITH_VALUE.has(name)) return testOf(name, next().text ?? "");
    if (name === "-newer") paths.push(next());
    if (name === "-newer" || PLAIN.has(name)) return () => undefined;

    const action: Action = { name, command: name === "-exec" ? [next()] : undefined };
    if (action.command) {
      while (!take(";") && !(args[at - 1]?.text === "{}" && take("+"))) {
        // Some versions end the command at any `+`.
        if (peek() === "+") throw new Misfit(next());
        action.command.push(next());
      }
    } else if (name === "-printf") next();
    else if (!["-print", "-print0", "-ls"].includes(name)) throw new Misfit(arg);
    actions.push(action);
    return (_entry, reached) => void reached.add(action);
  }

  const test = anyOf();
  if (at < args.length) throw new Misfit(next());
  return { test, actions, paths };
}

function testOf(name: string, value: string): Test {
  // Devices and pipes count as files here.
  if (name === "-type")
    return ({ type }) => (type === "f" ? (/^[dl]$/.test(value) ? false : undefined) : value.includes(type));
  const fold = (text: string): string => (name === "-iname" ? text.toLowerCase() : text);
  // What `?` and a set match depends on the locale.
  const matches =
    /^-(i?name|path)$/.test(name) && !/[?[]|[^ -~]/.test(value) ? wildcardMatcher(fold(value)) : undefined;
  return (entry) => matches?.(fold(name === "-path" ? entry.path : entry.name));
}
