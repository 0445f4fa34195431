import type { Would } from "../../model/outcome.js";
import { english } from "../../model/wording/en/english.js";
import type { NotEnforced } from "../../model/wording/wording.js";

/** What would have become of a call that was only observed, or that skipped its approval. */

export function wouldBe({ decision, code }: Pick<Would, "decision" | "code">): string {
  return { allow: "allowed", ask: "held", deny: `refused with ${code}` }[decision];
}

export function whyLines(would: NotEnforced): string[] {
  return english.whyNot(would).map(({ path, text }) => (path ? `${path}: ${text}` : text));
}
