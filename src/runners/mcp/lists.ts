import { isJsonObject, type JsonObject } from "../../model/json.js";
import { jsonBytes } from "../../model/json-text.js";
import type { Connection } from "./connection.js";
import { UpstreamFault } from "./fault.js";

const MOST_PAGES = 1000;
const MOST_ITEMS = 50_000;
const MOST_BYTES = 32 * 1024 * 1024;

/** For each list: the capability that offers it, the field that holds it, and the field that names an item. */
export const LISTS = {
  "tools/list": { capability: "tools", field: "tools", key: "name" },
  "prompts/list": { capability: "prompts", field: "prompts", key: "name" },
  "resources/list": { capability: "resources", field: "resources", key: "uri" },
  "resources/templates/list": { capability: "resources", field: "resourceTemplates", key: "uriTemplate" },
} as const;
export type ListMethod = keyof typeof LISTS;

/** Every page of a list, by name. Of two items with one name, the first counts. */
export async function readList(
  connection: Connection,
  method: ListMethod,
  signal: AbortSignal,
): Promise<Map<string, JsonObject>> {
  const { capability, field, key } = LISTS[method];
  const items = new Map<string, JsonObject>();
  const { tools, prompts, resources } = connection.capabilities;
  // A server that declares nothing at all has most likely forgotten to, and clients ask it for its tools anyway.
  const isUndeclared = capability === "tools" && !tools && !prompts && !resources;
  if (!connection.capabilities[capability] && !isUndeclared) return items;
  const cursors = new Set<string>();
  for (let params = {}, bytes = 0; ; ) {
    const { [field]: page = [], nextCursor: cursor } = await connection
      .request(method, params, { signal })
      .catch((fault: UpstreamFault): JsonObject => {
        if (isUndeclared && fault.answer) return {};
        throw fault;
      });
    if (!Array.isArray(page)) throw new UpstreamFault("maybe", "its answer was not valid MCP");
    for (const item of page.filter(isJsonObject)) {
      const name = item[key];
      if (typeof name === "string" && !items.has(name)) items.set(name, item);
    }
    bytes += jsonBytes([page, cursor]);
    if (items.size > MOST_ITEMS || bytes > MOST_BYTES) {
      const limit = `${MOST_ITEMS} items or ${MOST_BYTES / 2 ** 20} MiB`;
      throw new UpstreamFault("maybe", `its list of ${field} is past the limit of ${limit}`);
    }
    // Some servers end a list with an empty cursor, and answer that with a page that they have sent already.
    if (typeof cursor !== "string" || (cursors.has("") && cursors.has(cursor))) return items;
    if (cursors.has(cursor) || cursors.size >= MOST_PAGES) {
      throw new UpstreamFault("maybe", `its list of ${field} does not end`);
    }
    cursors.add(cursor);
    params = { cursor };
  }
}
