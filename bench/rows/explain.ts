import { setFlagsFromString } from "node:v8";
import type { Gateway } from "sallyport";
import { check, interleave, median, type Row, type Setting, throughput } from "../harness.js";
import { requirePeer } from "../peers.js";
import { COUNT_LIMIT, callOnce, openWorkload, principal, refundOf, requestOf, SUM_LIMIT } from "../workload.js";

// Cedar keeps no state and has no clock, so it is handed the totals and the hour. It checks no schema.
const CEDAR_RULES = [
  "context.amount_cents > 1000000",
  "context.amount_cents > 4000000",
  'context.reason == "changed_mind" && context.amount_cents > 50000',
  'context.order_id like "SO-9999*"',
  'principal.tenant == "frozen"',
  'context.session == "automated"',
  'context.labels.contains("untrusted")',
  "context.hour < 0 || context.hour >= 24",
  `context.count + 1 > ${COUNT_LIMIT}`,
  `context.total + context.amount_cents > ${SUM_LIMIT}`,
];

const CEDAR_POLICY = [
  `permit (principal in Role::"support", action == Action::"call", resource == Tool::"refund")
   when { context.customer == principal.user && context.amount_cents >= 1 && context.amount_cents <= 5000000 };`,
  ...CEDAR_RULES.map((rule) => `forbid (principal, action, resource == Tool::"refund") when { ${rule} };`),
].join("\n");

function cedar(): (index: number) => void {
  // Node 20 aborts when it deoptimises an inlined call into this engine.
  setFlagsFromString("--no-turbo-inline-js-wasm-calls");
  const engine = requirePeer("@cedar-policy/cedar-wasm/nodejs");
  const parsed = engine.preparsePolicySet("refunds", { staticPolicies: CEDAR_POLICY });
  check(parsed.type === "success", parsed);
  const uid = { type: "Agent", id: principal.agent };
  const entities = [
    { uid, attrs: { tenant: principal.tenant, user: principal.user }, parents: [{ type: "Role", id: "support" }] },
  ];
  return (index) => {
    const answer = engine.statefulIsAuthorized({
      principal: uid,
      action: { type: "Action", id: "call" },
      resource: { type: "Tool", id: "refund" },
      context: { ...refundOf(index), session: "interactive", labels: [], hour: 12, count: 1, total: 100 },
      preparsedPolicySetId: "refunds",
      entities,
    });
    check(answer.response?.decision === "allow" && answer.response.diagnostics.errors.length === 0, answer);
  };
}

export async function explain({ scale, newFolder }: Setting): Promise<Row[]> {
  const others = 10_000 * scale;
  const [small, large] = [await openWorkload(newFolder(), { others: 8 }), await openWorkload(newFolder(), { others })];
  // So that there are totals to read.
  await Promise.all([callOnce(small, 0), callOnce(large, 0)]);
  const microseconds = async (operation: (index: number) => unknown): Promise<number> =>
    1e6 / (await throughput(5000 * scale, operation, 1));
  const explaining = (gateway: Gateway) => async (index: number) => {
    const explanation = await gateway.explain(requestOf(index));
    check(explanation.decision === "allow", explanation);
  };
  const decideWithCedar = cedar();
  const times = await interleave({
    small: () => microseconds(explaining(small)),
    large: () => microseconds(explaining(large)),
    cedar: () => microseconds(decideWithCedar),
  });
  await Promise.all([small.close(), large.close()]);
  const ours = median(times.small);
  return [
    {
      measure: "explain",
      unit: "µs",
      value: ours,
      baseline: { name: "cedar-wasm, pre-parsed", value: median(times.cedar) },
      target: { atMost: 0.2 },
    },
    {
      measure: `explain with ${others.toLocaleString("en")} tools and rules`,
      unit: "µs",
      value: median(times.large),
      baseline: { name: "with 10", value: ours },
      target: { atMost: 1.5 },
    },
  ];
}
