import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import * as modern from "@modelcontextprotocol/client";
import { StdioClientTransport as NewStdio } from "@modelcontextprotocol/client/stdio";
import { Client as OldClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as OldStdio } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as OldHttp } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ListRootsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { createMcpHandler } from "@modelcontextprotocol/server";
import { expect, onTestFinished } from "vitest";
import { showcase } from "../doors/mcp/fixtures/showcase.mjs";
import { cliPath } from "./cli.js";
import { repository, scratchFolder } from "./environment.js";
import { serve } from "./service.js";

export const GENERATIONS = ["old", "new"] as const;
type Generation = (typeof GENERATIONS)[number];

export const outcomeOf = (result: any) => result._meta?.["dev.sallyport/outcome"];
export const textOf = (result: any) => result.content.map((block: any) => block.text).join("\n");
export const eventually = (read: () => unknown) => expect.poll(read, { timeout: 15_000, interval: 25 });

/** A folder whose sallyport.yaml holds `policy`. */
export function project(policy: object, files: Record<string, string> = {}) {
  return scratchFolder({ "sallyport.yaml": JSON.stringify(policy), ...files });
}

/** The options of an upstream that runs one of test/doors/mcp/fixtures. */
export function fixture(name: "unruly" | "showcase", mode = "plain") {
  return { command: process.execPath, args: [join(repository, `test/doors/mcp/fixtures/${name}.mjs`), mode] };
}

/** Tools of one upstream, for `policyFor`. */
export function toolsOf(upstream: string, names: string[], settings: object = {}) {
  return Object.fromEntries(names.map((name) => [name, { upstream, ...settings }]));
}

/** What the unruly server has noted in `folder`, of one kind. */
export function ledger(folder: string, kind: string) {
  const file = join(folder, "ledger.txt");
  const lines = existsSync(file) ? readFileSync(file, "utf8").split("\n") : [];
  return lines.filter((line) => line.startsWith(kind)).map((line) => line.slice(kind.length + 1));
}

type Target =
  | { cwd: string; args?: string[]; env?: Record<string, string | undefined>; roots?: () => object[] }
  | { url: string; token: string };

/** Connects an official client. With `elicit`, it can show forms. By default a folder means `sallyport mcp`. */
export async function connect(generation: Generation, target: Target, elicit?: (params: any) => any) {
  const isOld = generation === "old";
  const identity = { name: "test", version: "1" };
  const roots = "cwd" in target ? target.roots : undefined;
  const capabilities = { ...(elicit && { elicitation: {} }), ...(roots && { roots: { listChanged: true } }) };
  const client: any = isOld
    ? new OldClient(identity, { capabilities })
    : new modern.Client(identity, { capabilities, versionNegotiation: { mode: { pin: "2026-07-28" } } });
  const notifications: any[] = [];
  client.fallbackNotificationHandler = async (notification: any) => void notifications.push(notification);
  if (elicit && isOld) client.fallbackRequestHandler = async ({ params }: any) => elicit(params);
  if (elicit && !isOld) client.setRequestHandler("elicitation/create", ({ params }: any) => elicit(params));
  if (roots) client.setRequestHandler(isOld ? ListRootsRequestSchema : "roots/list", () => ({ roots: roots() }));

  let transport: any;
  if ("url" in target) {
    const requestInit = { headers: { authorization: `Bearer ${target.token}` } };
    transport = new (isOld ? OldHttp : modern.StreamableHTTPClientTransport)(new URL(target.url), { requestInit });
  } else {
    const { cwd, env, args = [cliPath, "mcp"] } = target;
    // Given its own class, the new client would start the gateway a second time just to probe it.
    const Stdio = isOld ? OldStdio : class extends NewStdio {};
    transport = new Stdio({ command: process.execPath, args, cwd, env: env as any, stderr: "ignore" });
  }
  onTestFinished(() => client.close());
  await client.connect(transport);

  const call = (name: string, given: unknown = {}, { _meta, ...options }: any = {}): Promise<any> => {
    const params = { name, arguments: given, _meta };
    return isOld ? client.callTool(params, undefined, options) : client.callTool(params, options);
  };
  const heard = (method: string) =>
    notifications.filter((heard) => heard.method === `notifications/${method}`).map(({ params }) => params);
  return { client, transport, call, heard };
}

/** Serves a web-standard handler on loopback until the test ends. */
export async function serveHttp(handle: (request: Request) => Promise<Response>, port = 0) {
  const server = createServer(async (incoming, outgoing) => {
    const gone = new AbortController();
    outgoing.on("close", () => gone.abort());
    const { method, headers } = incoming;
    const body = method === "POST" ? Readable.toWeb(incoming) : undefined;
    const init: any = { method, headers, body, duplex: "half", signal: gone.signal };
    const response = await handle(new Request(`http://${headers.host}${incoming.url}`, init));
    outgoing.writeHead(response.status, Object.fromEntries(response.headers)).flushHeaders();
    await pipeline((response.body ?? []) as any, outgoing).catch(() => {});
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  const address = server.address() as AddressInfo;
  const stop = () => void server.close().closeAllConnections();
  onTestFinished(stop);
  return { url: `http://127.0.0.1:${address.port}/mcp`, port: address.port, stop };
}

/** The showcase server over HTTP. `requests` collects the headers of what it receives. */
export async function serveShowcase(port = 0) {
  const requests: Record<string, string>[] = [];
  const handler: any = createMcpHandler(() => showcase(handler.notify));
  onTestFinished(() => handler.close());
  const served = await serveHttp((request) => {
    requests.push(Object.fromEntries(request.headers));
    return handler.fetch(request);
  }, port);
  return { ...served, requests, notify: handler.notify };
}

/** Runs `sallyport serve` in `cwd` until the test ends. Resolves to the address of its MCP endpoint. */
export async function serveMcp(cwd: string) {
  return `${(await serve(cwd)).url}/mcp`;
}
