import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { freePort } from "../../test/support/postgres.js";
import { check, interleave, latencies, median, type Row, rawSyncs, type Setting, throughput } from "../harness.js";
import { peerProgram } from "../peers.js";
import { mcpCaller, REFUND_SERVER, type Server, startSallyport, startServer } from "../servers.js";
import { COUNT_LIMIT, principal, refundOf, requestOf, SUM_LIMIT } from "../workload.js";

export async function mcp({ scale, newFolder }: Setting): Promise<Row[]> {
  const folder = newFolder();
  const options = ["--host", "127.0.0.1", "--server", "stream"];
  const servers = [
    await startSallyport(folder, "upstream"),
    await startServer((port) => [
      peerProgram("mcp-proxy"),
      ...options,
      "--port",
      String(port),
      "--",
      process.execPath,
      REFUND_SERVER,
    ]),
  ] as const;
  const raw = rawSyncs(folder);
  try {
    const [ours, proxy] = [await mcpCaller(servers[0]), await mcpCaller(servers[1])];
    const rates = await interleave({
      ours: () => throughput(2000 * scale, ours),
      proxy: () => throughput(2000 * scale, proxy),
    });
    const times = await interleave({
      ours: () => latencies(200 * scale, ours),
      proxy: () => latencies(200 * scale, (index) => proxy(index).then(raw.twice)),
    });
    return [
      {
        measure: "MCP over HTTP to a stdio server, 64 in flight",
        unit: "/s",
        value: median(rates.ours),
        baseline: { name: "mcp-proxy", value: median(rates.proxy) },
        target: { atLeast: 1.25 },
      },
      {
        measure: "The same, one at a time, p50",
        unit: "ms",
        value: median(times.ours.flat()),
        baseline: { name: "mcp-proxy plus two raw syncs", value: median(times.proxy.flat()) },
        target: { atMost: 1.25 },
      },
    ];
  } finally {
    raw.close();
    await Promise.all(servers.map((server) => server.stop()));
  }
}

const CERBOS_DENIALS = [
  "R.attr.amount_cents > 1000000",
  "R.attr.amount_cents > 4000000",
  'R.attr.reason == "changed_mind" && R.attr.amount_cents > 50000',
  'R.attr.order_id.startsWith("SO-9999")',
  'P.attr.tenant == "frozen"',
  'P.attr.session == "automated"',
  '"untrusted" in P.attr.labels',
  'now().getHours("Asia/Shanghai") >= 24',
  `P.attr.count > ${COUNT_LIMIT}`,
  `P.attr.total + R.attr.amount_cents > ${SUM_LIMIT}`,
];

function startCerbos(folder: string): Promise<Server> {
  const rule = (effect: string, expr: string): object => ({
    actions: ["call"],
    roles: ["support"],
    effect,
    condition: { match: { expr } },
  });
  const rules = [
    rule("EFFECT_ALLOW", "R.attr.customer == P.attr.user && R.attr.amount_cents <= 5000000"),
    ...CERBOS_DENIALS.map((expr) => rule("EFFECT_DENY", expr)),
  ];
  const directory = join(folder, "policies");
  mkdirSync(directory);
  const policy = { apiVersion: "api.cerbos.dev/v1", resourcePolicy: { version: "default", resource: "refund", rules } };
  writeFileSync(join(directory, "refund.json"), JSON.stringify(policy));
  return startServer(async (port) => {
    const server = { httpListenAddr: `127.0.0.1:${port}`, grpcListenAddr: `127.0.0.1:${await freePort()}` };
    const config = join(folder, "cerbos.yaml");
    writeFileSync(
      config,
      JSON.stringify({ server, telemetry: { disabled: true }, storage: { driver: "disk", disk: { directory } } }),
    );
    return [peerProgram("cerbos"), "server", `--config=${config}`, "--log-level=error"];
  });
}

export async function api({ scale, newFolder }: Setting): Promise<Row[]> {
  const [sallyport, cerbos] = [await startSallyport(newFolder(), "function"), await startCerbos(newFolder())];
  const { tenant, user } = principal;

  async function call(index: number): Promise<void> {
    const { principal: _fromToken, ...request } = requestOf(index);
    const { text } = await sallyport.post("/v1/calls", { ...request, onBehalfOf: { tenant, user } });
    check(JSON.parse(text).result === `refunded ${refundOf(index).amount_cents}.`, text);
  }

  async function decide(index: number): Promise<void> {
    const attr = { tenant, user, session: "interactive", labels: [], count: 1, total: 100 };
    const { text } = await cerbos.post("/api/check/resources", {
      principal: { id: principal.agent, roles: ["support"], attr },
      resources: [{ actions: ["call"], resource: { kind: "refund", id: "1", attr: refundOf(index) } }],
    });
    check(JSON.parse(text).results?.[0].actions.call === "EFFECT_ALLOW", text);
  }

  try {
    const rates = await interleave({
      ours: () => throughput(2000 * scale, call),
      cerbos: () => throughput(2000 * scale, decide),
    });
    const baseline = { name: "one Cerbos decision over HTTP", value: median(rates.cerbos) };
    return [
      {
        measure: "POST /v1/calls, 64 in flight",
        unit: "/s",
        value: median(rates.ours),
        baseline,
        target: { atLeast: 1.25 },
      },
    ];
  } finally {
    await Promise.all([sallyport.stop(), cerbos.stop()]);
  }
}
