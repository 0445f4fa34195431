import { type Command, InvalidArgumentError } from "commander";
import type { AnchorStatus } from "../audit/anchors/anchors.js";
import type { Progress } from "../audit/read/scan.js";
import { type AuditFilter, attributeIn } from "../audit/read/search.js";
import type { OperatorGateway } from "../gateway/runtime/open.js";
import { parseDuration } from "../model/duration.js";
import { SallyportError } from "../model/errors.js";
import { EVENT_TYPES } from "../model/event.js";
import { STATUS_OF_CODE, STATUSES } from "../model/outcome.js";
import { didYouMean, visible } from "../model/text.js";
import { withGateway } from "./context.js";

/** What the commands that read the log have in common. */

const REDRAW_MS = 100;

/** Needs none of the policy's secrets or code, and writes nothing unasked. */
export function withLog<Result>(
  command: Command,
  work: (gateway: OperatorGateway) => Promise<Result>,
): Promise<Result> {
  return withGateway(command, { purpose: "audit", passive: true }, work);
}

/** A command that changes the log anchors it too, since no gateway may be running. This tells of each failure. */
export function anchorNotes(statuses: readonly AnchorStatus[]): string[] {
  return statuses
    .filter(({ error }) => error !== undefined)
    .map(({ name, error }) => visible(`Note: The anchor ${name} lacks this (${error}). Run "sallyport audit anchor".`));
}

/** `7d` is seven days ago. A date or a time with no zone is in UTC, as the log is. */
export function timeOption(text: string): Date {
  const ago = parseDuration(text);
  const [, day, clock = "00:00", zone = "Z"] =
    /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)?)?$/i.exec(text.trim()) ?? [];
  const time = new Date(ago === undefined ? `${day}T${clock}${zone}` : Date.now() - ago);
  // A date such as 02-30 would otherwise be read as a day in March.
  const isReal = !Number.isNaN(time.getTime()) && (day === undefined || new Date(day).toISOString().startsWith(day));
  if (isReal) return time;
  throw new InvalidArgumentError("Give a time such as 2026-01-31 or 2026-01-31T09:00Z, or an age such as 7d.");
}

export function countOption(text: string): number {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number.");
}

function oneOf(words: readonly string[]): (text: string) => string {
  return (text) => {
    const word = words.find((known) => known.toLowerCase() === text.toLowerCase());
    if (word) return word;
    throw new InvalidArgumentError(didYouMean(text, words).trim() || `It is one of ${words.join(", ")}.`);
  };
}

export function withPeriod(command: Command): Command {
  return command
    .option("--since <time>", "from this time (2026-01-31, 2026-01-31T09:00Z) or age (7d); UTC by default", timeOption)
    .option("--until <time>", "up to, and not including, this time or age", timeOption);
}

export interface FilterOptions extends Omit<AuditFilter, "argument"> {
  session?: string;
  trace?: string;
  call?: string;
  parent?: string;
  grant?: string;
  attribute?: string;
  arg?: string;
  value?: string;
}

export function withFilter(command: Command): Command {
  return withPeriod(command)
    .option("--agent <name>")
    .option("--tenant <name>")
    .option("--user <name>")
    .option("--session <id>")
    .option("--tool <name>")
    .option("--status <status>", "such as FORBIDDEN", oneOf(STATUSES))
    .option("--code <code>", "such as GUARD_VIOLATION", oneOf(Object.keys(STATUS_OF_CODE)))
    .option("--type <type>", "such as approval.granted", oneOf(EVENT_TYPES))
    .option("--trace <id>")
    .option("--call <id>")
    .option("--step <step>", "made at this step of the model's")
    .option("--attribute <name=value>", "with this attribute, such as ticket=T-88")
    .option("--grant <id>", "this grant's making, uses and end")
    .option("--parent <callId>", "made from within this call")
    .option("--in-chain <agent>", "made by this agent, or by one below it")
    .option("--arg <path=value>", "an argument with this value, such as order_id=SO-104233")
    .option("--value <value>", "any argument with this value");
}

function argumentOf({ arg, value }: FilterOptions): AuditFilter["argument"] {
  if (arg === undefined) return value === undefined ? undefined : { value };
  const sign = arg.indexOf("=");
  if (sign > 0 && value === undefined) return { path: arg.slice(0, sign), value: arg.slice(sign + 1) };
  throw new SallyportError("INVALID_REQUEST", "Give either --arg name=value, or --value for any argument.");
}

export function filterOf(options: FilterOptions): AuditFilter {
  const { since, until, agent, tenant, user, tool, status, code, type, before, limit } = options;
  const ids = { sessionId: options.session, traceId: options.trace, callId: options.call };
  return {
    since,
    until,
    agent,
    tenant,
    user,
    tool,
    status,
    code,
    type,
    before,
    limit,
    ...ids,
    ...{ step: options.step, grantId: options.grant, parentCallId: options.parent, inChain: options.inChain },
    attributes: attributeIn(options.attribute),
    argument: argumentOf(options),
  };
}

/** Keeps one line of a terminal up to date while `work` lasts, and then clears it. */
export async function withProgress<Result>(
  label: string,
  work: (onProgress?: Progress) => Promise<Result>,
): Promise<Result> {
  if (!process.stderr.isTTY) return work();
  let drawnAt = Number.NEGATIVE_INFINITY;
  try {
    return await work((done, total) => {
      if (performance.now() - drawnAt < REDRAW_MS) return;
      drawnAt = performance.now();
      process.stderr.write(`\r${label}: ${Math.floor((100 * done) / total)}%\x1b[K`);
    });
  } finally {
    process.stderr.write("\r\x1b[K");
  }
}
