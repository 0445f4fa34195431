import { type ArgumentPath, EVERY_ITEM } from "../../model/argument-path.js";
import { isJsonObject, type Json, type JsonObject, objectIn } from "../../model/json.js";
import { foldFieldName, HIDDEN, HIDDEN_TEXT, parseResultPath } from "../../model/result-rules.js";
import { blocksOf, textOfBlock, textsOf } from "../../model/result-text.js";
import { pause } from "../../model/slices.js";
import { isJson, JsonScanner } from "./scanner.js";

/** `result.hide`. A path may begin at any depth, since servers and frameworks wrap the same data in different ways. */

/** What lies deeper is hidden whole. */
const DEEPEST = 256;
const DEEPEST_TEXT_IN_TEXT = 4;

/** What is left of each path that has led to a value. An empty one names that value. */
type Paths = readonly ArgumentPath[];

interface Search {
  /** Each path, from its first name on. */
  anywhere: Paths;
  /** Those that begin with a list, and so also apply from the top. */
  fromTop: Paths;
  /** The last name of each. */
  fields: ReadonlySet<unknown>;
  /** The result's texts that are not JSON. Structured content may repeat one. */
  unreadable: ReadonlySet<string>;
}

function fromFirstName(path: ArgumentPath): ArgumentPath {
  const first = path.findIndex((step) => typeof step === "string");
  return first < 0 ? [] : path.slice(first);
}

/** A name that meets a list applies to each item. */
function intoItem(paths: Paths, index: number): Paths {
  return paths.flatMap((path) => {
    const [step] = path;
    if (step === EVERY_ITEM || step === index || step === String(index)) return [path.slice(1)];
    return typeof step === "string" ? [path] : [];
  });
}

/** An object in place of a list may be its only item, or hold its items by key. */
function intoField({ anywhere }: Search, paths: Paths, name: string, isContainer: boolean): Paths {
  const left: ArgumentPath[] = [];
  for (const path of anywhere) if (path[0] === name) left.push(path.slice(1));
  for (const path of paths) {
    const named = fromFirstName(path);
    if (named.length === 0 || named[0] === name) left.push(named.slice(1));
    else if (named.length < path.length && isContainer) left.push(named);
  }
  return left;
}

/** Whether text that is not JSON has some inside it, whole or broken off, with a hidden field. */
function quotesField({ fields }: Search, text: string): boolean {
  for (const [, name = ""] of text.matchAll(/["']([^"'\\]{1,128})(?=\\*["']\s*:)/g))
    if (fields.has(foldFieldName(name))) return true;
  return false;
}

async function hideInJson(search: Search, json: string, fromTop: Paths, nesting: number): Promise<string> {
  const scanner = new JsonScanner(json);
  const open: { paths: Paths; isList: boolean; count: number }[] = [];
  const pieces: string[] = [];
  let copied = 0;
  for (let first = scanner.next(); first; first = scanner.next()) {
    if (scanner.isPauseDue) await scanner.pause();
    if (first === "]" || first === "}") {
      open.pop();
      continue;
    }
    const parent = open.at(-1);
    const name = parent && !parent.isList ? foldFieldName(scanner.string) : undefined;
    if (name !== undefined) first = scanner.next();
    const isContainer = first === "[" || first === "{";
    let paths = fromTop;
    if (parent && name !== undefined) paths = intoField(search, parent.paths, name, isContainer);
    else if (parent) paths = intoItem(parent.paths, parent.count++);

    let shown: string | undefined;
    if (open.length >= DEEPEST || paths.some((path) => path.length === 0)) {
      await scanner.takeValue();
      shown = HIDDEN;
    } else if (isContainer) {
      open.push({ paths, isList: first === "[", count: 0 });
    } else if (first === '"') {
      const text = scanner.string;
      shown = await hideInString(search, text, paths, nesting);
      if (shown === text) shown = undefined;
    } else if (paths.length > 0 && !/^[tfn]/.test(scanner.token)) {
      // A number where fields were expected, as in rows that are plain lists, may be the very value.
      shown = HIDDEN;
    }
    if (shown === undefined) continue;
    pieces.push(json.slice(copied, scanner.start), JSON.stringify(shown));
    copied = scanner.end;
  }
  return pieces.join("") + json.slice(copied);
}

async function hideInString(search: Search, text: string, paths: Paths, nesting: number): Promise<string> {
  if (search.unreadable.has(text)) return HIDDEN_TEXT;
  if (paths.length === 0 && !text.includes(":")) return text;
  if (await isJson(text)) return nesting < DEEPEST_TEXT_IN_TEXT ? hideInJson(search, text, paths, nesting + 1) : HIDDEN;
  return (paths.length > 0 && text.trim() !== "") || quotesField(search, text) ? HIDDEN_TEXT : text;
}

async function hideInValue(search: Search, value: Json, paths: Paths): Promise<Json> {
  const json = JSON.stringify(value);
  const shown = await hideInJson(search, json, paths, 0);
  return shown === json ? value : JSON.parse(shown);
}

/** A block is made anew, so that nothing rides along in it, and so that no path can spoil its form. */
async function hideInBlock(search: Search, block: JsonObject, paths: Paths): Promise<JsonObject> {
  const { type, uri = "", name = "", resource } = block;
  if (type === "resource_link") return { type, uri, name: search.fields.has("name") ? HIDDEN : name };
  const own = textOfBlock(block);
  const text = own === undefined ? HIDDEN_TEXT : await hideInString(search, own, paths, 0);
  if (own === undefined || type !== "resource" || !isJsonObject(resource)) return { type: "text", text };
  const { mimeType } = resource;
  return { type, resource: { uri: resource.uri ?? "", ...(mimeType !== undefined && { mimeType }), text } };
}

async function searchFor(hide: readonly string[], result: Json): Promise<Search> {
  const paths = hide.map((text) =>
    (parseResultPath(text) ?? []).map((step) => (typeof step === "string" ? foldFieldName(step) : step)),
  );
  const unreadable = new Set<string>();
  for (const [index, text] of textsOf(result).entries()) {
    if (index > 0) await pause();
    if (text.trim() !== "" && !(await isJson(text))) unreadable.add(text);
  }
  return {
    anywhere: paths.map(fromFirstName).filter((path) => path.length > 0),
    fromTop: paths.filter(([step]) => typeof step !== "string"),
    fields: new Set(paths.map((path) => path.findLast((step) => typeof step === "string"))),
    unreadable,
  };
}

/** `result` with a mark in place of each value that `hide` names, and of whatever cannot be searched for them. */
export async function hideFields(result: Json, hide: readonly string[]): Promise<Json> {
  const search = await searchFor(hide, result);
  const blocks = blocksOf(result);
  if (!blocks) return hideInValue(search, result, search.fromTop);

  const { content: _, structuredContent, isError, resultType, ...rest } = objectIn(result);
  // Servers wrap a list as `{ result: [...] }` in structured content, and give it bare in the text.
  const [wrapper, ...others] = isJsonObject(structuredContent) ? Object.keys(structuredContent) : [];
  const unwrapped =
    wrapper !== undefined && others.length === 0 ? intoField(search, [], foldFieldName(wrapper), true) : [];
  const content: Json[] = [];
  for (const block of blocks) {
    if (content.length > 0) await pause();
    content.push(await hideInBlock(search, block, [...search.fromTop, ...unwrapped]));
  }
  if (!isJsonObject(result)) return content;
  return {
    content,
    ...(structuredContent !== undefined && {
      structuredContent: await hideInValue(search, structuredContent, search.fromTop),
    }),
    ...(isError !== undefined && { isError }),
    ...(resultType !== undefined && { resultType }),
    ...((await hideInValue(search, rest, [])) as JsonObject),
  };
}
