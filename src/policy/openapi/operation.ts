import { normalise } from "../../guards/schema/normalise.js";
import type { ToolDefinition } from "../../model/call.js";
import { messageOf } from "../../model/errors.js";
import { type Json, type JsonObject, scalarText } from "../../model/json.js";
import { shorten } from "../../model/text.js";
import type { Parameter, RequestLayout } from "../../runners/http/request-layout.js";
import { parseUrlTemplate } from "../../runners/http/url-template.js";
import { compileBody, declaredBody } from "./body.js";
import type { ApiDocument, Operation } from "./document.js";
import {
  acceptedType,
  type DeclaredParameter,
  declaredParameters,
  isOffered,
  reservedInQuery,
  styleOf,
} from "./parameters.js";
import { otherOperationTest } from "./routes.js";
import { RequestSchemas } from "./schemas.js";

/** Turns one operation into what an HTTP tool is made of. */

const BODY = "body";
const LONGEST_DESCRIPTION = 2000;
/** Where two parameters have one name, the first of these keeps it. */
const PLACES = ["path", "query", "header"] as const;

interface ApiSettings {
  /** The document's own `servers`, `host` and `basePath` are never used. */
  url: string;
  headers?: Record<string, string>;
  /** Lets a body have fields that the document does not list. */
  allowUnknown?: boolean;
}

export interface CompiledOperation {
  definition: ToolDefinition & { inputSchema: JsonObject };
  method: string;
  url: string;
  layout: RequestLayout;
}

/** The operation as a tool, or else why it cannot be one, as a clause. */
export function compileOperation(
  document: ApiDocument,
  operation: Operation,
  api: ApiSettings,
): CompiledOperation | { flaw: string } {
  try {
    return compile(document, operation, api);
  } catch (error) {
    return {
      flaw: error instanceof RangeError ? "its schema is nested too deeply" : (messageOf(error).split("\n")[0] ?? ""),
    };
  }
}

function splitAtQuery(text: string): [path: string, query: string] {
  const [path = "", ...rest] = text.trim().split("?");
  return [path, rest.join("?")];
}

function described(schema: JsonObject, description: Json | undefined): JsonObject {
  return typeof description === "string" && description.trim() ? { ...schema, description } : schema;
}

/** Each parameter's own name where that is free, and otherwise one such as `query_id`. */
function argumentNames(parameters: readonly DeclaredParameter[], hasBody: boolean): string[] {
  const taken = new Set(["__proto__", ...(hasBody ? [BODY] : [])]);
  const own = new Set(parameters.map(({ name }) => name));
  return parameters.map(({ name, in: place }) => {
    let argument = name;
    while (taken.has(argument) || (argument !== name && own.has(argument))) argument = `${place}_${argument}`;
    taken.add(argument);
    return argument;
  });
}

function compile(document: ApiDocument, operation: Operation, api: ApiSettings): CompiledOperation {
  const { method, node, pathItem } = operation;
  if (method === "TRACE") throw new Error("TRACE would hand the request's credentials back");
  // A fragment only tells apart operations that share a path.
  const [path, ownQuery] = splitAtQuery(operation.path.replace(/#.*/s, ""));
  if (!path.startsWith("/")) throw new Error("its path does not start with /");
  if (/\/(\.|%2e){1,2}(\/|;|$)/i.test(path)) throw new Error("its path has . or .., and would leave the API's url");
  if (/[{}]/.test(ownQuery)) throw new Error("its path has a parameter after ?");
  const [base, baseQuery] = splitAtQuery(api.url);
  const query = [baseQuery, ownQuery].filter(Boolean).join("&");

  const declared = declaredParameters(document, operation);
  const fixed = { headers: Object.keys(api.headers ?? {}), query: [...new URLSearchParams(query).keys()] };
  // The path itself says which parameters it has, since generators often declare too few or too many.
  const inPath = [...new Set([...path.matchAll(/\{([^{}]+)\}/g)].map(([, name]) => name as string))];
  const undeclared = { in: "path", isRequired: true, schema: { type: "string" }, node: {} };
  const others = declared.filter((one) => one.in !== "path" && isOffered(document, one, fixed));
  const offered: DeclaredParameter[] = [
    ...inPath.map((name) => declared.find((one) => one.in === "path" && one.name === name) ?? { ...undeclared, name }),
    ...PLACES.flatMap((place) => others.filter((one) => one.in === place)),
  ];
  const body = declaredBody(document, operation, declared);
  const names = argumentNames(offered, body !== undefined);
  const schemas = new RequestSchemas(document, [...offered.map(({ schema }) => schema), body?.schema]);
  const compiled = body && compileBody(document, schemas, body, api.allowUnknown ?? false);

  const properties = offered.map((one, at) => [
    names[at],
    described(schemas.inPlace(one.schema), one.node.description),
  ]);
  const required = names.filter((_name, at) => offered[at]?.isRequired);
  if (compiled) properties.push([BODY, described(compiled.schema, body?.description)]);
  if (body?.isRequired) required.push(BODY);
  // A copy, which also finds a value that contains itself through a YAML alias.
  const inputSchema: JsonObject = JSON.parse(
    JSON.stringify({
      type: "object",
      properties: Object.fromEntries(properties),
      ...(required.length > 0 && { required }),
      ...(Object.keys(schemas.definitions).length > 0 && { $defs: schemas.definitions }),
    }),
  );
  normalise(inputSchema);

  const parameters = offered.map(
    ({ name, in: place, node }, at) =>
      ({ name, in: place, argument: names[at], ...styleOf(document, node, place) }) as Parameter,
  );
  const numbered = path.replace(/\{([^{}]+)\}/g, (_, name: string) => `{${inPath.indexOf(name)}}`);
  const url = `${base.replace(/\/+$/, "")}${numbered}${query && `?${query}`}`;
  parseUrlTemplate(url, parameters);
  const words = [node.summary ?? pathItem.summary, node.description].map((text) => scalarText(text ?? "").trim());
  return {
    definition: {
      description: shorten([...new Set(words)].filter(Boolean).join("\n\n") || operation.route, LONGEST_DESCRIPTION),
      inputSchema,
    },
    method,
    url,
    layout: {
      parameters,
      body: compiled && { ...compiled.format, argument: BODY },
      accept: acceptedType(document, declared),
      reserved: reservedInQuery(document),
      isOtherOperation: inPath.length > 0 ? otherOperationTest(document, operation) : undefined,
    },
  };
}
