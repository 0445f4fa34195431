import { messageOf, SallyportError } from "../model/errors.js";
import type { Store } from "./store.js";

export function isPostgresUrl(location: string): boolean {
  return /^postgres(ql)?:\/\//i.test(location);
}

/** A store's location without its password, for messages. */
export function describeStore(location: string): string {
  if (!isPostgresUrl(location)) return location;
  if (!URL.canParse(location)) return "at the PostgreSQL URL";
  const { host, pathname } = new URL(location);
  return `postgres://${host}${pathname}`;
}

/** Opens a SQLite file or a PostgreSQL URL and brings its schema up to date. Only the driver in use is loaded. */
export async function openStore(location: string): Promise<Store> {
  try {
    if (isPostgresUrl(location)) return await (await import("./postgres.js")).openPostgres(location);
    return await (await import("./sqlite.js")).openSqlite(location);
  } catch (cause) {
    const message = `Cannot open the store ${describeStore(location)}: ${messageOf(cause)}.`;
    throw new SallyportError("STORE_UNAVAILABLE", message, { cause });
  }
}
