import { isJsonObject, type Json, type JsonObject } from "../../model/json.js";
import { jsonBytes } from "../../model/json-text.js";
import { blocksOf, textOfBlock } from "../../model/result-text.js";
import { isJson, JsonScanner } from "./scanner.js";

/**
 * `result.max_size`. Lists and texts keep their starts, and objects their small fields. What is left is valid JSON, and
 * so is JSON inside its text.
 */

const CUT_TEXT = "…[cut]";
const CUT_FIELD = '"_cut":true';
/** Each level reads its part again, so what is too large below this is left out. */
const DEEPEST = 16;

interface Room {
  bytes: number;
  /** How many strings this JSON is inside. Each escapes it once more. */
  nesting: number;
  depth: number;
}

/** The bytes that `json` will take, or some number over the room. */
function sizeIn({ bytes, nesting }: Room, json: string): number {
  let text = json;
  for (let level = 0; level < nesting && text.length <= bytes; level++) text = JSON.stringify(text).slice(1, -1);
  return text.length > bytes ? text.length : Buffer.byteLength(text);
}

function inside(room: Room, bytes: number): Room {
  return { ...room, bytes, depth: room.depth + 1 };
}

/** The first of the values that `scanner` comes to. One is cut only if it is the very first. */
async function firstItems(scanner: JsonScanner, separator: string, room: Room): Promise<string> {
  const kept: string[] = [];
  let left = room.bytes;
  for (let first = scanner.next(); first && first !== "]"; first = scanner.next()) {
    const item = await scanner.takeValue();
    const size = sizeIn(room, item);
    if (size > left) return kept.length > 0 ? kept.join(separator) : ((await cutJson(item, room)) ?? "");
    kept.push(item);
    left -= size + sizeIn(room, separator);
  }
  return kept.join(separator);
}

/** Small fields come first, such as a total or a cursor. The large ones share what they leave. */
async function cutObject(scanner: JsonScanner, room: Room): Promise<string | undefined> {
  const small = room.bytes / 4;
  const fields: { key: string; value: string | undefined; size: number }[] = [];
  let left = room.bytes - sizeIn(room, `{${CUT_FIELD}}`);
  if (left < 0) return undefined;
  while (scanner.next() === '"') {
    const key = `${scanner.token}:`;
    scanner.next();
    const value = await scanner.takeValue();
    const size = sizeIn(room, `${key}${value},`);
    if (size <= small && size > left) break;
    if (size <= small) left -= size;
    fields.push({ key, value, size });
  }
  const large = fields.filter(({ size }) => size > small).sort((one, other) => one.size - other.size);
  for (const [index, field] of large.entries()) {
    const share = Math.floor(Math.max(left / (large.length - index), Math.min(left, small)));
    const bytes = share - sizeIn(room, `${field.key},`);
    field.value = bytes > 1 ? await cutJson(field.value ?? "", inside(room, bytes)) : undefined;
    if (field.value !== undefined) left -= sizeIn(room, `${field.key}${field.value},`);
  }
  return `{${fields.map(({ key, value }) => (value === undefined ? "" : `${key}${value},`)).join("")}${CUT_FIELD}}`;
}

/** The start of plain text, ending between two characters. */
function startOf(text: string, room: Room): string | undefined {
  const upTo = (length: number): string => text.slice(0, length).replace(/[\uD800-\uDBFF]$/, "") + CUT_TEXT;
  let [fits, tooLong] = [-1, Math.min(text.length, room.bytes) + 1];
  while (tooLong - fits > 1) {
    const length = Math.floor((fits + tooLong) / 2);
    if (sizeIn(room, JSON.stringify(upTo(length))) <= room.bytes) fits = length;
    else tooLong = length;
  }
  return fits < 0 ? undefined : upTo(fits);
}

async function cutText(text: string, room: Room): Promise<string | undefined> {
  if (!(await isJson(text))) return startOf(text, room);
  const within = { ...inside(room, room.bytes - sizeIn(room, '""')), nesting: room.nesting + 1 };
  return (await firstItems(new JsonScanner(text), "\n", within)) || startOf("", room);
}

/** Undefined if nothing of it fits. */
async function cutJson(json: string, room: Room): Promise<string | undefined> {
  if (sizeIn(room, json) <= room.bytes) return json;
  if (room.depth > DEEPEST || room.bytes < 2) return undefined;
  const scanner = new JsonScanner(json);
  const first = scanner.next();
  if (first === "{") return cutObject(scanner, room);
  if (first === "[") return `[${await firstItems(scanner, ",", inside(room, room.bytes - 2))}]`;
  const text = first === '"' ? await cutText(scanner.string, room) : undefined;
  return text && JSON.stringify(text);
}

function top(bytes: number): Room {
  return { bytes, nesting: 0, depth: 0 };
}

/** Part of an image is of no use, so a block without text is kept whole or not at all. */
async function cutBlocks(blocks: readonly JsonObject[], bytes: number): Promise<JsonObject[]> {
  const kept: JsonObject[] = [];
  let left = bytes - "[]".length;
  for (const block of blocks) {
    const own = textOfBlock(block);
    const fits = jsonBytes(block) < left;
    const room = top(left - '{"type":"text","text":},'.length);
    const text = fits || own === undefined ? `[${block.type} left out]` : await cutText(own, room);
    const shown = fits ? block : { type: "text", text: text ?? CUT_TEXT };
    if (jsonBytes(shown) >= left) break;
    kept.push(shown);
    left -= jsonBytes(shown) + 1;
    if (!fits && own !== undefined) break;
  }
  return kept;
}

async function cutValue(json: string, bytes: number): Promise<Json> {
  return JSON.parse((await cutJson(json, top(bytes))) ?? "null");
}

/** `result` itself if its JSON is within `maxBytes`, and otherwise a part of it that is. */
export async function cutResult(result: Json, maxBytes: number): Promise<Json> {
  const json = JSON.stringify(result);
  if (sizeIn(top(maxBytes), json) <= maxBytes) return result;
  const blocks = blocksOf(result);
  if (!blocks) return cutValue(json, maxBytes);
  if (!isJsonObject(result)) return cutBlocks(blocks, maxBytes);

  // Some clients show the model only the text, and some only the structured content, so each gets half.
  const { content: _, ...others } = result;
  const bytes = maxBytes - '"content":,'.length;
  const share = Math.max(Math.floor(bytes / 2), bytes - jsonBytes(blocks));
  const { _cut, ...rest } = (await cutValue(JSON.stringify(others), share)) as JsonObject;
  return { content: await cutBlocks(blocks, bytes - jsonBytes(rest)), ...rest };
}
