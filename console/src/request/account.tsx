import type { ReactNode } from "react";
import { memberOf } from "../../../dist/model/json";
import { isSame } from "../form/fields";
import { useMe } from "../hooks";
import { WhyRefused } from "../parts/findings";
import type { Tone } from "../parts/states";
import { Text } from "../parts/text";
import { useWords } from "../preferences";
import type { Brief } from "../types";
import type { Words } from "../words/words";

/** How a request stands: who decided, which arguments ran, and how it ended. Every page tells it through these. */

const LONGEST_VALUE = 40;
const MOST_ARGUMENTS = 8;

export function shortened(text: string): string {
  return text.length > LONGEST_VALUE ? `${text.slice(0, LONGEST_VALUE).replace(/[\uD800-\uDBFF]$/, "")}…` : text;
}

export function hasVoted({ votes }: Brief, me: string): boolean {
  return votes.some(({ by }) => by === me);
}

/** Until a call starts, a vote counts only while its voter has the role that was asked. */
export function stillCounts({ state, requirements }: Brief, voter: string): boolean {
  const hasToStart = state === "pending" || state === "approved";
  return !hasToStart || requirements.some(({ approvedBy }) => approvedBy.includes(voter));
}

function unmetOf({ requirements }: Brief): Brief["requirements"] {
  return requirements.filter(({ approvedBy, quorum }) => approvedBy.length < quorum);
}

/** Why a call that is approved would not run if its agent came back now, or did not when it last came. */
function obstacleOf(brief: Brief): "lacksVotes" | "stopped" | "stalled" | undefined {
  if (brief.state !== "approved") return undefined;
  if (!brief.timedOut && unmetOf(brief).length > 0) return "lacksVotes";
  return brief.stopped ? "stopped" : brief.failure && "stalled";
}

/** Green is only for a call that this person approved, and that has succeeded. */
export function toneOf(brief: Brief, me: string): Tone {
  const { state, timedOut } = brief;
  if (state === "failed" || state === "refused") return "bad";
  if (timedOut || obstacleOf(brief) || ["unknown", "abandoned", "expired", "cancelled"].includes(state)) return "warn";
  return state === "succeeded" && hasVoted(brief, me) ? "good" : "info";
}

function neverStarted({ state, failure }: Brief): boolean {
  return state === "failed" && (failure?.errorCode === "TOOL_UNAVAILABLE" || failure?.errorCode === "CALL_CANCELLED");
}

export function headlineOf(brief: Brief, { request: say }: Words): string {
  const state = neverStarted(brief) ? "notStarted" : (obstacleOf(brief) ?? brief.state);
  return brief.timedOut ? say.afterTimeout(brief.timedOut, state) : say.states[state];
}

export function stillNeeded(brief: Brief, { findings }: Words): string[] {
  return [...new Set(unmetOf(brief).map(findings.whoDecides))];
}

function whoDecided(brief: Brief, me: string, { request: say }: Words): string[] {
  const { state, votes, edited, rejected, timedOut } = brief;
  const nameOf = (id: string): string => (id === "requester" ? say.requester : id === me ? say.you(id) : id);
  const voters = votes.filter(({ by }) => stillCounts(brief, by)).map(({ by }) => nameOf(by));
  const editor = edited && nameOf(edited.by);
  if (rejected) return [say.rejectedBy(nameOf(rejected.by), rejected.note)];
  // These states can be reached with too few votes.
  const isInDoubt = ["approved", "cancelled", "unknown"].includes(state) && unmetOf(brief).length > 0;
  const wasGranted = !timedOut && !["pending", "expired"].includes(state) && !isInDoubt;
  if (wasGranted) return [say.grantedBy(voters, editor)];
  return [...(editor ? [say.changedBy(editor)] : []), ...(voters.length > 0 ? [say.votesSoFar(voters)] : [])];
}

/** What an edit changed comes first, since the line may be cut. */
function argumentsOf({ arguments: args, edited }: Brief): string {
  const isKept = (name: string): number => Number(isSame(memberOf(args, name), memberOf(edited?.original, name)));
  const names = Object.keys(args).sort((one, other) => isKept(one) - isKept(other));
  const shown = names
    .slice(0, MOST_ARGUMENTS)
    .map((name) => `${shortened(name)}: ${shortened(JSON.stringify(args[name]))}`);
  return [...shown, ...(names.length > shown.length ? ["…"] : [])].join(", ");
}

/** All but the headline. */
export function Account({ brief }: { brief: Brief }): ReactNode {
  const words = useWords();
  const { request: say } = words;
  const { state, failure } = brief;
  const hasRun = ["running", "succeeded", "failed", "unknown"].includes(state) && !neverStarted(brief);
  const isWaiting = state === "pending" || obstacleOf(brief) === "lacksVotes";
  const lines = [...whoDecided(brief, useMe().id, words), ...(isWaiting ? stillNeeded(brief, words) : [])];
  const args = argumentsOf(brief);
  return (
    <>
      {lines.map((line) => (
        <Text key={line}>{line}</Text>
      ))}
      {(hasRun || (state === "approved" && !isWaiting)) && args && (
        <span>
          {hasRun ? say.ranWith : say.willRunWith}{" "}
          <code>
            <Text>{args}</Text>
          </code>
        </span>
      )}
      {failure && ["approved", "failed", "refused", "cancelled"].includes(state) && (
        <div className="why">
          <WhyRefused refused={failure} />
        </div>
      )}
    </>
  );
}
