import { isAbsolute, sep } from "node:path";
import { z } from "zod";
import { isJsonObject, type JsonObject } from "../../model/json.js";

/** What the hook knows of a coding agent. Each host translates its own events to these, and the answers back. */

interface InSession {
  sessionId: string;
  /** All that follows from one prompt. */
  turnId?: string;
  /** Absent for the main agent. */
  subagentId?: string;
}

interface ToolUse extends InSession {
  tool: string;
  /** The tool's input, with paths as the host will read them. */
  args: unknown;
  /** Not every host gives one, and not with every event. */
  useId?: string;
}

export interface BeforeUse extends ToolUse {
  is: "before";
  /** The tool's input as the host sent it. */
  input: unknown;
  cwd?: string;
  /** The tool is behind `sallyport mcp`, which checks the call itself. */
  isProxied: boolean;
  /** Its end may be reported after its turn is over. */
  outlastsTurn?: boolean;
  /** The host's prompt would be about leaving its sandbox, which no guard judges. */
  leavesSandbox?: boolean;
  /** The model is writing a prompt that will come back later, looking like the user's. */
  schedulesPrompt?: boolean;
}

export interface AfterUse extends ToolUse {
  is: "after";
  end: { result: unknown } | { error: unknown };
  /** Another use that ends with this one. */
  outerUseId?: string;
}

export interface Prompted extends InSession {
  is: "prompt";
  text: string;
  /** Undefined where the host does not say who wrote it. */
  isTyped?: boolean;
}

/** The host has finished with some uses, whether or not it ran them. */
export interface MovedOn extends InSession {
  is: "moved_on";
  /** The uses, with what the model was told of each, or all those of a turn or the session. */
  from: ReadonlyMap<string, unknown> | "turn" | "session";
}

/** The host is about to ask its user. */
interface AboutToAsk extends ToolUse {
  is: "asking";
}

export type HookEvent = BeforeUse | AfterUse | Prompted | MovedOn | AboutToAsk;

export type Answer =
  | { is: "deny"; reason: string }
  | {
      is: "go";
      /** What must run. */
      args: JsonObject;
      /** The host need not ask its user. */
      skipsPrompt: boolean;
      /** For the model, when the arguments are not what it asked for. */
      note?: string;
    };

/** How the host is to start the hook. */
interface Launch {
  command: string;
  args: string[];
  timeoutSeconds: number;
}

export interface Host {
  title: string;
  /** Where its settings go, from the project's folder. */
  settingsFile: string;
  /** Throws where they would not guard the host. */
  settings(launch: Launch): object;
  read(event: unknown): HookEvent;
  /** What to print, if anything. */
  answer(answer: Answer, event: BeforeUse): object | undefined;
  /** The answer that spares its user a question, for a host that has an event of its own for that. */
  allowance?: object;
}

export const id = z.string().min(1);

export function parseEvent<Shape extends z.ZodType>(host: Host, shape: Shape, value: unknown): z.output<Shape> {
  const { data, error } = shape.safeParse(value);
  if (!error) return data;
  const faults = error.issues.map(({ path, message }) => `${path.join(".") || "the event"}: ${message}`);
  throw new Error(`Its input is not a hook event of ${host.title} (${faults.join("; ")}). Is --host right?`);
}

/** `..` is kept, for the guard to read after links. */
export function fromFolder(cwd: string | undefined, path: string): string {
  return cwd === undefined || path === "" || isAbsolute(path) || /^~($|\/)/.test(path) ? path : cwd + sep + path;
}

/** A guard starts a relative path at its own base, and the host at its working folder. */
export function withPaths(input: unknown, names: readonly string[], read: (path: string) => string): unknown {
  if (!isJsonObject(input)) return input;
  const paths = names.flatMap((name) => (typeof input[name] === "string" ? [[name, read(input[name])]] : []));
  return { ...input, ...Object.fromEntries(paths) };
}

/** For a host that hands its hook's command to a shell. */
export function shellLine(host: Host, { command, args }: Launch): string {
  if (process.platform === "win32")
    throw new Error(`There are no settings for ${host.title} on Windows: they are not known to fail closed there.`);
  const words = [command, ...args];
  // Gemini CLI fills in its own variables even between quotes, and shells disagree on a backslash there.
  const unsafe = words.find((word) => /[$\\]/.test(word));
  if (unsafe) throw new Error(`${host.title} could misread the $ or \\ in ${unsafe}. Use a name without it.`);
  return words.map((word) => (/^[\w./:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}

export const WAITING_MESSAGE = "Sallyport is checking. If it waits, answer in: sallyport approvals watch";

/** Claude Code and Codex take the answer before a call in the same form. */
export function preToolUseOutput(fields: object): object {
  return { hookSpecificOutput: { hookEventName: "PreToolUse", ...fields } };
}
