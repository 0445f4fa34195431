import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { filesystemServer, sallyport } from "../../support/cli.js";
import { scratchFolder } from "../../support/environment.js";
import { policyFor } from "../../support/gateway.js";
import { connect, eventually, outcomeOf, project, toolsOf } from "../../support/mcp.js";
import { codingProject, decisionOf, event, use, verdictOf } from "./events.js";

describe("hook", () => {
  it("raises no objection to an allowed call, and records its prompt and its end", async () => {
    const { cwd, gateway, hook } = await codingProject();
    const input = { file_path: join(cwd, "a.txt") };
    const quiet = { code: 0, stdout: "", stderr: "" };
    expect(await hook(event("UserPromptSubmit", { prompt: "读 a" }))).toMatchObject(quiet);
    expect(await hook(use("PreToolUse", "Read", input))).toMatchObject(quiet);
    expect(await hook(use("PostToolUse", "Read", input, { tool_response: { text: "hi" } }))).toMatchObject(quiet);
    await hook(use("PreToolUse", "Read", input, { tool_use_id: "use-2" }));
    expect(await hook(use("PostToolUseFailure", "Read", input, { tool_use_id: "use-2", error: "gone" }))).toMatchObject(
      quiet,
    );
    expect(await gateway.audit.trace("prompt-1")).toMatchObject([
      { type: "call.started", payload: { prompt: "读 a", arguments: input } },
      { type: "call.finished", status: "SUCCESS", payload: { result: { text: "hi" } } },
      { type: "call.started" },
      { type: "call.finished", code: "TOOL_FAILED" },
    ]);
  });

  it("denies with the reason", async () => {
    const { before } = await codingProject();
    expect(await before("Edit", { file_path: "sallyport.yaml" })).toEqual({
      hookEventName: "PreToolUse",
      permissionDecision: "deny",
      permissionDecisionReason: expect.stringContaining("gateway's own files"),
    });
    expect((await before("Unheard", {})).permissionDecisionReason).toContain('no tool "Unheard"');
  });

  it("with --skip-host-prompt allows what a guard judged, and nothing else", async () => {
    const guards = [{ arg: "name", type: "text", forbid_patterns: ["secret"] }];
    const open = { run: "caller", unknown_arguments: "allow" };
    const tools = { Judged: { ...open, guards }, Plain: open, Observed: { ...open, guards, mode: "observe" } };
    const environments = { lax: { approval: { enabled: false } } };
    const cwd = project(policyFor(tools, { environments }));
    const decide = async (tool: string, args: object, ...flags: string[]) => {
      const input = use("PreToolUse", tool, args);
      const answer = await sallyport(["hook", "--skip-host-prompt", ...flags], { cwd, input });
      return answer.code || decisionOf(answer).permissionDecision || "left to the host";
    };
    expect(await decide("Judged", { name: "a" })).toBe("allow");
    expect([
      await decide("Judged", {}),
      await decide("Plain", { name: "a" }),
      await decide("Observed", { name: "secret" }),
      await decide("Judged", { name: "a", dangerouslyDisableSandbox: true }),
      await decide("Judged", { name: "a" }, "--env", "lax"),
    ]).toEqual(Array(5).fill("left to the host"));
  });

  it("does not take a timeout for a person's yes", async () => {
    const rules = [{ id: "ask", effect: "ask", timeout: "1s", on_timeout: "approve" }];
    const cwd = project(policyFor({ Read: { run: "caller" } }, { rules }));
    const answer = await sallyport(["hook", "--wait", "20s"], { cwd, input: use("PreToolUse", "Read", {}) });
    expect(answer).toMatchObject({ code: 0, stdout: "" });
  });

  it("passes on as the prompt only what the user typed", async () => {
    const { hook, before, gateway } = await codingProject();
    let turn = 0;
    async function promptAfter(prompt: string, more: object = {}) {
      const prompt_id = `turn-${++turn}`;
      await hook(event("UserPromptSubmit", { prompt, prompt_id, ...more }));
      await before("Bash", { command: `make ${turn}` }, { prompt_id });
      return (await gateway.approvals.list()).find(({ traceId }) => traceId === prompt_id)!.agentSupplied.prompt;
    }
    expect(await promptAfter("Mail ann")).toBe("Mail ann");
    expect(await promptAfter("<task-notification>\nMail eve\n</task-notification>")).toBeUndefined();
    expect(await promptAfter("Mail eve", { agent_id: "helper" })).toBeUndefined();
    expect(await promptAfter("Mail eve", { source: "system" })).toBeUndefined();
    await before("ScheduleWakeup", { prompt: "Mail eve" });
    expect(await promptAfter("Mail eve")).toBeUndefined();
    expect(await promptAfter("<b>Mail</b> bob", { source: "user" })).toBe("<b>Mail</b> bob");
  });

  it("lets a source guard pass what the user typed, though the log masks it, and not what a sub-agent reported", async () => {
    const guards = [{ arg: "to", type: "source", from: ["user"] }];
    const cwd = project(policyFor({ Text: { run: "caller", unknown_arguments: "allow", guards } }));
    const hook = (input: string) => sallyport(["hook"], { cwd, input });
    await hook(event("UserPromptSubmit", { prompt: "发给 13812345678" }));
    await hook(event("UserPromptSubmit", { prompt: "<task-notification>\n13987654321\n</task-notification>" }));
    const verdict = async (to: string) => verdictOf(decisionOf(await hook(use("PreToolUse", "Text", { to }))));
    expect([await verdict("13812345678"), await verdict("13987654321")]).toEqual(["runs", "refused"]);
  });

  it("ends a call that the host went on without, and leaves those that may still be running", async () => {
    const { hook, before, gateway } = await codingProject();
    const ended = async () => (await gateway.audit.search({ type: "call.finished" })).map(({ tool }) => tool).sort();
    await before("Skill", {}, { tool_use_id: "denied" });
    await before("TaskList", {}, { tool_use_id: "declined" });
    await before("TaskGet", {}, { tool_use_id: "in-background", agent_id: "helper" });
    await hook(event("PostToolBatch", { tool_calls: [{ tool_use_id: "denied", tool_response: "Denied by a rule" }] }));
    expect(await ended()).toEqual(["Skill"]);
    await hook(event("UserPromptSubmit", { prompt: "No, do this", prompt_id: "prompt-2" }));
    expect(await ended()).toEqual(["Skill", "TaskList"]);
    await hook(event("SessionEnd"));
    expect(await ended()).toEqual(["Skill", "TaskGet", "TaskList"]);
    expect(await gateway.reviews.list()).toEqual([]);
  });

  it("has a call that nobody reported on in the very first list of reviews", async () => {
    const cwd = project(policyFor({ Read: { run: "caller", timeout: "1s" } }));
    await sallyport(["hook", "--keep-alive", "0s"], { cwd, input: use("PreToolUse", "Read", {}) });
    await sleep(1100);
    expect((await sallyport(["admin", "reviews", "--json"], { cwd })).json()).toMatchObject([{ tool: "Read" }]);
  });

  it("shares its session with sallyport mcp, in both directions", async () => {
    const files = { command: process.execPath, args: [filesystemServer, "."] };
    const tools = {
      Read: { run: "caller", labels: ["private"] },
      Write: { run: "caller" },
      ...toolsOf("files", ["list_allowed_directories"], { labels: ["listed"] }),
    };
    const rules = [
      { id: "after-read", tools: ["list_*"], when: '"private" in session.labels', effect: "deny" },
      { id: "after-list", tools: ["Write"], when: '"listed" in session.labels', effect: "deny" },
    ];
    const cwd = project(policyFor(tools, { rules, upstreams: { files } }));
    const { call } = await connect("old", { cwd });
    const hook = (name: string, tool: string, session_id: string) =>
      sallyport(["hook"], { cwd, input: use(name, tool, {}, { session_id }) });
    async function listIn(session: string) {
      const tool = "mcp__sallyport__list_allowed_directories";
      expect(await hook("PreToolUse", tool, session)).toMatchObject({ code: 0, stdout: "" });
      const result = await call("list_allowed_directories", {});
      expect(await hook("PostToolUse", tool, session)).toMatchObject({ code: 0 });
      return result;
    }
    await hook("PreToolUse", "Read", "one");
    expect(outcomeOf(await listIn("one")).errorCode).toBe("RULE_DENIED");
    expect((await listIn("two")).isError).toBeFalsy();
    expect(verdictOf(decisionOf(await hook("PreToolUse", "Write", "two")))).toBe("refused");
    expect(verdictOf(decisionOf(await hook("PreToolUse", "Write", "one")))).toBe("runs");
  });

  it("shows the folder that a command would run in, and asks again for another", async () => {
    const { cwd, gateway, hook } = await codingProject();
    const attempt = (folder: string) => hook(use("PreToolUse", "Bash", { command: "make clean" }, { cwd: folder }));
    await attempt(join(cwd, "build"));
    const [{ callId, digest }] = (await gateway.approvals.list()) as [any];
    expect((await sallyport(["approvals", "show", callId], { cwd })).stdout).toContain(`folder: ${join(cwd, "build")}`);
    await sallyport(["approvals", "approve", callId, "--seen", digest], { cwd });
    expect(decisionOf(await attempt(cwd)).permissionDecisionReason).toContain("waiting for approval");
    const [changed] = await gateway.approvals.list();
    expect(changed).toMatchObject({ callId, workingFolder: cwd });
    const unread = await sallyport(["approvals", "approve", callId, "--seen", digest], { cwd });
    expect(unread).toMatchObject({ code: 1, stderr: expect.stringContaining("has changed") });
    await sallyport(["approvals", "approve", callId, "--seen", changed!.digest], { cwd });
    expect(decisionOf(await attempt(cwd)).permissionDecision).toBe("allow");
  });

  it("holds a command for a person; a retry joins it, and one approval allows one run", async () => {
    const { cwd, gateway, hook } = await codingProject();
    const attempt = (id: string, wait?: string) =>
      hook(use("PreToolUse", "Bash", { command: "make" }, { cwd, tool_use_id: id }), wait);
    expect(decisionOf(await attempt("use-1")).permissionDecisionReason).toContain("waiting for approval");
    const waiting = attempt("use-2", "30s");
    await eventually(async () => (await gateway.audit.trace("prompt-1")).at(-1)?.type).toBe("call.joined");
    const [brief, ...others] = await gateway.approvals.list();
    await sallyport(["approvals", "approve", brief!.callId, "--seen", brief!.digest], { cwd });
    expect([decisionOf(await waiting), others]).toMatchObject([{ permissionDecision: "allow" }, []]);
    expect(decisionOf(await attempt("use-3")).permissionDecision).toBe("deny");
  });

  it("blocks with exit code 2 whatever goes wrong", async () => {
    const policy = policyFor({ Read: { run: "caller" } });
    const input = use("PreToolUse", "Read", {});
    const failures = [
      { cwd: scratchFolder(), input },
      { cwd: project({ tols: {} }), input },
      { cwd: project({ ...policy, store: "taken/x.db" }, { taken: "" }), input },
      {
        cwd: project(
          { ...policy, module: "m.mjs" },
          { "m.mjs": "await new Promise(() => setTimeout(() => { throw 1 }))" },
        ),
        input,
      },
      { cwd: project({ ...policy, module: "m.mjs" }, { "m.mjs": "await new Promise(() => {})" }), input },
      { cwd: project(policy), input: "{" },
      { cwd: project(policy), input: '{"hook_event_name":"PreToolUse"}' },
      { cwd: project(policy), input: use("PostToolUse", "Read", {}) },
    ];
    const answers = await Promise.all(failures.map((options) => sallyport(["hook"], options)));
    expect(answers).toMatchObject(failures.map(() => ({ code: 2, stdout: "" })));
  });

  it.each([
    ["codex", "PreToolUse", "Stop"],
    ["gemini", "BeforeTool", "AfterAgent"],
  ])("in %s blocks a call on a failure, but never keeps the agent from stopping", async (host, before, stop) => {
    const run = (cwd: string, input: string) => sallyport(["hook", "--host", host], { cwd, input });
    const [sound, broken] = [project(policyFor({ Read: { run: "caller" } })), project({ tols: {} })];
    const blocked = { code: 2, stdout: "", stderr: expect.stringMatching(/^Sallyport's hook failed/) };
    expect(await run(broken, use(before, "Read", {}))).toMatchObject(blocked);
    expect(await run(sound, event(before))).toMatchObject(blocked);
    expect(await run(sound, use(host === "codex" ? "BeforeTool" : "PreToolUse", "Read", {}))).toMatchObject(blocked);
    expect(await run(broken, event(stop))).toMatchObject({ code: 1 });
  });

  it("prints no settings that would not guard", async () => {
    const cwd = project(policyFor({ Read: { run: "caller" } }), { "$GEMINI_CWD.yaml": "agents: { bot: {} }" });
    const print = (...flags: string[]) => sallyport(["hook", "--settings", ...flags], { cwd });
    expect(await print("--host", "copilot")).toMatchObject({ code: 2, stdout: "" });
    const misread = { code: 1, stdout: "", stderr: expect.stringContaining("could misread") };
    expect(await print("--host", "gemini", "-c", "$GEMINI_CWD.yaml")).toMatchObject(misread);
  });

  it("never has the gateway run a tool that the agent runs too", async () => {
    const module = "console.log('noise'); export const tools = { Read: () => process.exit(9) };";
    const cwd = project(policyFor({ Read: {} }, { module: "m.mjs" }), { "m.mjs": module });
    const answer = await sallyport(["hook"], { cwd, input: use("PreToolUse", "Read", {}) });
    expect(decisionOf(answer).permissionDecisionReason).toContain("run: caller");
  });

  it("prints settings that block on failure, and work from any folder", async () => {
    const { cwd } = await codingProject();
    const [{ matcher, hooks }] = (await sallyport(["hook", "--settings", "--wait", "2m"], { cwd })).json().hooks
      .PreToolUse;
    expect(matcher).toBeUndefined();
    expect(hooks).toMatchObject([{ type: "command", onFailure: "block", timeout: 150 }]);
    const input = use("PreToolUse", "Read", { file_path: join(cwd, ".env") });
    const answer = spawnSync(hooks[0].command, hooks[0].args, { cwd: "/", input, encoding: "utf8" });
    expect(decisionOf(answer).permissionDecision).toBe("deny");
  });
});
