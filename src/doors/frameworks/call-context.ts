import type { Attachments } from "../../gateway/door.js";
import type { CallContext } from "../../model/call.js";
import { identifierProblem } from "../../model/faithful.js";
import { shorten } from "../../model/text.js";
import type { Policy } from "../../policy/policy.js";
import { trackRunningCall } from "../../runners/running-call.js";
import type { GuardOptions } from "./options.js";

/** Where a call comes from: which call started its agent, at which step, and on whose words. */

/** A conversation can be far longer than a request may be, and an approver reads only so much. */
const LONGEST_CONTEXT = 20_000;
/** Under a `source` guard, each call hashes the user's turns. */
const MOST_TURNS = 50;
const MOST_CHARACTERS_OF_TURNS = 100_000;

const runningCall = trackRunningCall();

/** What a framework tells of the conversation round a call. */
export interface CallSurroundings {
  /** The last user message, whoever wrote it. */
  prompt?: string;
  reasoning?: string;
  step?: string | number;
  /** The user messages that show no sign of another author, oldest first. */
  userMessages?: readonly (string | undefined)[];
  /** The framework shows that nothing of its own started this agent. */
  isTopLevel?: boolean;
}

export type Provenance = Pick<Attachments, "inferredParent" | "promptMayBeModels" | "userTurns">;

function shortened(text: string | undefined): string | undefined {
  return text ? shorten(text, LONGEST_CONTEXT) : undefined;
}

function latestOf(turns: readonly string[]): string[] {
  let left = MOST_CHARACTERS_OF_TURNS;
  return turns
    .slice(-MOST_TURNS)
    .reverse()
    .filter(({ length }) => {
      if (length > left) return false;
      left -= length;
      return true;
    });
}

/** Such an agent may have been started from another process, where no framework can see it. */
function isDelegatedTo({ agents }: Policy, agent: string | undefined): boolean {
  return [...agents.values()].some(({ delegatesTo }) => delegatesTo.includes(agent as string));
}

/** To be called in the framework's own async context. */
export function contextOf(
  policy: Policy,
  options: GuardOptions,
  around: CallSurroundings,
): { context: CallContext; provenance: Provenance } {
  const { sessionId, traceId, task, parentCallId, attributes, cwd } = options;
  const given = [options.prompt ?? []].flat();
  const isTrusted =
    options.trustUserMessages ??
    (given.length === 0 && around.isTopLevel && !isDelegatedTo(policy, options.principal?.agent));
  const turns = [...((isTrusted === true && around.userMessages) || []), ...given].filter(
    (turn) => typeof turn === "string",
  );
  const whole = given.at(-1) ?? around.prompt;
  const prompt = shortened(whole);
  // A step that the host did not choose must not get a call refused.
  const step = options.step ?? (identifierProblem(String(around.step)) ? undefined : around.step);
  const reasoning = shortened(around.reasoning);
  return {
    context: { sessionId, traceId, task, prompt, reasoning, parentCallId, step, attributes, cwd },
    provenance: {
      inferredParent: runningCall(),
      promptMayBeModels: whole === undefined || !turns.includes(whole),
      userTurns: latestOf(turns.filter((turn) => turn !== prompt)),
    },
  };
}
