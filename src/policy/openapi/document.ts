import { statSync } from "node:fs";
import { unescape as unescapeUri } from "node:querystring";
import { messageOf } from "../../model/errors.js";
import { sha256Hex } from "../../model/ids.js";
import { isJsonObject, type Json, type JsonObject, objectIn, scalarText } from "../../model/json.js";
import { didYouMean, listOf, quote } from "../../model/text.js";
import { parseWithoutStalling, textOf } from "../load/source.js";
import { typographyHint } from "../load/typography.js";
import { PolicyError } from "../problems.js";
import { type ParsedDocument, parseYamlDocument } from "./parse.js";

/** A Swagger 2.0 or OpenAPI 3 document, read only as far as it takes to list its operations. */

const LARGEST_BYTES = 32 * 1024 * 1024;
const METHODS = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];

export interface Operation {
  id?: string;
  /** In capitals. */
  method: string;
  path: string;
  /** `POST /orders/{id}/refunds`. */
  route: string;
  node: JsonObject;
  /** What its path says for all of its methods. */
  pathItem: JsonObject;
}

/** Documents that were written for YAML 1.1 say `yes`. */
export function isTrue(value: Json | undefined): boolean {
  return /^(true|yes|on)$/i.test(scalarText(value));
}

export class ApiDocument {
  readonly root: JsonObject;
  readonly digest: string;
  readonly isSwagger: boolean;
  readonly operations: Operation[] = [];
  /** The paths whose operations cannot even be listed, with the reason. */
  readonly unreadPaths = new Map<string, string>();
  readonly #byName = new Map<string, Operation[]>();

  constructor(root: JsonObject, digest: string) {
    this.root = root;
    this.digest = digest;
    this.isSwagger = root.openapi === undefined;
    for (const [path, written] of Object.entries(objectIn(root.paths))) {
      if (path.startsWith("x-")) continue;
      try {
        this.#addPath(path, { ...this.resolve(written), ...objectIn(written) });
      } catch (error) {
        this.unreadPaths.set(path, messageOf(error));
      }
    }
  }

  /** The operations that have this `operationId`, or this method and path. */
  named(name: string): readonly Operation[] {
    const route = name.trim().replace(/^([a-z]+)\s+(?=\/)/i, (_, method: string) => `${method.toUpperCase()} `);
    return this.#byName.get(name) ?? this.#byName.get(route) ?? [];
  }

  /** Throws unless exactly one operation has this name. */
  find(name: string): Operation {
    const [found, ...others] = this.named(name);
    if (found && others.length === 0) return found;
    if (found) {
      const routes = [found, ...others].map(({ route }) => quote(route));
      throw new Error(`Several operations have this id. Write ${listOf(routes, "or")}.`);
    }
    const unread = this.unreadPaths.get(name.replace(/^\w+\s+/, ""));
    const hint = unread ? ` Its path cannot be read: ${unread}.` : didYouMean(name, this.#byName.keys());
    throw new Error(`The document has no operation ${quote(name)}.${hint}`);
  }

  /** What a `$ref` points at. Only this document is ever read. */
  target(reference: Json): Json {
    if (typeof reference !== "string")
      throw new Error("a $ref is not text; in YAML, one that starts with # needs quotes");
    if (!reference.startsWith("#"))
      throw new Error(`the $ref ${quote(reference)} is in another document, and none is fetched`);
    let node: Json | undefined = reference.startsWith("#/") ? this.root : undefined;
    for (const step of reference.split("/").slice(1)) {
      const keys = [unescapeUri(step), step].map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
      const holder: JsonObject = typeof node === "object" ? Object(node) : {};
      const key = keys.find((one) => Object.hasOwn(holder, one));
      node = key === undefined ? undefined : holder[key];
    }
    if (node === undefined) throw new Error(`the $ref ${quote(reference)} points at nothing`);
    return node;
  }

  /** `node`, or the object at the end of its references. */
  resolve(node: Json | undefined): JsonObject {
    const seen = new Set<Json>();
    let current = objectIn(node);
    while (current.$ref !== undefined) {
      if (seen.has(current)) throw new Error("a $ref leads back to itself");
      seen.add(current);
      current = objectIn(this.target(current.$ref));
    }
    return current;
  }

  #addPath(path: string, pathItem: JsonObject): void {
    for (const [key, node] of Object.entries(pathItem)) {
      if (!METHODS.includes(key.toLowerCase()) || !isJsonObject(node)) continue;
      const method = key.toUpperCase();
      const id = scalarText(node.operationId ?? "").trim() || undefined;
      const operation = { id, method, path, route: `${method} ${path}`, node, pathItem };
      this.operations.push(operation);
      for (const name of new Set([id ?? [], operation.route].flat())) {
        if (!this.#byName.get(name)?.push(operation)) this.#byName.set(name, [operation]);
      }
    }
  }
}

/** JSON is a part of YAML, but its own parser is a hundred times as fast. */
async function parse(text: string): Promise<ParsedDocument> {
  try {
    return { value: JSON.parse(text) };
  } catch {
    return parseWithoutStalling(text, parseYamlDocument, new URL("./parse-worker.js", import.meta.url));
  }
}

/** Throws a `PolicyError` for a file that cannot be read, or is no such document. */
export async function readApiDocument(path: string): Promise<ApiDocument> {
  if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) > LARGEST_BYTES) {
    const message = `It is larger than the limit of ${LARGEST_BYTES / 2 ** 20} MiB.`;
    throw new PolicyError([{ file: path, path: "", message }]);
  }
  const { file, text } = textOf(path);
  const parsed = await parse(text);
  if ("problem" in parsed) {
    const { problem, ...place } = parsed;
    const message = problem + (place.line ? typographyHint(text.split("\n"), place.line) : "");
    throw new PolicyError([{ file, ...place, path: "", message }]);
  }
  const root = objectIn(parsed.value as Json);
  // Without quotes, YAML reads 2.0 as 2.
  const isKnown = root.openapi === undefined ? /^2(\.0)?$/ : /^3(\.[01](\.|$)|$)/;
  if (!isKnown.test(scalarText(root.openapi ?? root.swagger).trim())) {
    const message =
      "It is not a Swagger 2.0, OpenAPI 3.0 or OpenAPI 3.1 document: its swagger or openapi key must say so.";
    throw new PolicyError([{ file, path: "", message }]);
  }
  return new ApiDocument(root, sha256Hex(text));
}
