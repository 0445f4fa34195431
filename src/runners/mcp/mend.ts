import { isJsonObject, type Json, type JsonObject } from "../../model/json.js";
import { hasLongNumber } from "../../model/json-text.js";
import { parseJsonBody } from "../http/json-body.js";

/** Mends a server's answers before the SDK reads them, since it would round an id or refuse the whole over a `null`. */

/** Many languages write an absent field as `null`. Says whether there were any. */
function dropNulls(value: Json | undefined, kept?: string): boolean {
  if (!isJsonObject(value)) return false;
  const keys = Object.keys(value).filter((key) => value[key] === null && key !== kept);
  for (const key of keys) delete value[key];
  return keys.length > 0;
}

/** Where MCP has fields of its own below a result. A tool's definition is pinned as it came, and is not among them. */
const PARTS = [
  ...["content", "contents", "resource", "annotations", "messages"],
  ...["capabilities", "serverInfo", "prompts", "arguments", "resources", "resourceTemplates"],
];

function dropNullsBelow(value: JsonObject, levels: number): boolean {
  let hasChanged = false;
  for (const part of levels > 0 ? PARTS.flatMap((key) => value[key] ?? []).filter(isJsonObject) : []) {
    hasChanged = dropNulls(part) || hasChanged;
    hasChanged = dropNullsBelow(part, levels - 1) || hasChanged;
  }
  return hasChanged;
}

/** Changes `message`, which was parsed from `text`, and says whether it had to. */
export function mend(message: Json, text: string): boolean {
  if (!isJsonObject(message) || "method" in message) return false;
  const changes = [dropNulls(message, "id")];
  const { result, error } = message;
  if (isJsonObject(result) && text.includes("null")) {
    // From revision 2026-07-28, which has `resultType`, structured content may itself be null.
    changes.push(dropNulls(result, result.resultType ? "structuredContent" : undefined), dropNullsBelow(result, 4));
  }
  const [holder, side, key] = isJsonObject(result) ? [result, "result", "structuredContent"] : [error, "error", "data"];
  if (isJsonObject(holder) && key in holder && hasLongNumber(text)) {
    holder[key] = Object(parseJsonBody(text))[side][key];
    changes.push(true);
  }
  return changes.includes(true);
}

/** Undefined if it needs no mending, or is not JSON. */
function mendedJson(text: string): string | undefined {
  try {
    const message = JSON.parse(text);
    return mend(message, text) ? JSON.stringify(message) : undefined;
  } catch {
    return undefined;
  }
}

function mayNeedMending(bytes: Buffer): boolean {
  return bytes.includes("null") || hasLongNumber(bytes.toString("latin1"));
}

export function mendBody(body: Buffer): Buffer {
  const mended = mayNeedMending(body) ? mendedJson(body.toString()) : undefined;
  return mended === undefined ? body : Buffer.from(mended);
}

/** The same for one server-sent event, whose data may be spread over several lines. */
export function mendEvent(event: Buffer): Buffer {
  if (!mayNeedMending(event)) return event;
  const lines = event.toString().split(/[\r\n]+/);
  const isData = (line: string): boolean => line.startsWith("data:");
  const data = lines.filter(isData).map((line) => line.slice("data:".length));
  const mended = mendedJson(data.join("\n"));
  if (mended === undefined) return event;
  return Buffer.from([...lines.filter((line) => line !== "" && !isData(line)), `data: ${mended}`].join("\n"));
}
