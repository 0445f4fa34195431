import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { SECOND } from "../model/duration.js";

/** Time for the hook to start, and to answer after its wait. */
const MARGIN_SECONDS = 30;

/** Every tool, but for those that come through `sallyport mcp` and are checked there. */
const MATCHER = "^(?!mcp__sallyport__)";

/** How another program starts this one. Absolute paths, since that program has its own folder and PATH. */
export function launcher(name: string, policy: string, ...flags: string[]): { command: string; args: string[] } {
  const main = fileURLToPath(new URL("main.js", import.meta.url));
  return { command: process.execPath, args: [main, name, "-c", resolve(policy), ...flags] };
}

/** The `hooks` of Claude Code's settings. */
export function hookSettings(policy: string, flags: readonly string[], waitMs: number): object {
  const timeout = Math.ceil(waitMs / SECOND) + MARGIN_SECONDS;
  // Without `onFailure`, a hook that cannot start or runs out of time lets the call through.
  const blocking = { type: "command", ...launcher("hook", policy, ...flags), timeout, onFailure: "block" };
  const { onFailure: _block, ...recording } = blocking;
  const afterwards = [{ matcher: MATCHER, hooks: [recording] }];
  return {
    hooks: {
      UserPromptSubmit: [{ hooks: [recording] }],
      PreToolUse: [{ matcher: MATCHER, hooks: [blocking] }],
      PostToolUse: afterwards,
      PostToolUseFailure: afterwards,
      PermissionDenied: afterwards,
    },
  };
}
