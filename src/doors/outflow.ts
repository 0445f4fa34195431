import { SECOND } from "../model/duration.js";

/** A write is known to be over only as a whole, so a long one would make a slow reader look like one who has stopped. */
export const PIECE_BYTES: number = 64 * 1024;
const TICK_MS = SECOND / 4;

interface Reader {
  write(piece: Uint8Array, done: (error?: Error | null) => void): void;
  /** The bytes that are waiting have changed by this much. */
  onChange?(bytes: number): void;
  /** Called again and again for as long as nothing is taken. Time in which this process was busy does not count. */
  onStalled(forMs: number): void;
  onEmpty(): void;
}

/** Bytes on their way to a client, which may be slow or may not read at all. */
export class Outflow {
  readonly #reader: Reader;
  #pieces: Uint8Array[] = [];
  #unsent = 0;
  #stalledMs = 0;
  #clock: NodeJS.Timeout | undefined;

  constructor(reader: Reader) {
    this.#reader = reader;
  }

  get unsent(): number {
    return this.#unsent;
  }

  add(data: string | Uint8Array): void {
    const bytes = typeof data === "string" ? Buffer.from(data) : data;
    const wasEmpty = this.#unsent === 0;
    for (let at = 0; at < bytes.length; at += PIECE_BYTES) this.#pieces.push(bytes.subarray(at, at + PIECE_BYTES));
    this.#change(bytes.length);
    if (wasEmpty) this.#writeNext();
  }

  /** Gives up what is waiting. */
  discard(): void {
    clearInterval(this.#clock);
    this.#clock = undefined;
    this.#pieces = [];
    this.#change(-this.#unsent);
  }

  #writeNext(): void {
    this.#stalledMs = 0;
    const pieces = this.#pieces;
    const piece = pieces.shift();
    if (!piece) {
      this.discard();
      this.#reader.onEmpty();
      return;
    }
    this.#clock ??= setInterval(() => {
      this.#stalledMs += TICK_MS;
      this.#reader.onStalled(this.#stalledMs);
    }, TICK_MS);
    this.#reader.write(piece, (error) => {
      if (error || pieces !== this.#pieces) return;
      this.#change(-piece.length);
      this.#writeNext();
    });
  }

  #change(bytes: number): void {
    this.#unsent += bytes;
    this.#reader.onChange?.(bytes);
  }
}
