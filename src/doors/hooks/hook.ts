import { isDeepStrictEqual } from "node:util";
import { isObserved } from "../../decision/access.js";
import type { DoorGateway } from "../../gateway/door.js";
import { givenAt } from "../../model/argument-path.js";
import { DAY } from "../../model/duration.js";
import { newTraceId } from "../../model/ids.js";
import { type Authorized, errorCodeIn } from "../../model/outcome.js";
import type { Principal } from "../../model/principal.js";
import { quote } from "../../model/text.js";
import { CallNotes, noteKey } from "../notes.js";
import type { AfterUse, Answer, BeforeUse, HookEvent, Host, MovedOn, Prompted } from "./host.js";
import { contextOf, digestOf, type OpenUse, OpenUses, type StoredUse } from "./open-uses.js";

/** A coding agent's hook events, from any host. The agent runs its tools itself, so they are `run: caller`. */

/** The sessions in which the model has scheduled a prompt. */
const SELF_PROMPTING = new CallNotes<true>("hook-scheduled", 30 * DAY);

/** Hosts wrap what they add to a prompt in tags, such as a sub-agent's report in `<task-notification>`. */
const HOST_TAG = /^[ \t]*<[a-z][\w-]*[\s>]/im;

interface HookSetting {
  gateway: DoorGateway;
  principal: Principal;
  host: Host;
  wait: number;
  /** A call that a guard judged is answered as allowed, like one that a person approved. */
  skipHostPrompt: boolean;
  signal: AbortSignal;
}

type Setting = HookSetting & { uses: OpenUses };

/** Whether a guard passed a value of this call, and could have stopped it. */
function wasJudged({ gateway: { policy }, principal }: Setting, name: string, outcome: Authorized): boolean {
  const tool = policy.tools.get(name);
  if (!tool || !policy.approval.enabled || isObserved(policy, tool, principal.agent)) return false;
  return tool.guards.some(({ paths }) => paths.some((path) => givenAt(outcome.arguments, path).length > 0));
}

function noteOn({ edited, arguments: args }: Authorized, { args: asked }: BeforeUse): string | undefined {
  if (edited) {
    const note = edited.note === undefined ? "" : ` Their note: ${quote(edited.note, 2000)}.`;
    return `An approver changed the arguments. They are ${quote(args, 4000)}.${note}`;
  }
  const isNarrowed = !isDeepStrictEqual(args.glob, Object(asked).glob);
  return isNarrowed ? `Sallyport left private files out of the search: ${quote(args.glob ?? "", 1000)}.` : undefined;
}

async function before(setting: Setting, event: BeforeUse): Promise<Answer | undefined> {
  const { gateway, principal, wait, signal, uses } = setting;
  const { sessionId, turnId, subagentId, useId, tool, args, cwd, outlastsTurn } = event;
  const use = { sessionId, turnId, subagentId, useId, tool, outlastsTurn };
  if (event.isProxied) return uses.add({ ...use, digest: digestOf(args) }).then(() => undefined);

  const context = { ...(await contextOf(gateway, principal, event)), cwd };
  // No idempotency key: the model's retry has a new id, and must join the request that is waiting.
  const request = { principal, tool, arguments: args, context, wait, signal };
  // Without `run: caller` the gateway would run the tool, and then the agent would run its own as well.
  const outcome = await (gateway.policy.tools.get(tool)?.runByCaller === false
    ? gateway.refuse(request, "needs_run_caller")
    : gateway.call(request, { toolCallId: useId }));
  if (outcome.status !== "AUTHORIZED") {
    const reason = outcome.message ?? `${tool} did not run.`;
    if (errorCodeIn(outcome) === "AUDIT_UNAVAILABLE") throw new Error(reason);
    return { is: "deny", reason };
  }

  const skipsPrompt =
    outcome.approved ?? (setting.skipHostPrompt && !event.leavesSandbox && wasJudged(setting, tool, outcome));
  await Promise.all([
    uses.add({ ...use, callId: outcome.callId, digest: digestOf(outcome.arguments), skipsPrompt }),
    event.schedulesPrompt && SELF_PROMPTING.put(gateway, noteKey(principal, sessionId), true),
  ]);
  return { is: "go", args: outcome.arguments, skipsPrompt, note: noteOn(outcome, event) };
}

async function complete(
  { gateway, principal }: Setting,
  { callId, tool }: OpenUse,
  end: AfterUse["end"],
): Promise<void> {
  if (callId === undefined) return;
  const outcome = await gateway.complete(callId, { principal, ...end });
  if (outcome.status !== "SUCCESS" && errorCodeIn(outcome) !== "TOOL_FAILED")
    throw new Error(`It could not record how ${quote(tool)} ended.`);
}

async function after(setting: Setting, event: AfterUse): Promise<void> {
  const { gateway, principal, uses } = setting;
  const { sessionId, tool, useId, outerUseId, end } = event;
  const open = await uses.find((use) => use.sessionId === sessionId);
  const outer = open.find((use) => outerUseId !== undefined && use.useId === outerUseId);
  if (outer && (await uses.close(outer))) await complete(setting, outer, end);

  const candidates = open.filter((use) => use.useId === useId && use.tool === tool);
  const digest = digestOf(event.args);
  // Where there are no ids, the host's user may also have changed the input since.
  for (const use of [...candidates.filter((one) => one.digest === digest), ...candidates]) {
    if (await uses.close(use)) return complete(setting, use, end);
  }
  // Reporting on a call that nobody authorized is itself refused, which puts it on record.
  await gateway.complete(useId ?? tool, { principal, ...end });
  throw new Error(`It never authorized this use of ${quote(tool)}. Is the hook before the call installed?`);
}

/** No host reports that its user said no, or that its own rule did. It only goes on without the result. */
async function moveOn(setting: Setting, { sessionId, subagentId, from }: MovedOn, keepsTurn?: string): Promise<void> {
  const isOver = (use: OpenUse): boolean => {
    if (from === "session") return true;
    if (from !== "turn") return from.has(use.useId ?? "");
    return use.subagentId === subagentId && !use.outlastsTurn && (keepsTurn === undefined || use.turnId !== keepsTurn);
  };
  async function end(use: StoredUse): Promise<void> {
    const told = typeof from === "string" ? undefined : from.get(use.useId ?? "");
    const why = typeof told === "string" ? `It told its model: ${told}` : "Its user or its settings may have said no";
    const error = `the agent went on without reporting a run. ${why}`;
    if (await setting.uses.close(use)) await complete(setting, use, { error });
  }
  await Promise.all((await setting.uses.find((use) => use.sessionId === sessionId && isOver(use))).map(end));
}

/** Guards take a prompt for the user's own words, so one that a model or the host may have written is not kept. */
async function prompted(setting: Setting, event: Prompted): Promise<void> {
  const { gateway, principal } = setting;
  const { sessionId, turnId, subagentId, text } = event;
  if (subagentId !== undefined) return;
  const isTyped =
    event.isTyped ?? !(HOST_TAG.test(text) || (await SELF_PROMPTING.get(gateway, noteKey(principal, sessionId))));
  await gateway.prompts.keep(principal, sessionId, { id: turnId ?? newTraceId(), text: isTyped ? text : "" });
  // A turn that its user broke off has no other end.
  await moveOn(setting, { is: "moved_on", sessionId, from: "turn" }, turnId);
}

/** The event names no use, so every use that it could mean must need no question. */
async function needsNoQuestion({ uses }: Setting, event: Extract<HookEvent, { is: "asking" }>): Promise<boolean> {
  const digest = digestOf(event.args);
  const same = (["sessionId", "turnId", "subagentId", "tool"] as const).map((key) => [key, event[key]] as const);
  const meant = await uses.find((use) => use.digest === digest && same.every(([key, value]) => use[key] === value));
  return meant.length > 0 && meant.every(({ skipsPrompt }) => skipsPrompt);
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error('Its input is not JSON. A coding agent runs this command: see "sallyport hook --settings".');
  }
}

/** What to print for an event, if anything. Throws where the event could not be judged or recorded. */
export async function handleHookEvent(given: HookSetting, text: string): Promise<object | undefined> {
  const { gateway, principal, host } = given;
  const setting = { ...given, uses: new OpenUses(gateway, principal) };
  const event = host.read(parseJson(text));
  switch (event.is) {
    case "before": {
      const answer = await before(setting, event);
      return answer && host.answer(answer, event);
    }
    case "asking":
      return (await needsNoQuestion(setting, event)) ? host.allowance : undefined;
    case "after":
      return after(setting, event).then(() => undefined);
    case "moved_on":
      return moveOn(setting, event).then(() => undefined);
    case "prompt":
      return prompted(setting, event).then(() => undefined);
  }
}
