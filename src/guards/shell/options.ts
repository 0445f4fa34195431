import { parse } from "node:path";
import { z } from "zod";
import { messageOf } from "../../model/errors.js";
import { oneOrMany, word } from "../../model/options.js";
import { quote } from "../../model/text.js";
import { type CompiledBounds, compileBounds } from "../path/bounds.js";
import { pathOptions } from "../path/path-guard.js";
import { compileWordPattern, programOf, type WordPattern } from "./patterns.js";
import { WRAPPERS } from "./programs/others.js";

function patterns(check: (text: string) => unknown): z.ZodOptional<z.ZodType<string[]>> {
  const pattern = z.string().trim();
  return oneOrMany(
    pattern.superRefine((text, context) => {
      try {
        check(text);
      } catch (error) {
        context.addIssue({ code: "custom", message: `is not a word pattern: ${messageOf(error)}` });
      }
    }),
  ).optional();
}

function checkAllowed(text: string): void {
  compileWordPattern(text);
  const program = programOf(text.split(/\s/)[0] ?? "");
  if (WRAPPERS.has(program) && text !== program)
    throw new Error(`${quote(text)} starts with ${program}, which is looked through. Name the command that it runs.`);
}

export const shellOptions = z.strictObject({
  read_only: z.boolean().optional(),
  allow: patterns(checkAllowed),
  ask: patterns(compileWordPattern),
  deny: patterns(compileWordPattern),
  otherwise: word(["ask", "deny"]).optional(),
  paths: pathOptions.optional(),
});

export type ShellOptions = z.output<typeof shellOptions>;

export interface ShellRules extends Record<"allow" | "ask" | "deny", WordPattern[]> {
  readOnly: boolean;
  /** Without `paths`, everywhere. */
  bounds: CompiledBounds;
  /** Where a command starts if the host does not say. */
  start: string;
}

export function compileShellRules(options: ShellOptions, baseDir: string): ShellRules {
  const { read_only: readOnly = false, allow = [], ask = [], deny = [], paths } = options;
  const bounds = compileBounds(paths ?? { within: [parse(baseDir).root] }, baseDir);
  return {
    readOnly,
    allow: allow.map(compileWordPattern),
    ask: ask.map(compileWordPattern),
    deny: deny.map(compileWordPattern),
    bounds,
    start: paths ? bounds.base : baseDir,
  };
}
