import { formatPath } from "../../model/argument-path.js";
import { isJsonObject, type Json, type JsonObject } from "../../model/json.js";
import type { Location, Path, PolicyProblem, Purpose } from "../problems.js";
import { type ItemOrigin, type Layer, type Merged, mergeLayers } from "./layers.js";

export interface Mistake extends PolicyProblem {
  /** The first purpose that cannot do without this being right. */
  neededBy: Purpose;
  /** It is about the environment rather than the file. */
  isUnset?: true;
  /** The host program may put it right, by giving a function. */
  awaitsCode?: true;
  /** Names a reference that matches nothing here. That is no mistake if it does in another environment. */
  unmatched?: string;
}

const VARIABLE = /\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}/g;
/** Text written for models and people, where `${...}` means nothing special. */
const LITERAL_KEYS = new Set(["parameters", "description"]);

function startsWith(path: Path, prefix: Path): boolean {
  return prefix.every((step, index) => path[index] === step);
}

/** The variables that `text` reads, with their values. */
export function variablesIn(text: string): [name: string, value: string][] {
  return [...text.matchAll(VARIABLE)].flatMap(([, escaped, name = ""]) =>
    escaped ? [] : [[name, process.env[name] ?? ""]],
  );
}

/** Fills in the variables that are set and that `isWanted`. The rest stays as written. */
export function fillVariables(text: string, isWanted: (name: string, value: string) => boolean): string {
  return text.replace(VARIABLE, (whole, escaped: string, name: string) => {
    const value = process.env[name];
    return !escaped && value && isWanted(name, value) ? value : whole;
  });
}

/** A copy of a policy, with `change` applied to each text that can read variables. */
export function mapTexts(value: Json, change: (text: string, path: Path) => string, path: Path = []): Json {
  if (typeof value === "string") return change(value, path);
  if (Array.isArray(value)) return value.map((item, index) => mapTexts(item, change, [...path, index]));
  if (!isJsonObject(value)) return value;
  const isLiteral = (key: string): boolean =>
    path.length === 0 ? key.startsWith("x-") : path[0] === "tools" && path.length === 2 && LITERAL_KEYS.has(key);
  return Object.fromEntries(
    Object.entries(value).map(([key, member]) => [
      key,
      isLiteral(key) ? member : mapTexts(member, change, [...path, key]),
    ]),
  );
}

function variableNeededBy(path: Path): Purpose {
  const [section, , key] = path;
  if (section === "store" || section === "audit") return "audit";
  // A process without an app's secret leaves its cards to the service.
  if (section === "chat_apps") return "service";
  if (section === "service" || ((section === "agents" || section === "people") && key === "token")) return "service";
  if (section === "apis" && key === "openapi") return "decisions";
  return ["upstreams", "apis", "tools", "lookups", "channels", "module"].includes(String(section))
    ? "calls"
    : "decisions";
}

/** A policy on its way in: its layers merged, its variables filled in, and every mistake found so far. */
export class Draft {
  readonly mistakes: Mistake[] = [];
  readonly warnings: PolicyProblem[] = [];
  /** As written, with `${NAME}` still in place. */
  readonly written: JsonObject;
  readonly value: JsonObject;
  /** The references that match something: see `requireMatch`. */
  readonly matched = new Set<string>();
  readonly layers: readonly Layer[];
  readonly #origins: Merged["origins"];
  /** Every start of a path at which a variable is not set. */
  readonly #unset = new Set<string>();

  constructor(layers: readonly Layer[]) {
    const { value, origins } = mergeLayers(layers);
    this.layers = layers;
    this.#origins = origins;
    this.written = value;
    this.value = mapTexts(this.written, (text, path) => this.#fill(text, path)) as JsonObject;
  }

  problemAt(path: Path, message: string): PolicyProblem {
    const { hint = "", ...location } = this.#locate(path);
    return { ...location, path: formatPath(path), message: message + hint };
  }

  report(path: Path, message: string, neededBy?: Purpose): void {
    const [section] = path;
    const purpose = neededBy ?? (section === "store" || section === "audit" ? "audit" : "decisions");
    this.mistakes.push({ ...this.problemAt(path, message), neededBy: purpose });
  }

  /** For problems that already have their place in a file. */
  reportAll(problems: readonly PolicyProblem[]): void {
    for (const problem of problems) this.mistakes.push({ ...problem, neededBy: "decisions" });
  }

  /** A restriction that can never apply is a mistake. `reference` names it in the same way in every environment. */
  requireMatch(reference: readonly string[], isMatched: boolean, path: Path, message: () => string): void {
    const name = JSON.stringify(reference);
    if (isMatched) this.matched.add(name);
    // Only a process that runs calls knows the tools that are defined in code.
    else this.mistakes.push({ ...this.problemAt(path, message()), neededBy: "calls", unmatched: name });
  }

  /** The number of the layer that wrote this item of a list. Later layers have higher numbers. */
  layerOf(path: Path): number {
    return this.#originOf(path)?.layer ?? 0;
  }

  /** Whether an environment wrote this item of a list. */
  isOverride(path: Path): boolean {
    return this.layers[this.layerOf(path)]?.from[0] === "environments";
  }

  warn(path: Path, message: string): void {
    this.warnings.push(this.problemAt(path, message));
  }

  /** Whether anything at or under `path` reads a variable that is not set. That has been reported already. */
  hasUnset(path: Path): boolean {
    return this.#unset.size > 0 && this.#unset.has(JSON.stringify(path));
  }

  #fill(text: string, path: Path): string {
    return text.replace(VARIABLE, (whole, escaped: string, name: string) => {
      if (escaped) return whole.slice(1);
      // An empty token or secret is never what was meant.
      if (process.env[name]) return process.env[name];
      for (let depth = 0; depth <= path.length; depth++) this.#unset.add(JSON.stringify(path.slice(0, depth)));
      const problem = this.problemAt(path, `The environment variable ${name} is not set.`);
      this.mistakes.push({ ...problem, neededBy: variableNeededBy(path), isUnset: true });
      return whole;
    });
  }

  /** Where the list item on the way to `path` was written, and `path` as that layer has it. */
  #originOf(path: Path): (ItemOrigin & { path: Path }) | undefined {
    let value: Json | undefined = this.written;
    for (const [depth, step] of path.entries()) {
      const origin = typeof step === "number" ? this.#origins.get(Object(value))?.[step] : undefined;
      if (origin) return { ...origin, path: path.toSpliced(depth, 1, ...[origin.index ?? []].flat()) };
      value = (value as JsonObject | undefined)?.[step];
    }
    return undefined;
  }

  /** The place in the layer that has most of `path`. */
  #locate(merged: Path): Location & { hint?: string } {
    const origin = this.#originOf(merged);
    const path = origin?.path ?? merged;
    let best: { location: Location; depth: number } = { location: {}, depth: -1 };
    for (const { at, source, from } of origin ? this.layers.slice(origin.layer, origin.layer + 1) : this.layers) {
      if (!startsWith(path, at)) continue;
      const { depth, ...location } = source.locate([...from, ...path.slice(at.length)]);
      const reached = depth - from.length + at.length;
      if (reached >= best.depth) best = { location, depth: reached };
    }
    return best.location;
  }
}
