import { type ArgumentPath, formatPath } from "../../model/argument-path.js";
import type { JsonSchema } from "../../model/json.js";
import { didYouMean, quote } from "../../model/text.js";
import { compilePattern, type Pattern } from "../pattern.js";
import { normalise } from "./normalise.js";
import { facetsOf, type Keywords, propertyOf, type SchemaDocument, type Shape } from "./shape.js";

/** The keys that the schemas of one object speak of. */
export interface Declared {
  names: Set<string>;
  patterns: Pattern[];
  /** A schema says outright that other keys are welcome. */
  admitsOthers: boolean;
}

export function declaredBy(facets: readonly Keywords[]): Declared {
  return {
    names: new Set(facets.flatMap(namesIn)),
    patterns: facets.flatMap((facet) => Object.keys(facet.patternProperties ?? {}).map((key) => compilePattern(key))),
    admitsOthers: facets.some((facet) => facet.additionalProperties ?? facet.unevaluatedProperties),
  };
}

function namesIn({
  properties = {},
  required = [],
  dependentRequired = {},
  dependentSchemas = {},
}: Keywords): string[] {
  const dependencies = Object.entries(dependentRequired).flat(2);
  return [...Object.keys(properties), ...required, ...dependencies, ...Object.keys(dependentSchemas)];
}

/** Why `path` can name nothing in arguments that fit these schemas, or undefined when it can. */
export function missingFrom(schemas: readonly JsonSchema[], path: ArgumentPath): string | undefined {
  const documents = schemas.map(usable);
  if (!documents.every((document) => document !== undefined)) return undefined;
  let levels = documents.map((document) => ({ document, facets: facetsOf([document.root], document) }));

  for (const [depth, step] of path.entries()) {
    const facets = levels.flatMap((level) => level.facets);
    const parent = quote(formatPath(path.slice(0, depth)));
    const types = new Set(facets.flatMap((facet) => facet.type ?? []));
    if (depth > 0 && types.size > 0 && !types.has(typeof step === "string" ? "object" : "array")) {
      if (typeof step !== "string") return `the argument ${parent} is not a list.`;
      if (types.has("array") && step === "length") return `the argument ${parent} is a list; its length is size(...).`;
      const throughItems = quote(`${formatPath(path.slice(0, depth))}[*].${step}`);
      if (types.has("array")) return `the argument ${parent} is a list. Did you mean ${throughItems}?`;
      return `the argument ${parent} is not an object, so it has no field ${quote(step)}.`;
    }
    if (typeof step === "string") {
      const { names, patterns, admitsOthers } = declaredBy(facets);
      const isFreeForm = depth > 0 && names.size + patterns.length === 0;
      if (!(isFreeForm || admitsOthers || names.has(step) || patterns.some((pattern) => pattern.test(step)))) {
        const owner = depth === 0 ? "the tool has no argument" : `the argument ${parent} has no field`;
        return `${owner} ${quote(step)}.${didYouMean(step, names)}`;
      }
    }
    levels = levels.map(({ document, facets }) => {
      const below = facets.flatMap((facet) => stepInto(facet, step));
      return { document, facets: facetsOf(below, document) };
    });
  }
  return undefined;
}

function stepInto(facet: Keywords, step: ArgumentPath[number]): Shape[] {
  const { prefixItems = [], items = facet.unevaluatedItems ?? true, patternProperties = {} } = facet;
  if (typeof step === "number") return [prefixItems[step] ?? items];
  if (typeof step !== "string") return [...prefixItems, items];
  const matching = Object.entries(patternProperties).filter(([source]) => compilePattern(source).test(step));
  const named = [propertyOf(facet, step) ?? [], matching.map(([, shape]) => shape)].flat();
  return named.length > 0 ? named : [facet.additionalProperties ?? true];
}

function usable(schema: JsonSchema): SchemaDocument | undefined {
  try {
    return normalise(schema);
  } catch {
    return undefined;
  }
}
