import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { OperatorGateway } from "../gateway/runtime/open.js";
import type { Brief } from "../model/brief.js";
import { messageOf } from "../model/errors.js";
import { briefText } from "./brief-text.js";
import { castVote, describeDecision, operator } from "./operator.js";
import { visibleLines } from "./terminal.js";

const POLL_MS = 100;
/** The same call in the same session, for a working day. */
const AGAIN = { count: 100, ttl: "8h" };

/** Lines typed in answer to a prompt. One typed before its prompt is dropped: it answered nothing that was read. */
class Keyboard {
  isClosed = false;
  readonly #lines = createInterface({ input: process.stdin, output: process.stdout });
  #answer: ((line: string | undefined) => void) | undefined;

  constructor() {
    this.#lines.on("line", (line) => this.#answer?.(line.trim()));
    this.#lines.on("SIGINT", () => this.#lines.close());
    this.#lines.on("close", () => {
      this.isClosed = true;
      this.#answer?.(undefined);
    });
  }

  /** Undefined if input ends, or `isMoot` turns true first. */
  async ask(prompt: string, isMoot: () => Promise<boolean>): Promise<string | undefined> {
    if (this.isClosed) return undefined;
    if (process.stdout.isTTY) this.#lines.write(null, { ctrl: true, name: "u" });
    this.#lines.setPrompt(prompt);
    this.#lines.prompt();
    const answer = new Promise<{ line?: string }>((resolve) => {
      this.#answer = (line) => resolve({ line });
    });
    try {
      for (;;) {
        const typed = await Promise.race([answer, sleep(5 * POLL_MS)]);
        if (typed || (await isMoot())) return typed?.line;
      }
    } finally {
      this.#answer = undefined;
    }
  }
}

function say(text: string): void {
  process.stdout.write(`${text}\n`);
}

/** Changes whenever a request needs reading again. */
function versionOf({ callId, digest, expiresAt }: Brief): string {
  return `${callId} ${digest} ${expiresAt}`;
}

async function nextUnseen(
  gateway: OperatorGateway,
  as: string | undefined,
  seen: ReadonlySet<string>,
): Promise<Brief | undefined> {
  for await (const waiting of gateway.waitingRequests({ for: operator(gateway, as) })) {
    const brief = await waiting.read();
    if (brief && !seen.has(versionOf(brief))) return brief;
  }
  return undefined;
}

async function consider(
  gateway: OperatorGateway,
  keyboard: Keyboard,
  brief: Brief,
  as: string | undefined,
): Promise<void> {
  const { callId, digest: seen } = brief;
  const isMoot = async (): Promise<boolean> => {
    const now = await gateway.approvals.get(callId);
    return now?.state !== "pending" || now.digest !== seen;
  };
  say(`\n${briefText(brief)}\n`);
  for (;;) {
    const answer = (await keyboard.ask("Approve? [y]es, [a]gain too, [n]o, [e]dit, [s]kip: ", isMoot))?.toLowerCase();
    if (answer === undefined)
      return say(keyboard.isClosed ? "" : "\nIt has changed, expired or been decided elsewhere.");
    try {
      if (/^s(kip)?$/.test(answer)) return;
      if (/^(y|yes)$/.test(answer)) return say(describeDecision(await castVote(gateway, callId, true, { as, seen })));
      if (/^a(gain)?$/.test(answer)) {
        const approved = await castVote(gateway, callId, true, { as, seen, allowMore: AGAIN });
        return say(`${describeDecision(approved)}\nSo may ${AGAIN.count} more of the same, for ${AGAIN.ttl}.`);
      }
      if (/^(n|no)$/.test(answer)) {
        const note = await keyboard.ask("A note for the agent (optional): ", isMoot);
        return say(describeDecision(await castVote(gateway, callId, false, { as, seen, note })));
      }
      const edit = /^e(dit)?$/.test(answer) && (await keyboard.ask("The arguments to change, as JSON: ", isMoot));
      if (!edit) continue;
      const edited = await castVote(gateway, callId, true, {
        as,
        seen,
        arguments: { ...brief.arguments, ...JSON.parse(edit) },
      });
      return say(describeDecision(edited));
    } catch (error) {
      say(visibleLines(messageOf(error)));
    }
  }
}

/** Shows each request as it arrives and asks for a decision, until input ends. */
export async function watch(gateway: OperatorGateway, as: string | undefined): Promise<void> {
  operator(gateway, as);
  const keyboard = new Keyboard();
  const seen = new Set<string>();
  let hasNews = true;
  await gateway.onEntry(({ type }) => {
    hasNews ||= type.startsWith("approval.");
  });
  say("Waiting for requests. Press Ctrl-C to stop.");
  while (!keyboard.isClosed) {
    if (!hasNews) {
      await sleep(POLL_MS);
      continue;
    }
    hasNews = false;
    const brief = await nextUnseen(gateway, as, seen);
    if (!brief) continue;
    hasNews = true;
    seen.add(versionOf(brief));
    await consider(gateway, keyboard, brief, as);
  }
}
