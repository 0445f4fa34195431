import { SECOND } from "../../model/duration.js";
import { jsonBytes } from "../../model/json-text.js";

/** Bounds on what a server sends unasked. Each such message is passed on to clients, who may read slowly. */

const NOTICES_A_SECOND = 200;
const NOTICE_BYTES_A_SECOND = 1024 * 1024;
const ANNOUNCE_EVERY_MS = 100;

/** For one request's progress reports, or its log messages. Those past the rate are dropped. */
export function atBoundedRate<Notice>(send: (notice: Notice) => void): (notice: Notice) => void {
  let [until, count, bytes] = [0, 0, 0];
  return (notice) => {
    if (performance.now() >= until) [until, count, bytes] = [performance.now() + SECOND, 0, 0];
    if (++count > NOTICES_A_SECOND) return;
    const size = jsonBytes(notice);
    if (bytes + size > NOTICE_BYTES_A_SECOND) return;
    bytes += size;
    send(notice);
  };
}

/** For news that something has changed. The first is told at once, and any number that follow closely are told as one. */
export function coalesced(announce: () => void): () => void {
  let state: "idle" | "told" | "owed" = "idle";
  const tell = (): void => {
    state = "told";
    setTimeout(() => {
      if (state === "owed") tell();
      else state = "idle";
    }, ANNOUNCE_EVERY_MS).unref();
    announce();
  };
  return () => {
    if (state === "idle") tell();
    else state = "owed";
  };
}
