import { isJsonObject, type JsonObject } from "../../model/json.js";
import { jsonBytes } from "../../model/json-text.js";
import { empty, LARGEST_KEPT_WHILE_WAITING } from "../waiting.js";

/** Past this, a client that does not read loses notifications, instead of making the gateway grow. */
export const MOST_UNREAD_BYTES: number = 2 ** 20;

/** One HTTP request. The host has authenticated it, checked its Host and Origin, and read its body. */
export interface Arrival {
  /** Its `signal` must fire when the client disconnects: that is what stops a held call from running. */
  request: Request;
  body: unknown;
  /** Calls `leave` when the client disconnects, or at once if it has. It costs far less than `request.signal`. */
  whenGone(leave: () => void): void;
  /** The bytes of the answer that the client has yet to take. */
  unread(): number;
}

const lettingGo = new WeakMap<JsonObject, () => void>();

/** Lets a large call give up its arguments once they are stored. `onShrunk` hears the size of what is left. */
export function allowLettingGo(message: unknown, bytes: number, onShrunk: (bytes: number) => void): void {
  const given = bytes > LARGEST_KEPT_WHILE_WAITING && Object(message).params?.arguments;
  if (!isJsonObject(given)) return;
  lettingGo.set(given, () => {
    empty(given);
    try {
      onShrunk(jsonBytes(message));
    } catch {
      // The rest is too deep to measure, so it goes on counting in full.
    }
  });
}

/** The way to let go of these arguments, if they are worth it. */
export function wayToLetGo(given: unknown): (() => void) | undefined {
  return isJsonObject(given) ? lettingGo.get(given) : undefined;
}
