import { type Client, RELATED_TASK_META_KEY, type RequestOptions } from "@modelcontextprotocol/client";
import { z } from "zod";
import { SECOND } from "../../model/duration.js";
import { isJsonObject, type JsonObject } from "../../model/json.js";
import { classifyError } from "./classify-error.js";
import { UpstreamFault } from "./fault.js";

/** A result is passed on as the server sent it. */
export const ANY_OBJECT: z.ZodType<JsonObject> = z.custom<JsonObject>(isJsonObject);
const CANCEL_WITHIN_MS = 5 * SECOND;

/** Calls a tool that runs only as a task of revision 2025-11-25, and waits for its result as for any other. */
export async function callAsTask(client: Client, params: JsonObject, options: RequestOptions): Promise<JsonObject> {
  const created = await client.request({ method: "tools/call", params: { ...params, task: {} } }, ANY_OBJECT, options);
  if (!isJsonObject(created.task)) return created;
  const task = { taskId: created.task.taskId };
  try {
    const { _meta, ...result } = await client.request({ method: "tasks/result", params: task }, ANY_OBJECT, options);
    const { [RELATED_TASK_META_KEY]: _, ...meta } = isJsonObject(_meta) ? _meta : {};
    return Object.keys(meta).length > 0 ? { ...result, _meta: meta } : result;
  } catch (error) {
    client.request({ method: "tasks/cancel", params: task }, ANY_OBJECT, { timeout: CANCEL_WITHIN_MS }).catch(() => {});
    // The task has started, so no failure to fetch its result shows that it had no effect.
    const fault = classifyError(error);
    if (fault.withheld) throw fault;
    throw new UpstreamFault("maybe", fault.answer ? `its task ended in error ${fault.answer.code}` : fault.message);
  }
}
