import { structuredPatch } from "diff";
import { stringify } from "yaml";
import type { ToolDefinition } from "../model/call.js";
import { visible } from "../model/text.js";

/** Past this many edits, showing both in full is as easy to read and far quicker. */
const MOST_EDITS = 2000;

/** As YAML, so that a long description is compared line by line. Nothing is folded or cut: all of it reaches a model. */
function textOf(pin: ToolDefinition | undefined): string {
  if (!pin) return "";
  const { extras, ...own } = pin;
  return stringify({ ...extras, ...own }, { lineWidth: 0, sortMapEntries: true, aliasDuplicateObjects: false });
}

/** The lines of a unified diff, safe to print. */
export function diffOf(before: ToolDefinition | undefined, after: ToolDefinition): string[] {
  const [old, current] = [textOf(before), textOf(after)];
  const marked = (mark: string, text: string): string[] =>
    text.match(/[^\n]*\n/g)?.map((line) => mark + line.slice(0, -1)) ?? [];
  const patch = structuredPatch("", "", old, current, "", "", { context: 3, maxEditLength: MOST_EDITS });
  const lines = patch
    ? patch.hunks.flatMap((hunk, index) => (index === 0 ? hunk.lines : [" ...", ...hunk.lines]))
    : [...marked("-", old), ...marked("+", current)];
  return lines.map(visible);
}
