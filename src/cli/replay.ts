import { type Command, InvalidArgumentError } from "commander";
import { loadPolicy } from "../policy/load/load.js";
import { type ReplayOptions, replay } from "../review/replay/replay.js";
import { policyOptions, print } from "./context.js";
import { countOption, withLog, withPeriod, withProgress } from "./log-options.js";
import { replayText } from "./replay-text.js";

/** Each word of `--fail-on`, with the count that must be zero. */
const FAILS_ON = {
  change: "changed",
  looser: "looser",
  stricter: "stricter",
  unjudged: "unjudged",
  observed: "observed",
} as const;

type FailOn = keyof typeof FAILS_ON;

/** Takes commas or repeats. A list of separate words would swallow a candidate that is named after it. */
function failOnOption(text: string, earlier: FailOn[] = []): FailOn[] {
  const words = text.split(",").map((word) => word.trim());
  if (words.every((word) => Object.hasOwn(FAILS_ON, word))) return [...earlier, ...(words as FailOn[])];
  throw new InvalidArgumentError(`Give any of ${Object.keys(FAILS_ON).join(", ")}, joined by commas.`);
}

interface Options extends ReplayOptions {
  candidateEnv?: string;
  failOn?: FailOn[];
}

export function register(program: Command): void {
  withPeriod(program.command("replay"))
    .description("run recorded calls against a candidate policy and list what would change; no tool runs")
    .argument("[candidate]", "the policy to try (default: the one whose log is read, as it is now written)")
    .option("--candidate-env <name>", "load the candidate as this environment; --env then only chooses the log")
    .option("--agent <name>")
    .option("--tenant <name>")
    .option("--tool <name>")
    .option("--limit <count>", "how many calls to list", countOption, 20)
    .option("--fail-on <what>", `exit 1 on any of ${Object.keys(FAILS_ON).join(", ")}; join with commas`, failOnOption)
    .action(async (file: string | undefined, options: Options, command: Command) => {
      const { policy, env } = policyOptions(command);
      // Only the log's own policy names a store, so a candidate needs none of its secrets.
      const candidate = await loadPolicy(
        { policy: file ?? policy, env: options.candidateEnv ?? env, store: ":memory:" },
        "decisions",
        ({ path, isUnset }) => isUnset === true && path.startsWith("audit."),
      );
      const result = await withLog(command, ({ core, policy: { ownFiles } }) =>
        withProgress("Replaying", (onProgress) =>
          replay(
            core.log.store,
            { ...candidate, ownFiles: [...candidate.ownFiles, ...ownFiles] },
            { ...options, onProgress },
          ),
        ),
      );
      print(command, result, () => replayText(result));
      // The wrong store or a mistyped name must not pass for a policy that changes nothing.
      const fails = (what: FailOn): boolean =>
        result[FAILS_ON[what]] > 0 || (result.calls === 0 ? what === "unjudged" : result.unjudged === result.calls);
      if (options.failOn?.some(fails)) process.exitCode = 1;
    });
}
