import { MINUTE } from "../../model/duration.js";
import { messageOf } from "../../model/errors.js";
import { keyOf } from "../../model/ids.js";
import type { Person, Principal } from "../../model/principal.js";
import type { EventOf } from "../../state/events/events.js";
import { record } from "../../state/events/record.js";
import type { Core } from "./core.js";

/** Who was turned away, and who took a copy of the log. */

const PERIOD_MS = 10 * MINUTE;
/** Refusals that get an entry each in one period. All strangers count as one, since an address costs nothing. */
const MOST_ENTRIES = { strangers: 10, known: 100 };
const MOST_ADDRESSES = 10;

/** With neither, a stranger. */
interface Visitor {
  principal?: Principal;
  person?: Person;
}

type Refused = Omit<EventOf<"access.refused">, "type">;

interface Tally {
  visitor: Visitor;
  reason: Refused["reason"];
  count: number;
  /** Of the refusals that got no entry of their own. */
  addresses: Set<string>;
}

function mostFor({ principal, person }: Visitor): number {
  return principal || person ? MOST_ENTRIES.known : MOST_ENTRIES.strangers;
}

export class AccessLog {
  readonly #core: Core;
  readonly #tallies = new Map<string, Tally>();
  /** A refusal may pass the gateway and then a door, and is one refusal. */
  readonly #causes = new WeakSet<object>();
  #period: NodeJS.Timeout | undefined;

  constructor(core: Core) {
    this.#core = core;
  }

  async refused(visitor: Visitor, refused: Refused, cause: object): Promise<void> {
    if (this.#causes.has(cause)) return;
    this.#causes.add(cause);
    this.#period ??= setTimeout(() => this.endPeriod(), PERIOD_MS).unref();
    const { reason, address } = refused;
    const { principal, person } = visitor;
    const key = keyOf(reason, principal?.agent, principal?.tenant, person?.id);
    const tally = this.#tallies.get(key) ?? { visitor, reason, count: 0, addresses: new Set() };
    this.#tallies.set(key, tally);
    if (++tally.count <= mostFor(visitor)) return this.#record(visitor, { type: "access.refused", ...refused });
    if (address !== undefined && tally.addresses.size < MOST_ADDRESSES) tally.addresses.add(address);
  }

  exported(person: Person, what: Omit<EventOf<"log.exported">, "type">): Promise<void> {
    return this.#record({ person }, { type: "log.exported", ...what });
  }

  /** Records how many refusals got no entry of their own. */
  async endPeriod(): Promise<void> {
    clearTimeout(this.#period);
    this.#period = undefined;
    const over = [...this.#tallies.values()].filter(({ visitor, count }) => count > mostFor(visitor));
    this.#tallies.clear();
    await Promise.all(
      over.map(({ visitor, reason, count, addresses }) => {
        // They may have been for several of an agent's users.
        const principal = visitor.principal && { ...visitor.principal, user: undefined };
        const rest = { reason, count: count - mostFor(visitor), addresses: [...addresses] };
        return this.#record({ ...visitor, principal }, { type: "access.refused", ...rest });
      }),
    );
  }

  /** Never fails. A refusal stands either way, and a log that takes no writes is the one that an auditor most needs. */
  async #record({ principal, person }: Visitor, event: EventOf<"access.refused" | "log.exported">): Promise<void> {
    const core = this.#core;
    const tenants = person?.tenants === "any" ? undefined : person?.tenants;
    const ofAgent = principal && core.policy.agents.get(principal.agent)?.tenant;
    const subject = { principal, tenant: tenants?.length === 1 ? tenants[0] : ofAgent };
    try {
      await core.write(async (tx) => record(tx, subject, { ...event, approver: person?.id }));
    } catch (error) {
      const fields = { type: event.type, by: person?.id ?? principal?.agent, cause: messageOf(error) };
      core.logger.error(fields, "An access could not be recorded in the audit log");
    }
  }
}
