import type { z } from "zod";
import { type Guard, PASS, refuse } from "../../guards/guard.js";
import { checkOwner } from "../../guards/owner.js";
import { createPathGuard, pathGuardOptions } from "../../guards/path/path-guard.js";
import { checkRange } from "../../guards/range.js";
import { shellOptions } from "../../guards/shell/options.js";
import { createShellGuard } from "../../guards/shell/shell-guard.js";
import { createSourceGuard, sourceOptions } from "../../guards/source/source-guard.js";
import { createSqlGuard, sqlOptions } from "../../guards/sql/sql-guard.js";
import { createTextGuard, textOptions } from "../../guards/text/text-guard.js";
import { createUrlGuard, urlOptions } from "../../guards/url.js";
import { formatPath } from "../../model/argument-path.js";
import { formatDuration } from "../../model/duration.js";
import { copyJson } from "../../model/faithful.js";
import { ALLOWED_SENTENCES, type Bound } from "../../model/findings/allowed.js";
import { wordWith } from "../../model/findings/finding.js";
import { isJsonObject, type JsonObject, objectIn } from "../../model/json.js";
import { oncePer } from "../../model/once.js";
import { LOOKUP_TIMEOUT_MS } from "../../runners/lookup.js";
import { withTimeLimit } from "../../runners/time-limit.js";
import type { CustomGuard } from "../code.js";
import { compileExpression, type Expression, type Scope } from "../expression/expression.js";
import type { BoundGuard, GuardInput, Policy } from "../policy.js";
import type { Path } from "../problems.js";
import type { Draft } from "./draft.js";
import { namesIn, noSuch, orReport, readFields } from "./fields.js";
import { guardShape, ownerOptions, rangeOptions } from "./shapes.js";

const DEFAULT_MOST_VALUES = 1000;

export interface GuardSetting {
  draft: Draft;
  baseDir: string;
  custom: ReadonlyMap<string, CustomGuard>;
}

/** A guard, with what it refers to and where, for the tool that takes it to check. */
export interface ReadGuard extends Omit<BoundGuard, "isDefault"> {
  at: Path;
  /** It takes the place of inherited guards of its type and arguments. */
  replaces: boolean;
  expressions: { expression: Expression; at: Path }[];
  /** The argument that its `search` names. */
  searchArgument?: string;
}

type Behaviour = Pick<
  ReadGuard,
  "stage" | "allowed" | "allowedIn" | "check" | "lookup" | "trustedTools" | "ownFileAt"
> &
  Partial<Pick<ReadGuard, "expressions" | "mayAsk" | "searchArgument">>;

interface GuardType {
  shape: z.ZodObject;
  create(options: never, setting: GuardSetting, at: Path): Behaviour | undefined;
}

function guardType<Options extends z.ZodObject>(
  options: Options,
  create: (options: z.output<Options>, setting: GuardSetting, at: Path) => Behaviour | undefined,
): GuardType {
  return { shape: guardShape.extend(options.shape), create };
}

function plain(guard: Guard): Behaviour {
  return {
    stage: "text",
    allowed: guard.allowed,
    ownFileAt: guard.ownFileAt,
    mayAsk: guard.mayAsk,
    check: (value, input) => guard.check(value, input),
  };
}

export const GUARD_TYPES: ReadonlyMap<string, GuardType> = new Map([
  ["path", guardType(pathGuardOptions, pathGuard)],
  ["shell", guardType(shellOptions, (options, { baseDir }) => plain(createShellGuard(options, baseDir)))],
  ["sql", guardType(sqlOptions, (options) => plain(createSqlGuard(options)))],
  ["url", guardType(urlOptions, (options) => plain(createUrlGuard(options)))],
  ["text", guardType(textOptions, (options) => plain(createTextGuard(options)))],
  ["source", guardType(sourceOptions, sourceGuard)],
  ["range", guardType(rangeOptions, rangeGuard)],
  ["owner", guardType(ownerOptions, ownerGuard)],
]);

const WHEN_ABSENT: ReadonlyMap<string, BoundGuard["whenAbsent"]> = new Map([
  // Without its argument, a tool falls back on a default of its own: every customer, any amount, some folder.
  ["owner", "refuse"],
  ["range", "refuse"],
  ["path", "refuse"],
  // Without a URL, a statement or a command, a tool mostly has none to act on.
  ["url", "default"],
  ["sql", "default"],
  ["shell", "default"],
]);

function pathGuard(options: z.output<typeof pathGuardOptions>, { baseDir }: GuardSetting): Behaviour {
  const [searchArgument] = Object.values<string>(Object(options.search));
  return { ...plain(createPathGuard(options, baseDir)), searchArgument };
}

function rangeGuard(options: z.output<typeof rangeOptions>, { draft }: GuardSetting, at: Path): Behaviour {
  const { min, max } = options;
  if (min === undefined && max === undefined) throw new Error("A range needs min, max or both.");
  if (typeof min === "number" && typeof max === "number" && min > max) throw new Error("min is above max.");
  const expressions: ReadGuard["expressions"] = [];
  const [least, most] = (["min", "max"] as const).map(
    (key): { written?: Bound; in(scope: Scope): number | undefined } => {
      const bound = options[key];
      if (typeof bound !== "string") return { written: bound, in: () => bound };
      const expression = orReport(draft, [...at, key], () => compileExpression(bound, "number"));
      if (expression) expressions.push({ expression, at: [...at, key] });
      const written = { expression: bound, factNames: expression?.factNames ?? [] };
      return { written, in: (scope) => (expression as Expression).evaluate(scope) as number };
    },
  );
  const boundsIn = oncePer((scope: Scope) => [least?.in(scope), most?.in(scope)] as const);
  return {
    stage: "facts",
    allowed: { code: "allowed.range", params: { min: least?.written, max: most?.written } },
    allowedIn: (scope) => ({ code: "allowed.range", params: { min: least?.in(scope), max: most?.in(scope) } }),
    expressions,
    check: (value, { scope }) => checkRange(value, ...boundsIn(scope)),
  };
}

function sourceGuard(options: z.output<typeof sourceOptions>, { draft }: GuardSetting, at: Path): Behaviour {
  const { allowed, tools, check } = createSourceGuard(options);
  const known = namesIn(draft, "tools");
  for (const { tool } of tools)
    if (!known.includes(tool)) draft.report([...at, "from"], noSuch("tool", tool, [...known, "user"]), "calls");
  return {
    stage: "source",
    allowed,
    trustedTools: tools,
    check: (value, { originsOf, hasSession }, place) =>
      check(value, (text) => originsOf(text, place), { hasSession, lacksUsersWords: originsOf.lacksUsersWords }),
  };
}

export function trustedToolsOf(guards: readonly BoundGuard[]): Policy["trustedTools"] {
  if (!guards.some(({ stage }) => stage === "source")) return undefined;
  const trusted = new Map<string, Map<string, string[]>>();
  for (const { tool, fields = [] } of guards.flatMap(({ trustedTools = [] }) => trustedTools))
    trusted.set(
      tool,
      new Map([...(trusted.get(tool) ?? []), ...fields.map((names) => [formatPath(names), names] as const)]),
    );
  return trusted;
}

function ownerGuard({
  is,
  lookup,
  on_violation,
}: z.output<typeof ownerOptions> & { on_violation?: string }): Behaviour {
  if (on_violation === "ask")
    throw new Error("An owner guard cannot ask: no approval opens another's things. Delete on_violation.");
  const kind = is === "principal.tenant" ? "tenant" : "user";
  return {
    stage: "owner",
    allowed: { code: lookup ? "allowed.owned" : "allowed.own_id", params: { kind } },
    lookup,
    check: (value, { principal, lookUp }) =>
      checkOwner(
        value,
        { kind, id: principal[kind] },
        lookup === undefined ? undefined : (thing) => lookUp(lookup, thing),
      ),
  };
}

function customGuard(type: string, judge: CustomGuard, options: JsonObject): Behaviour {
  // Copies, so that a guard cannot change what the others checked.
  const copiesFor = oncePer(({ args, scope }: GuardInput) => copyJson({ options, args, facts: scope.facts }));
  return {
    stage: "facts",
    allowed: { code: "allowed.custom", params: { type } },
    async check(value, call) {
      const { principal, tool } = call;
      const input = { ...copiesFor(call), value: copyJson(value) };
      const answering = judge({ ...input, principal: { ...principal, roles: [...principal.roles] }, tool: tool.name });
      const answer = await withTimeLimit(Promise.resolve(answering), LOOKUP_TIMEOUT_MS, () => {
        throw new Error(`no answer within ${formatDuration(LOOKUP_TIMEOUT_MS)}`);
      });
      if (answer === true) return PASS;
      if (answer !== false && typeof answer !== "string") throw new Error("it returned neither a boolean nor a reason");
      return refuse(
        answer ? { code: "custom.refused", params: { reason: answer } } : { code: "custom.failed", params: { type } },
      );
    },
  };
}

export function readGuard(setting: GuardSetting, value: unknown, at: Path): ReadGuard | undefined {
  const { draft, custom } = setting;
  const { type: typed, arg, ...options } = objectIn(value);
  const { optional, replace, max_values, on_violation } = options;
  const common = { arg, optional, replace, max_values, on_violation };
  const type = typeof typed === "string" && !custom.has(typed) ? typed.toLowerCase() : typed;
  const builtIn = typeof type === "string" ? GUARD_TYPES.get(type) : undefined;
  const { whole } = builtIn
    ? readFields(draft, builtIn.shape, value, at)
    : readFields(draft, guardShape, isJsonObject(value) ? { type, ...common } : value, at);
  if (!whole || typeof type !== "string") return undefined;

  const judge = custom.get(type);
  if (builtIn && judge) draft.report([...at, "type"], `A guard given in code cannot take the built-in name ${type}.`);
  if (!builtIn && !judge) {
    draft.report([...at, "type"], noSuch("guard type", type, [...GUARD_TYPES.keys(), ...custom.keys()]), "calls");
  }
  const behaviour = builtIn
    ? orReport(draft, at, () => builtIn.create(whole as never, setting, at))
    : judge && customGuard(type, judge, options);
  if (!behaviour) return undefined;
  const { allowed, expressions = [], searchArgument } = behaviour;
  const paths = whole.arg as ReadGuard["paths"];
  return {
    ...behaviour,
    type,
    paths,
    arg: paths.map(formatPath).join(", "),
    mostValues: (whole.max_values as number | undefined) ?? DEFAULT_MOST_VALUES,
    allows: wordWith(ALLOWED_SENTENCES, allowed),
    expressions,
    inputs: searchArgument ? [["args", searchArgument]] : expressions.flatMap(({ expression }) => expression.inputs),
    readsSession: expressions.some(({ expression }) => expression.readsLabels),
    whenAbsent: (whole.optional !== true && WHEN_ABSENT.get(type)) || "pass",
    onViolation: whole.on_violation === "ask" ? "ask" : "deny",
    mayAsk: whole.on_violation === "ask" || behaviour.mayAsk === true,
    replaces: whole.replace === true,
    at,
    problem: (message) => draft.problemAt(at, message),
  };
}

/** A tool's guards, from those of its last layer to its upstream's first defaults: the nearest path guard's `base` applies. */
export function combineGuards(draft: Draft, own: readonly ReadGuard[], defaults: readonly ReadGuard[]): BoundGuard[] {
  const ranked = (guards: readonly ReadGuard[], isDefault: boolean): (ReadGuard & BoundGuard & { layer: number })[] =>
    guards
      .map((guard) => ({ ...guard, isDefault, layer: draft.layerOf(guard.at) }))
      .sort((one, other) => other.layer - one.layer);
  const all = [...ranked(own, false), ...ranked(defaults, true)];
  return all.flatMap((guard, index) => {
    const replaced = all
      .slice(0, index)
      .filter(({ replaces, type }) => replaces && type === guard.type)
      .filter(({ layer, isDefault }) => layer !== guard.layer || isDefault !== guard.isDefault)
      .flatMap(({ paths }) => paths.map(formatPath));
    const paths = guard.paths.filter((path) => !replaced.includes(formatPath(path)));
    return paths.length === 0 ? [] : [{ ...guard, paths, arg: paths.map(formatPath).join(", ") }];
  });
}
