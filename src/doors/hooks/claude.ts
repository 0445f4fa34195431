import { isAbsolute } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { isJsonObject } from "../../model/json.js";
import { fromFolder, type Host, id, parseEvent, preToolUseOutput, WAITING_MESSAGE, withPaths } from "./host.js";

const common = z.object({ session_id: id, prompt_id: id.optional(), agent_id: id.optional() });
const toolUse = common.extend({ tool_name: id, tool_use_id: id, tool_input: z.unknown(), cwd: id.optional() });
const batch = z.array(z.object({ tool_use_id: id, tool_response: z.unknown().optional() }));
const shape = z.discriminatedUnion("hook_event_name", [
  common.extend({ hook_event_name: z.literal("UserPromptSubmit"), prompt: z.string(), source: id.optional() }),
  toolUse.extend({ hook_event_name: z.literal("PreToolUse") }),
  toolUse.extend({ hook_event_name: z.literal("PostToolUse"), tool_response: z.unknown().optional() }),
  toolUse.extend({ hook_event_name: z.literal("PostToolUseFailure"), error: z.unknown().optional() }),
  toolUse.extend({ hook_event_name: z.literal("PermissionDenied"), reason: z.string().optional() }),
  common.extend({ hook_event_name: z.literal("PostToolBatch"), tool_calls: batch }),
  common.extend({ hook_event_name: z.literal("SessionEnd") }),
]);

const FILE_TOOLS = ["Read", "Write", "Edit", "NotebookEdit", "Grep", "Glob"];

/** An absolute pattern names the folder to search, whatever `path` says. */
function withGlobFolder(input: unknown): unknown {
  if (!isJsonObject(input) || typeof input.pattern !== "string" || !isAbsolute(input.pattern)) return input;
  const [, path, pattern] = /^([^*?[{]*[\\/])(.+)$/s.exec(input.pattern) ?? [];
  return path ? { ...input, path, pattern } : input;
}

function argumentsOf({ tool_name: tool, tool_input: input, cwd }: z.output<typeof toolUse>): unknown {
  if (!FILE_TOOLS.includes(tool)) return input;
  const given = tool === "Glob" ? withGlobFolder(input) : input;
  return withPaths(given, ["file_path", "notebook_path", "path"], (path) => fromFolder(cwd, path));
}

export const claude: Host = {
  title: "Claude Code",
  settingsFile: ".claude/settings.local.json",

  settings({ command, args, timeoutSeconds: timeout }) {
    const hook = { type: "command", command, args, timeout };
    const recording = [{ hooks: [hook] }];
    return {
      hooks: {
        UserPromptSubmit: recording,
        // Without `onFailure`, a hook that cannot start or runs out of time lets the call through.
        PreToolUse: [{ hooks: [{ ...hook, onFailure: "block", statusMessage: WAITING_MESSAGE }] }],
        PostToolUse: recording,
        PostToolUseFailure: recording,
        PermissionDenied: recording,
        PostToolBatch: recording,
        SessionEnd: recording,
      },
    };
  },

  read(value) {
    const event = parseEvent(claude, shape, value);
    const session = { sessionId: event.session_id, turnId: event.prompt_id, subagentId: event.agent_id };
    if (event.hook_event_name === "UserPromptSubmit") {
      const isTyped = event.source === undefined ? undefined : ["user", "sdk"].includes(event.source);
      return { is: "prompt", ...session, text: event.prompt, isTyped };
    }
    if (event.hook_event_name === "SessionEnd") return { is: "moved_on", ...session, from: "session" };
    if (event.hook_event_name === "PostToolBatch") {
      const from = new Map(event.tool_calls.map((call) => [call.tool_use_id, call.tool_response]));
      return { is: "moved_on", ...session, from };
    }
    const { tool_name: tool, tool_input: input, cwd } = event;
    const use = { ...session, tool, useId: event.tool_use_id, args: argumentsOf(event) };
    switch (event.hook_event_name) {
      case "PreToolUse":
        return {
          is: "before",
          ...use,
          input,
          cwd,
          isProxied: tool.startsWith("mcp__sallyport__"),
          leavesSandbox: Boolean(Object(input).dangerouslyDisableSandbox),
          schedulesPrompt: tool === "ScheduleWakeup" || tool === "CronCreate",
        };
      case "PostToolUse":
        return { is: "after", ...use, end: { result: event.tool_response } };
      case "PostToolUseFailure":
        return { is: "after", ...use, end: { error: event.error ?? "it gave no reason" } };
      case "PermissionDenied":
        return {
          is: "after",
          ...use,
          end: { error: `the agent's own settings refused it: ${event.reason ?? "no reason"}` },
        };
    }
  },

  answer(answer, { input, cwd }) {
    if (answer.is === "deny")
      return preToolUseOutput({ permissionDecision: "deny", permissionDecisionReason: answer.reason });
    // Its own working folder, in place of an absent path, is no change.
    const given = Object.entries(answer.args).filter(([name, value]) => value !== cwd || name in Object(input));
    const isChanged = !isDeepStrictEqual(Object.fromEntries(given), input ?? {});
    if (!isChanged && !answer.skipsPrompt) return undefined;
    return preToolUseOutput({
      // With no decision, its own permission settings judge the input. Its deny rules do so even after "allow".
      permissionDecision: answer.skipsPrompt ? "allow" : undefined,
      updatedInput: isChanged ? answer.args : undefined,
      additionalContext: answer.note,
    });
  },
};
