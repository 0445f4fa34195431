import { type ArgumentPath, EVERY_ITEM, findAt, formatPath, parseArgumentPath } from "../../model/argument-path.js";
import { wordWith } from "../../model/findings/finding.js";
import { GUARD_SENTENCES, type GuardFinding } from "../../model/findings/guards.js";
import type { Json, JsonObject } from "../../model/json.js";
import type { Caller } from "../../model/principal.js";
import { partsOf, type Style, styledText } from "./styles.js";

export interface UrlScope {
  args: JsonObject;
  principal: Caller;
  value?: Json | undefined;
}

export interface UrlProblem {
  /** `args.order_id`, `principal.tenant` or `value`. */
  subject: string;
  finding: GuardFinding;
  /** The finding in words, which follow the subject in a sentence. */
  reason: string;
}

export function urlProblem(subject: string, finding: GuardFinding): UrlProblem {
  return { subject, finding, reason: wordWith(GUARD_SENTENCES, finding) };
}

type PrincipalField = "agent" | "tenant" | "user";

/** What a part of a request reads of a call. */
export interface RequestReads {
  /** The arguments that it reads. */
  argumentPaths: ArgumentPath[];
  /** Whether it has `{value}`, which only a guard's lookup is given. */
  usesValue: boolean;
  /** Why it cannot be made from `scope`, if it cannot. */
  problem(scope: UrlScope): UrlProblem | undefined;
}

export interface Template<Made> extends RequestReads {
  /** Throws if there is a `problem`. */
  expand(scope: UrlScope): Made;
}

export interface UrlTemplate extends Template<URL> {
  /** The fields of the principal that stand in its path. */
  principalFields: PrincipalField[];
}

/** A parameter in an operation's path, which the template names by its place in their list, as in `{0}`. */
interface PathParameter extends Style {
  name: string;
  argument: string;
}

export interface Placeholder {
  subject: string;
  inPath: boolean;
  argumentPath?: ArgumentPath;
  principalField?: PrincipalField;
  parameter?: PathParameter;
  read(scope: UrlScope): Json | undefined;
}

export function templateOf<Made>(
  placeholders: readonly Placeholder[],
  problem: RequestReads["problem"],
  make: (scope: UrlScope) => Made,
): Template<Made> {
  return {
    argumentPaths: placeholders.flatMap(({ argumentPath }) => (argumentPath ? [argumentPath] : [])),
    usesValue: placeholders.some(({ subject }) => subject === "value"),
    problem,
    expand(scope: UrlScope): Made {
      const found = problem(scope);
      if (found) throw new Error(`${found.subject} ${found.reason}`);
      return make(scope);
    },
  };
}

export function joinReads(one: RequestReads, other: RequestReads): RequestReads {
  return {
    argumentPaths: [...one.argumentPaths, ...other.argumentPaths],
    usesValue: one.usesValue || other.usesValue,
    problem: (scope) => one.problem(scope) ?? other.problem(scope),
  };
}

const LONGEST_VALUE = 2048;
const KNOWN = "{args.name}, {principal.agent}, {principal.tenant}, {principal.user} or {value}";

/** Errors never quote the URL, which may hold a credential. */
export function parseUrlTemplate(text: string, parameters: readonly PathParameter[] = []): UrlTemplate {
  const template = text.trim();
  const origin = /^https?:\/\/[^/?#]+/i.exec(template)?.[0];
  if (origin === undefined) throw new Error("The URL must start with http:// or https:// and a host.");
  if (/[{}]/.test(origin)) throw new Error("The URL has a placeholder in its host. Only its path and query can.");
  if (!URL.canParse(origin)) throw new Error("The URL's host or port is not valid.");
  if (/[\p{Cc}\\#]/u.test(template)) throw new Error("The URL cannot contain a line break, \\ or #.");

  let inPath = true;
  const parts = template.split(/\{([^{}]*)\}/).map((piece, position) => {
    const parameter = position % 2 === 1 && /^\d+$/.test(piece) ? parameters[Number(piece)] : undefined;
    if (parameter) return { ...argumentPlaceholder([parameter.argument], inPath), parameter };
    if (position % 2 === 1) return parsePlaceholder(piece.trim(), inPath);
    if (/[{}]/.test(piece)) throw new Error(`The URL has an unmatched brace. A placeholder is ${KNOWN}.`);
    if (/%(?![\da-f]{2})/i.test(piece)) throw new Error("The URL has a % that starts no escape. Write it as %25.");
    inPath &&= !piece.includes("?");
    return piece;
  });
  const placeholders = parts.filter((part) => typeof part !== "string");

  const problem = (scope: UrlScope): UrlProblem | undefined => {
    for (const { subject, inPath, read, parameter } of placeholders) {
      const value = read(scope);
      const hasParts = parameter && typeof value === "object" && value !== null;
      const values = hasParts ? [...partsOf(value), partsOf(value).join()] : [value];
      const finding = values.map((one) => problemWith(one, inPath)).find(Boolean);
      if (finding) return urlProblem(subject, finding);
    }
    return undefined;
  };

  function filled({ read, parameter }: Placeholder, scope: UrlScope): string {
    const value = read(scope) as Json;
    return parameter
      ? styledText(parameter.name, value, parameter, encodeURIComponent)
      : encodeURIComponent(`${value}`);
  }

  const make = (scope: UrlScope): URL =>
    new URL(parts.map((part) => (typeof part === "string" ? part : filled(part, scope))).join(""));
  return {
    ...templateOf(placeholders, problem, make),
    principalFields: placeholders.flatMap(({ principalField, inPath }) => (inPath && principalField) || []),
  };
}

function argumentPlaceholder(path: ArgumentPath, inPath: boolean): Placeholder {
  const read = ({ args }: UrlScope): Json | undefined => findAt(args, path).find((found) => !found.expected)?.value;
  return { subject: formatPath(["args", ...path]), inPath, argumentPath: path, read };
}

export function parsePlaceholder(name: string, inPath: boolean, owner: string = "The URL"): Placeholder {
  if (name === "value") return { subject: name, inPath, read: ({ value }) => value };
  const [root, ...path] = parseArgumentPath(name) ?? [];
  const [field] = path;
  if (root === "principal" && path.length === 1 && (field === "agent" || field === "tenant" || field === "user")) {
    const read = ({ principal }: UrlScope): Json | undefined => principal[field] || undefined;
    return { subject: `principal.${field}`, inPath, principalField: field, read };
  }
  if (root !== "args" || typeof field !== "string" || path.includes(EVERY_ITEM)) {
    const shown = /^[\w.[\]*]{1,40}$/.test(name) ? `the unknown placeholder {${name}}` : "an unknown placeholder";
    throw new Error(`${owner} has ${shown}. Use ${KNOWN}.`);
  }
  return argumentPlaceholder(path, inPath);
}

function problemWith(value: Json | undefined, inPath: boolean): GuardFinding | undefined {
  if (value === undefined || value === null) return { code: "template.missing" };
  if (typeof value === "object") return { code: "template.not_scalar" };
  const text = String(value);
  if (text.length > LONGEST_VALUE) return { code: "template.too_long", params: { max: LONGEST_VALUE } };
  if (!text.isWellFormed()) return { code: "template.not_unicode" };
  if (!inPath) return undefined;
  if (text.trim() === "") return { code: "template.empty" };
  // Escaping is not enough: many servers and proxies decode a path, some twice, before they route it.
  const decoded = text.replace(/%(?:25)*(2e|2f|5c|3f|23|3b|00)/gi, (_, hex: string) => decodeURIComponent(`%${hex}`));
  return /[/\\?#\p{Cc}]|^\s*\.\.?\s*(;|$)/u.test(decoded) ? { code: "template.not_one_segment" } : undefined;
}
