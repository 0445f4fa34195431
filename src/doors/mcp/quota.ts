import { keyOf } from "../../model/ids.js";
import type { Principal } from "../../model/principal.js";
import { Shares } from "../admission.js";

const MOST = { all: 4096, each: 2048 };
const MOST_FOR_PRINCIPAL = 512;

type Reached = "principal" | "agent" | "all";

function principalKey({ agent, tenant, user }: Principal): string {
  return keyOf(agent, tenant, user);
}

/** Bounds what stays open between requests. An agent gains nothing by acting for many users. */
export class Quota {
  readonly #agents = new Shares();
  readonly #principals = new Shares();

  /** Whose limit leaves no room for one more, if anyone's. */
  reached(principal: Principal): Reached | undefined {
    if (this.#principals.heldBy(principalKey(principal)) >= MOST_FOR_PRINCIPAL) return "principal";
    const reached = this.#agents.reached(MOST, principal.agent);
    return reached && (reached === "all" ? "all" : "agent");
  }

  /** Returns the way to give the place back, or nothing when there is none. */
  take(principal: Principal): (() => void) | undefined {
    if (this.reached(principal)) return undefined;
    const add = (change: 1 | -1): void => {
      this.#agents.add(principal.agent, change);
      this.#principals.add(principalKey(principal), change);
    };
    add(1);
    return () => add(-1);
  }

  /** Says why `take` gave nothing. */
  refusal(principal: Principal, things: string): string {
    const limits = {
      principal: `${MOST_FOR_PRINCIPAL} for one principal`,
      agent: `this agent's share of ${MOST.all}`,
      all: `${MOST.all} in all`,
    };
    return `Too many ${things}: the limit is ${limits[this.reached(principal) ?? "all"]}.`;
  }
}
