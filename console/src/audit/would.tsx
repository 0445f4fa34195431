import type { ReactNode } from "react";
import type { Would } from "../../../dist/model/outcome.js";
import type { NotEnforced } from "../../../dist/model/wording/wording.js";
import { Badge } from "../parts/badges";
import { useWords } from "../preferences";
import type { Words } from "../words/words";

/** What would have become of a call that was only observed, or that skipped its approval. */

export function WouldBadge({ would }: { would: Pick<Would, "because" | "decision"> | undefined }): ReactNode {
  const { unenforced: say } = useWords();
  if (!would) return null;
  return (
    <Badge tone={would.decision === "allow" ? undefined : "warn"}>
      {would.because === "observe" ? say.observed[would.decision] : say.skipped}
    </Badge>
  );
}

export function whyLines(would: NotEnforced, words: Words): string[] {
  const lines = words.findings.whyNot(would).map(({ path, text }) => (path ? words.parts.about(path, text) : text));
  return [...new Set(lines)];
}
