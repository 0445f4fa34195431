import { userInfo } from "node:os";
import { mayAnswer } from "../decision/votes.js";
import type { OperatorGateway } from "../gateway/runtime/open.js";
import type { Actor, Approval } from "../gateway/types.js";
import { AS_REQUESTED, type Brief } from "../model/brief.js";
import { SallyportError } from "../model/errors.js";
import { REQUESTER } from "../model/principal.js";
import { didYouMean, quote, visible } from "../model/text.js";
import { findingLines } from "./brief-text.js";

function localName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container's user may have no name.
    return String(process.getuid?.());
  }
}

/** Whoever can open the store is an admin. `--as` acts as one of the policy's people instead. */
export function operator({ policy }: OperatorGateway, as: string | undefined): Actor {
  if (as === undefined) return { id: `local:${localName()}`, roles: ["admin"], tenants: "any" };
  if (policy.people.has(as)) return as;
  throw new SallyportError(
    "NOT_ALLOWED",
    `${quote(as)} is not one of the policy's people.${didYouMean(as, policy.people.keys())}`,
  );
}

function awaitsRequester({ requirements }: Brief): boolean {
  return requirements.some(({ approvers, approvedBy }) => approvers.includes(REQUESTER) && approvedBy.length === 0);
}

/**
 * One decision from the terminal. With no `--as`, the person here is also the host, so they can give the requester's
 * confirmation for a client that cannot ask. That is all that such an answer gives: staff approval takes another.
 */
export async function castVote(
  gateway: OperatorGateway,
  callId: string,
  accept: boolean,
  { as, ...terms }: Omit<Approval, "by"> & { as?: string },
): Promise<Brief> {
  const by = operator(gateway, as);
  if (!accept) return gateway.approvals.reject(callId, { by, seen: terms.seen, note: terms.note });
  const { seen = AS_REQUESTED } = terms;
  const brief = await gateway.approvals.get(callId);
  // Staff's edit or standing approval is given as staff. Where an admin has no say, it is the requester's.
  const isForAdmin = brief?.requirements.some((need) => mayAnswer({ id: "", roles: ["admin"], tenants: "any" }, need));
  const isAsStaff = isForAdmin && (terms.arguments !== undefined || terms.allowMore !== undefined);
  if (as === undefined && brief && awaitsRequester(brief) && !isAsStaff) {
    const principal = { agent: brief.agent, tenant: brief.tenant, user: brief.user };
    return gateway.approvals.confirm(callId, { ...terms, principal, accept, seen });
  }
  return gateway.approvals.approve(callId, { by, ...terms, seen });
}

function headlineOf({ callId, tool, state, requirements, edited, votes, stopped }: Brief): string {
  if (state === "approved" && stopped)
    return `Approved ${tool} (${callId}), but a stop covers it. It cannot run until that is lifted.`;
  if (state === "approved") return `Approved ${tool} (${callId}). It runs when its caller comes back for it.`;
  if (state !== "pending") return `Rejected ${tool} (${callId}).`;
  const waiting = requirements.filter(({ quorum, approvedBy }) => approvedBy.length < quorum);
  const progress = waiting.map(({ rule, quorum, approvedBy }) => `${rule} has ${approvedBy.length} of ${quorum}`);
  const done = edited && votes.length === 0 ? "The edit is saved, but NOT approved." : "Recorded.";
  return `${done} ${tool} (${callId}) is still waiting: ${progress.join(", ")}.`;
}

/** What came of a decision, fit for a terminal. An edit that brings a new finding carries no vote, and must not seem to. */
export function describeDecision(brief: Brief): string {
  const { callId, state, digest, votes } = brief;
  const findings = state === "rejected" ? [] : findingLines(brief).map((line) => `  ! ${line}`);
  const next =
    votes.length === 0
      ? [
          "It has these findings:",
          ...findings,
          `To accept them: sallyport approvals approve ${callId} --seen ${digest}`,
        ]
      : ["You accepted these findings:", ...findings];
  return [headlineOf(brief), ...(findings.length > 0 ? next : [])].map(visible).join("\n");
}
