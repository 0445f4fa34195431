import { type Json, type JsonObject, objectIn, scalarText } from "../../model/json.js";
import { listOf } from "../../model/text.js";
import { type BodyFormat, type Field, MEDIA_TYPES } from "../../runners/http/request-body.js";
import { PLAIN } from "../../runners/http/styles.js";
import { type ApiDocument, isTrue, type Operation } from "./document.js";
import { type DeclaredParameter, styleOf } from "./parameters.js";
import { closed, FILE_SCHEMA, fileOfFamily, type RequestSchemas } from "./schemas.js";

/** An operation's request body: which of its media types is sent, and what a model gives for it. */

interface DeclaredBody {
  mediaType: string;
  schema: Json | undefined;
  /** How each field of a form is written. */
  encoding: JsonObject;
  isRequired: boolean;
  description: Json | undefined;
}

const JSON_TYPE = /^(application|text)\/([\w.*-]+\+)?json$/;
const PREFERRED = [/^application\/json$/, JSON_TYPE, /^multipart\/form-data$/, /^application\/x-www-form-urlencoded$/];

function essenceOf(mediaType: string): string {
  return mediaType.replace(/;.*/s, "").trim().toLowerCase();
}

function preferred(mediaTypes: readonly string[]): string | undefined {
  const order = [...PREFERRED, /^(\*|application)\/\*$/, /^/];
  return order.flatMap((pattern) => mediaTypes.filter((type) => pattern.test(essenceOf(type))))[0];
}

function swaggerBody(
  { root }: ApiDocument,
  { node }: Operation,
  parameters: DeclaredParameter[],
): DeclaredBody | undefined {
  const consumes = [node.consumes ?? root.consumes ?? []].flat().map(scalarText);
  const fields = parameters.filter((parameter) => parameter.in === "formData");
  const [body, ...others] = parameters.filter((parameter) => parameter.in === "body");
  if (body && others.length + fields.length > 0) throw new Error("it has more than one body");
  if (body) {
    const { schema, isRequired, node } = body;
    const mediaType = preferred(consumes) ?? MEDIA_TYPES.json;
    return { mediaType, schema, isRequired, encoding: {}, description: node.description };
  }
  if (fields.length === 0) return undefined;
  const types = consumes.map(essenceOf);
  const hasFile = fields.some(({ node }) => [node.type, objectIn(node.items).type].includes("file"));
  const isMultipart = hasFile || (types.includes(MEDIA_TYPES.multipart) && !types.includes(MEDIA_TYPES.form));
  const required = fields.filter(({ isRequired }) => isRequired).map(({ name }) => name);
  const properties = Object.fromEntries(fields.map(({ name, schema = {} }) => [name, schema]));
  return {
    mediaType: isMultipart ? MEDIA_TYPES.multipart : MEDIA_TYPES.form,
    schema: { type: "object", properties, required },
    encoding: Object.fromEntries(fields.map(({ name, node }) => [name, node])),
    isRequired: required.length > 0,
    description: undefined,
  };
}

export function declaredBody(
  document: ApiDocument,
  operation: Operation,
  parameters: DeclaredParameter[],
): DeclaredBody | undefined {
  if (document.isSwagger) return swaggerBody(document, operation, parameters);
  const { content, required, description } = document.resolve(operation.node.requestBody);
  const mediaType = preferred(Object.keys(objectIn(content)));
  if (mediaType === undefined) return undefined;
  const { schema, encoding } = objectIn(objectIn(content)[mediaType]);
  return { mediaType, schema, encoding: objectIn(encoding), isRequired: isTrue(required), description };
}

function isBinary({ type, format, contentMediaType, contentEncoding }: JsonObject): boolean {
  return type === "file" || format === "binary" || (contentMediaType !== undefined && contentEncoding === undefined);
}

function withFields(
  document: ApiDocument,
  schemas: RequestSchemas,
  { schema: written, encoding }: DeclaredBody,
  type: "form" | "multipart",
): { schema: JsonObject; fields: Map<string, Field> } {
  const fields = new Map<string, Field>();
  const files = new Map<string, JsonObject>();
  const properties = schemas.facetsOf(written).flatMap((facet) => Object.entries(objectIn(facet.properties)));
  for (const [name, property] of properties) {
    const facets = schemas.facetsOf(property);
    const how = objectIn(encoding[name]);
    const mediaType = typeof how.contentType === "string" ? how.contentType : undefined;
    const hasStyle = document.isSwagger || how.style !== undefined || how.explode !== undefined;
    const style = hasStyle ? styleOf(document, how, "query") : PLAIN;
    const isList = facets.some(({ items }) => items !== undefined && schemas.facetsOf(items).some(isBinary));
    const isFile = type === "multipart" && (isList || facets.some(isBinary));
    const isJson =
      !hasStyle && JSON_TYPE.test(essenceOf(mediaType ?? "")) && !facets.some((one) => one.type === "string");
    fields.set(name, { ...style, ...(isJson && { style: "json" }), isFile, mediaType });
    const { description } = facets.find((facet) => facet.description) ?? {};
    const file = isList ? { type: "array", items: FILE_SCHEMA } : FILE_SCHEMA;
    if (isFile) files.set(name, { ...file, ...(description !== undefined && { description }) });
  }
  function withFiles(node: Json): Json {
    if (Array.isArray(node)) return node.map(withFiles);
    const changed = Object.entries(objectIn(node)).map(([keyword, value]) => {
      if (keyword !== "properties") return [keyword, /^(all|any|one)Of$/.test(keyword) ? withFiles(value) : value];
      const members = Object.entries(objectIn(value)).map(([name, one]) => [name, one && (files.get(name) ?? one)]);
      return [keyword, Object.fromEntries(members)];
    });
    return typeof node === "object" ? Object.fromEntries(changed) : node;
  }
  const schema = objectIn(withFiles(schemas.inPlace(written)));
  if (![schema.type ?? "object"].flat().includes("object")) throw new Error("its body is a form, but not an object");
  return { schema: { ...schema, type: "object" }, fields };
}

/** `isOpen` lets in fields that the document does not list. */
export function compileBody(
  document: ApiDocument,
  schemas: RequestSchemas,
  body: DeclaredBody,
  isOpen: boolean,
): { schema: JsonObject; format: BodyFormat } {
  const essence = essenceOf(body.mediaType);
  if (!/^[\w.*+-]+\/[\w.*+-]+$/.test(essence)) throw new Error("its body has a media type that is not valid");
  const facets = schemas.facetsOf(body.schema);
  const close = (schema: JsonObject): JsonObject => (isOpen ? schema : closed(schema, facets));
  const isData = facets.some(({ type, properties }) => properties ?? (type === "object" || type === "array"));
  if (JSON_TYPE.test(essence) || (isData && /^(\*|application)\/\*$/.test(essence))) {
    // Its other parameters may choose a version of the API. The text is always UTF-8.
    const stated = body.mediaType.replace(/;\s*charset=(?!"?utf-?8)[^;]*/i, "");
    const mediaType = essence.includes("*") ? MEDIA_TYPES.json : /[^ -~]/.test(stated) ? essence : stated;
    const names = facets.flatMap(({ properties }) => Object.keys(objectIn(properties)));
    const fields = new Map(names.map((name) => [name, PLAIN]));
    return { schema: close(schemas.inPlace(body.schema)), format: { type: "json", mediaType, fields } };
  }
  const type = essence === MEDIA_TYPES.form ? "form" : essence === MEDIA_TYPES.multipart ? "multipart" : undefined;
  if (type) {
    const { schema, fields } = withFields(document, schemas, body, type);
    return { schema: close(schema), format: { type, mediaType: essence, fields } };
  }
  if (isData || essence.startsWith("multipart/"))
    throw new Error(
      `its body is ${essence}, and data can be sent only as ${listOf(["JSON", "a form", "multipart/form-data"], "or")}`,
    );
  const [, family] = /^(image|audio|video|font|text)\/\*$/.exec(essence) ?? [];
  if (family) return { schema: fileOfFamily(family), format: { type: "raw", mediaType: essence } };
  const isText = !facets.some(isBinary) && (essence.startsWith("text/") || facets.some((one) => one.type === "string"));
  const schema = isText ? { ...schemas.inPlace(body.schema), type: "string" } : FILE_SCHEMA;
  return { schema, format: { type: "raw", mediaType: essence } };
}
