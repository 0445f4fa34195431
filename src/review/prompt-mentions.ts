import { isGrantable, isOpenTo } from "../decision/access.js";
import type { Caller } from "../model/principal.js";
import type { Policy } from "../policy/policy.js";

interface Mention {
  tool: string;
  line: number;
  /** Why the agent cannot count on it. */
  because: "not_in_policy" | "closed" | "needs_grant";
}

/** A name such as `search` is also a word, so it counts only in quotes, before `(`, or beside the word "tool". */
function patternFor(name: string): RegExp {
  const literal = name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const whole = `(?<![A-Za-z0-9-])(?<![A-Za-z0-9]_)${literal}(?![A-Za-z0-9]|[_.-][A-Za-z0-9])`;
  if (!/^[A-Z]?[a-z]+$/.test(name)) return new RegExp(whole);
  return new RegExp(
    `[\`"'“‘「*]${whole}[\`"'”’」*]|${whole}(\\(|\\s*(tool\\b|工具))|(\\b[Tt]ool:?|工具[:：]?)\\s*${whole}`,
  );
}

/** The tools that a prompt names and this agent may not use. `unnamed` are upstreams' tools that the policy leaves out. */
export function mentionsIn(prompt: string, policy: Policy, caller: Caller, unnamed: Iterable<string>): Mention[] {
  const barred = new Map<string, Mention["because"]>([...unnamed].map((name) => [name, "not_in_policy"]));
  for (const tool of policy.tools.values()) {
    if (isOpenTo(policy, caller, tool)) barred.delete(tool.name);
    else barred.set(tool.name, isGrantable(policy, caller, tool.name) ? "needs_grant" : "closed");
  }
  // Markdown editors escape underscores.
  const lines = prompt.replaceAll("\\_", "_").split(/\r\n?|\n/);
  return [...barred]
    .map(([tool, because]) => {
      const pattern = patternFor(tool);
      return { tool, line: lines.findIndex((line) => pattern.test(line)) + 1, because };
    })
    .filter(({ line }) => line > 0)
    .sort((one, other) => one.line - other.line);
}
