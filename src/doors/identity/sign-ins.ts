import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import type { Actor, DoorGateway } from "../../gateway/types.js";
import { MINUTE } from "../../model/duration.js";
import { SallyportError } from "../../model/errors.js";
import { sha256Hex } from "../../model/ids.js";
import type { Table, TableReader } from "../../store/tables.js";
import { holderOf } from "./bearer.js";
import { type StaffCredential, staffCredential, Unauthenticated } from "./credential.js";

export const LINK_LASTS_MS: number = 15 * MINUTE;

/** Who signed in, and on what. It counts only for as long as the policy still has that token or provider. */
export interface SignIn {
  actor: Actor;
  tokenHash?: string;
  issuer?: string;
}

/** Sealed with a key from outside the database, so that whoever can write a row still cannot sign in. */
interface Pass {
  signIn: SignIn;
  expiresAt: number;
  seal: string;
}

const index = ({ expiresAt }: Pass): { dueAt: number } => ({ dueAt: expiresAt });
const BROWSERS: Table<Pass> = { name: "sign-in", index };
const LINKS: Table<Pass> = { name: "sign-in-link", index };

export function isSameSecret(one: string, other: string): boolean {
  return timingSafeEqual(Buffer.from(sha256Hex(one)), Buffer.from(sha256Hex(other)));
}

/** People's browser sessions and one-time links. They are kept in the store, so every replica honours them. */
export class SignIns {
  readonly #gateway: DoorGateway;

  constructor(gateway: DoorGateway) {
    this.#gateway = gateway;
  }

  /** Returns the secret for the browser's cookie. */
  open(signIn: SignIn): Promise<string> {
    return this.#issue(BROWSERS, signIn, this.#gateway.policy.service.signInMs);
  }

  async find(secret: string): Promise<StaffCredential | undefined> {
    const { core, policy } = this.#gateway;
    const signIn = await this.#read(await core.log.read(), BROWSERS, secret);
    if (!signIn || (signIn.issuer !== undefined && signIn.issuer !== policy.service.oidc?.issuer)) return undefined;
    const credential = staffCredential(policy, signIn.actor);
    if (signIn.tokenHash === undefined) return credential;
    const holder = holderOf(policy, signIn.tokenHash);
    return holder?.kind === "staff" && holder.person.id === credential?.person.id ? credential : undefined;
  }

  close(secret: string): Promise<void> {
    return this.#gateway.core.log.write(async (tables) => tables.delete(BROWSERS, sha256Hex(secret)));
  }

  /** Returns the code for a link that signs `actor` in once. */
  newLink(actor: Actor): Promise<string> {
    return this.#issue(LINKS, { actor }, LINK_LASTS_MS);
  }

  async redeemLink(code: string): Promise<SignIn> {
    const { log } = this.#gateway.core;
    // Looked for first without the lock, since anybody may ask.
    const signIn =
      (await this.#read(await log.read(), LINKS, code)) &&
      (await log.write(async (tables) => {
        const found = await this.#read(tables, LINKS, code);
        tables.delete(LINKS, sha256Hex(code));
        return found;
      }));
    if (!signIn) throw new Unauthenticated("This link has been used or has expired. Ask for a new one.");
    return signIn;
  }

  #issue(table: Table<Pass>, signIn: SignIn, lastsMs: number): Promise<string> {
    const secret = randomBytes(32).toString("base64url");
    return this.#gateway.core.log.write(async (tables) => {
      const expiresAt = tables.now + lastsMs;
      tables.put(table, sha256Hex(secret), {
        signIn,
        expiresAt,
        seal: this.#seal([table.name, secret, signIn, expiresAt]),
      });
      return secret;
    });
  }

  async #read(tables: TableReader, table: Table<Pass>, secret: string): Promise<SignIn | undefined> {
    const pass = await tables.get(table, sha256Hex(secret));
    if (!pass || !(pass.expiresAt > tables.now)) return undefined;
    const { signIn, expiresAt, seal } = pass;
    return isSameSecret(String(seal), this.#seal([table.name, secret, signIn, expiresAt])) ? signIn : undefined;
  }

  #seal(parts: unknown[]): string {
    const signer = this.#gateway.core.log.keys.read().at(-1);
    if (!signer) throw new SallyportError("STORE_UNAVAILABLE", "Nobody can sign in while the log's key is missing.");
    // Ed25519 is deterministic, so every replica derives the same key. With no newline, this text is no checkpoint.
    const key = signer.sign("sallyport sign-in key, version 1");
    return createHmac("sha256", key).update(JSON.stringify(parts)).digest("base64url");
  }
}
