import { isJsonObject, type Json, type JsonObject, objectIn } from "../../model/json.js";
import type { Outcome, Success } from "../../model/outcome.js";
import { shorten } from "../../model/text.js";
import { type Media, mediaOf } from "./media.js";
import type { ToolUse } from "./tool-use.js";

/** Outcomes in the words that a model reads. */

export type Part = { type: "text"; text: string } | Media;

/** The blocks of a result that is an MCP server's. */
function mcpBlocksOf(result: Json): JsonObject[] | undefined {
  const blocks = isJsonObject(result) && Array.isArray(result.content) ? result.content : [];
  const isMcp =
    blocks.length > 0 &&
    blocks.every((block) => isJsonObject(block) && typeof block.type === "string") &&
    Object.keys(result ?? {}).every((key) => /^(content|structuredContent|isError|_meta|resultType)$/.test(key));
  return isMcp ? blocks.filter(isJsonObject) : undefined;
}

/** An image, a sound or an embedded file. */
function binaryOf(block: JsonObject): { base64: string; uri?: string; about: string } | undefined {
  if (typeof block.data === "string") return { base64: block.data, about: String(block.type) };
  const { blob, uri, mimeType } = objectIn(block.resource);
  if (typeof blob !== "string") return undefined;
  const about = shorten([mimeType ?? "file", uri].filter(Boolean).join(" "), 200);
  return { base64: blob, uri: String(uri), about };
}

/** Base64 is never given as text: it would fill the model's context, and tell it nothing. */
function textOfBlock(block: JsonObject): string {
  if (typeof block.text === "string") return block.text;
  const binary = binaryOf(block);
  return binary ? `[${binary.about} left out]` : JSON.stringify(block);
}

function textOfResult(result: Json): string {
  if (typeof result === "string") return result;
  return mcpBlocksOf(result)?.map(textOfBlock).join("\n") ?? JSON.stringify(result);
}

/** An MCP result with its images and PDFs in place. Undefined unless it has something binary. */
export function mixedPartsOf(result: Json): Part[] | undefined {
  const blocks = mcpBlocksOf(result);
  if (!blocks?.some(binaryOf)) return undefined;
  return blocks.flatMap((block): Part | [] => {
    const binary = binaryOf(block);
    const part = (binary && mediaOf(binary.base64, binary.uri)) ?? { type: "text", text: textOfBlock(block) };
    // Anthropic refuses a blank text block.
    return part.type === "text" && part.text.trim() === "" ? [] : part;
  });
}

/** For an API that takes images and PDFs in a tool's result. It is plain text when there are none. */
export function contentOf<Block>(outcome: Outcome, blockOf: (part: Part) => Block): string | Block[] {
  if (outcome.status !== "SUCCESS" || outcome.resultAltered === "withheld") return textOf(outcome);
  const parts = mixedPartsOf(outcome.result);
  if (!parts?.some(({ type }) => type !== "text")) return textOf(outcome);
  const note: Part[] = outcome.message ? [{ type: "text", text: outcome.message }] : [];
  return [...note, ...parts].map(blockOf);
}

export function textOf(outcome: Outcome): string {
  if (outcome.status === "AUTHORIZED") return "The call is allowed, but its caller has yet to run it.";
  if (outcome.status !== "SUCCESS")
    return `${"errorCode" in outcome ? outcome.errorCode : outcome.status}: ${outcome.message}`;
  if (outcome.resultAltered === "withheld") return outcome.message ?? "";
  return [outcome.message, textOfResult(outcome.result)].filter((part) => part !== undefined).join("\n");
}

/** The tool's own return value where that is at hand, and otherwise the JSON that the gateway has of it. */
export function outputOf({ ran }: ToolUse, { result, resultAltered }: Success): { output: unknown; isOwn: boolean } {
  const isOwn = ran !== undefined && resultAltered === undefined;
  return { output: isOwn ? ran.output : result, isOwn };
}

/** The text of those parts of a message's content that have this `type`. */
export function partsOf(content: unknown, ...types: string[]): string | undefined {
  if (typeof content === "string") return types.includes("text") ? content : undefined;
  const parts = (Array.isArray(content) ? content : []).filter((part) => types.includes(part?.type));
  const texts = parts.map((part) => part[part.type] ?? part.text).filter((text) => typeof text === "string");
  return texts.join("\n") || undefined;
}
