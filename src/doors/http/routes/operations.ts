import { z } from "zod";
import type { DoorGateway } from "../../../gateway/types.js";
import { DAY, SECOND } from "../../../model/duration.js";
import { messageOf } from "../../../model/errors.js";
import type { Table } from "../../../store/tables.js";
import { Problem } from "../problems.js";
import { type Route, route } from "../route.js";

const fine = z.object({ ok: z.literal(true) });
const PROBES: Table<{ at: number }> = { name: "probe", index: ({ at }) => ({ dueAt: at + DAY }) };

/** Anybody may ask, so one answer serves for a moment. */
const probes = new WeakMap<DoorGateway, Promise<boolean>>();

/** A real write: a store that can be read but is full, locked or tampered with lets no call run. */
function canWrite(gateway: DoorGateway): Promise<boolean> {
  let probe = probes.get(gateway);
  if (probe) return probe;
  probe = gateway.core.log
    .write(async (tables) => tables.put(PROBES, "ready", { at: tables.now }))
    .then(
      () => true,
      (error) => {
        gateway.logger.error({ cause: messageOf(error) }, "Not ready");
        return false;
      },
    )
    .finally(() => setTimeout(() => probes.delete(gateway), SECOND / 2).unref());
  probes.set(gateway, probe);
  return probe;
}

export const OPERATIONS: Route[] = [
  route({
    method: "GET",
    path: "/healthz",
    name: "checkHealth",
    summary: "Whether the process is alive",
    access: "open",
    answer: fine,
    handle: () => ({ ok: true }),
  }),
  route({
    method: "GET",
    path: "/readyz",
    name: "checkReadiness",
    summary: "Whether calls can be recorded, and so run",
    access: "open",
    answer: fine,
    async handle({ gateway, draining }) {
      if (draining.aborted) throw new Problem("DRAINING", "This replica is stopping.");
      if (await canWrite(gateway)) return { ok: true };
      throw new Problem("STORE_UNAVAILABLE", "The audit log cannot be written. The gateway's log says why.");
    },
  }),
  route({
    method: "GET",
    path: "/metrics",
    name: "readMetrics",
    summary: "Prometheus metrics",
    access: "monitor",
    answer: ["text/plain"],
    handle: async ({ metrics, http }) =>
      http.body(await metrics.read(), 200, { "content-type": "text/plain; version=0.0.4; charset=utf-8" }),
  }),
];
