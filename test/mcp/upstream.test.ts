import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { bot, openGateway, policyFor } from "../support/gateway.js";
import {
  connect,
  eventually,
  fixture,
  ledger,
  project,
  serveHttp,
  serveShowcase,
  textOf,
  toolsOf,
} from "../support/mcp.js";

async function behindGateway(tools: Record<string, object>, upstreams: object) {
  const folder = project(policyFor(tools, { upstreams }));
  const gateway = await openGateway(join(folder, "sallyport.yaml"));
  const call = (tool: string, given: object = {}, rest: object = {}): Promise<any> =>
    gateway.call({ principal: bot, tool, arguments: given, ...rest });
  return { folder, gateway, call };
}

const unruly = (names: string[], options: object = {}, settings: object = {}) =>
  behindGateway(toolsOf("unruly", names, settings), { unruly: { ...fixture("unruly"), ...options } });

/** A process that nobody has reaped yet has ended too. */
function isRunning(pid: string) {
  try {
    process.kill(Number(pid), 0);
    return process.platform !== "linux" || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

describe("a server on stdio", () => {
  test("has every page of its tools read, and is started once", async () => {
    const { folder, gateway, call } = await unruly(["echo", "touch"]);
    const [listed, outcome] = await Promise.all([gateway.listTools(bot), call("touch", { text: "x" })]);
    expect(listed.map(({ name }) => name)).toEqual(["echo", "touch"]);
    expect(outcome).toMatchObject({ status: "SUCCESS", result: { content: [{ type: "text", text: "touched" }] } });
    expect(ledger(folder, "start")).toHaveLength(1);
  });

  test("may flood stderr and print rubbish", async () => {
    const { gateway, call } = await unruly(["flood"]);
    expect(textOf((await call("flood")).result)).toBe("still here");
    expect(JSON.stringify(gateway.logs)).not.toContain("xxxx");
  });

  test("that reports a failure has it passed on whole", async () => {
    const { call } = await unruly(["fail"]);
    const outcome = await call("fail");
    expect(outcome).toMatchObject({ errorCode: "TOOL_FAILED", retryable: false, result: { isError: true } });
    expect(outcome.message).toContain("no such order");
  });

  test("that dies mid-call leaves the outcome unknown, and is restarted for the next call", async () => {
    const { folder, call } = await unruly(["die", "echo"]);
    expect(await call("die")).toMatchObject({ errorCode: "OUTCOME_UNKNOWN", retryable: false });
    expect(await call("echo", { text: "back" })).toMatchObject({ status: "SUCCESS" });
    expect(ledger(folder, "call")).toEqual(["die", "echo"]);
    expect(ledger(folder, "start")).toHaveLength(2);
  });

  test("that hangs is told to stop when the tool's timeout passes", async () => {
    const { folder, call } = await unruly(["hang"], {}, { timeout: "200ms" });
    expect(await call("hang")).toMatchObject({ errorCode: "OUTCOME_UNKNOWN" });
    await eventually(() => ledger(folder, "cancelled")).toHaveLength(1);
  });

  test.each([
    ["exits", fixture("unruly", "crash"), "exited with code 3"],
    ["does not exist", { command: "no-such-mcp-server" }, "not found"],
    ["has no folder", { ...fixture("unruly"), cwd: "missing" }, "cwd does not exist"],
    ["stays silent", { ...fixture("unruly", "silent"), start_timeout: "300ms" }, "within 300ms"],
    ["pages for ever", fixture("unruly", "endless"), "does not end"],
  ])("that %s is unavailable, and the others work", async (_, broken, reason) => {
    const tools = { echo: { upstream: "sound" }, steps: { upstream: "broken" } };
    const { gateway, call } = await behindGateway(tools, { sound: fixture("unruly"), broken });
    const outcome = await call("steps");
    expect(outcome).toMatchObject({ errorCode: "TOOL_UNAVAILABLE", retryable: true });
    expect(outcome.message).toContain(reason);
    expect(await call("echo")).toMatchObject({ status: "SUCCESS" });
    expect((await gateway.listTools(bot)).map(({ name }) => name)).toContain("echo");
  });

  test("that fails to start has its last words logged, without what it was given", async () => {
    const { gateway, call } = await unruly(["echo"], {
      ...fixture("unruly", "crash"),
      env: { PASSWORD: "plain words" },
    });
    const said = JSON.stringify([await call("echo"), gateway.logs]);
    expect(said).toContain("cannot log in with");
    expect(said).not.toContain("plain words");
  });

  test("inherits none of the gateway's environment but the basics", async () => {
    const { call } = await unruly(["environment"], { env: { PORT: 8080 } });
    const environment = JSON.parse(textOf((await call("environment")).result));
    expect(process.env.VITEST).toBeDefined();
    expect(environment).toMatchObject({ PORT: "8080" });
    expect(environment).not.toHaveProperty("VITEST");
  });

  test("has its tools read again when it says that they changed", async () => {
    const { gateway, call } = await unruly(["change"]);
    await call("change");
    expect(await gateway.listTools(bot)).toMatchObject([{ description: "second" }]);
  });

  test("may speak the new generation only", async () => {
    const { call } = await behindGateway(toolsOf("new", ["test_simple_text"]), { new: fixture("showcase") });
    expect((await call("test_simple_text")).result).toEqual({ content: [{ type: "text", text: "Plain text." }] });
  });

  test.each(["SIGKILL", "SIGTERM", "end of input"])("ends with the gateway, its children too: %s", async (how) => {
    const cwd = project(
      policyFor(toolsOf("unruly", ["echo"]), { upstreams: { unruly: fixture("unruly", "stubborn") } }),
    );
    const { client, transport, call } = await connect("old", { cwd });
    await call("echo");
    const running = () => ledger(cwd, "start").filter(isRunning);
    expect(running()).toHaveLength(2);
    if (how === "end of input") await client.close();
    else process.kill(transport.pid, how);
    await eventually(running).toEqual([]);
  });
});

describe("a server over HTTP", () => {
  test("gets the policy's headers, and the arguments that its schema wants in headers", async () => {
    const { url, requests } = await serveShowcase();
    const { call } = await behindGateway(toolsOf("web", ["route"]), { web: { url, headers: { "x-key": "k" } } });
    expect(textOf((await call("route", { region: "north" })).result)).toBe("Routed to north.");
    expect(requests.at(-1)).toMatchObject({ "x-key": "k", "mcp-param-region": "north" });
  });

  test("that goes down mid-call is unknown, then unavailable, then works again", async () => {
    const { url, port, stop, requests } = await serveShowcase();
    const { gateway, call } = await behindGateway(toolsOf("web", ["hang", "route"]), {
      web: { url: `${url}?key=hush` },
    });
    const hanging = call("hang");
    await eventually(() => requests.at(-1)?.["mcp-name"]).toBe("hang");
    stop();
    const outcomes = [await hanging, await call("route")];
    expect(outcomes).toMatchObject([{ errorCode: "OUTCOME_UNKNOWN" }, { errorCode: "TOOL_UNAVAILABLE" }]);
    expect(JSON.stringify([outcomes, gateway.logs])).not.toContain("hush");
    await serveShowcase(port);
    expect(await call("route")).toMatchObject({ status: "SUCCESS" });
  });

  /** An old-generation server with sessions, whose answer to a call is up to the test. */
  async function oldServer(answerCall: (answer: (result: object) => Response) => Response) {
    const state = { session: 1 };
    const { url } = await serveHttp(async (request) => {
      if (request.method !== "POST") return new Response(null, { status: 405 });
      const { id, method, params } = (await request.json()) as any;
      const headers = { "mcp-session-id": String(state.session) };
      const answer = (result: object) => Response.json({ jsonrpc: "2.0", id, result }, { headers });
      const serverInfo = { name: "old", version: "1" };
      if (method === "initialize") return answer({ ...params, capabilities: { tools: {} }, serverInfo });
      if (request.headers.get("mcp-session-id") !== String(state.session)) return new Response(null, { status: 404 });
      if (method === "tools/list") return answer({ tools: [{ name: "work", inputSchema: { type: "object" } }] });
      return id === undefined ? new Response(null, { status: 202 }) : answerCall(answer);
    });
    return { state, ...(await behindGateway(toolsOf("web", ["work"]), { web: { url } })) };
  }

  test("that forgot the session gets the call once, in a new one", async () => {
    let runs = 0;
    const { state, call } = await oldServer((answer) => answer({ content: [], structuredContent: { runs: ++runs } }));
    await call("work");
    state.session++;
    expect((await call("work")).result.structuredContent).toEqual({ runs: 2 });
  });

  test.each([
    ["401", () => new Response("bad key", { status: 401 }), "TOOL_UNAVAILABLE"],
    ["502", () => new Response("bad key", { status: 502 }), "OUTCOME_UNKNOWN"],
    ["a page", () => new Response("bad key", { headers: { "content-type": "text/html" } }), "OUTCOME_UNKNOWN"],
    [
      "an empty stream",
      () => new Response("", { headers: { "content-type": "text/event-stream" } }),
      "OUTCOME_UNKNOWN",
    ],
  ])("that answers with %s is reported at once, in our own words", async (_, respond, errorCode) => {
    const outcome = await (await oldServer(respond)).call("work");
    expect(outcome).toMatchObject({ errorCode });
    expect(outcome.message).not.toMatch(/bad key|within/);
  });
});

test.each([
  [{}, "needs a command"],
  [{ command: "x", url: "http://127.0.0.1/mcp" }, "not both"],
  [{ command: "x", headers: { a: "b" } }, "only with a url"],
  [{ url: "127.0.0.1/mcp" }, "starts with http"],
  [{ command: "x", expose: { prompts: {} } }, "exposes prompts to nobody"],
  [{ command: "x", expose: { prompts: { allowed_roles: ["wroker"] } } }, "wroker"],
])("the upstream %j does not load", async (upstream, reason) => {
  await expect(openGateway(policyFor({}, { upstreams: { upstream } }))).rejects.toThrow(reason);
});
