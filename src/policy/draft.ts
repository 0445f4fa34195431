import { formatPath } from "../model/argument-path.js";
import { isJsonObject, type Json, type JsonObject, setOwn } from "../model/json.js";
import type { Location, Path, PolicyProblem, Purpose } from "./problems.js";
import type { Source } from "./source.js";

/** Part of a source, laid over the policy at `at`. */
export interface Layer {
  value: JsonObject;
  at: Path;
  source: Source;
  /** Where `value` is in its source. */
  from: Path;
}

export interface Finding extends PolicyProblem {
  /** The first purpose that cannot do without this being right. */
  neededBy: Purpose;
  /** It is about the environment rather than the file. */
  isUnset?: true;
  /** The host program may put it right, by giving a function. */
  awaitsCode?: true;
}

const VARIABLE = /\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}/g;
/** Text written for models and people, where `${...}` means nothing special. */
const LITERAL_KEYS = new Set(["parameters", "description"]);

function startsWith(path: Path, prefix: Path): boolean {
  return prefix.every((step, index) => path[index] === step);
}

/** Maps merge key by key; anything else replaces. A tool's schema is one value, and is replaced whole. */
function merge(base: Json | undefined, over: Json, key?: string): Json {
  if (!isJsonObject(base) || !isJsonObject(over) || key === "parameters") return over ?? base ?? null;
  const merged = { ...base };
  for (const [name, value] of Object.entries(over)) {
    if (value !== undefined)
      setOwn(merged, name, merge(Object.hasOwn(base, name) ? base[name] : undefined, value, name));
  }
  return merged;
}

function variableNeededBy(path: Path): Purpose {
  const [section, , key] = path;
  if (section === "store" || section === "audit") return "audit";
  if (section === "service" || ((section === "agents" || section === "people") && key === "token")) return "service";
  return ["upstreams", "tools", "lookups", "channels", "module"].includes(String(section)) ? "calls" : "decisions";
}

/** A policy on its way in: its layers merged, its variables filled in, and every mistake found so far. */
export class Draft {
  readonly findings: Finding[] = [];
  readonly warnings: PolicyProblem[] = [];
  /** As written, with `${NAME}` still in place. */
  readonly written: JsonObject;
  readonly value: JsonObject;
  readonly #layers: readonly Layer[];
  readonly #unset: Path[] = [];

  /** Later layers win. */
  constructor(layers: readonly Layer[]) {
    this.#layers = layers;
    const nested = ({ at, value }: Layer): Json => at.reduceRight<Json>((inner, step) => ({ [step]: inner }), value);
    this.written = layers.reduce<Json>((merged, layer) => merge(merged, nested(layer)), {}) as JsonObject;
    this.value = this.#fill(this.written, []) as JsonObject;
  }

  problemAt(path: Path, message: string): PolicyProblem {
    const { hint = "", ...location } = this.#locate(path);
    return { ...location, path: formatPath(path), message: message + hint };
  }

  report(path: Path, message: string, neededBy?: Purpose): void {
    const [section] = path;
    const purpose = neededBy ?? (section === "store" || section === "audit" ? "audit" : "decisions");
    this.findings.push({ ...this.problemAt(path, message), neededBy: purpose });
  }

  warn(path: Path, message: string): void {
    this.warnings.push(this.problemAt(path, message));
  }

  /** Whether anything at or under `path` reads a variable that is not set. That has been reported already. */
  hasUnset(path: Path): boolean {
    return this.#unset.some((unset) => startsWith(unset, path));
  }

  #fill(value: Json, path: Path): Json {
    if (typeof value === "string") {
      return value.replace(VARIABLE, (whole, escaped: string, name: string) => {
        if (escaped) return whole.slice(1);
        // An empty token or secret is never what was meant.
        if (process.env[name]) return process.env[name];
        this.#unset.push(path);
        const problem = this.problemAt(path, `The environment variable ${name} is not set.`);
        this.findings.push({ ...problem, neededBy: variableNeededBy(path), isUnset: true });
        return whole;
      });
    }
    if (Array.isArray(value)) return value.map((item, index) => this.#fill(item, [...path, index]));
    if (!isJsonObject(value)) return value;
    const isLiteral = (key: string): boolean =>
      path.length === 0 ? key.startsWith("x-") : path[0] === "tools" && path.length === 2 && LITERAL_KEYS.has(key);
    return Object.fromEntries(
      Object.entries(value).map(([key, member]) => [key, isLiteral(key) ? member : this.#fill(member, [...path, key])]),
    );
  }

  /** The place in the layer that has most of `path`. */
  #locate(path: Path): Location & { hint?: string } {
    let best: { location: Location; depth: number } = { location: {}, depth: -1 };
    for (const { at, source, from } of this.#layers) {
      if (!startsWith(path, at)) continue;
      const { depth, ...location } = source.locate([...from, ...path.slice(at.length)]);
      const reached = depth - from.length + at.length;
      if (reached >= best.depth) best = { location, depth: reached };
    }
    return best.location;
  }
}
