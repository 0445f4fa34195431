import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { cliPath, sallyport } from "../support/cli.js";
import { repository, scratchFolder } from "../support/environment.js";
import { runsIn, serve, serviceProject, tokenOf } from "../support/service.js";
import { mangledText, mangledValue } from "./mangle.mjs";
import { isFull, SEED } from "./size.js";

const CAPPED = "--max-old-space-size=200";
const RUNS = isFull ? 3000 : 120;
const PATIENCE = isFull ? 1_200_000 : 120_000;
const samples = <Value>(input: fc.Arbitrary<Value>, numRuns = RUNS) => fc.sample(input, { seed: SEED, numRuns });
const asTexts = (...sound: object[]) =>
  fc.oneof(
    { weight: 4, arbitrary: fc.oneof(...sound.map(mangledValue)).map((value) => JSON.stringify(value) ?? "") },
    { weight: 1, arbitrary: mangledText(...sound.map((value) => JSON.stringify(value))) as fc.Arbitrary<string> },
  );

const project = () =>
  serviceProject((policy) => Object.assign(policy, { breaker: undefined, approval: { hold: "1ms" } }));

async function expectEveryRunOnRecord(cwd: string) {
  const audit = (...args: string[]) => sallyport(["audit", ...args], { cwd });
  expect(await audit("verify")).toMatchObject({ code: 0 });
  const { stdout } = await audit("export", "--format", "jsonl", "--type", "call.started");
  const started = new Set(stdout.split("\n").map((line) => line && JSON.parse(line).callId));
  expect(runsIn(cwd)).not.toEqual([]);
  expect(runsIn(cwd).filter(({ callId }) => !started.has(callId))).toEqual([]);
}

test.each([
  "policy files",
  "policy values",
  "schemas, guards and rules",
  "expressions",
  "requests",
  "SQL",
  "keys, checkpoints, receipts and bundles",
])(
  "the library survives bad %s",
  async (kind) => {
    const args = [CAPPED, join(repository, "test/faults/parsers.mjs"), kind, String(SEED), String(RUNS)];
    const output = await new Promise((resolve) =>
      execFile(process.execPath, args, { cwd: scratchFolder(), timeout: PATIENCE }, (_error, stdout, stderr) =>
        resolve(stdout + stderr.slice(-3000)),
      ),
    );
    expect(output).toBe("survived\n");
  },
  PATIENCE,
);

const principal = { agent: "acme-bot", tenant: "acme" };
const lookup = { cents: 5, memo: "late" };

test(
  "every route of the HTTP API answers bad input with a refusal, never a failure of its own",
  async () => {
    const { cwd, send, call, child } = await serve(project(), { node: [CAPPED] });
    const context = { traceId: "t", sessionId: "s", prompt: "p" };
    let count = 0;
    const held = async () => (await call("refund", { cents: 1, memo: String(count++) })).callId;
    const asks = async () => (await call("notify", lookup, { idempotencyKey: String(count++) })).callId;
    const handed = async () => (await call("print", lookup)).callId;
    const bodies: [as: string, path: string, body: object, id?: () => Promise<string>][] = [
      [
        "shared-bot",
        "calls",
        { tool: "lookup", arguments: lookup, context, onBehalfOf: { tenant: "acme", user: "u" } },
      ],
      ["acme-bot", "calls/ID/resume", { onBehalfOf: { tenant: "acme" } }, held],
      ["acme-bot", "calls/ID/confirm", { accept: true, seen: "x" }, async () => (await call("share", lookup)).callId],
      ["acme-bot", "calls/ID/complete", { result: { a: ["b"] }, error: null }, handed],
      ["admin-1", "approvals/ID/approve", { note: "n", arguments: lookup }, held],
      ["admin-1", "approvals/ID/approve", { allowMore: { count: 2, ttl: "5m", when: "args.cents < 1" } }, asks],
      ["admin-1", "approvals/ID/reject", { note: "n" }, held],
      ["admin-1", "approvals/ID/explain", { arguments: lookup }, held],
      ["admin-1", "approvals/batch", { decision: "reject", calls: ["a", { callId: "b", seen: "c" }], note: "n" }],
      ["admin-1", "grants", { principal, sessionId: "s", tools: ["archive"], ttl: "5m", maxCalls: 1 }],
      ["admin-1", "sessions/end", { principal, sessionId: "s" }],
      ["admin-1", "reviews/ID/close", { outcome: "failed", note: "n" }, held],
      ["admin-1", "policy/explain", { principal, tool: "refund", arguments: lookup, sessionId: "s" }],
      ["admin-1", "audit/verify", { key: "a+00000000+AA==", checkpoint: "a\n1\nb\n\n— a b\n" }],
    ];
    const failures: unknown[] = [];
    async function tryOne(line: string, as: string, body?: string) {
      const { status, text } = await send(line, { as, body });
      if (
        status >= 500 ||
        text.includes('"errorCode":"AUDIT_UNAVAILABLE"') ||
        text.includes('"errorCode":"OUTCOME_UNKNOWN"')
      ) {
        failures.push([line.slice(0, 200), body?.slice(0, 200), text.slice(0, 200)]);
      }
    }
    for (const [as, path, sound, id] of bodies) {
      for (const body of samples(asTexts(sound), RUNS / 6)) {
        await tryOne(`POST /v1/${path.replace("ID", (await id?.()) ?? "")}`, as, body);
      }
    }

    const { paths } = (await send("GET /openapi.json")).body;
    const words = mangledText("2026-03-02T09:00:00Z", "items[*].sku", "17").map((text: string) =>
      encodeURIComponent(text.toWellFormed().slice(0, 300)),
    );
    for (const [path, methods] of Object.entries<any>(paths)) {
      for (const [method, { parameters = [] }] of Object.entries<any>(methods)) {
        const as = /^\/v1\/(calls|tools)/.test(path) ? "shared-bot" : "admin-1";
        for (const { name, in: place } of parameters) {
          for (const word of samples<string>(words, RUNS / 30)) {
            const query = place === "query" ? `?${name}=${word}${name === "argument" ? "&value=1" : ""}` : "";
            await tryOne(`${method.toUpperCase()} ${path.replace("{id}", query ? "x" : word)}${query}`, as);
          }
        }
      }
    }
    expect(failures).toEqual([]);
    expect(child.exitCode).toBe(null);
    await expectEveryRunOnRecord(cwd);
  },
  PATIENCE,
);

const hello = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "test", version: "1" } };
const INITIALIZE = { jsonrpc: "2.0", id: "hello", method: "initialize", params: hello };
const ENVELOPE = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": { elicitation: {} },
};
const toolCall = (envelope: object = {}, id: unknown = 1) => {
  const _meta = { progressToken: 1, "dev.sallyport/context": { traceId: "t", prompt: "p" }, ...envelope };
  return { jsonrpc: "2.0", id, method: "tools/call", params: { name: "lookup", arguments: lookup, _meta } };
};
const notifications = { resourceSubscriptions: ["file:///a", { toString: 1 }] };
const LISTEN = { jsonrpc: "2.0", id: 2, method: "subscriptions/listen", params: { notifications, _meta: ENVELOPE } };
const CANCEL = { jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: 7, reason: "r" } };

test(
  "MCP over HTTP answers bad input from either generation",
  async () => {
    const { cwd, url, child } = await serve(project(), { node: [CAPPED] });
    const common = {
      authorization: `Bearer ${tokenOf("acme-bot")}`,
      accept: "application/json, text/event-stream",
      "content-type": "application/json",
    };
    const post = (body: string, headers: object = {}) =>
      fetch(`${url}/mcp`, { method: "POST", body, headers: { ...common, ...headers } });
    const session = (await post(JSON.stringify(INITIALIZE))).headers.get("mcp-session-id");
    const failures: unknown[] = [];
    for (const [headers, input] of [
      [{}, asTexts(INITIALIZE)],
      [{ "mcp-session-id": session, "mcp-protocol-version": "2025-11-25" }, asTexts(toolCall(), [toolCall()], CANCEL)],
      [
        { "mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "lookup" },
        asTexts(toolCall(ENVELOPE)),
      ],
    ] as const) {
      for (const body of samples(input)) {
        const response = await post(body, headers);
        const text = await response.text();
        if (response.status >= 500) failures.push([body.slice(0, 300), text.slice(0, 200)]);
      }
    }
    expect(failures).toEqual([]);
    expect(child.exitCode).toBe(null);
    await expectEveryRunOnRecord(cwd);
  },
  PATIENCE,
);

test.each([
  ["old", [INITIALIZE], {}],
  ["new", [toolCall(ENVELOPE)], ENVELOPE],
])(
  "MCP on stdio still serves the %s-generation client after bad input",
  async (_name, opening, envelope) => {
    const cwd = project();
    const child = spawn(process.execPath, [CAPPED, cliPath, "mcp", "--agent", "acme-bot"], {
      cwd,
      stdio: ["pipe", "pipe", "ignore"],
    });
    onTestFinished(() => void child.kill());
    const lines = [
      ...opening.map((message) => JSON.stringify(message)),
      ...samples(asTexts(toolCall(envelope), CANCEL, LISTEN)),
    ];
    child.stdin.write(`${[...lines, JSON.stringify(toolCall(envelope, "last"))].join("\n")}\n`);
    let last: unknown;
    for await (const line of createInterface(child.stdout)) {
      if (JSON.parse(line).id !== "last") continue;
      last = JSON.parse(line).result.structuredContent;
      child.stdin.end();
    }
    expect(last).toEqual({ done: "lookup", args: lookup });
    await expectEveryRunOnRecord(cwd);
  },
  PATIENCE,
);

test(
  "the hook never lets a forbidden tool through, whatever it is sent",
  async () => {
    const cwd = project();
    const event = { session_id: "s", tool_name: "archive", tool_input: lookup, tool_use_id: "u", cwd: "/" };
    const events = mangledValue(event).map((given: object) =>
      JSON.stringify({ ...given, hook_event_name: "PreToolUse" }),
    );
    for (const input of samples<string>(events, RUNS / 20)) {
      const { code, stdout } = await sallyport(["hook", "--agent", "acme-bot"], {
        cwd,
        input,
        env: { NODE_OPTIONS: CAPPED },
      });
      expect(code === 2 || (code === 0 && stdout.includes('"permissionDecision":"deny"')), input.slice(0, 200)).toBe(
        true,
      );
    }
  },
  PATIENCE,
);

test("a body past the limit is refused before it is sent, and slow clients are cut off while others are served", async () => {
  const { url, call, cwd } = await serve(project(), { node: [CAPPED] });
  const authorization = `Bearer ${tokenOf("acme-bot")}`;
  for (const path of ["/v1/calls", "/mcp"]) {
    const huge = request(url + path, { method: "POST", headers: { authorization, "content-length": 2 ** 30 } });
    huge.on("error", () => {}).flushHeaders();
    expect((await once(huge, "response"))[0].statusCode).toBe(413);
    huge.destroy();
  }

  const head = `POST /v1/calls HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: ${authorization}\r\n`;
  const starts = isFull ? [head, `${head}Content-Length: 99\r\n\r\n{"tool":"lookup"`] : [head];
  const answers = starts.flatMap((start) =>
    Array.from({ length: 200 }, async () => {
      const socket = connect(Number(new URL(url).port), "127.0.0.1");
      socket.write(start);
      return (await socket.toArray()).join("");
    }),
  );
  expect(await call("lookup", lookup)).toMatchObject({ status: "SUCCESS" });
  expect(new Set((await Promise.all(answers)).map((answer) => answer.slice(0, 12)))).toEqual(new Set(["HTTP/1.1 408"]));
  expect(await call("lookup", lookup)).toMatchObject({ status: "SUCCESS" });
  expect(runsIn(cwd)).toHaveLength(2);
}, 120_000);
