import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmodSync, lstatSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { basename, dirname } from "node:path";
import { SECOND } from "../../model/duration.js";
import { messageOf } from "../../model/errors.js";
import { digestOfFile } from "../../policy/load/source.js";
import type { Policy } from "../../policy/policy.js";
import { makePrivateFolder } from "../../store/private-folder.js";
import { visibleLines } from "../terminal.js";
import { type Greeting, receiver, send } from "./wire.js";

/** The process that holds the gateway for the hook. After its first event it stays for later ones, where that is safe. */

/** Variables that the gateway or Node reads, whether or not the policy names them. */
const SETTINGS = /^(HOME|TZ|(SALLYPORT_|NODE_|PG|AWS_).*|.*_PROXY)$/i;
const GREETING_MS = 5 * SECOND;

interface Work {
  gateway: { readonly policy: Policy };
  waitMs: number;
  /** How long to stay with no event. */
  keepAliveMs: number;
  socketPath: string;
  handle(event: string, signal: AbortSignal): Promise<object | undefined>;
}

export function sendFailure(relay: Socket, error: unknown): void {
  send(relay, { error: visibleLines(messageOf(error)) });
}

/** Returns the test of whether a worker started now, with these variables, would have the same code, policy and store. */
function currencyOf({ gateway }: Work): (env: NodeJS.ProcessEnv) => boolean {
  const { policy } = gateway;
  const { file = "", sourceFiles, sourceDigests, store } = policy;
  const named = new Set([...readFileSync(file, "utf8").matchAll(/\$\{(\w+)/g)].map(([, name]) => name));
  const storeId = (): number | undefined => statSync(store, { throwIfNoEntry: false })?.ino;
  const installedAt = (): number | undefined => statSync(new URL(import.meta.url), { throwIfNoEntry: false })?.ctimeMs;
  const [opened, installed] = [storeId(), installedAt()];
  return (env) =>
    gateway.policy === policy &&
    sourceFiles.every((path) => sourceDigests.get(path) === digestOfFile(path)) &&
    storeId() === opened &&
    installedAt() === installed &&
    Object.keys({ ...env, ...process.env }).every(
      (name) => env[name] === process.env[name] || !(named.has(name) || SETTINGS.test(name)),
    );
}

function mayStay({ gateway: { policy }, keepAliveMs }: Work): boolean {
  // A module's imports and a pattern's matches can change unseen, and anyone may take the name of a pipe on Windows.
  const { module, contracts } = policy.document;
  return keepAliveMs > 0 && !module && !contracts && policy.store !== ":memory:" && process.platform !== "win32";
}

function hasTicket({ ticket }: Greeting): boolean {
  return /^ticket-[\w-]+$/.test(ticket) && lstatSync(ticket, { throwIfNoEntry: false })?.isFile() === true;
}

/** Listens at `path`, in place of any earlier worker. Returns whether the socket there is still this one, and the way to stop. */
async function listen(path: string, onRelay: (relay: Socket) => void): Promise<{ isOurs(): boolean; close(): void }> {
  makePrivateFolder(dirname(path));
  // A socket's address holds about a hundred bytes, which a project's path may exceed.
  process.chdir(dirname(path));
  // Node removes the name that it listens on when it stops, even if another worker has taken it by then.
  const draft = `hook-${randomUUID()}`;
  const server = createServer(onRelay).listen(draft);
  await once(server, "listening");
  chmodSync(draft, 0o600);
  const { ino } = lstatSync(draft);
  renameSync(draft, basename(path));
  const isOurs = (): boolean => lstatSync(path, { throwIfNoEntry: false })?.ino === ino;
  return {
    isOurs,
    close() {
      if (isOurs()) rmSync(path, { force: true });
      server.close();
    },
  };
}

/** Answers the relay that started this process, and then others. It ends once it has left and every event has its answer. */
export async function serveEvents(first: Socket, work: Work): Promise<void> {
  const isCurrent = currencyOf(work);
  const busy = new Set<Promise<void>>();
  const leaving = new AbortController();
  const left = once(leaving.signal, "abort");
  let idleSince = performance.now();

  async function answer(relay: Socket, isNew: boolean): Promise<void> {
    const receive = receiver(relay);
    const gone = new AbortController();
    relay.on("close", () => gone.abort());
    if (!isNew) {
      relay.setTimeout(GREETING_MS, () => relay.destroy());
      const greeting = await receive<Greeting>();
      relay.setTimeout(0);
      if (!greeting || !hasTicket(greeting)) return;
      if (!isCurrent(greeting.env)) leaving.abort();
      if (leaving.signal.aborted) return;
    }
    send(relay, { waitMs: work.waitMs });
    const event = await receive<string>();
    if (event === undefined) return;
    // Only a read sees that the relay has gone.
    void receive();
    send(relay, { output: await work.handle(event, gone.signal) });
  }

  function accept(relay: Socket, isNew = false): void {
    const answered = answer(relay, isNew)
      .catch((error) => {
        // Whatever went wrong, the next event starts afresh.
        leaving.abort();
        sendFailure(relay, error);
      })
      .then(() => new Promise<void>((resolve) => relay.end(resolve)))
      .finally(() => {
        busy.delete(answered);
        idleSince = performance.now();
      });
    busy.add(answered);
  }

  // Where it cannot listen, as beside a policy that is read-only, each event has a worker of its own.
  const listener = mayStay(work) ? await listen(work.socketPath, accept).catch(() => undefined) : undefined;
  accept(first, true);
  if (listener) {
    leaving.signal.addEventListener("abort", listener.close);
    const timer = setInterval(() => {
      const isIdle = busy.size === 0 && performance.now() - idleSince >= work.keepAliveMs;
      // After an upgrade no event comes here again, and the old release must not keep the store open.
      if (isIdle || !listener.isOurs() || !isCurrent(process.env)) leaving.abort();
    }, SECOND);
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => leaving.abort());
    await left;
    clearInterval(timer);
  }
  await Promise.all(busy);
}
