import { spawn, spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { stripVTControlCharacters } from "node:util";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { describe, expect, onTestFinished, test } from "vitest";
import { cliPath, lacksTerminal } from "../support/cli.js";
import { lacks, repository, scratchFolder } from "../support/environment.js";
import { freePort } from "../support/postgres.js";

/**
 * Follows each guide in one Bash, as its reader would. An `sh` block is typed, and a block that opens with a file's name in a
 * comment is saved. A `text` block holds lines of the output before it, in order: `…` stands for anything, and a name such as
 * CALL_ID for an id that later commands use. Where a guide shows no output, the commands must succeed.
 */

const read = (name: string) => readFileSync(join(repository, "docs/guides", name), "utf8");
const blocksOf = (text: string) =>
  [...text.matchAll(/^```(\w*)\n(.*?)^```$/gms)].map(([, language, code]) => ({ language, code: code! }));
const GUIDES = readdirSync(join(repository, "docs/guides"));
const TRANSLATIONS = GUIDES.filter((name) => name.endsWith(".zh-CN.md"));
const ID_NAME = /\b[A-Z]+_ID\b/g;

/** A shell in an empty home. Installing is package.test.ts's job, so here all is in place and `npm` does nothing. */
function openShell() {
  const root = scratchFolder();
  const home = join(root, "home");
  mkdirSync(join(home, "node_modules"), { recursive: true });
  symlinkSync(join(repository, "node_modules"), join(root, "node_modules"));
  symlinkSync(repository, join(home, "node_modules/sallyport"));
  const env = { HOME: home, PATH: `${join(repository, "node_modules/.bin")}:${process.env.PATH}` };
  const shell = spawn("bash", { cwd: home, env, detached: true });
  onTestFinished(() => void process.kill(-shell.pid!, "SIGKILL"));
  shell.stdin.write(`exec 2>&1
    npm() { :; }; npx() { "$@"; }; sallyport() { "${process.execPath}" "${cliPath}" "$@"; }
    trap 'failures=$((failures + 1))' ERR\n`);

  const lines = createInterface(shell.stdout)[Symbol.asyncIterator]();
  async function type(code: string) {
    shell.stdin.write(`failures=0; {\n${code}} < /dev/null; printf '\\nEND %s\\n' $failures\n`);
    let output = "";
    for (let line = await lines.next(); !line.done; line = await lines.next()) {
      if (line.value.startsWith("END ")) return { output, failed: line.value !== "END 0" };
      output += `${line.value}\n`;
    }
    throw new Error(`The shell ended:\n${output}`);
  }
  return { type, env };
}

/** Runs one `sallyport` command at a terminal, and answers its question once it is asked. */
function atTerminal(command: string, answer: string) {
  const program = command.trim().replace(/^sallyport/, `"${process.execPath}" "${cliPath}"`);
  return `screen=$(mktemp -p ~); { for _ in $(seq 600); do grep -q y/N $screen && break; sleep 0.1; done; echo ${answer}; } |
    script -qefc '${program}' $screen\n`;
}

/** Finds the shown lines in the output, whatever the spacing, and notes the ids that they name. */
function expectShown(output: string, shown: string, ids: Record<string, string>) {
  let rest = output;
  for (const line of shown.trim().split("\n")) {
    const pattern = line
      .trim()
      .replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")
      .replace(/ *… */g, ".*?")
      .replace(/ +/g, "\\s+")
      .replace(ID_NAME, "(?<$&>[0-9a-f-]{36})");
    const found = new RegExp(pattern).exec(rest) ?? expect.fail(`The guide shows\n${line}\nbut got\n${output}`);
    Object.assign(ids, found.groups);
    rest = rest.slice(found.index + found[0].length);
  }
}

async function follow(name: string) {
  const { type, env } = openShell();
  const ports: Record<string, number> = { 7410: await freePort(), 7411: await freePort() };
  const text = read(name)
    .replaceAll("sallyport serve", "sallyport serve --port 7410")
    .replace(/\b741[01]\b/g, (port) => `${ports[port]}`);
  const blocks = blocksOf(text);
  const ids: Record<string, string> = {};
  let transcript = "";
  for (const [index, { language, code }] of blocks.entries()) {
    if (language === "text") {
      expect(blocks[index - 1]?.language, code).toBe("sh");
      continue;
    }
    const file = /^(?:#|\/\/) (\S+\.\w+)\n/.exec(code)?.[1];
    expect(file ?? language, code).toMatch(/\.|^sh$/);
    const typed = file ? `cat > ${file} <<'EOF'\n${code}EOF\n` : code.replace(ID_NAME, (id) => ids[id]!);
    const next = blocks[index + 1];
    const answer = /\[y\/N\] (\w+)$/m.exec(next?.code ?? "")?.[1];
    const { output, failed } = await type(answer ? atTerminal(typed, answer) : typed);
    if (next?.language === "text") expectShown(stripVTControlCharacters(output), next.code, ids);
    else expect(failed, typed + output).toBe(false);
    transcript += output;
  }
  return { transcript, env };
}

/** What a guide claims that its lines of output cannot show. */
const AFTERWARDS: Record<string, (followed: Awaited<ReturnType<typeof follow>>) => unknown> = {
  async "mcp-server.md"({ transcript, env }) {
    const pasted = JSON.parse(/^{\n {2}"mcpServers".*?^}/ms.exec(transcript)![0]).mcpServers.sallyport;
    const client = new Client({ name: "test", version: "1" });
    await client.connect(new StdioClientTransport({ ...pasted, env, stderr: "ignore" }));
    onTestFinished(() => client.close());
    const readFile = (path: string) => client.callTool({ name: "read_text_file", arguments: { path } });
    expect((await readFile("todo.txt")).content).toEqual([{ type: "text", text: "Buy tea" }]);
    expect((await readFile(".env")).isError).toBe(true);
  },
  "agent-tools.md": ({ transcript }) =>
    expect(transcript.match(/\((mail sent|refunded) .*\)/g)).toEqual(["(mail sent to lin@corp.example)"]),
};

const lacksPrograms = lacks("curl", spawnSync("curl", ["--version"]).status === 0) || lacksTerminal();

describe.skipIf(lacksPrograms)("followed from top to bottom", () => {
  test.each(GUIDES.filter((name) => !TRANSLATIONS.includes(name)))("%s does what it shows", async (name) => {
    const followed = await follow(name);
    await AFTERWARDS[name]?.(followed);
  });
});

test.each(TRANSLATIONS)("%s has the same commands and output as the English", (name) => {
  expect(blocksOf(read(name))).toEqual(blocksOf(read(name.replace(".zh-CN", ""))));
});
