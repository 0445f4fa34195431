import { createRequire } from "node:module";
import type { Format } from "ajv";
import { underTimeLimit } from "../pattern/time-limit.js";

const require = createRequire(import.meta.url);

/** Text this short is safe with any of the formats' patterns. */
const SHORT_TEXT = 512;

/** The formats that are checked, each as a model should hear of it. Any other is only an annotation. */
export const FORMAT_WORDS: ReadonlyMap<string, string> = new Map(
  Object.entries({
    date: 'a date such as "2030-01-31"',
    time: 'a time with its offset, such as "09:30:00Z"',
    "date-time": 'a date and time with its offset, such as "2030-01-31T09:30:00Z"',
    duration: 'an ISO 8601 duration such as "P1DT12H"',
    email: "an email address",
    hostname: "a host name",
    ipv4: "an IPv4 address",
    ipv6: "an IPv6 address",
    uri: 'an absolute URI such as "https://example.com/a%20b"',
    url: 'an absolute URL such as "https://example.com/a%20b"',
    "uri-reference": "a URI or a relative reference",
    "uri-template": "a URI template",
    uuid: 'a UUID such as "123e4567-e89b-42d3-a456-426614174000"',
    regex: "a regular expression",
    "json-pointer": 'a JSON pointer such as "/a/0"',
    "relative-json-pointer": 'a relative JSON pointer such as "1/a"',
    byte: "base64 text",
    int32: "a 32-bit integer",
    int64: "a 64-bit integer",
  }),
);

let checks: Record<string, Format> | undefined;

export function formatChecks(): Record<string, Format> {
  if (checks) return checks;
  const { fullFormats } = require("ajv-formats/dist/formats.js") as { fullFormats: Record<string, Format> };
  // The library's `url` refuses private hosts and can stall, its `byte` passes any text with one good line, and its
  // `uri` refuses the non-ASCII addresses that the servers themselves accept.
  const own: Record<string, Format> = { uri: isAbsoluteUri, url: isAbsoluteUri, byte: isBase64 };
  checks = Object.fromEntries([...FORMAT_WORDS.keys()].map((name) => [name, own[name] ?? limited(fullFormats[name])]));
  return checks;
}

function isAbsoluteUri(text: string): boolean {
  return !/[\s\p{Cc}\\]/u.test(text) && URL.canParse(text);
}

function isBase64(text: string): boolean {
  return text.length % 4 === 0 && !/[^A-Za-z0-9+/]/.test(text.replace(/==?$/, ""));
}

function limited(format: Format = true): Format {
  if (typeof format === "object" && "type" in format && format.type === "number") return format;
  const check = typeof format === "object" && "validate" in format ? format.validate : format;
  const test = check instanceof RegExp ? (text: string) => check.test(text) : (check as (text: string) => boolean);
  return (text: string) => (text.length <= SHORT_TEXT ? test(text) : underTimeLimit(() => test(text)));
}
