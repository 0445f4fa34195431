import { sep } from "node:path";
import { expressionsOf } from "../../decision/rules.js";
import { partBelow, realPathOf, statsOf } from "../../guards/path/locate.js";
import { covers, findAt, formatPath } from "../../model/argument-path.js";
import type { JsonObject } from "../../model/json.js";
import { counted, quote } from "../../model/text.js";
import type { BoundGuard, Policy, ToolPolicy } from "../../policy/policy.js";
import type { Path } from "../../policy/problems.js";
import { type ArgumentUsage, guardsOn } from "./arguments.js";
import { type Seen, Sightings, widestFirst } from "./sightings.js";
import type { ToolUsage } from "./usage.js";
import { isPlain, withParents } from "./values.js";

/** From what one argument held to a guard for it, or to the reason why there is none. */

export const FEWEST_CALLS = 10;
export const FEWEST_SESSIONS = 5;
const MOST_LISTED = 10;
const RANGE_HEADROOM = 2;
/** A number as large as this is a time or an id, whatever its name. */
const LARGEST_AMOUNT = 1e9;

interface Choice {
  options: JsonObject;
  evidence: string[];
  rare: Seen[];
  /** A guard that the tool already has is as tight. */
  isKnown: boolean;
}

type GuardProposal = { guards?: JsonObject[]; lines: string[]; rare?: string[] };

function listed(values: readonly Seen[], label: (value: string) => string): string[] {
  const lines = values.slice(0, MOST_LISTED).map(([value, seen]) => `  ${label(value)}: ${seen}`);
  return values.length > MOST_LISTED ? [...lines, `  and ${values.length - MOST_LISTED} more`] : lines;
}

/** `key` of each guard that lists nothing but `names`. */
function isListedBy(guards: readonly BoundGuard[], key: string, names: readonly string[]): boolean {
  return guards.some(({ allowed }) => Object(allowed.params)[key]?.every((name: string) => names.includes(name)));
}

function split(values: Iterable<Seen>, all: Sightings): { common: Seen[]; names: string[]; rare: Seen[] } {
  const ranked = widestFirst(values);
  const common = ranked.filter(([value, seen]) => isPlain(value) && seen.isCommonIn(all));
  return { common, names: common.map(([value]) => value), rare: ranked.filter((one) => !common.includes(one)) };
}

function chooseHosts({ tally, given }: ArgumentUsage, guards: BoundGuard[]): Choice | undefined {
  const { common, names, rare } = split(tally.values, given);
  const [schemes = [], hosts = []] = [0, 1].map((part) => [
    ...new Set(names.map((one) => one.split("://")[part] ?? "")),
  ]);
  const isKnown = isListedBy(guards, "hosts", hosts);
  return common[0] && { options: { hosts, schemes }, evidence: listed(common, quote), rare, isKnown };
}

function chooseTables({ tally, given, dialect }: ArgumentUsage, guards: BoundGuard[]): Choice | undefined {
  const { common, names, rare } = split(tally.values, given);
  const tables = names.filter((name) => !name.endsWith("()"));
  const functions = names.filter((name) => name.endsWith("()")).map((name) => name.slice(0, -2));
  const options = { dialect: dialect ?? "postgres", tables, ...(functions.length > 0 && { functions }) };
  const evidence = [...listed(common, quote), ...(dialect ? [] : ["The dialect is a guess: check it."])];
  return tables[0] ? { options, evidence, rare, isKnown: isListedBy(guards, "tables", tables) } : undefined;
}

function chooseFolders({ tally, given }: ArgumentUsage, guards: BoundGuard[], baseDir: string): Choice | undefined {
  const folders = withParents(tally.values, (seen) => !seen.isCommonIn(given));
  const { common, names, rare } = split(folders, given);
  const isInside = (folder: string): boolean => names.some((other) => partBelow(other, folder));
  const roots = common.filter(([folder]) => !isInside(folder));
  // With no guard to say so, only a folder that exists shows that these are paths on this machine.
  if (roots.length === 0 || (guards.length === 0 && !roots.some(([folder]) => statsOf(folder)))) return undefined;
  const spell = (folder: string): string => {
    const below = partBelow(realPathOf(baseDir), folder);
    return below === undefined ? folder : `./${below.replaceAll(sep, "/")}`;
  };
  const isCovered = (root: string): boolean => names.some((one) => partBelow(one, realPathOf(root)) !== undefined);
  return {
    options: { within: roots.map(([folder]) => spell(folder)) },
    evidence: listed(roots, (folder) => quote(spell(folder))),
    rare: rare.filter(([folder]) => !isInside(folder)).map(([folder, seen]) => [spell(folder), seen]),
    isKnown: guards.some(({ allowed }) => Object(allowed.params).within.every(isCovered)),
  };
}

function chooseRange({ tally, given }: ArgumentUsage, limits: JsonObject[]): Choice | undefined {
  const sizes = [...tally.values].sort(([one], [other]) => Number(one) - Number(other));
  /** The furthest size that was commonly reached or passed. */
  function edge(outermostFirst: Seen[]): number {
    const beyond = new Sightings();
    for (const [size, seen] of outermostFirst) {
      beyond.merge(seen);
      if (beyond.isCommonIn(given)) return Number(size);
    }
    return Number.NaN;
  }
  const [low, high] = [edge(sizes), edge(sizes.toReversed())];
  if (!(Math.max(-low, high) < LARGEST_AMOUNT)) return undefined;
  const [min, max] = [Math.min(0, RANGE_HEADROOM * low), high > 0 ? RANGE_HEADROOM * high : 1];
  const has = (key: string, isTight: (bound: number) => boolean): boolean =>
    limits.some(({ [key]: bound }) => typeof bound === "number" && isTight(bound));
  return {
    options: { min, max },
    evidence: [
      `  Values commonly reached about ${low < 0 ? `${low} and ` : ""}${high}. The range leaves as much again.`,
    ],
    rare: sizes.filter(([size]) => Number(size) < min || Number(size) > max),
    // Within a factor of two, or each run would add another guard.
    isKnown: has("min", (bound) => bound >= 2 * min) && has("max", (bound) => bound <= 2 * max),
  };
}

/** Whether a rule, another guard or a lookup may judge the call by this argument. */
function isRead(tool: ToolPolicy, { path }: ArgumentUsage): boolean {
  const expressions = tool.rules.flatMap(expressionsOf);
  const own = ["args", ...path];
  return (
    tool.facts.size > 0 ||
    tool.guards.some(({ allowed, lookup }) => allowed.code === "allowed.custom" || lookup !== undefined) ||
    [...expressions, ...tool.guards].some(({ inputs }) => inputs.some((one) => covers(one, own) || covers(own, one)))
  );
}

/** `everywhere` is the tool as each environment has it. */
export function proposeGuard(
  policy: Policy,
  { tool, arguments: { root } }: ToolUsage,
  usage: ArgumentUsage,
  everywhere: readonly ToolPolicy[],
): GuardProposal | undefined {
  const { type, path, given, masked, unfit, absent, tally, mostValues } = usage;
  const arg = formatPath(path);
  const none = (why: string, rare: string[] = []): GuardProposal => ({
    lines: [`No ${type} guard for ${arg}: ${why}.`, ...rare],
  });
  if (given.calls === 0) return undefined;
  if (given.calls < FEWEST_CALLS || given.sessions < FEWEST_SESSIONS) return none(`too little to go on (${given})`);
  if (masked.calls > given.calls / 4) return none(`masking hid it in ${masked.calls} of ${given.calls} calls`);
  const unfitKind = { path: "a relative path", url: "an unusual URL", sql: "more than a read", range: "no number" }[
    type
  ];
  if (unfit.isCommonIn(given)) return none(`it would refuse what is in common use, such as ${unfitKind} (${unfit})`);

  // These guards hand on the value in its normal form, and a check of the old spelling could then miss it.
  const isRespelt = (one: ToolPolicy): boolean => {
    const others = guardsOn(one, path);
    return others.some((guard) => guard.type !== type) || (others.length === 0 && isRead(one, usage));
  };
  if ((type === "path" || type === "url") && everywhere.some(isRespelt))
    return none("it would respell a value that other checks may read, so add it by hand");

  const guards = guardsOn(tool, path).filter((guard) => guard.type === type);
  const facets = root?.at(path).facets ?? [];
  const limits = [
    ...guards.map(({ allowed }) => Object(allowed.params)),
    ...facets.map((facet) => ({ min: Object(facet).minimum, max: Object(facet).maximum })),
  ];
  const choice = {
    url: () => chooseHosts(usage, guards),
    sql: () => chooseTables(usage, guards),
    path: () => chooseFolders(usage, guards, policy.baseDir),
    range: () => chooseRange(usage, limits),
  }[type]();
  if (!choice) return none("its values have too little in common");
  if (choice.isKnown) return undefined;
  const rare = listed(choice.rare, type === "range" ? (size) => `about ${size}` : quote);
  if (tally.forgotten.calls > 0) rare.push(`  others, too many to list: ${tally.forgotten}`);
  if (unfit.calls > 0) rare.push(`  what no ${type} guard would pass: ${unfit}`);
  const { sessions } = Sightings.of([unfit, tally.forgotten, ...choice.rare.map(([, seen]) => seen)]);
  if (sessions >= FEWEST_SESSIONS && sessions > given.sessions / 4)
    return none(`its values vary so much that it would have stopped ${counted(sessions, "session")}`, rare);

  // A guard that needs its argument fills in the schema's default, which would get past a test for its absence.
  const mayBeFilled =
    !root || path.some((_step, at) => root.at(path.slice(0, at + 1)).facets.some((one) => "default" in one));
  const isOptional = absent.isCommonIn(given) || (mayBeFilled && everywhere.some((one) => isRead(one, usage)));
  if (!isOptional && absent.calls > 0 && (type === "path" || type === "range"))
    rare.push(`  leaving it out: ${absent}`);
  const shared = { ...(isOptional && { optional: true }), ...(mostValues > 500 && { max_values: 2 * mostValues }) };

  // The first path guard says where a relative path starts, and alone sees the links on its way. A tool's own come first.
  const [first] = type === "path" ? guards : [];
  const isInherited = first && (first.isDefault || first.problem("").file !== policy.problemAt([], "").file);
  const [written] = isInherited ? findAt(policy.document, Object(first).at as Path) : [];
  const { replace: _replace, ...inherited } = (written?.value ?? {}) as JsonObject;
  return {
    guards: [...(written ? [{ ...inherited, arg, optional: true }] : []), { arg, type, ...choice.options, ...shared }],
    lines: [`Suggested from ${given}:`, ...choice.evidence, ...(rare[0] ? ["Rare, and not allowed:", ...rare] : [])],
    rare,
  };
}
