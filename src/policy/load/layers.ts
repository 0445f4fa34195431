import { isDeepStrictEqual } from "node:util";
import { isJsonObject, type Json, type JsonObject, scalarText, setOwn } from "../../model/json.js";
import { oncePer } from "../../model/once.js";
import type { Path } from "../problems.js";
import { keepLimits } from "./schema-limits.js";
import type { Source } from "./source.js";

/** A policy is made of layers: tools defined in code, contract files, the policy itself, and an environment. */

/** Part of a source, laid over the policy at `at`. */
export interface Layer {
  value: JsonObject;
  at: Path;
  source: Source;
  /** Where `value` is in its source. */
  from: Path;
}

/** Where an item of a merged list was written: in which layer, and at which index, unless it had no brackets. */
export interface ItemOrigin {
  layer: number;
  index?: number;
}

export interface Merged {
  value: JsonObject;
  /** For each list that several layers may add to, where each item came from. */
  origins: WeakMap<object, ItemOrigin[]>;
}

const PROTECTIONS: ReadonlySet<unknown> = new Set(["guards", "labels", "sensitive", "result.hide", "result.max_size"]);

/** What protects is added to, so that a later layer cannot drop it by silence. */
function addsUp([section, name, ...rest]: Path): boolean {
  if (section === "tools") return PROTECTIONS.has(rest.join("."));
  if (section === "upstreams" || section === "apis")
    return rest[0] === "defaults" && PROTECTIONS.has(rest.slice(1).join("."));
  return section === "privacy" && name === "mask" && rest.length === 0;
}

/** Maps merge key by key, protections add up, rules merge by id, and anything else replaces. Later layers win. */
export function mergeLayers(layers: readonly Layer[]): Merged {
  const origins: Merged["origins"] = new WeakMap();
  // These are changed in place. A copy of `tools` for each contract would take quadratic time.
  const made = new WeakSet<object>();

  function extend(base: Json | undefined, over: Json, layer: number, isRules: boolean): Json {
    const items = base === undefined || base === null ? [] : [base].flat();
    const places = [...(origins.get(Object(base)) ?? [])];
    for (const [index, item] of [over].flat().entries()) {
      const origin = { layer, index: Array.isArray(over) ? index : undefined };
      const isSame = (earlier: Json): boolean =>
        isRules ? hasSameId(earlier, item) : isDeepStrictEqual(earlier, item);
      const found = base ? items.findIndex((earlier, at) => places[at]?.layer !== layer && isSame(earlier)) : -1;
      if (found < 0) {
        items.push(item);
        places.push(origin);
      } else if (isRules) {
        const rule = item as JsonObject;
        // With an `effect` it is a whole rule. Without one, it changes only the keys that it gives.
        items[found] = rule.effect === undefined ? merge(items[found], rule, ["rules", found], layer) : rule;
        places[found] = origin;
      }
    }
    origins.set(items, places);
    return items;
  }

  function merge(base: Json | undefined, over: Json, path: Path, layer: number): Json {
    if (over === null) return base ?? null;
    const isRules = path.length === 1 && path[0] === "rules" && Array.isArray(over);
    // Text with a comma was meant as a list, and is left as it is, to be reported.
    if (isRules || (addsUp(path) && ![base, over].some(hasComma))) return extend(base, over, layer, isRules);
    if (addsUp(path) && hasComma(base)) return base as Json;
    if (!isJsonObject(over)) return over;
    if (path[0] === "tools" && path[2] === "parameters")
      return isJsonObject(base) ? keepLimits(base, over, takesUnlisted(layers, String(path[1]))) : over;
    const merged = !isJsonObject(base) ? {} : made.has(base) ? base : { ...base };
    made.add(merged);
    for (const [name, value] of Object.entries(over)) {
      if (value === undefined) continue;
      setOwn(
        merged,
        name,
        merge(Object.hasOwn(merged, name) ? merged[name] : undefined, value, [...path, name], layer),
      );
    }
    return merged;
  }

  const nested = ({ at, value }: Layer): Json => at.reduceRight<Json>((inner, step) => ({ [step]: inner }), value);
  const value = layers.reduce<Json>((merged, layer, index) => merge(merged, nested(layer), [], index), {});
  return { value: value as JsonObject, origins };
}

const toolsIn = oncePer((layers: readonly Layer[]) => {
  const byName = new Map<string, JsonObject[]>();
  for (const { at, value } of layers) {
    const tools = at.length === 0 ? Object.entries(Object(value.tools)) : [[String(at[1]), value] as const];
    for (const [name, tool] of tools) if (isJsonObject(tool)) byName.set(name, [...(byName.get(name) ?? []), tool]);
  }
  return byName;
});

/** What each layer says of one tool, the earliest first. */
export function toolInEach(layers: readonly Layer[], name: string): JsonObject[] {
  return toolsIn(layers).get(name) ?? [];
}

/** An upstream's or an API's tool also takes what its own schema lists. */
function takesUnlisted(layers: readonly Layer[], name: string): boolean {
  const tool = Object.assign({}, ...toolInEach(layers, name));
  return tool.upstream !== undefined || tool.api !== undefined || /allow/i.test(scalarText(tool.unknown_arguments));
}

function hasSameId(one: Json, other: Json): boolean {
  return isJsonObject(one) && isJsonObject(other) && one.id !== undefined && one.id === other.id;
}

function hasComma(value: Json | undefined): boolean {
  return typeof value === "string" && /[,，、]/.test(value);
}
