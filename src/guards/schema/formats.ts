import { createRequire } from "node:module";
import type { Format } from "ajv";
import { FORMAT_WORDS } from "../../model/findings/expected.js";
import { underTimeLimit } from "../pattern/time-limit.js";

const require = createRequire(import.meta.url);

/** Text this short is safe with any of the formats' patterns. */
const SHORT_TEXT = 512;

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
