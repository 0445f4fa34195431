// A gateway under load, to be killed. Its tool keeps a ledger of its own, and so does its caller.
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { createGateway } from "sallyport";

const [policy, ledger, round] = process.argv.slice(2);
const note = (line) => appendFileSync(ledger, `${JSON.stringify(line)}\n`);
const principal = { agent: "bot" };

async function pay({ n, key }, { callId }) {
  note({ ran: callId, key });
  await sleep(n % 13);
}
const silent = { debug() {}, info() {}, warn() {}, error() {} };
const gateway = await createGateway({ policy, tools: { pay, held: pay }, logger: silent });

async function call(tool, args, idempotencyKey) {
  const { callId, status } = await gateway.call({ principal, tool, arguments: args, idempotencyKey });
  note({ heard: callId, status });
  return { callId, status };
}

// Keys repeat across the two processes of a round and those of the next, as retries after a crash would.
const keyOf = (tool, n) => `${tool}-${Math.floor(round / 2)}-${n}`;
const lanes = [
  (n) => call("pay", { n }),
  (n) => call("pay", { n, key: keyOf("pay", n) }, keyOf("pay", n)),
  async (n) => {
    const request = ["held", { n, key: keyOf("held", n) }, keyOf("held", n)];
    const { callId, status } = await call(...request);
    if (status !== "PENDING_APPROVAL") return;
    await gateway.approvals.approve(callId, { by: "approver" }).then(
      () => note({ approved: callId }),
      () => {},
    );
    await call(...request);
  },
];

process.stdout.write("ready");
process.stdin.resume().on("end", () => process.exit());
for (let lane = 0; lane < 12; lane++) {
  void (async () => {
    for (let n = Math.floor(lane / 3); ; n += 4) await lanes[lane % 3](n);
  })();
}
