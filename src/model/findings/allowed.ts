import { listOf, quote } from "../text.js";
import type { FindingIn, Sentences } from "./finding.js";
import type { GuardFinding, OwnerKind } from "./guards.js";

/** A refusal names the pattern that matched, so a long list need not fill every brief and instruction. */
export const MOST_PATTERNS_SHOWN = 10;

export const DIALECT_TITLES = { postgres: "PostgreSQL", mysql: "MySQL", sqlite: "SQLite" };
const FORBIDDEN = {
  words: "forbidden words",
  patterns: "forbidden patterns",
  secrets: "secrets",
  control_characters: "control characters",
  shell_syntax: "shell syntax",
};

/** A number, or the expression that gives one for each call, with the facts that it reads. */
export type Bound = number | { expression: string; factNames: string[] };

/** `letIn` holds the `!` patterns, without the `!`. */
export type AllowedPaths = { within: string[]; except: string[]; letIn: string[] };

function someOf(patterns: string[]): string[] {
  const hidden = patterns.length - MOST_PATTERNS_SHOWN;
  return hidden > 1 ? [...patterns.slice(0, MOST_PATTERNS_SHOWN), `${hidden} more patterns`] : patterns;
}

export function isAnywhere({ within }: AllowedPaths): boolean {
  return within.includes("/");
}

function inside(paths: AllowedPaths): string {
  const { within, except, letIn } = paths;
  const roots = isAnywhere(paths) ? "anywhere" : `inside ${listOf(within, "or")}`;
  if (except.length === 0) return roots;
  return `${roots}, except ${listOf(someOf(except))}${letIn.length > 0 ? ` (but allowing ${listOf(letIn)})` : ""}`;
}

/** What a guard allows, as a noun phrase: `a path inside /srv/files`. */
export const ALLOWED_SENTENCES = {
  "allowed.custom": ({ type }: { type: string }) => `a value that passes the ${type} check`,
  "allowed.own_id": ({ kind }: { kind: OwnerKind }) => `this ${kind}'s own id`,
  "allowed.owned": ({ kind }: { kind: OwnerKind }) => `something that belongs to this ${kind}`,
  "allowed.path": (paths: AllowedPaths) => `a path ${inside(paths)}`,
  "allowed.range": ({ min, max }: { min?: Bound; max?: Bound }) => {
    const side = (words: string, bound?: Bound): string[] =>
      bound === undefined ? [] : [`${words} ${typeof bound === "object" ? bound.expression : bound}`];
    return `a number that is ${listOf([...side("at least", min), ...side("at most", max)])}`;
  },
  "allowed.shell": ({ readOnly, allow, paths }: { readOnly: boolean; allow: string[]; paths?: AllowedPaths }) => {
    const patterns = listOf(someOf(allow.map((pattern) => quote(pattern))), "or");
    const kinds = [...(readOnly ? ["only read"] : []), ...(allow.length > 0 ? [`match ${patterns}`] : [])];
    const commands = kinds.length > 0 ? `commands that ${kinds.join(" or ")}` : "commands that a person approves";
    return `a Bash line of ${commands}${paths ? `, with paths ${inside(paths)}` : ""}`;
  },
  "allowed.source": ({ user, tools }: { user: boolean; tools: { tool: string; fields?: string[] }[] }) => {
    const results = tools.map(
      ({ tool, fields }) => `${fields ? `the field ${listOf(fields, "or")} in ` : ""}a result of ${tool}`,
    );
    return `a value exactly as it appeared in ${listOf(user ? ["the user's words", ...results] : results, "or")}`;
  },
  "allowed.sql": (params: { dialect: keyof typeof DIALECT_TITLES; tables?: string[]; functions: string[] }) => {
    const { dialect, tables, functions } = params;
    const reading = tables ? ` on ${tables.length > 0 ? `only the tables ${listOf(tables)}` : "no table"}` : "";
    const calling = listOf(["harmless built-in functions", ...functions]);
    return `one read-only ${DIALECT_TITLES[dialect]} statement${reading}, with ${calling}`;
  },
  "allowed.text": ({ maxLength, without }: { maxLength?: number; without: (keyof typeof FORBIDDEN)[] }) => {
    const ofLength = maxLength === undefined ? "" : ` of at most ${maxLength} characters`;
    const forbidden = without.map((kind) => FORBIDDEN[kind]);
    return `text${ofLength}${forbidden.length > 0 ? ` without ${listOf(forbidden, "or")}` : ""}`;
  },
  "allowed.url": ({ schemes, hosts }: { schemes: string[]; hosts: string[] }) => {
    const starts = schemes.map((scheme) => `${scheme}://`);
    const names = hosts.map((host) => (host === "*" ? "any public host name" : host));
    return `a URL that starts with ${listOf(starts, "or")} on ${listOf(names, "or")}`;
  },
} satisfies Sentences;

export type AllowedFinding = FindingIn<typeof ALLOWED_SENTENCES>;

/** The faults of a path that is closed though it lies in a permitted folder. Each names its own cause. */
const CLOSED = ["excluded", "holds_excluded", "own_file", "holds_own_files", "reaches", "search_reaches"];

/**
 * The part of what a guard allows that helps to mend this fault, if any does. Its folders help only with a path that is
 * not in them, and its excluded patterns never: a fault names the one that matched.
 */
export function helpFor(
  finding: GuardFinding | undefined,
  allowed: AllowedFinding | undefined,
): AllowedFinding | undefined {
  const folders = ({ within }: AllowedPaths): AllowedPaths => ({ within, except: [], letIn: [] });
  if (finding && allowed?.code === "allowed.path") {
    const isClosed = CLOSED.some((cause) => finding.code === `path.${cause}`);
    return isClosed || isAnywhere(allowed.params) ? undefined : { ...allowed, params: folders(allowed.params) };
  }
  if (finding && allowed?.code === "allowed.shell") {
    const { paths, ...commands } = allowed.params;
    const causes = finding.code === "shell.parts" ? finding.params.parts.map(({ reason }) => reason.code) : [];
    if (causes.length > 0 && causes.every((cause) => CLOSED.includes(cause))) return undefined;
    return {
      ...allowed,
      params: paths && causes.includes("outside") ? { ...commands, paths: folders(paths) } : commands,
    };
  }
  return allowed;
}

/** A check that an argument has passed: its schema, or a guard. */
export type CheckFinding = AllowedFinding | { code: "allowed.schema"; params?: undefined };
