import { keyOf } from "../../model/ids.js";
import type { Principal } from "../../model/principal.js";

const IN_ALL = 2048;
const FOR_ONE = 512;

function principalKey({ agent, tenant, user }: Principal): string {
  return keyOf(agent, tenant, user);
}

/** Bounds connections that stay open, so that neither one principal nor all of them can take everything. */
export class Quota {
  readonly #held: Map<string, number> = new Map();
  #total: number = 0;

  isSpentBy(principal: Principal): boolean {
    return (this.#held.get(principalKey(principal)) ?? 0) >= FOR_ONE;
  }

  /** Returns the way to give the place back, or nothing when there is none. */
  take(principal: Principal): (() => void) | undefined {
    if (this.#total >= IN_ALL || this.isSpentBy(principal)) return undefined;
    const key = principalKey(principal);
    this.#count(key, 1);
    return () => this.#count(key, -1);
  }

  #count(key: string, change: number): void {
    const held = (this.#held.get(key) ?? 0) + change;
    if (held > 0) this.#held.set(key, held);
    else this.#held.delete(key);
    this.#total += change;
  }
}
