import { normalize, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { z } from "zod";
import type { GuardFinding } from "../../model/findings/guards.js";
import type { Json } from "../../model/json.js";
import { oncePer } from "../../model/once.js";
import { oneOrMany } from "../../model/options.js";
import { deny, type Guard, type GuardContext, refuse, type Verdict } from "../guard.js";
import { compileBounds, faultAt, mayMove } from "./bounds.js";
import { absoluteFrom, LONGEST_PATH, locate, partBelow, realPathOf } from "./locate.js";
import { holdsOwnFile, leadsToOwnFile } from "./own-files.js";
import { type Answers, remembering } from "./remembered.js";
import { judgeSearchedFolder } from "./search.js";

const name = z.string().trim().min(1, "must not be empty");

export const pathOptions = z.strictObject({
  within: oneOrMany(name).refine((roots) => roots.length > 0, "must name at least one folder"),
  except: oneOrMany(name).optional(),
  base: name.optional(),
});

export const pathGuardOptions = pathOptions.extend({
  search: z.union([z.literal(true), z.strictObject({ only: name }), z.strictObject({ narrow: name })]).optional(),
  rewrite: z.boolean().optional(),
});

type PathOptions = z.output<typeof pathGuardOptions>;

/** Relative paths in `options` start at `baseDir`. */
export function createPathGuard(options: PathOptions, baseDir: string): Guard {
  const { within, base, shown, now } = compileBounds(options, baseDir);
  const { search, rewrite = true } = options;

  const judge = (value: Json, context: GuardContext): Verdict => {
    if (typeof value !== "string") return refuse({ code: "path.not_text" });
    const malformed = faultInText(value);
    // Nobody can tell whether such a path leads to the gateway's own files, so nobody is asked.
    if (malformed) return deny(malformed);
    const bounds = now();
    // So that "." is the folder, even where the base is a link to it.
    const start = bounds.roots[within.indexOf(base)] ?? realPathOf(base);
    try {
      const location = locate(absoluteFrom(start, value));
      // A tool that deletes or moves a link must get the link, and not what it leads to.
      const passed = location.link ?? location.path;
      let fault = faultAt(location, bounds, context);
      for (const reading of looseReadings(value, passed)) {
        fault ??= faultAt(locate(absoluteFrom(start, reading)), bounds, context);
      }
      return fault ? { ok: false, finding: fault, value: passed } : { ok: true, value: passed };
    } catch {
      // Nothing is told about what lies outside, not even that it cannot be read.
      const named = resolve(absoluteFrom(base, value));
      const isOutside = [...within, ...bounds.roots].every((root) => partBelow(root, named) === undefined);
      return deny({ code: isOutside ? "path.outside" : "path.unresolvable" });
    }
  };

  function ownFileAt(
    given: string,
    folders: readonly string[],
    { ownFiles, tool }: GuardContext,
  ): GuardFinding | undefined {
    const roots = within.map(realPathOf);
    try {
      const text = /^file:\//i.test(given) ? fileURLToPath(given) : given;
      // Some tools drop `..` as text, before they follow links. What stays too long for any system opens nothing.
      const readings = new Set(
        [text, ...looseReadings(text, text)]
          .flatMap((one) => [one, normalize(one)])
          .filter(({ length }) => length <= LONGEST_PATH),
      );
      for (const folder of new Set([base, ...within, ...folders])) {
        for (const reading of readings) {
          const location = locate(absoluteFrom(realPathOf(folder), reading));
          const { path } = location;
          if (leadsToOwnFile(location, roots, ownFiles)) return { code: "path.own_file" };
          // From the policy's own folder, "." would hold them in every call.
          const isMoved = mayMove(tool) && !roots.includes(path) && (folder === base || path !== realPathOf(folder));
          if (isMoved && holdsOwnFile(path, ownFiles)) return { code: "path.holds_own_files" };
        }
      }
      return undefined;
    } catch {
      return { code: "path.unresolvable" };
    }
  }

  const answersFor = oncePer((): Answers => new Map());
  return {
    allowed: { code: "allowed.path", params: shown },
    mayAsk: search !== undefined,
    check(value, context) {
      const verdict = remembering(answersFor(context), () => judge(value, context));
      const searched =
        search && verdict.ok
          ? judgeSearchedFolder(verdict.value as string, now(), search === true ? {} : search, context)
          : verdict;
      return rewrite ? searched : { ...searched, value };
    },
    ownFileAt: (path, folders, context) => remembering(answersFor(context), () => ownFileAt(path, folders, context)),
  };
}

function faultInText(path: string): GuardFinding | undefined {
  if (path.trim() === "") return { code: "path.empty" };
  if (path.length > LONGEST_PATH) return { code: "path.too_long", params: { max: LONGEST_PATH } };
  if (/\p{Cc}/u.test(path)) return { code: "path.control_character" };
  if (/^(file:\/|[a-z][a-z\d+.-]+:\/\/)/i.test(path)) return { code: "path.url" };
  if (/^~[a-z_][\w-]*(\/|$)/i.test(path)) return { code: "path.other_home" };
  if (process.platform !== "win32") return /^[a-z]:([\\/]|$)/i.test(path) ? { code: "path.windows" } : undefined;
  // Windows drops a name's trailing dots and spaces, and reads "name:stream" as a part of "name".
  return /(?<!^[a-z]):|[^.\\/][. ]+([\\/]|$)/i.test(path) ? { code: "path.windows_alias" } : undefined;
}

/** Some tools strip quotes and spaces from a path, or take `\` for `/`. What they would open must pass too. */
function looseReadings(given: string, located: string): Set<string> {
  const readings = new Set<string>();
  for (const path of [given, located]) {
    const stripped = path.replace(/^[\s"']+|(?<![\s"'])[\s"']+$/g, "");
    readings.add(stripped).add(stripped.replaceAll("\\", "/"));
  }
  readings.delete(given);
  readings.delete(located);
  return readings;
}
