/**
 * A set whose members come and go with every call. A plain `Set` leaves its former tables linked and filled until a full
 * collection, which would keep each call that has ended, and all that it refers to. Here they hold only emptied slots.
 */
export class InFlight<Item> {
  readonly #slots = new Set<{ item?: Item }>();

  get size(): number {
    return this.#slots.size;
  }

  /** Returns the way to remove it. */
  add(item: Item): () => void {
    const slot: { item?: Item } = { item };
    this.#slots.add(slot);
    return () => {
      this.#slots.delete(slot);
      slot.item = undefined;
    };
  }

  *[Symbol.iterator](): Iterator<Item> {
    for (const { item } of this.#slots) yield item as Item;
  }
}
