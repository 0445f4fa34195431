import type { Command } from "commander";
import type { Dialect } from "../guards/sql/reading.js";
import { visible } from "../model/text.js";
import type { Policy, ToolPolicy } from "../policy/policy.js";
import { type Suggestion, suggest } from "../review/suggest/suggest.js";
import { policyOptions, print, sendConsoleToStderr } from "./context.js";
import { surroundingsOf } from "./init/surroundings.js";
import { withLog, withPeriod, withProgress } from "./log-options.js";

function remark(line: string): void {
  process.stderr.write(`${visible(line)}\n`);
}

function remarksOn({ summary, changes, notes }: Suggestion): string[] {
  return [
    summary,
    ...changes.flatMap(({ summary, rare = [] }) => [`${summary}.${rare[0] ? " Rare, and not allowed:" : ""}`, ...rare]),
    ...notes.flatMap(({ tool, lines: [first, ...rest] }) => [`${tool}: ${first}`, ...rest]),
    ...(changes.length > 0
      ? ['Save it beside the present policy, read it, and try it with "sallyport replay FILE".']
      : []),
  ];
}

function dialectOf({ upstreams }: Policy, { name, upstream = "", description }: ToolPolicy): Dialect | undefined {
  return surroundingsOf(`${upstream} ${name} ${description}`, upstreams.get(upstream) ?? {}).dialect as Dialect;
}

export function register(program: Command): void {
  withPeriod(program.command("suggest"))
    .description("print the policy, tightened to what the log shows was really used; it changes no file")
    .action(async (period: { since?: Date; until?: Date }, command: Command) => {
      sendConsoleToStderr();
      const suggestion = await withLog(command, ({ core }) =>
        withProgress("Reading", (onProgress) =>
          suggest(core.log.store, policyOptions(command), { ...period, onProgress, dialectOf }, remark),
        ),
      );
      print(command, suggestion, () => suggestion.policy);
      remarksOn(suggestion).forEach(remark);
    });
}
