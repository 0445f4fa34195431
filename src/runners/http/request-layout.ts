import { formatPath, type Place } from "../../model/argument-path.js";
import { isJsonObject, type Json, type JsonObject } from "../../model/json.js";
import { fitsHeader, notForHeader } from "./header-template.js";
import { overlapTest, stemsOf } from "./parameter-names.js";
import { type BodyFormat, formPairs } from "./request-body.js";
import { type Pair, PLAIN, pairsOf, type Style, separatorIn, styledText } from "./styles.js";
import { type UrlProblem, type UrlScope, type UrlTemplate, urlProblem } from "./url-template.js";

/** Where in a request each argument goes, and what an argument may not do there. */

/** With this in the query or the body, Rails, Laravel and Spring take a request for one of another method. */
export const METHOD_OVERRIDE = "_method";

export interface Parameter extends Style {
  /** The service's name for it. */
  name: string;
  argument: string;
  in: "path" | "query" | "header";
}

export interface RequestLayout {
  parameters: readonly Parameter[];
  /** With no `argument`, the body is made of the arguments that have no other place. With no body, those go in the query. */
  body?: BodyFormat & { argument?: string };
  /** The media type to ask for, where the service takes only certain ones. */
  accept?: string;
  /** Names in the query that no argument may set. */
  reserved?: readonly string[];
  /** Whether a path, as it was filled in, is that of another of the service's operations. */
  isOtherOperation?(url: URL): boolean;
}

interface PlacedArguments {
  query: (Pair & { argument: string })[];
  headers: { name: string; text: string; argument: string }[];
  body?: Json;
}

/** `used` are the arguments that the URL and the policy's headers have taken. */
export function placeArguments(
  { parameters, body }: RequestLayout,
  args: JsonObject,
  used: ReadonlySet<unknown>,
): PlacedArguments {
  const placed: PlacedArguments = { query: [], headers: [] };
  const rest: [string, Json][] = [];
  for (const [argument, value] of Object.entries(args)) {
    const parameter = parameters.find((one) => one.argument === argument);
    if (used.has(argument) && parameter?.in !== "query") continue;
    if (argument === body?.argument) placed.body = value;
    else if (parameter?.in === "header") {
      const { name } = parameter;
      if (value !== null) placed.headers.push({ name, argument, text: styledText(name, value, parameter, String) });
    } else if (!parameter && body && body.argument === undefined) rest.push([argument, value]);
    else {
      for (const pair of pairsOf(parameter?.name ?? argument, value, parameter ?? PLAIN))
        placed.query.push({ ...pair, argument });
    }
  }
  if (body && body.argument === undefined) placed.body = Object.fromEntries(rest);
  return placed;
}

/** Many servers merge a request's path, query and body into one set of parameters, and differ on which wins. */
export function placementProblem(
  layout: RequestLayout,
  template: UrlTemplate,
  scope: UrlScope,
  { query, headers, body }: PlacedArguments,
): UrlProblem | undefined {
  const subjectOf = (place: Place): string => formatPath(["args", ...place]);
  const url = template.expand(scope);
  const inPath = layout.parameters.filter((parameter) => parameter.in === "path");
  if (layout.isOtherOperation?.(url))
    return urlProblem(subjectOf([inPath.at(-1)?.argument ?? ""]), { code: "template.other_operation" });
  const badHeader = headers.find(({ text }) => !fitsHeader(text));
  if (badHeader) return notForHeader(subjectOf([badHeader.argument]));

  function splitProblem(place: Place, value: Json, style: Style): UrlProblem | undefined {
    const separator = separatorIn(value, style);
    return separator
      ? urlProblem(subjectOf(place), { code: "template.has_separator", params: { separator } })
      : undefined;
  }
  for (const parameter of layout.parameters) {
    const problem = splitProblem([parameter.argument], scope.args[parameter.argument] ?? null, parameter);
    if (problem) return problem;
  }

  const replaces = (place: Place): UrlProblem => urlProblem(subjectOf(place), { code: "template.replaces_parameter" });
  const fixed = [...url.searchParams].map(([name, text]) => ({ overlaps: overlapTest([name]), text }));
  function clash(place: Place, name: string, value: Json, isInQuery: boolean): UrlProblem | undefined {
    const differsFrom = (text: string | undefined): boolean => typeof value === "object" || `${value}` !== text;
    if (fixed.some(({ overlaps, text }) => overlaps(name) && (isInQuery || differsFrom(text)))) return replaces(place);
    const stems = stemsOf(name).map((stem) => stem.replace(/[_-]?id$/, ""));
    const field = template.principalFields.find((known) => stems.includes(known));
    if (!field || !differsFrom(scope.principal[field])) return undefined;
    return urlProblem(subjectOf(place), { code: "template.replaces_caller", params: { field } });
  }

  const listed = [...(layout.body?.fields?.keys() ?? [])];
  const fields = isJsonObject(body) && layout.body?.type !== "raw" ? body : {};
  const declared = [
    ...layout.parameters.flatMap((one) => (one.in === "header" ? [] : one.name)),
    ...(layout.reserved ?? []),
  ];
  // An object's keys become names of their own, which must not stand in for a value that a guard has judged.
  let overlapsOther: ReturnType<typeof overlapTest> | undefined;
  function standsIn(name: string, own: string | undefined): boolean {
    overlapsOther ??= overlapTest([...declared, ...listed, ...Object.keys(fields)]);
    return name !== own && overlapsOther(name, own);
  }

  const ownNames = new Map(layout.parameters.map(({ argument, name }) => [argument, name]));
  for (const { argument, name, parts, delimiter } of query) {
    const value = scope.args[argument] as Json;
    if (standsIn(name, ownNames.get(argument))) return replaces([argument]);
    const problem = clash([argument], name, Array.isArray(value) ? value : parts.join(delimiter), true);
    if (problem) return problem;
  }
  for (const { argument, name } of inPath) {
    const problem = clash([argument], name, scope.args[argument] ?? null, false);
    if (problem) return problem;
  }
  if (!layout.body) return undefined;
  const inBody = layout.body.argument === undefined ? [] : [layout.body.argument];
  const isForm = layout.body.type !== "json";
  const overlapsListed = overlapTest(isForm ? listed : []);
  for (const [name, value] of Object.entries(fields)) {
    const place = [...inBody, name];
    if (inBody.length > 0 && stemsOf(name).includes(METHOD_OVERRIDE))
      return urlProblem(subjectOf(place), { code: "template.other_operation" });
    const field = layout.body.fields?.get(name);
    if (!field && overlapsListed(name)) return replaces(place);
    if (field?.isFile) continue;
    const split = splitProblem(place, value, field ?? PLAIN);
    if (split) return split;
    const spread = isForm && isJsonObject(value) ? formPairs({ [name]: value }, layout.body) : undefined;
    if (spread?.some((pair) => standsIn(pair.name, name))) return replaces(place);
    for (const [key, member] of spread?.map((pair) => [pair.name, `${pair.parts}`] as const) ?? [[name, value]]) {
      const problem = clash(place, key, member, false);
      if (problem) return problem;
    }
  }
  return undefined;
}
