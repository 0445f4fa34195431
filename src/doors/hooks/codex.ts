import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { isJsonObject } from "../../model/json.js";
import {
  fromFolder,
  type Host,
  id,
  parseEvent,
  preToolUseOutput,
  shellLine,
  WAITING_MESSAGE,
  withPaths,
} from "./host.js";

const common = z.object({ session_id: id, turn_id: id.optional(), agent_id: id.optional() });
const request = common.extend({ tool_name: id, tool_input: z.unknown(), cwd: id });
const toolUse = request.extend({ tool_use_id: id });
const shape = z.discriminatedUnion("hook_event_name", [
  common.extend({ hook_event_name: z.literal("UserPromptSubmit"), prompt: z.string() }),
  toolUse.extend({ hook_event_name: z.literal("PreToolUse"), tool_target_is_remote: z.boolean().optional() }),
  request.extend({ hook_event_name: z.literal("PermissionRequest") }),
  toolUse.extend({
    hook_event_name: z.literal("PostToolUse"),
    tool_response: z.unknown().optional(),
    parent_tool_use_id: id.optional(),
  }),
  common.extend({ hook_event_name: z.enum(["Stop", "SubagentStop", "SessionEnd"]) }),
]);

/** Codex allows a session's last hook no more. */
const SESSION_END_SECONDS = 3;

/** Codex trims a line before it looks for a header, and takes U+0085 for a space. */
const PATCH_HEADER = /^[\s\u0085]*\*\*\* (?:Add File|Delete File|Update File|Move to): (.*)$/s;

/** Every file that a patch names. A `..` or a `~` can be read in two ways, and both are given. */
function pathsInPatch(patch: string, cwd: string): string[] {
  const named = patch.split("\n").flatMap((line) => PATCH_HEADER.exec(line)?.[1]?.trimEnd() ?? []);
  return [...new Set(named.flatMap((path) => [fromFolder(cwd, path), resolve(cwd, path)]))];
}

function argumentsOf({ tool_name: tool, tool_input: input, cwd }: z.output<typeof request>): unknown {
  if (tool === "view_image") return withPaths(input, ["path"], (path) => fromFolder(cwd, path));
  if (tool !== "apply_patch" || !isJsonObject(input)) return input;
  return { ...input, paths: typeof input.command === "string" ? pathsInPatch(input.command, cwd) : [] };
}

export const codex: Host = {
  title: "Codex",
  settingsFile: ".codex/hooks.json",

  settings(launch) {
    const hook = { type: "command", command: shellLine(codex, launch), timeout: launch.timeoutSeconds };
    const recording = [{ hooks: [hook] }];
    return {
      hooks: {
        UserPromptSubmit: recording,
        // Without `onFailure`, a hook that cannot start or runs out of time lets the call through.
        PreToolUse: [{ hooks: [{ ...hook, onFailure: "block", statusMessage: WAITING_MESSAGE }] }],
        PermissionRequest: recording,
        PostToolUse: recording,
        Stop: recording,
        SubagentStop: recording,
        SessionEnd: [{ hooks: [{ ...hook, timeout: SESSION_END_SECONDS }] }],
      },
    };
  },

  read(value) {
    const event = parseEvent(codex, shape, value);
    const session = { sessionId: event.session_id, turnId: event.turn_id, subagentId: event.agent_id };
    if (event.hook_event_name === "UserPromptSubmit") return { is: "prompt", ...session, text: event.prompt };
    if (!("tool_name" in event))
      return { is: "moved_on", ...session, from: event.hook_event_name === "SessionEnd" ? "session" : "turn" };
    const { tool_name: tool, tool_input: input, cwd } = event;
    const use = { ...session, tool, args: argumentsOf(event) };
    switch (event.hook_event_name) {
      case "PreToolUse": {
        if (event.tool_target_is_remote) throw new Error("The call's files are on another machine, out of its sight.");
        const [useId, isProxied, isShell] = [event.tool_use_id, tool.startsWith("mcp__sallyport__"), tool === "Bash"];
        // The event does not say whether a command is to leave the sandbox, and that is what Codex asks about.
        return { is: "before", ...use, useId, input, cwd, isProxied, outlastsTurn: isShell, leavesSandbox: isShell };
      }
      case "PermissionRequest":
        return { is: "asking", ...use };
      case "PostToolUse": {
        const { tool_use_id: useId, parent_tool_use_id: outerUseId, tool_response: result } = event;
        return { is: "after", ...use, useId, outerUseId, end: { result } };
      }
    }
  },

  answer(answer, { tool, input }) {
    if (answer.is === "deny")
      return preToolUseOutput({ permissionDecision: "deny", permissionDecisionReason: answer.reason });
    const { paths: _derived, ...patch } = answer.args;
    const updatedInput = tool === "apply_patch" ? patch : answer.args;
    if (isDeepStrictEqual(updatedInput, input ?? {})) return undefined;
    // Here "allow" only carries new input, and is an error without it. Codex's own approval still follows.
    return preToolUseOutput({ permissionDecision: "allow", updatedInput, additionalContext: answer.note });
  },

  allowance: { hookSpecificOutput: { hookEventName: "PermissionRequest", decision: { behavior: "allow" } } },
};
