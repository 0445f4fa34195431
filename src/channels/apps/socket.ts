import type { Agent } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { WebSocket } from "ws";
import { MINUTE, SECOND } from "../../model/duration.js";
import { proxyFor } from "../../runners/network/proxy.js";
import { describeNetworkError } from "../../runners/network/request.js";
import { backoff } from "../pace.js";
import { PlatformError } from "../platforms/platform.js";
import type { CardClient, Connection } from "./client.js";

const LARGEST_FRAME = 256 * 1024;
const HANDSHAKE_TIME = 15 * SECOND;
/** A connection that is being replaced still gets presses for this long. */
const OVERLAP = 10 * SECOND;

const UNPOOLED = { keepAlive: false, timeout: 0 };

interface SocketParts {
  client: CardClient;
  answer: Connection["answer"];
  /** Only for a platform on loopback. */
  mayBePlain: boolean;
  /** A connection that stays silent from one ping to the next is dead. */
  pingEvery: number;
  onConnected(isConnected: boolean): void;
  /** `reason` quotes nothing that was sent or received. */
  onTrouble(reason: string): void;
  signal: AbortSignal;
}

/** Keeps one connection to a platform open until `signal` fires. Presses that have arrived by then are still answered. */
export async function stayConnected(parts: SocketParts): Promise<void> {
  const { client, mayBePlain, onTrouble, signal } = parts;
  const closings = new Set<Promise<void>>();
  for (let failures = 0; !signal.aborted; failures++) {
    const started = performance.now();
    try {
      const url = new URL(await client.socketUrl(signal));
      if (url.protocol !== "wss:" && !mayBePlain) throw new PlatformError({ reason: "its address is not encrypted" });
      const proxy = await proxyFor(new URL(url.href.replace(/^ws/, "http")));
      const agent = proxy && new (await import("../../runners/network/tunnels.js")).Tunnels(proxy, UNPOOLED);
      signal.throwIfAborted();
      const { spent, closed } = connect(url, agent, parts);
      closings.add(closed);
      void closed.then(() => closings.delete(closed));
      await spent;
    } catch (error) {
      if (!signal.aborted) onTrouble(error instanceof PlatformError ? error.message : describeNetworkError(error));
    }
    parts.onConnected(false);
    if (performance.now() - started > MINUTE) failures = -1;
    // Replicas that were cut off together come back apart.
    else await sleep(backoff(failures, MINUTE) * (0.5 + Math.random() / 2), undefined, { signal }).catch(() => {});
  }
  await Promise.all(closings);
}

/** `spent` says that another connection is needed, which may be before this one has `closed`. */
function connect(
  url: URL,
  agent: Agent | undefined,
  parts: SocketParts,
): { spent: Promise<void>; closed: Promise<void> } {
  const { client, answer, onTrouble, signal } = parts;
  const abandon = new AbortController();
  const options = { agent, abandoned: abandon.signal, maxPayload: LARGEST_FRAME, perMessageDeflate: false };
  const socket = new WebSocket(url, options);
  const reading = new Set<Promise<void>>();
  // The library's own limit starts only once a proxy's tunnel is open.
  const handshake = setTimeout(() => socket.terminate(), HANDSHAKE_TIME);
  const timers = [handshake];
  let isHeard = true;

  function ping(): void {
    if (!isHeard) {
      onTrouble("the connection fell silent");
      socket.terminate();
      return;
    }
    isHeard = false;
    socket.ping();
    if (client.ping) socket.send(client.ping(url));
  }
  async function leave(): Promise<void> {
    await Promise.all(reading);
    socket.close();
    setTimeout(() => socket.terminate(), SECOND).unref();
  }
  signal.addEventListener("abort", leave);

  const closed = new Promise<void>((resolve) => socket.once("close", resolve)).then(() => {
    for (const timer of timers) clearTimeout(timer);
    signal.removeEventListener("abort", leave);
    abandon.abort();
  });
  const spent = new Promise<void>((resolve) => {
    let isReplaced = false;
    function replace(): void {
      if (!isReplaced) timers.push(setTimeout(leave, OVERLAP));
      isReplaced = true;
      resolve();
    }
    const read = client.reader({ send: (frame) => socket.send(frame), replace, answer });
    socket.on("message", (frame: Buffer) => {
      isHeard = true;
      const done: Promise<void> = read(frame)
        .catch((error) => onTrouble(error instanceof PlatformError ? error.message : "a frame was malformed"))
        .finally(() => reading.delete(done));
      reading.add(done);
    });
    void closed.then(resolve);
  });
  socket.on("pong", () => (isHeard = true));
  socket.on("error", (error) => {
    if (!signal.aborted) onTrouble(describeNetworkError(error));
  });
  socket.once("open", () => {
    clearTimeout(handshake);
    parts.onConnected(true);
    ping();
    timers.push(setInterval(ping, parts.pingEvery));
  });
  return { spent, closed };
}
