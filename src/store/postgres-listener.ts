import pg from "pg";

const RETRY_MS = 1000;

/** Calls `listener` at each notification on `channel`, over a connection of its own that is remade when it drops. */
export function listenForChanges(settings: pg.ClientConfig, channel: string, listener: () => void): () => void {
  let client: pg.Client | undefined;

  function drop(lost: pg.Client | undefined): void {
    if (client === lost) client = undefined;
    lost?.end().catch(() => {});
  }

  function connect(): void {
    const next = new pg.Client(settings);
    client = next;
    next.on("notification", listener).on("error", () => drop(next));
    next
      .connect()
      .then(() => next.query(`LISTEN ${channel}`))
      .then(listener, () => drop(next));
  }

  connect();
  // Also catches up on anything sent while the connection was silently dead.
  const timer = setInterval(() => (client ? listener() : connect()), RETRY_MS).unref();
  return () => {
    clearInterval(timer);
    drop(client);
  };
}
