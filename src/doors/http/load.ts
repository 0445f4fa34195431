import type { DoorGateway } from "../../gateway/door.js";
import { SECOND } from "../../model/duration.js";
import { Turns } from "../../model/turns.js";
import { Shares } from "../admission.js";
import type { Account } from "./paced-response.js";
import { Problem } from "./problems.js";

const MIB = 2 ** 20;
/** Bodies being read or worked on, in each room. Parsed and copied, each takes several times its size. */
const MOST_BYTES = { all: 64 * MIB, each: 32 * MIB };
/** Answers that their clients have not taken. Those who have any share `all` equally. */
const MOST_UNSENT = { all: 64 * MIB, each: 32 * MIB, leastEach: 8 * MIB };
/** Answers to requests that were admitted earlier may take an owner to this many times its share. */
const OVERDRAFT = 4;
/** How long a client may take nothing while its owner is past its share. */
const SHORT_PATIENCE_MS = 5 * SECOND;
const READS_AT_ONCE = 4;

/** Each has limits of its own. `owed` is for what agents must be able to say however busy they are. */
type RoomName = "agents" | "staff" | "owed";

const MOST_REQUESTS = { staff: { all: 2048, each: 512 }, owed: { all: 4096, each: 2048 } };

interface Room {
  requests: Shares;
  bytes: Shares;
}

function refusal(reached: "each" | "share" | "all", limit: string): Problem {
  if (reached === "all")
    return new Problem("OVERLOADED", `The gateway is at its limit of ${limit}. Nothing ran; try again shortly.`);
  const what = reached === "each" ? "its limit of" : "its share of the gateway's";
  return new Problem("TOO_MANY_REQUESTS", `This credential is at ${what} ${limit}. Nothing ran; try again shortly.`);
}

/** What one request holds of its room. */
export class Place {
  readonly #room: Room;
  readonly owner: string;
  readonly #check: (requests: number, bytes: number) => void;
  #requests = 0;
  #bytes = 0;

  constructor(room: Room, owner: string, check: (requests: number, bytes: number) => void) {
    this.#room = room;
    this.owner = owner;
    this.#check = check;
  }

  get bytes(): number {
    return this.#bytes;
  }

  /** Holds this much from now on. Throws if that is more than before and there is no room for it. */
  hold(bytes: number, requests: number = this.#requests): void {
    this.#check(requests - this.#requests, bytes - this.#bytes);
    this.#room.requests.add(this.owner, requests - this.#requests);
    this.#room.bytes.add(this.owner, bytes - this.#bytes);
    this.#requests = requests;
    this.#bytes = bytes;
  }

  /** It never takes more, so it is safe after `leave`. */
  shrink(bytes: number): void {
    this.hold(Math.min(bytes, this.#bytes));
  }

  leave(): void {
    this.hold(0, 0);
  }
}

/** Counts what each agent and person has open, and refuses more instead of queueing it. */
export class Load {
  readonly #gateway: DoorGateway;
  readonly #rooms: Record<RoomName, Room> = {
    agents: { requests: new Shares(), bytes: new Shares() },
    staff: { requests: new Shares(), bytes: new Shares() },
    owed: { requests: new Shares(), bytes: new Shares() },
  };
  readonly #unsent = new Shares();
  readonly #streams = new Shares();
  readonly #reads = new Turns({ all: Infinity, each: READS_AT_ONCE });

  constructor(gateway: DoorGateway) {
    this.#gateway = gateway;
  }

  get requests(): number {
    return Object.values(this.#rooms).reduce((sum, { requests }) => sum + requests.total, 0);
  }

  /** Throws what an agent with nothing open would be told, if it came now with a body of `bytes`. */
  checkRoomForNewcomer(bytes: number): void {
    this.#check("agents", "", 1, bytes);
  }

  admit(name: RoomName, owner: string, bytes: number): Place {
    if (name !== "owed") this.#checkUnsent(owner);
    const place = new Place(this.#rooms[name], owner, (requests, more) => this.#check(name, owner, requests, more));
    place.hold(bytes, 1);
    return place;
  }

  /** Counts one of the streams of a route that allows an owner only `most`. Returns the way to end it. */
  openStream(owner: string, path: string, most: number): () => void {
    const key = `${path} ${owner}`;
    if (this.#streams.heldBy(key) >= most) throw refusal("each", `${most} streams from ${path}`);
    this.#streams.add(key, 1);
    return () => this.#streams.add(key, -1);
  }

  /** A small request can ask for a large answer, so an owner's are made a few at a time, while it takes them. */
  read<Answer>(owner: string, work: () => Promise<Answer>): Promise<Answer> {
    return this.#reads.take(owner, () => {
      this.#checkUnsent(owner);
      return work();
    });
  }

  /** Strangers have no owner. What they are sent is small, or the same bytes for all of them. */
  accountOf(owner?: string): Account {
    const gateway = this.#gateway;
    const onDropped: Account["onDropped"] = (why) =>
      gateway.logger[owner ? "warn" : "debug"]({ caller: owner, why }, "A client's connection was closed");
    const patienceMs = (): number => gateway.policy.service.sendTimeoutMs;
    if (owner === undefined) return { patienceMs, onDropped };
    return {
      patienceMs: () => Math.min(patienceMs(), this.#isBehind(owner) ? SHORT_PATIENCE_MS : Infinity),
      charge: (bytes) => this.#unsent.add(owner, bytes),
      isOverdrawn: () => this.#isBehind(owner, OVERDRAFT),
      onDropped,
    };
  }

  get #unsentShare(): number {
    const { all, each, leastEach } = MOST_UNSENT;
    return Math.max(leastEach, Math.min(each, all / this.#unsent.owners));
  }

  #isBehind(owner: string, times = 1): boolean {
    return this.#unsent.heldBy(owner) >= times * this.#unsentShare;
  }

  #checkUnsent(owner: string): void {
    if (this.#isBehind(owner))
      throw refusal("each", `${Math.floor(this.#unsentShare / MIB)} MiB of answers that it has not read`);
  }

  #check(name: RoomName, owner: string, requests: number, bytes: number): void {
    const room = this.#rooms[name];
    if (requests > 0) {
      const { mostRequests: all, mostRequestsEach: each } = this.#gateway.policy.service;
      const most = name === "agents" ? { all, each } : MOST_REQUESTS[name];
      const reached = room.requests.reached(most, owner, requests);
      if (reached) {
        const key = name !== "agents" ? "" : ` (service.max_requests${reached === "each" ? "_each" : ""})`;
        throw refusal(reached, `${reached === "each" ? most.each : most.all} open requests${key}`);
      }
    }
    const reached = bytes > 0 && room.bytes.reached(MOST_BYTES, owner, bytes);
    if (reached)
      throw refusal(reached, `${MOST_BYTES[reached === "each" ? "each" : "all"] / MIB} MiB of open request bodies`);
  }
}
