import { type Json, type JsonObject, objectIn, scalarText } from "../../model/json.js";
import { quote } from "../../model/text.js";
import { fitsHeader, HEADER_NAME } from "../../runners/http/header-template.js";
import { METHOD_OVERRIDE } from "../../runners/http/request-layout.js";
import type { Style } from "../../runners/http/styles.js";
import { type ApiDocument, isTrue, type Operation } from "./document.js";

/** An operation's parameters, and which of them a model may set. */

export interface DeclaredParameter {
  name: string;
  in: string;
  isRequired: boolean;
  schema: Json | undefined;
  node: JsonObject;
}

/** The names that the policy sets. */
interface Fixed {
  headers: readonly string[];
  query: readonly string[];
}

/** These say who is calling, or where a request goes, or how it is read. */
const GATEWAY_HEADERS = new RegExp(
  `^(${[
    "authorization|cookie2?|host|proxy-.*|forwarded|via|x-forwarded-.*|x-real-ip|(x-|true-)client-ip",
    "x-(http-)?method(-override)?|x-(original|rewrite)-.*|x-host|(x-)?remote-(user|addr)|x-auth-request-.*",
    "accept|accept-encoding|content-(type|length|encoding)|transfer-encoding|connection|keep-alive|upgrade|te|trailer|expect",
    "idempotency-key|traceparent|tracestate",
  ].join("|")})$`,
);

const STYLES: Record<string, readonly Style["style"][]> = {
  path: ["simple", "label", "matrix"],
  header: ["simple"],
  query: ["form", "spaceDelimited", "pipeDelimited", "deepObject"],
};
const COLLECTION_FORMATS: ReadonlyMap<unknown, Style["style"]> = new Map([
  ["ssv", "spaceDelimited"],
  ["tsv", "tabDelimited"],
  ["pipes", "pipeDelimited"],
] as const);

/** Behind CGI and its heirs, `X_User` and `X-User` are one header. */
function foldHeader(name: string): string {
  return name.toLowerCase().replace(/[_.]/g, "-");
}

/** Those of its path, then its own, which replace them. */
export function declaredParameters(document: ApiDocument, { node, pathItem }: Operation): DeclaredParameter[] {
  const all = [pathItem.parameters ?? [], node.parameters ?? []].flat().map((written): [string, DeclaredParameter] => {
    const parameter = document.resolve(written);
    const [name, place] = [scalarText(parameter.name ?? ""), scalarText(parameter.in ?? "")];
    if (name === "" && place !== "body") throw new Error("a parameter has no name");
    const places = ["path", "query", "header", "cookie", ...(document.isSwagger ? ["body", "formData"] : [])];
    if (!places.includes(place))
      throw new Error(`the parameter ${quote(name)} is in ${quote(place)}, which is no place`);
    const [media] = Object.values(objectIn(parameter.content));
    const { required, ...inline } = parameter;
    const schema = parameter.schema ?? (media === undefined ? inline : objectIn(media).schema);
    const declared = { name, in: place, isRequired: place === "path" || isTrue(required), schema, node: parameter };
    return [`${place} ${place === "header" ? foldHeader(name) : name}`, declared];
  });
  return [...new Map(all).values()];
}

/** Some services list the values of `Accept` that they take, and refuse any other. */
export function acceptedType(document: ApiDocument, parameters: readonly DeclaredParameter[]): string | undefined {
  const accept = parameters.find(({ name, in: place }) => place === "header" && foldHeader(name) === "accept");
  const choices = [document.resolve(accept?.schema).enum ?? []].flat().map(scalarText).filter(fitsHeader);
  return choices.find((choice) => choice.includes("json")) ?? choices[0];
}

/** Where the document says that an API key goes. */
export function keyNames({ root, isSwagger }: ApiDocument, place: "header" | "query"): string[] {
  const schemes = isSwagger ? root.securityDefinitions : objectIn(root.components).securitySchemes;
  return Object.values(objectIn(schemes))
    .map(objectIn)
    .flatMap((scheme) => (scheme.type === "apiKey" && scheme.in === place ? [scalarText(scheme.name)] : []));
}

export function reservedInQuery(document: ApiDocument): string[] {
  return [METHOD_OVERRIDE, ...keyNames(document, "query")];
}

/** Whether a parameter becomes an argument. It throws for one that is needed and that nobody would send. */
export function isOffered(
  document: ApiDocument,
  { name, in: place, isRequired }: DeclaredParameter,
  fixed: Fixed,
): boolean {
  const fixedHeaders = fixed.headers.map(foldHeader);
  if (place === "cookie" && isRequired && !fixedHeaders.includes("cookie"))
    throw new Error(`it needs the cookie ${quote(name)}, which only the policy's headers can set`);
  if (place === "query")
    return ![...fixed.query, ...reservedInQuery(document)].some((one) => one.toLowerCase() === name.toLowerCase());
  if (place !== "header") return place === "path";
  if (!HEADER_NAME.test(name)) throw new Error(`HTTP has no header such as ${quote(name)}`);
  const taken = [...fixedHeaders, ...keyNames(document, "header").map(foldHeader)];
  return !GATEWAY_HEADERS.test(foldHeader(name)) && !taken.includes(foldHeader(name));
}

/** `node` is a parameter, or the encoding of a form's field, whose `place` is the query's. */
export function styleOf({ isSwagger }: ApiDocument, node: JsonObject, place: string): Style {
  const allowed = STYLES[place] ?? [];
  const [usual = "form"] = allowed;
  if (isSwagger)
    return {
      style: COLLECTION_FORMATS.get(node.collectionFormat) ?? usual,
      explode: node.collectionFormat === "multi",
    };
  if (Object.keys(objectIn(node.content)).some((type) => /json/i.test(type))) return { style: "json", explode: false };
  const style = allowed.find((one) => one === (node.style ?? usual));
  if (!style) throw new Error(`the style ${quote(scalarText(node.style))} cannot be used in a ${place}`);
  return { style, explode: node.explode === undefined ? style === "form" : isTrue(node.explode) };
}
