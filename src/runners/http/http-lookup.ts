import { z } from "zod";
import { type ArgumentPath, EVERY_ITEM, findAt, parseArgumentPath } from "../../model/argument-path.js";
import { LIMITS } from "../../model/call.js";
import type { Json } from "../../model/json.js";
import { oncePer } from "../../model/once.js";
import { quote } from "../../model/text.js";
import { headersOption, methodOption } from "./endpoint.js";
import { describeStatus, exchange, type HttpRequest, isSuccess } from "./exchange.js";
import { parseHeaders } from "./header-template.js";
import { parseJsonBody } from "./json-body.js";
import { parseUrlTemplate, type UrlScope } from "./url-template.js";

export const httpLookupOptions = z.strictObject({
  url: z.string(),
  method: methodOption(["GET", "POST"]).default("GET"),
  headers: headersOption.optional(),
  field: z.string().trim().optional(),
});

type HttpLookupOptions = z.output<typeof httpLookupOptions>;

/** Resolves to undefined when the thing does not exist, and throws on any other failure. */
type HttpLookup = (input: UrlScope & { signal: AbortSignal }) => Promise<Json | undefined>;

/** Throws a plain error if the URL, a header or `field` is malformed. */
export function createHttpLookup({ url, method, headers, field }: HttpLookupOptions): HttpLookup {
  const template = parseUrlTemplate(url);
  const hasBody = method === "POST";
  const ownHeaders = parseHeaders(headers);
  const usualHeaders = {
    accept: "application/json",
    ...(hasBody && { "content-type": "application/json" }),
  };
  const path = field === undefined ? [] : parseField(field);

  return async ({ signal, value, args, principal }) => {
    const request: HttpRequest = {
      method,
      url: template.expand({ value, args, principal }),
      headers: { ...usualHeaders, ...ownHeaders.expand({ value, args, principal }) },
      body: hasBody ? bodyOf({ value, args, principal }) : undefined,
      signal,
      limit: LIMITS.requestBytes,
    };
    let answer = await exchange(request);
    // A lookup only reads, so asking again is safe.
    if ("problem" in answer && answer.staleConnection) answer = await exchange(request);
    if ("problem" in answer) throw new Error(answer.problem);
    if (answer.status === 404) return undefined;
    if (!isSuccess(answer)) throw new Error(`the service answered ${describeStatus(answer)}`);
    if (answer.text === undefined) throw new Error(`the answer ${answer.unreadable}`);
    const body = parseJsonBody(answer.text);
    if (body === undefined) throw new Error("the answer is not JSON");
    const [found] = findAt(body, path);
    if (found === undefined || found.expected) throw new Error(`the answer has no field ${quote(field ?? "")}`);
    return found.value;
  };
}

/** A call may ask about hundreds of values, each time with all of its arguments. */
const written = oncePer((args: object) => Buffer.from(JSON.stringify(args)));

function bodyOf({ value, args, principal }: UrlScope): Buffer[] {
  const start = value === undefined ? "" : `"value":${JSON.stringify(value)},`;
  return [Buffer.from(`{${start}"args":`), written(args), Buffer.from(`,"principal":${JSON.stringify(principal)}}`)];
}

function parseField(field: string): ArgumentPath {
  // Unlike arguments, an answer may be a list, so a field may start with an index.
  const path = parseArgumentPath(field.startsWith("[") ? `answer${field}` : `answer.${field}`);
  if (path && !path.includes(EVERY_ITEM)) return path.slice(1);
  throw new Error(
    `field must name one place in the answer, such as customer or data.items[0].id, not ${quote(field)}.`,
  );
}
