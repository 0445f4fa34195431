import type { SchemaPlace } from "../guards/schema/declared.js";
import { describeValue } from "../guards/schema/describe.js";
import type { IssueList } from "../guards/schema/issue-list.js";
import type { Keywords } from "../guards/schema/shape.js";
import { type ArgumentPath, EVERY_ITEM, findAt, formatPath, type Place } from "../model/argument-path.js";
import { isJsonObject, type Json, type JsonObject } from "../model/json.js";
import { nearMiss } from "../model/text.js";
import type { ToolPolicy } from "../policy/policy.js";
import { coveredArguments, isPathName } from "./guessed-arguments.js";

/** A name that the schema does not list shows only in a call, and must not carry a value past a guard. */

type Check = (args: JsonObject, list: IssueList) => void;

/** Where a tool takes names that its schema does not list, it may well read `URL` or `filePath` for the guarded name. */
export function lookAlikesIn(tool: ToolPolicy, root: SchemaPlace): Check {
  const named = [...tool.uses, ...tool.sharedUses].flatMap((use) =>
    use.isShadow ? [] : "path" in use ? [use.path] : use.paths,
  );
  const objects = new Map<string, { path: ArgumentPath; place: SchemaPlace; names: Set<string> }>();
  for (const path of named) {
    for (const [depth, step] of path.entries()) {
      if (typeof step !== "string") continue;
      const parent = path.slice(0, depth);
      const object = objects.get(formatPath(parent)) ?? { path: parent, place: root.at(parent), names: new Set() };
      if (depth > 0 || tool.allowUnknown || root.declared.admitsOthers) objects.set(formatPath(parent), object);
      object.names.add(step);
    }
  }
  return (args, list) => {
    for (const { path, place, names } of objects.values()) {
      for (const found of findAt(args, path)) {
        for (const [key, value] of isJsonObject(found.value) ? Object.entries(found.value) : []) {
          if (list.isFull) return;
          const meant = names.has(key) || place.declares(key) ? undefined : nearMiss(key, names);
          if (meant === undefined) continue;
          const params = { isField: path.length > 0, meant, received: describeValue(value) };
          list.add([...found.place, key], { code: "schema.unknown", params });
        }
      }
    }
  };
}

/** Under a default path guard, text under a path's name needs a guard, at any depth. */
export function unguardedPathsIn(tool: ToolPolicy, root: SchemaPlace): Check {
  if (!tool.defaultGuardTypes.has("path")) return () => {};
  const covered = coveredArguments(tool);
  // One of a few listed words, as in source: web, is no path.
  const barsFreeText = ({ enum: listed, type }: Keywords): boolean =>
    Boolean(listed ?? (type && !type.includes("string")));
  const choices = new Set(
    root
      .everyPlace()
      .filter(({ place: { alternatives } }) => alternatives.length > 0 && alternatives.every(barsFreeText))
      .map(({ path }) => formatPath(path)),
  );
  const isChoice = (place: Place): boolean =>
    choices.has(formatPath(place.map((step) => (typeof step === "number" ? EVERY_ITEM : step))));

  /** `ahead` holds the covered paths that lead through `place`. A list's items go by its name. */
  function visit(value: Json, place: Place, hasPathName: boolean, ahead: ArgumentPath[], list: IssueList): void {
    if (list.isFull || ahead.some((path) => path.length === place.length)) return;
    if (typeof value === "string" && hasPathName && !isChoice(place)) {
      list.add(place, { code: "schema.unguarded_path", params: { received: describeValue(value) } });
    }
    if (typeof value !== "object" || value === null) return;
    for (const [step, inner] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
      const isItem = typeof step === "number";
      const further = ahead.filter(({ [place.length]: next }) => next === step || (isItem && next === EVERY_ITEM));
      visit(inner, [...place, step], isItem ? hasPathName : isPathName(step), further, list);
    }
  }
  return (args, list) => visit(args, [], false, covered, list);
}
