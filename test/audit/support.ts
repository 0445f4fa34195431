import { createHash, createPrivateKey, createPublicKey, randomBytes, sign } from "node:crypto";
import type { Gateway } from "sallyport";
import { ann, ledger, refund, shopPolicy } from "../support/shop.js";
import type { TestStore } from "../support/stores.js";

/** What a forger needs is written out here, apart from the product's own code. */

export const sha256 = (...parts: (string | Uint8Array)[]) =>
  parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest();

export function rootOf(entries: string[]): Buffer {
  if (entries.length === 1) return sha256("\0", entries[0]!);
  const split = 2 ** Math.ceil(Math.log2(entries.length) - 1);
  return sha256("\x01", rootOf(entries.slice(0, split)), rootOf(entries.slice(split)));
}

export function keyOf(name: string, seed: Buffer = randomBytes(32)) {
  const der = Buffer.concat([Buffer.from("302e020100300506032b657004220420", "hex"), seed]);
  const secret = createPrivateKey({ key: der, format: "der", type: "pkcs8" });
  const raw = createPublicKey(secret).export({ format: "der", type: "spki" }).subarray(-32);
  const id = sha256(`${name}\n\x01`, raw).subarray(0, 4);
  const encode = (bytes: Buffer) =>
    `${name}+${id.toString("hex")}+${Buffer.concat([Buffer.of(1), bytes]).toString("base64")}`;
  const signature = (text: string) =>
    `— ${name} ${Buffer.concat([id, sign(null, Buffer.from(text), secret)]).toString("base64")}\n`;
  return {
    name,
    public: encode(raw),
    private: `PRIVATE+KEY+${encode(seed)}`,
    signature,
    checkpoint(entries: string[]) {
      const text = `${name}\n${entries.length}\n${rootOf(entries).toString("base64")}\n`;
      return `${text}\n${signature(text)}`;
    },
  };
}

export function stolenKey(privateKey: string) {
  const [, name, seed] = /^PRIVATE\+KEY\+([^+]+)\+\w+\+(\S+)/.exec(privateKey)!;
  return keyOf(name!, Buffer.from(seed!, "base64").subarray(1));
}

export const literal = (text: string) => `'${text.replaceAll("'", "''")}'`;

export const bytes = (store: TestStore, data: Buffer) =>
  store.location.startsWith("postgres:") ? `'\\x${data.toString("hex")}'` : `X'${data.toString("hex")}'`;

export async function entriesIn(store: TestStore): Promise<string[]> {
  return (await store.sql("SELECT entry FROM log_entries ORDER BY seq")).map(({ entry }) => entry);
}

/** Makes every stored hash fit the entries as they now are, and signs the result if there is a key. */
export async function rehash(store: TestStore, key?: ReturnType<typeof keyOf>) {
  const entries = await entriesIn(store);
  const cases = entries.map((_, seq) => {
    const hashes: Buffer[] = [];
    for (let width = 1; (seq + 1) % width === 0; width *= 2)
      hashes.push(rootOf(entries.slice(seq + 1 - width, seq + 1)));
    return `WHEN ${seq} THEN ${bytes(store, Buffer.concat(hashes))}`;
  });
  await store.sql(`UPDATE log_entries SET hashes = CASE seq ${cases.join(" ")} ELSE hashes END`);
  if (key) await store.sql(`UPDATE log_head SET checkpoint = ${literal(key.checkpoint(entries))}`);
}

/** Copies the store's tables aside. The result puts them back, as restoring a backup would. */
export async function backUp(store: TestStore) {
  const tables = ["log_head", "log_entries", "working_rows"];
  const suffix = randomBytes(4).toString("hex");
  for (const table of tables) await store.sql(`CREATE TABLE ${table}_${suffix} AS SELECT * FROM ${table}`);
  return async () => {
    const steps = tables.flatMap((table) => [
      `DELETE FROM ${table}`,
      `INSERT INTO ${table} SELECT * FROM ${table}_${suffix}`,
    ]);
    for (const step of store.location.startsWith("postgres:") ? [steps.join(";")] : steps) await store.sql(step);
  };
}

export async function openShop(store: TestStore, rest: object = {}, refundTool: object = {}) {
  const { runs, tools } = ledger();
  return Object.assign(await store.open(shopPolicy(refundTool, rest), { tools }), { runs });
}

export const preview = (cents: unknown, rest: object = {}) => refund(cents, { tool: "preview", ...rest });

/** A run, a refusal and an approved refund, all in the trace `story`. Returns the refund's id. */
export async function tellStory(gateway: Gateway) {
  const context = { traceId: "story", sessionId: "chat-1", prompt: "Refund my late order", reasoning: "It came late" };
  await gateway.call(preview(1, { context }));
  await gateway.call(preview("$5", { context }));
  const { callId } = await gateway.call(refund(500, { context }));
  await gateway.approvals.approve(callId, { by: "approver-1", note: "fine" });
  await gateway.resume(callId, { principal: ann });
  return callId;
}

export async function textOf(pieces: AsyncIterable<string>) {
  let text = "";
  for await (const piece of pieces) text += piece;
  return text;
}
