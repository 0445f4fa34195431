import { type CallStatus, statusAfter } from "../../audit/read/call-history.js";
import { formatDuration } from "../../model/duration.js";
import type { AuditRecord } from "../../model/event.js";
import { placeInTask, type TaskPlace, taskTree } from "../../model/task-tree.js";
import { counted, visible } from "../../model/text.js";
import { english } from "../../model/wording/en/english.js";
import { callerOf, detailsOf, titleOf, toolOf } from "./entry-text.js";
import { type FindGrant, grantLines, treeLines } from "./task-text.js";

/** A trace as text: each call with its entries in order. */

const LONGEST_VALUE = 600;
const LABEL_WIDTH = 11;

/** What has been told of one call. Its records are not kept, since they may be large. */
class CallTimeline {
  readonly place: TaskPlace;
  readonly #tool: string;
  readonly #title: string | undefined;
  readonly #began: number;
  readonly #lines: string[];
  readonly #told = new Map<string, string>();
  #entries = 0;
  #status: CallStatus | undefined;
  #findings = 0;
  #hasGrant = false;
  #tookMs = 0;

  constructor(first: AuditRecord) {
    const { callId, roles, payload, time } = first;
    const caller = [
      callerOf(first),
      roles?.length && `roles ${roles.join(" ")}`,
      payload?.sessionId && `session ${payload.sessionId}`,
    ].filter(Boolean);
    this.place = placeInTask(first);
    this.#tool = toolOf(first) ?? "(no tool)";
    this.#title = callId && `${this.#tool}  call ${callId}`;
    this.#began = Date.parse(time);
    this.#lines = caller.length > 0 ? [`  by ${caller.join(", ")}`] : [];
  }

  add(record: AuditRecord, length: number): void {
    const { grantId, findings } = record.payload ?? {};
    const { type, status, code } = record;
    // A read of an MCP resource or prompt has its place in the tree too.
    const ofRequest = type.startsWith("request.") && status ? { status, code } : undefined;
    this.#status = statusAfter(record, this.#entries++ === 0) ?? ofRequest ?? this.#status;
    this.#hasGrant ||= grantId !== undefined;
    if (Array.isArray(findings)) this.#findings = findings.length;
    this.#tookMs = Date.parse(record.time) - this.#began;
    const details = detailsOf(record, this.#told, length);
    const width = details.reduce((widest, [label]) => Math.max(widest, label.length), LABEL_WIDTH);
    this.#lines.push(
      `  ${record.time.replace("T", " ")}  #${record.seq}  ${titleOf(record)}`,
      ...details.map(([label, text]) => `      ${label.padEnd(width)} ${text}`),
    );
  }

  /** Its line in the tree. */
  get headline(): string {
    const { status, code } = this.#status ?? {};
    const notes = [
      (code ? english.codes[code] : status && english.statuses[status])?.toLowerCase(),
      this.#findings > 0 && counted(this.#findings, "finding"),
      this.#hasGrant && "under a grant",
    ];
    return `${this.#tool}: ${notes.filter(Boolean).join(", ")}  ${this.place.callId}`;
  }

  get text(): string {
    const took = this.#entries > 1 ? `, ${formatDuration(this.#tookMs)} in all` : "";
    return [...(this.#title ? [this.#title + took] : []), ...this.#lines].map(visible).join("\n");
  }
}

/** The task's tree and grants, if it has any, and then each call's entries together, in the order in which the calls began. */
export async function timelineText(
  records: AsyncIterable<AuditRecord> | AuditRecord[],
  { full = false, findGrant }: { full?: boolean; findGrant?: FindGrant } = {},
): Promise<string> {
  const timelines = new Map<string | number, CallTimeline>();
  const grants = new Map<string, number>();
  const length = full ? Number.POSITIVE_INFINITY : LONGEST_VALUE;
  let heading: string | undefined;
  for await (const record of records) {
    heading ??= visible(`trace ${record.traceId}`);
    const key = record.callId ?? record.seq;
    const timeline = timelines.get(key) ?? new CallTimeline(record);
    timelines.set(key, timeline);
    timeline.add(record, length);
    const grantId = record.payload?.grantId;
    if (typeof grantId === "string" && !grants.has(grantId)) grants.set(grantId, record.seq);
  }
  const task = [
    treeLines(taskTree([...timelines.values()])),
    findGrant ? await grantLines(grants, findGrant, length) : [],
  ]
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.map(visible).join("\n"));
  return [heading, ...task, ...[...timelines.values()].map(({ text }) => text)].join("\n\n");
}
