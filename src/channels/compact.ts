import type { Brief } from "../model/brief.js";
import type { CheckFinding } from "../model/findings/allowed.js";
import type { GuardFault } from "../model/findings/refusals.js";
import type { Json } from "../model/json.js";
import { jsonBytes } from "../model/json-text.js";
import type { Notice } from "../model/notice.js";
import { shorten } from "../model/text.js";

/** Standard Webhooks advises under 20 kB, and no card holds more. */
const MOST_BYTES = 18_000;

const ALLOWANCES = [
  { characters: 1000, items: 40 },
  { characters: 200, items: 20 },
  { characters: 40, items: 8 },
];

/** A notice of bounded size. `shortened` says that the brief lost text, arguments or `moreFindings` on the way. */
export type CompactNotice = Notice & { shortened?: true; moreFindings?: number };

export function findingCount(notice: CompactNotice): number {
  return notice.type === "approval.requested" ? (notice.brief.findings?.length ?? 0) + (notice.moreFindings ?? 0) : 0;
}

/** Arguments may run to megabytes, which neither the outbox nor a message should carry. */
export function compact(notice: Notice): CompactNotice {
  if (notice.type !== "approval.requested") return notice;
  const { parameters: _schema, ...brief } = notice.brief;
  let result: CompactNotice = { ...notice, brief };
  for (const { characters, items } of ALLOWANCES) {
    if (jsonBytes(result) <= MOST_BYTES) break;
    const moreFindings = brief.findings?.slice(items).length || undefined;
    result = { ...notice, brief: shortenBrief(brief, characters, items), shortened: true, moreFindings };
  }
  return result;
}

function shortenBrief(brief: Brief, characters: number, items: number): Brief {
  const cut = (text: string): string => shorten(text, characters);
  const cutValue = (value: Json): Json => {
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return text.length > characters ? cut(text) : value;
  };
  const cutFields = <Fields extends object>(fields: Fields): Fields => {
    const kept = Object.entries(fields).filter(([, value]) => value !== undefined);
    return Object.fromEntries(kept.slice(0, items).map(([name, value]) => [cut(name), cutValue(value)])) as Fields;
  };
  // Half a list of what is allowed would mislead, so a long one leaves only the check's name.
  const cutCheck = (check: CheckFinding): CheckFinding =>
    JSON.stringify(check.params ?? {}).length > characters ? ({ code: check.code } as CheckFinding) : check;
  const cutFault = ({ place, finding, allowed }: GuardFault): GuardFault => ({
    place,
    finding:
      finding &&
      JSON.parse(
        JSON.stringify(finding, (name, part) => (name !== "code" && typeof part === "string" ? cut(part) : part)),
      ),
    allowed: allowed && (cutCheck(allowed) as GuardFault["allowed"]),
  });
  const { derivedImpact } = brief;
  const { attributes, ...agentsWords } = brief.agentSupplied;
  return {
    ...brief,
    description: brief.description && cut(brief.description),
    impact: cut(brief.impact),
    derivedImpact: derivedImpact && {
      ...derivedImpact,
      things: derivedImpact.things.map((thing) => cutFields(thing)),
    },
    arguments: cutFields(brief.arguments),
    checks: brief.checks.slice(0, items).map((check) => ({
      argument: cut(check.argument),
      passed: check.passed.map(cut),
      findings: check.findings?.map(cutCheck),
    })),
    findings: brief.findings?.slice(0, items).map(cutFault),
    origins: brief.origins?.slice(0, items).map(({ place, origins }) => ({ place, origins: origins.slice(0, 1) })),
    agentSupplied: { ...cutFields(agentsWords), attributes: attributes && cutFields(attributes) },
    votes: brief.votes.map((vote) => ({ ...vote, note: vote.note && cut(vote.note) })),
    edited: brief.edited && { ...brief.edited, original: cutFields(brief.edited.original) },
  };
}
