import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { filesystemServer, sallyport } from "../support/cli.js";
import { scratchFolder } from "../support/environment.js";
import { openGateway } from "../support/gateway.js";
import { connect, outcomeOf, serveShowcase, textOf } from "../support/mcp.js";
import { listed, toolTaking } from "./listed.js";

const textIn = (cwd: string) => readFileSync(join(cwd, "sallyport.yaml"), "utf8");
const policyIn = (cwd: string) => parse(textIn(cwd), { merge: true });
const READ_ONLY = { annotations: { readOnlyHint: true } };
const assistant = { agent: "assistant" };

/** A folder with a server that offers `tools`. */
function offering(tools: object[]) {
  const cwd = scratchFolder();
  const offer = (offered: object[]) => writeFileSync(join(cwd, "tools.json"), JSON.stringify(offered));
  offer(tools);
  const { command, args } = listed();
  return {
    cwd,
    offer,
    init: (...options: string[]) => sallyport(["init", ...options, "--", command, ...args], { cwd }),
  };
}

describe("init", () => {
  it("goes from a server's command to a guarded client, with the configuration that it prints", async () => {
    const cwd = scratchFolder({ "我的 files/a.txt": "hello", "我的 files/.env": "secret" });
    const made = await sallyport(["init", "-c", "conf/my policy.yaml", "--", "node", filesystemServer, "我的 files"], {
      cwd,
    });
    expect(made.stdout).toContain("14 tools: 10 low and 4 high risk");
    expect(await sallyport(["check", "--strict", "-c", "conf/my policy.yaml"], { cwd })).toMatchObject({ code: 0 });

    const { args } = JSON.parse(/^\{[\s\S]*^\}/m.exec(made.stdout)![0]).mcpServers.sallyport;
    const asked: string[] = [];
    const { call } = await connect("old", { cwd: "/", args }, ({ message }) => {
      asked.push(message);
      return { action: asked.length === 1 ? "decline" : "accept", content: { confirm: true } };
    });
    expect(textOf(await call("read_text_file", { path: "a.txt" }))).toBe("hello");
    expect(outcomeOf(await call("read_multiple_files", { paths: [".env"] })).errorCode).toBe("GUARD_VIOLATION");
    await call("write_file", { path: "no.txt", content: "x" });
    await call("write_file", { path: "yes.txt", content: "x" });
    expect([asked.length, readdirSync(join(cwd, "我的 files")).sort()]).toEqual([2, [".env", "a.txt", "yes.txt"]]);
  });

  it("gives the client the shell's PATH, and keeps it out of the policy", async () => {
    const [cwd, bin] = [scratchFolder({ "files/a.txt": "hello" }), scratchFolder()];
    const script = `#!/usr/bin/env node\nimport(${JSON.stringify(filesystemServer)});`;
    writeFileSync(join(bin, "my-server"), script, { mode: 0o755 });
    const shell = { PATH: [bin, ".", join(bin, "gone"), process.env.PATH].join(delimiter) };
    const made = await sallyport(["init", "--json", "--", "my-server", "files"], { cwd, env: shell });
    const { args, env } = made.json().client.mcpServers.sallyport;
    expect(env.PATH.split(delimiter).filter((folder: string) => folder === "." || folder.startsWith(bin))).toEqual([
      bin,
    ]);
    expect(textIn(cwd)).not.toContain(bin);

    const { call } = await connect("old", { cwd: "/", args, env: { PATH: "/nowhere", ...env } });
    expect(textOf(await call("read_text_file", { path: "a.txt" }))).toBe("hello");
    const added = await sallyport(["add", "--name", "more", "--", "my-server", "files"], { cwd, env: shell });
    expect(added.stdout).toContain(`"PATH": ${JSON.stringify(env.PATH)}`);
  });

  it("with --coding-agent, says of a guard only what helps with the fault", async () => {
    const cwd = scratchFolder({ ".env": "secret" });
    await sallyport(["init", "--coding-agent"], { cwd });
    const gateway = await openGateway(join(cwd, "sallyport.yaml"));
    const said = async (tool: string, args: object) => {
      const { callId, message } = (await gateway.call({ principal: assistant, tool, arguments: args })) as any;
      return (await gateway.approvals.get(callId))?.findings?.[0]?.message ?? message;
    };
    expect(await said("Read", { file_path: ".env" })).toContain('file_path matches the excluded pattern ".env*".\n');
    expect(await said("Bash", { command: "cat .env" })).toMatch(/the excluded pattern "\.env\*"\.$/);
    expect(await said("Bash", { command: "npm test" })).toMatch(/Allowed: a Bash line of commands that only read\.$/);
    for (const outside of [await said("Bash", { command: "cat ../a" }), await said("Write", { file_path: "../a" })]) {
      expect(outside).toContain(` inside ${cwd}`);
      expect(outside).not.toContain("except");
    }
  });

  it.each([
    [["--", "node", filesystemServer, "."], "read_text_file", "path"],
    [["--coding-agent"], "Read", "file_path"],
  ])("with %j keeps the usual credential files from being read", async (source, tool, arg) => {
    const cwd = scratchFolder();
    await sallyport(["init", ...source], { cwd });
    expect(await sallyport(["check", "--strict"], { cwd })).toMatchObject({ code: 0 });
    const gateway = await openGateway(join(cwd, "sallyport.yaml"));
    const read = (path: string) => gateway.explain({ principal: assistant, tool, arguments: { [arg]: path } });
    const closed = `id_rsa keys/id_ed25519 tls/site.key a/.aws/credentials .npmrc .netrc .git-credentials .envrc prod.env
      .env .env.local .git/.env.example me/.docker/config.json terraform.tfstate .mcp.json .bash_history`;
    for (const path of closed.split(/\s+/)) expect((await read(path)).message, path).toContain("excluded pattern");
    for (const path of [".env.example", "src/env.ts", "src/credentials.ts", ".docker/Dockerfile", ".gitignore"]) {
      expect((await read(path)).decision, path).toBe("allow");
    }
  });

  it("pins what it listed, and leaves an earlier pin as it is", async () => {
    const { cwd, init, offer } = offering([toolTaking("find", [])]);
    await init();
    offer([toolTaking("find", ["notes"]), toolTaking("more", [])]);
    expect((await sallyport(["call", "find", "--json"], { cwd })).json().errorCode).toBe("TOOL_CHANGED");

    expect((await init("-c", "second.yaml")).stdout).toContain("find differs from its pin");
    const { changes } = (await sallyport(["pin", "-c", "second.yaml", "--json"], { cwd })).json();
    expect(changes).toMatchObject([{ tool: "find", change: "changed" }]);
  });

  it("asks once before a call that could carry data out of a session that has read untrusted text", async () => {
    const closedWorld = { annotations: { readOnlyHint: true, openWorldHint: false } };
    const tools = [
      toolTaking("time", [], closedWorld),
      toolTaking("fetch", ["url"], READ_ONLY),
      toolTaking("post", []),
    ];
    const { cwd, init } = offering(tools);
    await init();
    const asked: string[] = [];
    const { call } = await connect("old", { cwd }, ({ message }) => {
      asked.push(message);
      return { action: "accept", content: { confirm: true } };
    });
    const counts = [];
    for (const name of ["time", "fetch", "time", "fetch", "post"]) {
      expect((await call(name, name === "fetch" ? { url: "https://example.com/" } : {})).isError).toBeFalsy();
      counts.push(asked.length);
    }
    expect(counts).toEqual([0, 0, 0, 1, 2]);
  });

  it("holds a coding agent's edits once it has read the web", async () => {
    const cwd = scratchFolder();
    await sallyport(["init", "--coding-agent"], { cwd });
    const gateway = await openGateway(join(cwd, "sallyport.yaml"));
    const status = async (tool: string, args: object) =>
      (await gateway.call({ principal: assistant, tool, arguments: args })).status;
    expect([
      await status("Write", { file_path: "a.txt" }),
      await status("WebFetch", { url: "https://nodejs.org/api/" }),
      await status("Read", { file_path: "a.txt" }),
      await status("Write", { file_path: "a.txt" }),
    ]).toEqual(["AUTHORIZED", "AUTHORIZED", "AUTHORIZED", "PENDING_APPROVAL"]);
  });

  it("keeps a tool high risk while its guard is only a comment", async () => {
    const { cwd, init } = offering([toolTaking("query", ["sql"], READ_ONLY)]);
    expect((await init()).stdout).toContain("1 tool: 1 high risk");
    expect(await sallyport(["check", "--strict"], { cwd })).toMatchObject({ code: 0 });
  });

  it("lets a call leave out a path that the server does not require", async () => {
    const tool = toolTaking("list", ["path", "folder"], READ_ONLY);
    const { cwd } = offering([{ ...tool, inputSchema: { ...tool.inputSchema, required: ["path"] } }]);
    const { command, args } = listed();
    await sallyport(["init", "--", command, ...args, "."], { cwd });
    expect(await sallyport(["check", "--strict"], { cwd })).toMatchObject({ code: 0 });
    expect(textIn(cwd)).toMatch(/- \{ arg: path, <<.*\n +# Optional.*\n +- \{ arg: folder, optional: true/);
    const call = async (args: object) =>
      (await sallyport(["call", "list", JSON.stringify(args), "--json"], { cwd })).json();
    expect((await call({ path: "a" })).status).toBe("SUCCESS");
    expect((await call({ path: "a", folder: ".aws" })).errorCode).toBe("GUARD_VIOLATION");
  });

  it("takes a URL, and keeps its header out of the policy", async () => {
    const { url, requests } = await serveShowcase();
    const cwd = scratchFolder();
    const { stdout } = await sallyport(["init", url, "--name", "show", "--header", "Authorization: Bearer quiet"], {
      cwd,
    });
    expect(requests[0]?.authorization).toBe("Bearer quiet");
    expect(policyIn(cwd).upstreams.show).toMatchObject({ url, headers: { Authorization: "${SHOW_AUTHORIZATION}" } });
    expect(stdout + textIn(cwd)).not.toContain("quiet");
    expect((await sallyport(["check"], { cwd, env: { SHOW_AUTHORIZATION: "Bearer quiet" } })).code).toBe(0);
  });

  it("takes a client's file as it is saved, and moves its secrets to the environment", async () => {
    const { command, args } = listed();
    const mcpServers = {
      one: {
        command,
        args: [...args, "--api-key", "quiet-1"],
        env: { API_KEY: "quiet-2", LEVEL: "debug", OWN: "${env:MINE}" },
      },
      "my two": { command, args: [...args, "postgres://u:quiet-3@db.example/x"], env: { API_KEY: "quiet-4" } },
      off: { command: "nothing", disabled: true },
      gate: { command: "npx", args: ["sallyport", "mcp"] },
    };
    const json = `\ufeff// Mine\r\n${JSON.stringify({ mcpServers }, null, "\t").replace(/\n\}$/, ",\n}")}`;
    const cwd = scratchFolder({
      "mcp.json": json,
      "tools.json": JSON.stringify([toolTaking("find", ["sql"], READ_ONLY), toolTaking("show", [], READ_ONLY)]),
    });
    const { stdout } = await sallyport(["init", "mcp.json"], { cwd, env: { MINE: "quiet-5" } });
    expect(stdout).toMatch(/off is disabled[\s\S]*gate is Sallyport itself/);
    expect(stdout + textIn(cwd)).not.toContain("quiet");
    expect(policyIn(cwd).tools).toMatchObject({
      one__find: { upstream: "one", upstream_name: "find", risk_level: "high" },
      my_two__find: { upstream: "my two", guards: [{ arg: "sql", type: "sql", dialect: "postgres" }] },
    });

    const env = { ONE_ARG_3: "1", API_KEY: "2", MY_TWO_ARG_2: "3", API_KEY_2: "4", MINE: "5" };
    const { result } = (await sallyport(["call", "one__show", "--json"], { cwd, env })).json();
    expect(JSON.parse(textOf(result))).toMatchObject({
      args: ["--api-key", "1"],
      env: { API_KEY: "2", LEVEL: "debug", OWN: "5" },
    });
  });

  it("lets nothing that a server says become policy", async () => {
    const trick = "x\n  evil: { risk_level: low }\u2028\u0085 # ${HOME}";
    const tools = [
      toolTaking("true", ["path"], { description: trick, annotations: { readOnlyHint: "true" } }),
      toolTaking("a: { b } #${HOME}", ["url"], READ_ONLY),
      toolTaking("sallyport_resume", []),
      toolTaking("<<", ["${HOME}_url"]),
      toolTaking(trick, []),
      { name: "broken", inputSchema: { type: "object", properties: { a: { $ref: "#/nowhere" } } } },
    ];
    const cwd = scratchFolder({ "tools.json": JSON.stringify(tools) });
    const { command, args } = listed();
    expect((await sallyport(["init", "--json", "--", command, ...args], { cwd })).json().notes).toHaveLength(2);
    expect(Object.entries(policyIn(cwd).tools).map(([name, tool]: any) => [name, tool.risk_level])).toEqual([
      ["true", "high"],
      ["a: { b } #${HOME}", "medium"],
      ["listed__sallyport_resume", "high"],
      ["<<", "high"],
    ]);
    expect(await sallyport(["check", "--strict"], { cwd })).toMatchObject({ code: 0 });
  });

  it("overwrites nothing, and writes nothing when a server does not start", async () => {
    const taken = scratchFolder({ "sallyport.yml": "mine" });
    expect(await sallyport(["init"], { cwd: taken })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("exists"),
    });
    expect(readdirSync(taken)).toEqual(["sallyport.yml"]);

    const servers = { good: listed(), bad: { command: "no-such-program" } };
    const cwd = scratchFolder({
      "c.json": JSON.stringify({ servers }),
      "tools.json": JSON.stringify([toolTaking("a", [])]),
    });
    const failed = await sallyport(["init", "--from", "c.json"], { cwd });
    expect([failed.code, failed.stderr]).toEqual([1, expect.stringMatching(/bad.*not found[\s\S]*--only/)]);
    expect(existsSync(join(cwd, "sallyport.yaml"))).toBe(false);
    expect((await sallyport(["init", "--from", "c.json", "--only", "good"], { cwd })).code).toBe(0);
  });

  it.each([
    ["missing.json", /^missing.json: There is no such file/],
    ["pasted.json", /^pasted.json:1: .*code fence/],
  ])("says why it cannot read %s", async (file, cause) => {
    const cwd = scratchFolder({ "pasted.json": '```json\n{ "mcpServers": {} }\n```\n' });
    expect(await sallyport(["init", file], { cwd })).toMatchObject({ code: 1, stderr: expect.stringMatching(cause) });
  });

  it("with no server writes a policy that passes check", async () => {
    const cwd = scratchFolder();
    await sallyport(["init"], { cwd });
    expect((await sallyport(["check", "--strict"], { cwd })).stdout).toBe("OK: 0 tools, 1 agent, 0 rules.\n");
  });
});
