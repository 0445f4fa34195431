import { expect, onTestFinished, test, vi } from "vitest";
// Only in this process can the clock be moved.
import { createMcpEndpoint } from "../../dist/doors/mcp/http.js";
import { bot, openGateway, policyFor } from "../support/gateway.js";

async function endpoint() {
  const gateway = await openGateway(policyFor({}));
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval", "Date"] });
  const mcp = createMcpEndpoint(gateway as any);
  onTestFinished(async () => {
    await mcp.close();
    vi.useRealTimers();
  });
  const send = (session: string | undefined, init: RequestInit, principal: any = bot) => {
    const headers = new Headers({ accept: "application/json, text/event-stream", "content-type": "application/json" });
    if (session) headers.set("mcp-session-id", session);
    return mcp.handle(new Request("http://127.0.0.1/mcp", { headers, ...init }), principal);
  };
  const post = async (session: string | undefined, method: string, params: object, principal?: object) => {
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
    const response = await send(session, { method: "POST", body }, principal);
    await response.text();
    return response;
  };
  const hello = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "test", version: "1" } };
  const open = async (principal?: object) =>
    (await post(undefined, "initialize", hello, principal)).headers.get("mcp-session-id")!;
  const isOpen = async (session: string, principal?: object) => (await post(session, "ping", {}, principal)).ok;
  return { send, open, isOpen };
}

test("a session is freed after half an hour in which its client neither asks nor listens", async () => {
  const { send, open, isOpen } = await endpoint();
  const [idle, listening, gone] = [await open(), await open(), await open()];
  await send(listening, { method: "GET" });
  await (await send(gone, { method: "GET" })).body!.cancel();
  await vi.advanceTimersByTimeAsync(32 * 60_000);
  expect([await isOpen(idle), await isOpen(listening), await isOpen(gone)]).toEqual([false, true, false]);
});

test("a principal that opens too many sessions loses its own oldest", async () => {
  const { open, isOpen } = await endpoint();
  const other = { ...bot, user: "u-17" };
  const [others, oldest, second] = [await open(other), await open(), await open()];
  for (let count = 2; count <= 512; count++) await open();
  expect([await isOpen(others, other), await isOpen(oldest), await isOpen(second)]).toEqual([true, false, true]);
});

test("a body that is not JSON, or is too large, is refused", async () => {
  const { send } = await endpoint();
  expect((await send(undefined, { method: "POST", body: "{" })).status).toBe(400);
  expect((await send(undefined, { method: "POST", body: " ".repeat(5 * 1024 * 1024) })).status).toBe(413);
});
