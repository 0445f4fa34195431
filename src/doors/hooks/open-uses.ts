import type { DoorGateway, Notes } from "../../gateway/door.js";
import type { CallContext } from "../../model/call.js";
import { DAY } from "../../model/duration.js";
import { keyOf, newId } from "../../model/ids.js";
import { objectIn } from "../../model/json.js";
import type { Principal } from "../../model/principal.js";
import { noteKey } from "../notes.js";

/** The tool uses that a coding agent was told to go ahead with, until it says how they ended. */

export interface OpenUse {
  /** Absent for a tool behind `sallyport mcp`, which makes the call itself. */
  callId?: string;
  sessionId: string;
  turnId?: string;
  subagentId?: string;
  useId?: string;
  tool: string;
  digest: string;
  skipsPrompt?: boolean;
  outlastsTurn?: boolean;
}

export type StoredUse = OpenUse & { key: string };

type Row = OpenUse & { owner: string; expiresAt: number };

/** For finding a use where the host gives no id. A host may add a `description` when it asks its user. */
export function digestOf(args: unknown): string {
  const entries = Object.entries(objectIn(args)).filter(([name]) => name !== "description");
  return keyOf(JSON.stringify(entries.sort(([one], [other]) => (one < other ? -1 : 1))));
}

export class OpenUses {
  readonly #notes: Notes<Row>;
  readonly #owner: string;

  constructor(gateway: DoorGateway, principal: Principal) {
    this.#notes = gateway.notes("hook-use");
    this.#owner = noteKey(principal, undefined);
  }

  add(use: OpenUse): Promise<void> {
    return this.#notes.put(newId(), (now) => ({ ...use, owner: this.#owner, expiresAt: now + DAY }));
  }

  /** This principal's, the latest first. Few are open at once. */
  async find(isWanted: (use: OpenUse) => boolean): Promise<StoredUse[]> {
    const found: (Row & StoredUse)[] = [];
    for await (const page of this.#notes.pages()) {
      for (const { key, row } of page) if (row.owner === this.#owner && isWanted(row)) found.push({ ...row, key });
    }
    return found.sort((one, other) => other.expiresAt - one.expiresAt);
  }

  /** Of those who ask at once, one gets true. */
  async close({ key }: StoredUse): Promise<boolean> {
    return (await this.#notes.take(key)) !== undefined;
  }
}

/** The conversation that a use belongs to, with the user's own words if they began this turn. */
export async function contextOf(
  gateway: DoorGateway,
  principal: Principal,
  { sessionId, turnId }: Pick<OpenUse, "sessionId" | "turnId">,
): Promise<CallContext> {
  const last = await gateway.prompts.last(principal, sessionId);
  const traceId = turnId ?? last?.id;
  return { sessionId, traceId, prompt: (last?.id === traceId && last?.text) || undefined };
}

/**
 * MCP carries no conversation, but the hook sees a call just before the proxy does. So the two share a session, and
 * with it labels and limits. Hosts respell a tool's name, and may shorten it or add to its arguments.
 */
export async function hookedContext(
  gateway: DoorGateway,
  principal: Principal,
  tool: string,
  args: unknown,
): Promise<CallContext | undefined> {
  const uses = await new OpenUses(gateway, principal).find(({ callId }) => callId === undefined);
  if (uses.length === 0) return undefined;
  const plain = (name: string): string => name.replace(/\W/g, "_");
  const named = uses.filter((one) => plain(one.tool).endsWith(`_${plain(tool)}`));
  const digest = digestOf(args);
  const use = (named.length > 0 ? named : uses).find((one) => one.digest === digest) ?? named[0];
  return use && contextOf(gateway, principal, use);
}
