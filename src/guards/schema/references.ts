import { createRequire } from "node:module";
import { unescape as unescapeUri } from "node:querystring";
import { isJsonObject, type Json, type JsonObject, type JsonSchema } from "../../model/json.js";
import { quote } from "../../model/text.js";

const require = createRequire(import.meta.url);

/** Keywords whose values are data, and keywords whose values map names to schemas. */
const DATA = new Set(["const", "enum", "default", "examples"]);
const NAMED = new Set(["properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"]);

/** `$recursiveAnchor` acts as a dynamic anchor with this name. */
export const RECURSIVE = "";

/** A part of a schema with an address of its own. */
interface Resource {
  uri: string;
  dynamicAnchors: Map<string, JsonObject>;
}

/** Finds what `$ref` points at. Nothing is ever fetched. */
export class References {
  private readonly targets = new Map<string, Json>();
  private readonly resources = new Map<JsonObject, Resource>();

  constructor(root: JsonSchema) {
    this.addDocument(root, "schema:/root");
  }

  resourceOf(node: JsonObject): Resource | undefined {
    return this.resources.get(node);
  }

  resolve(reference: string, from: JsonObject): Json {
    const { uri, fragment } = locate(reference, this.resourceOf(from)?.uri ?? "schema:/root");
    if (!this.targets.has(uri)) this.addMetaSchema(uri);
    if (!this.targets.has(uri)) throw new Error(`${quote(reference)} is in another document, and none is fetched`);
    const isPointer = fragment === "" || fragment.startsWith("/");
    const target = isPointer ? follow(this.targets.get(uri), fragment) : this.targets.get(`${uri}#${fragment}`);
    if (target === undefined) throw new Error(`${quote(reference)} points at nothing`);
    return target;
  }

  private addDocument(root: Json, uri: string): void {
    this.targets.set(uri, root);
    this.index(root, { uri, dynamicAnchors: new Map() });
  }

  /** A tool that takes a schema as an argument refers to the standard's own, which Ajv ships. */
  private addMetaSchema(uri: string): void {
    const [, old, dated, part] =
      /^https?:\/\/json-schema\.org\/(?:(draft-0[67])\/schema|draft\/(2019-09|2020-12)\/(schema|meta\/[a-z-]+))$/.exec(
        uri,
      ) ?? [];
    if (old ?? dated) this.addDocument(require(`ajv/dist/refs/json-schema-${old ?? `${dated}/${part}`}.json`), uri);
  }

  private index(node: Json | undefined, outer: Resource): void {
    if (Array.isArray(node)) for (const item of node) this.index(item, outer);
    if (!isJsonObject(node) || this.resources.has(node)) return;
    let resource = outer;
    const id = node.$id ?? node.id;
    if (typeof id === "string") {
      const { uri, fragment } = locate(id, outer.uri);
      // Generators repeat an id by mistake; the first holder keeps it.
      if (!this.targets.has(uri)) this.targets.set(uri, node);
      if (this.targets.get(uri) === node && uri !== outer.uri) resource = { uri, dynamicAnchors: new Map() };
      if (fragment) this.targets.set(`${uri}#${fragment}`, node);
    }
    this.resources.set(node, resource);
    for (const anchor of [node.$anchor, node.$dynamicAnchor]) {
      if (typeof anchor === "string") this.targets.set(`${resource.uri}#${anchor}`, node);
    }
    if (typeof node.$dynamicAnchor === "string") resource.dynamicAnchors.set(node.$dynamicAnchor, node);
    if (node.$recursiveAnchor === true && this.targets.get(resource.uri) === node) {
      resource.dynamicAnchors.set(RECURSIVE, node);
    }
    for (const [keyword, value] of Object.entries(node)) {
      if (DATA.has(keyword)) continue;
      this.index(NAMED.has(keyword) && isJsonObject(value) ? Object.values(value) : value, resource);
    }
  }
}

function locate(reference: string, base: string): { uri: string; fragment: string } {
  const [address = "", ...rest] = reference.split("#");
  const uri = address === "" ? base : URL.canParse(address, base) ? new URL(address, base).href : address;
  return { uri, fragment: unescapeUri(rest.join("#")) };
}

function follow(root: Json | undefined, pointer: string): Json | undefined {
  let node = root;
  for (const step of pointer.split("/").slice(1)) {
    const key = step.replaceAll("~1", "/").replaceAll("~0", "~");
    if (typeof node !== "object" || node === null || !Object.hasOwn(node, key)) return undefined;
    node = (node as JsonObject)[key];
  }
  return node;
}
