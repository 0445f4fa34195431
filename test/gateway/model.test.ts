import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { createGateway, type Gateway, SallyportError } from "sallyport";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/environment.js";
import { ann, frozenClock, MINUTE, refund, shopPolicy } from "../support/shop.js";

/**
 * Random lives of held calls. The model knows only what the policy says and which votes were accepted for which
 * arguments; the tool itself checks, each time it is run, that the model allows it.
 */

const PEOPLE = ["approver-1", "finance-1", "finance-2", "globex-1", "admin-1", "u-1"];
const IS_APPROVER = new Set(["approver-1", "finance-1", "admin-1"]);
const IS_FINANCE = new Set(["finance-1", "finance-2"]);

interface Terms {
  risk: "high" | "medium";
  financeAbove: number;
  quorum: number;
}

const terms = fc.record<Terms>({
  risk: fc.constantFrom("high", "medium"),
  financeAbove: fc.constantFrom(5, 50, 500),
  quorum: fc.constantFrom(1, 2),
});
const cents = fc.constantFrom(1, 10, 100);
const which = fc.nat(2);
const by = fc.constantFrom(...PEOPLE);
const weighted = <Step>(weight: number, arbitrary: fc.Arbitrary<Step>) => ({ weight, arbitrary });
const kind = <Kind extends string>(name: Kind) => fc.constant(name);

const action = fc.oneof(
  weighted(
    5,
    fc.record({
      kind: kind("call"),
      cents,
      key: fc.constantFrom(undefined, undefined, "a", "b"),
      times: fc.constantFrom(1, 3),
    }),
  ),
  weighted(
    12,
    fc.record({
      kind: kind("approve"),
      which,
      by,
      edit: fc.option(cents, { nil: undefined, freq: 2 }),
      editing: fc.nat(3),
    }),
  ),
  weighted(5, fc.record({ kind: kind("resume"), which })),
  weighted(1, fc.record({ kind: kind("reject"), which, by })),
  weighted(2, fc.record({ kind: kind("wait"), minutes: fc.constantFrom(1, 4, 11) })),
  weighted(1, fc.record({ kind: kind("restart") })),
  weighted(2, fc.record({ kind: kind("reload"), terms })),
);

interface Known {
  cents: number;
  voters: Set<string>;
  lastVoteAt: number;
  isRejected?: boolean;
}

function policyOf({ risk, financeAbove, quorum }: Terms) {
  const rule = {
    id: "large",
    tools: "refund",
    when: `args.cents > ${financeAbove}`,
    effect: "ask",
    approvers: "finance",
    quorum,
  };
  return JSON.stringify(shopPolicy({ risk_level: risk }, { rules: [rule] }));
}

function whyNot(policy: Terms, amount: number, known: Known | undefined) {
  const count = (group: Set<string>) => [...(known?.voters ?? [])].filter((voter) => group.has(voter)).length;
  if (known?.isRejected) return "it was rejected";
  if (known && known.cents !== amount) return "these are not the arguments that were approved";
  if (known && Date.now() >= known.lastVoteAt + 10 * MINUTE) return "it has no approval that is still fresh";
  if (policy.risk === "high" && count(IS_APPROVER) < 1) return "no approver agreed";
  if (amount > policy.financeAbove && count(IS_FINANCE) < policy.quorum) return "finance did not agree";
  return undefined;
}

test("nothing runs twice, or without the approval that its policy required for those arguments", async () => {
  const clock = frozenClock();
  const totals = { approvedRuns: 0, editedRuns: 0, sentBack: 0 };

  const property = fc.asyncProperty(
    terms,
    fc.array(action, { minLength: 40, maxLength: 80 }),
    async (first, actions) => {
      const file = join(scratchFolder(), "policy.json");
      const known = new Map<string, Known>();
      const ran = new Set<string>();
      const runsByKey = new Map<string, Set<string>>();
      const faults: string[] = [];
      let policy = first;

      function tool(args: { cents: number }, { callId }: { callId: string }) {
        const fault = ran.has(callId) ? "it had run already" : whyNot(policy, args.cents, known.get(callId));
        if (fault) faults.push(`${callId} ran, though ${fault}`);
        ran.add(callId);
        if (known.has(callId)) totals.approvedRuns++;
      }
      const silent = { debug() {}, info() {}, warn() {}, error() {} };
      const start = (): Promise<Gateway> =>
        createGateway({ policy: file, tools: { refund: tool }, logger: silent, watch: false });
      const pick = (index: number) => [...known.keys()].at(-1 - (index % known.size)) ?? "none";
      const accepted = (decision: Promise<unknown>) =>
        decision.then(
          () => true,
          (error) =>
            error instanceof SallyportError && error.code !== "STORE_UNAVAILABLE" ? false : Promise.reject(error),
        );

      writeFileSync(file, policyOf(policy));
      let gateway = await start();
      for (const step of actions) {
        if (step.kind === "call") {
          const request = refund(step.cents, { idempotencyKey: step.key });
          for (const outcome of await Promise.all(Array.from({ length: step.times }, () => gateway.call(request)))) {
            const { status, callId } = outcome;
            if (status === "PENDING_APPROVAL" && !known.has(callId))
              known.set(callId, { cents: step.cents, voters: new Set(), lastVoteAt: 0 });
            if (status === "SUCCESS" && step.key)
              runsByKey.set(step.key, (runsByKey.get(step.key) ?? new Set()).add(callId));
            if (status === "SUCCESS" && outcome.edited) totals.editedRuns++;
          }
        } else if (step.kind === "approve") {
          const [callId, edit] = [pick(step.which), step.editing === 0 ? step.edit : undefined];
          if (!(await accepted(gateway.approvals.approve(callId, { by: step.by, arguments: edit && { cents: edit } }))))
            continue;
          const call = known.get(callId)!;
          if (edit && edit !== call.cents) Object.assign(call, { cents: edit, voters: new Set() });
          call.voters.add(step.by);
          call.lastVoteAt = Date.now();
        } else if (step.kind === "reject") {
          if (await accepted(gateway.approvals.reject(pick(step.which), { by: step.by })))
            known.get(pick(step.which))!.isRejected = true;
        } else if (step.kind === "resume") {
          const callId = pick(step.which);
          const before = await gateway.approvals.get(callId);
          const [outcome] = await Promise.all([1, 2].map(() => gateway.resume(callId, { principal: ann })));
          if (before?.state === "approved" && outcome!.status === "PENDING_APPROVAL") totals.sentBack++;
          if (outcome!.status === "SUCCESS" && outcome!.edited) totals.editedRuns++;
        } else if (step.kind === "wait") {
          clock.advance(step.minutes * MINUTE);
        } else if (step.kind === "restart") {
          await gateway.close();
          gateway = await start();
        } else {
          policy = step.terms;
          writeFileSync(file, policyOf(policy));
          await gateway.reload();
        }
      }
      const { problems } = await gateway.audit.verify();
      await gateway.close();
      expect([...faults, ...problems]).toEqual([]);
      for (const calls of runsByKey.values()) expect(calls.size).toBe(1);
    },
  );
  await fc.assert(property, { seed: 20_260_302, numRuns: 80 });

  // The property would hold of a gateway that ran nothing.
  expect(totals.approvedRuns).toBeGreaterThan(50);
  expect(totals.editedRuns).toBeGreaterThan(0);
  expect(totals.sentBack).toBeGreaterThan(0);
});
