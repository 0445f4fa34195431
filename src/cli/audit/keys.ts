import { type Command, InvalidArgumentError } from "commander";
import { newOrigin } from "../../audit/keys/key-source.js";
import { generatePrivateKey, KEY_NAME, parsePrivateKey } from "../../audit/keys/keys.js";
import { readKeyEntries } from "../../audit/read/reader.js";
import { makesItsOwnKeys } from "../../gateway/admin/rotation.js";
import { visible } from "../../model/text.js";
import { print } from "../context.js";
import { anchorNotes, withLog } from "../log-options.js";
import { operator } from "../operator.js";
import { table } from "../table.js";

function originOption(text: string): string {
  if (KEY_NAME.test(text)) return text;
  throw new InvalidArgumentError("It must have no spaces and no +, like gate.example.com/log.");
}

export function registerKeys(audit: Command): void {
  audit
    .command("key")
    .description("print the log's public key, for whoever will verify it")
    .option("--all", "every key that the log has had")
    .action((options: { all?: boolean }, command: Command) =>
      withLog(command, async (gateway) => {
        const key = await gateway.audit.key();
        if (!options.all) return print(command, { key }, () => visible(key));
        const keys = (await readKeyEntries(gateway.core.log.store)).map(({ seq, time, key }) => ({ seq, time, key }));
        const rows = keys.map(({ seq, time, key = "" }) => [String(seq), time, key]);
        print(command, keys, () => table([["FROM ENTRY", "TIME", "KEY"], ...rows]));
      }),
    );

  audit
    .command("new-key")
    .description("print a new private key for audit.key; nothing is changed")
    .option("--origin <name>", "the name of a new log (default: this log's, for a rotation)", originOption)
    .action(async (options: { origin?: string }, command: Command) => {
      const origin =
        options.origin ??
        (await withLog(command, async ({ core, policy }) => {
          const [created] = await readKeyEntries(core.log.store);
          return created?.origin ?? policy.audit.key.origin ?? newOrigin();
        }));
      const privateKey = generatePrivateKey(origin);
      const key = parsePrivateKey(privateKey).verifier.text;
      print(command, { privateKey, key }, () => visible(privateKey));
    });

  audit
    .command("rotate-key")
    .description("hand the log over to a new signing key; gateways may keep running")
    .option("--as <name>", "act as one of the policy's people")
    .action((options: { as?: string }, command: Command) =>
      withLog(command, async (gateway) => {
        const rotated = await gateway.audit.rotateKey({ by: operator(gateway, options.as) });
        const anchors = await gateway.anchors.sendNow();
        const lines = [
          "The log is now signed with this key. Give it to whoever verifies the log:",
          rotated.key,
          makesItsOwnKeys(gateway.policy)
            ? "The key file has changed, so back it up again."
            : 'Now take the old key out of "audit.key" wherever a gateway runs.',
          ...anchorNotes(anchors),
        ];
        print(command, { ...rotated, anchors }, () => lines.map(visible).join("\n"));
      }),
    );
}
