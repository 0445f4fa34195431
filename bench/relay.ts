import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

/** A relay on loopback that holds every byte for half of `roundTripMs` each way, as a network would. */
export async function startRelay(to: number, roundTripMs: number): Promise<{ port: number; close(): void }> {
  function forward(from: Socket, onto: Socket): void {
    let sent: Promise<unknown> = Promise.resolve();
    const later = (send: () => void): void => {
      sent = Promise.all([sent, sleep(roundTripMs / 2)]).then(send);
    };
    from.on("data", (bytes) => later(() => onto.write(bytes)));
    from.on("close", () => later(() => onto.end())).on("error", () => {});
  }
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: "127.0.0.1", port: to, noDelay: true });
    forward(near, far);
    forward(far, near);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return { port: (server.address() as AddressInfo).port, close: () => void server.close() };
}
