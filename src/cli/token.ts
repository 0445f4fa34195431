import { randomBytes } from "node:crypto";
import type { Command } from "commander";
import { hashOfToken } from "../policy/tokens.js";
import { print } from "./context.js";

export function register(program: Command): void {
  program
    .command("token")
    .description("make a bearer token, and the hash that stands for it in the policy")
    .action((_options: object, command: Command) => {
      const token = `spt_${randomBytes(32).toString("base64url")}`;
      const hash = `sha256:${hashOfToken(token)}`;
      print(
        command,
        { token, hash },
        () =>
          `Give this to its holder:\n  ${token}\nPut this in the policy, under the agent or person:\n  token: "${hash}"`,
      );
    });
}
