import type { EventType } from "../model/event.js";
import type { JsonObject } from "../model/json.js";
import { type Conversation, QUESTION_FEATURES, type Questions } from "../runners/mcp/conversation.js";
import { UpstreamFault } from "../runners/mcp/fault.js";
import type { Feature } from "../runners/mcp/options.js";

const MISSING_CAPABILITY = -32021;

/** Resolves once the entry is on disk. */
export type Recorder = (type: EventType, details: JsonObject) => Promise<void>;

/** What an upstream may have of a conversation: only the open features, and each question and answer on the record. */
export function guardConversation(
  conversation: Conversation,
  open: ReadonlySet<Feature>,
  record: Recorder,
): Conversation | undefined {
  const log = open.has("logging") ? conversation.log : undefined;
  if (!log && !Object.values(QUESTION_FEATURES).some((feature) => open.has(feature))) return undefined;
  const allowed = Object.entries(conversation.capabilities).filter(([feature]) => open.has(feature as Feature));

  async function ask(questions: Questions, signal: AbortSignal): Promise<JsonObject> {
    if (!Object.values(questions).every((question) => open.has(QUESTION_FEATURES[question?.method]))) {
      await record("input.refused", { questions });
      throw new UpstreamFault("answered", "The server asked for a kind of input that the policy does not allow.");
    }
    await record("input.requested", { questions });
    const given = await conversation.ask(questions, signal);
    const answers = Object.fromEntries(Object.keys(questions).map((key) => [key, given[key] ?? null]));
    await record("input.answered", { answers });
    return answers;
  }

  return {
    client: conversation.client,
    capabilities: Object.fromEntries(allowed),
    log,
    ask: (questions, signal) => ask(questions, signal).catch((error) => Promise.reject(faultOf(error))),
  };
}

function faultOf(error: unknown): UpstreamFault {
  if (error instanceof UpstreamFault) return error;
  const { code, data } = (error ?? {}) as { code?: unknown; data?: JsonObject };
  if (code !== MISSING_CAPABILITY) return new UpstreamFault("answered", "The server's question got no answer.");
  return new UpstreamFault("answered", "The server needs input that this client cannot give.", { code, data });
}
