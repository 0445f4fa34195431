import type { Principal } from "../../model/principal.js";
import type { Table } from "../../store/tables.js";

/** A coding agent's last prompt in a session, masked, kept for the calls that follow it. */
interface Prompt {
  /** `id` is the trace of those calls. */
  note: { id?: string; text: string };
  expiresAt: number;
  principal?: Principal;
  at?: number;
}

export const PROMPTS: Table<Prompt> = { name: "hook-prompt", index: ({ expiresAt }) => ({ dueAt: expiresAt }) };
