import type { IncomingMessage } from "node:http";
import type { z } from "zod";
import { formatPath } from "../../model/argument-path.js";
import { LIMITS } from "../../model/call.js";
import { didYouMean, listOf, quote, shorten } from "../../model/text.js";
import { Problem } from "./problems.js";

/** A request's body and query, read within limits and checked against the route's schemas. */

const MOST_FAULTS = 10;
/** All that a request with no credential may send. */
export const SMALL_BODY_BYTES = 32 * 1024;

const utf8 = new TextDecoder("utf-8", { fatal: true });

function tooLarge(limit: number): Problem {
  const size = limit === LIMITS.requestBytes ? `${limit / 2 ** 20} MiB` : `${limit} bytes`;
  return new Problem("TOO_LARGE", `The body may have at most ${size}.`);
}

/** The most that a request's body can come to. */
export function weightOf({ headers }: IncomingMessage): number {
  return Math.min(
    headers["transfer-encoding"] ? Number.POSITIVE_INFINITY : Number(headers["content-length"] ?? 0),
    LIMITS.requestBytes,
  );
}

function readBytes(incoming: IncomingMessage, limit: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const cutShort = (): void => reject(new Problem("INVALID_REQUEST", "The body was cut short."));
    if (Number(incoming.headers["content-length"]) > limit) return reject(tooLarge(limit));
    if (incoming.destroyed) return cutShort();
    const chunks: Buffer[] = [];
    let size = 0;
    incoming.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size <= limit) chunks.push(chunk);
      else reject(tooLarge(limit));
    });
    incoming.on("end", () => resolve(Buffer.concat(chunks))).on("error", cutShort);
  });
}

/** Undefined when there is no body. */
export async function readJson(incoming: IncomingMessage, limit: number): Promise<unknown> {
  const bytes = await readBytes(incoming, limit);
  if (bytes.length === 0) return undefined;
  if (!/^application\/json\s*(;|$)/i.test(incoming.headers["content-type"] ?? "")) {
    throw new Problem("NOT_JSON", "Send the body as JSON, with the header Content-Type: application/json.");
  }
  try {
    return JSON.parse(utf8.decode(bytes));
  } catch (error) {
    throw new Problem("INVALID_REQUEST", `The body is not ${error instanceof SyntaxError ? "valid JSON" : "UTF-8"}.`);
  }
}

function wording(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code !== "unrecognized_keys") return issue.input === undefined ? "It is required" : undefined;
  const [key = ""] = issue.keys;
  if (key === "principal") return "The principal comes from the credential. To act for someone, use onBehalfOf";
  const known = Object.keys((issue.inst as z.ZodObject).shape ?? {});
  const hint = didYouMean(key, known) || (known.length > 0 ? ` The keys are ${listOf(known)}` : "");
  return `Unknown key ${quote(key)}.${hint}`;
}

export function validated<Value>(schema: z.ZodType<Value>, value: unknown, what: "body" | "query"): Value {
  const parsed = schema.safeParse(value, { error: wording });
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.slice(0, MOST_FAULTS).map(({ path, message }) => {
    const place = path.length > 0 ? `${shorten(formatPath(path as (string | number)[]), 100)}: ` : "";
    return `${place}${message}${/[.?]$/.test(message) ? "" : "."}`;
  });
  throw new Problem("INVALID_REQUEST", `The ${what} is not valid. ${faults.join(" ")}`);
}
