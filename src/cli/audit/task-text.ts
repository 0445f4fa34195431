import type { AuditRecord } from "../../model/event.js";
import { type Branch, MOST_GRANTS_SHOWN } from "../../model/task-tree.js";
import { counted, listOf, quote } from "../../model/text.js";

/** The head of `audit trace`: the task as a tree, and the grants that it used. */

export type FindGrant = (grantId: string, usedAt: number) => Promise<AuditRecord | undefined>;

interface Node {
  label: string;
  below: Node[];
}

function nodeOf({ agent, steps }: Branch<{ headline: string }>): Node {
  const below = steps.flatMap(({ step, calls }) => {
    const nodes = calls.map(({ call, branches }) => ({ label: call.headline, below: branches.map(nodeOf) }));
    // The host's text, which must not pass for a part of the tree.
    const name = step !== undefined && (/^[\w.:-]+$/.test(step) ? step : quote(step));
    return name ? [{ label: `step ${name}`, below: nodes }] : nodes;
  });
  return { label: agent || "(unknown agent)", below };
}

function draw({ label, below }: Node, own = "", rest = ""): string[] {
  const lines = below.flatMap((node, index) =>
    index < below.length - 1 ? draw(node, `${rest}├─ `, `${rest}│  `) : draw(node, `${rest}└─ `, `${rest}   `),
  );
  return [own + label, ...lines];
}

export function treeLines(tree: readonly Branch<{ headline: string }>[]): string[] {
  return tree.flatMap((branch) => draw(nodeOf(branch)));
}

function makingLines({ seq, time, approver, agent, payload = {} }: AuditRecord, length: number): string[] {
  const { tools, maxCalls, expiresAt, when } = payload;
  const opened = listOf([tools].flat().map(String));
  return [
    `  ${time.replace("T", " ")}  #${seq}  made by ${approver ?? "the host"} for ${agent}`,
    `      opens       ${opened}, for ${counted(Number(maxCalls), "call")}, until ${expiresAt}`,
    ...(when === undefined ? [] : [`      only when   ${quote(when, length)}`]),
  ];
}

/** `used` has the first entry that names each grant. */
export async function grantLines(
  used: ReadonlyMap<string, number>,
  find: FindGrant,
  length: number,
): Promise<string[]> {
  const lines: string[] = [];
  for (const [index, [id, usedAt]] of [...used].entries()) {
    const making = index < MOST_GRANTS_SHOWN ? await find(id, usedAt) : undefined;
    const elsewhere = `  Its making is not shown. Unless it is erased: sallyport audit search --grant=${id}`;
    lines.push(`grant ${id}`, ...(making ? makingLines(making, length) : [elsewhere]));
  }
  return lines;
}
