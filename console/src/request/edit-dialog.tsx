import { type ReactNode, useEffect, useState } from "react";
import type { EditAnswer } from "../../../dist/doors/http/routes/approvals.js";
import { memberOf } from "../../../dist/model/json";
import { type ApiError, isPassing, refresh, send } from "../api";
import { draftOf, isReadable } from "../form/draft";
import { isSame } from "../form/fields";
import { Refusal, SchemaForm } from "../form/schema-form";
import { useDraft } from "../hooks";
import { DecisionDialog } from "../parts/decision-dialog";
import { FindingList } from "../parts/guarded";
import { Banner, Failure } from "../parts/states";
import { Text } from "../parts/text";
import { useWords } from "../preferences";
import type { Brief, JsonObject } from "../types";
import { stillNeeded } from "./account";
import type { Decide } from "./actions";
import { Change } from "./change";

const PAUSE_MS = 300;
const RETRY_MS = 2000;

type Heard = { answer?: EditAnswer; error?: ApiError };

/** The gateway's answer to these arguments, asked for once typing pauses. Never an answer to earlier ones. */
function useAnswer(path: string, args: JsonObject | undefined): Heard {
  const [heard, setHeard] = useState<Heard & { args: JsonObject }>();
  useEffect(() => {
    if (!args) return;
    let isCurrent = true;
    const ask = async (): Promise<void> => {
      const asking = send<EditAnswer>("POST", `${path}/explain`, { arguments: args }, { changesNothing: true });
      const { answer, error }: Heard = await asking.then(
        (answer) => ({ answer }),
        (error: ApiError) => ({ error }),
      );
      if (!isCurrent) return;
      setHeard({ args, answer, error });
      // Someone else may have decided it.
      if (error) void refresh(path);
      const isOutage = answer?.errorCode === "LOOKUP_FAILED" || answer?.errorCode === "TOOL_UNAVAILABLE";
      if (error ? isPassing(error) : isOutage) timer = setTimeout(ask, RETRY_MS);
    };
    let timer = setTimeout(ask, PAUSE_MS);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [path, args]);
  return heard && heard.args === args ? heard : {};
}

function Changes({ from, to }: { from: JsonObject; to: JsonObject }): ReactNode {
  const { request: say } = useWords();
  const names = [...new Set([...Object.keys(from), ...Object.keys(to)])];
  return (
    <section className="changes" aria-label={say.changes}>
      <h3>{say.changes}</h3>
      {names
        .filter((name) => !isSame(memberOf(from, name), memberOf(to, name)))
        .map((name) => (
          <div key={name}>
            <Text>{name}</Text>
            <Change from={memberOf(from, name)} to={memberOf(to, name)} />
          </div>
        ))}
    </section>
  );
}

/** What the edit would do, and whether this person's yes is enough for it. */
function Preview({ before, after }: { before: Brief; after: Brief }): ReactNode {
  const words = useWords();
  const { request: say } = words;
  const who = after.state === "approved" ? "enough" : after.votes.length > 0 ? "othersToo" : "othersInstead";
  const count = after.findings?.length;
  return (
    <Banner
      tone={who === "enough" && !count ? "info" : "warn"}
      title={count ? words.guarded.afterEdit[who](count) : say.afterEdit[who]}
    >
      <FindingList of={after} />
      <span className="clamp">
        {say.newImpact}{" "}
        <strong>
          <Text>{words.findings.impact(after)}</Text>
        </strong>
      </span>
      {stillNeeded(after, words).map((need) => (
        <Text key={need}>{need}</Text>
      ))}
      {before.votes.length > 0 && <span>{say.voidsVotes}</span>}
    </Banner>
  );
}

export function EditDialog(props: { brief: Brief; path: string; decide: Decide; onClose(): void }): ReactNode {
  const { brief, path, decide, onClose } = props;
  const { request: say } = useWords();
  const [draft, setDraft] = useDraft(`edit ${brief.digest}`, draftOf(brief.arguments));
  const isEdited = isReadable(draft) && !isSame(draft.args, brief.arguments);
  const { answer, error } = useAnswer(path, isEdited ? draft.args : undefined);
  const after = answer?.brief;
  async function submit(note: string): Promise<void> {
    try {
      await decide("edit", { arguments: draft.args, previewed: after?.digest, note });
    } catch (error) {
      // The preview may no longer be true. A copy of the arguments is asked about afresh.
      setDraft((last) => ({ ...last, args: { ...last.args } }));
      throw error;
    }
  }
  return (
    <DecisionDialog
      title={say.editTitle}
      confirm={after?.votes.length === 0 ? say.passOn : say.approveEdited}
      isReady={after !== undefined}
      noteLabel={say.noteForAgent}
      decide={submit}
      onClose={onClose}
    >
      <div className="with-upshot">
        <SchemaForm schema={brief.parameters} draft={draft} answer={answer} onChange={setDraft} />
        {/* A guard or a default may change what was typed, and what will run is what matters. */}
        {isEdited && <Changes from={brief.arguments} to={after?.arguments ?? draft.args} />}
        <div className="upshot">
          <Failure error={error} />
          {isEdited && !answer && !error && <Banner tone="info" title={say.checking} />}
          {answer && (after ? <Preview before={brief} after={after} /> : <Refusal answer={answer} />)}
        </div>
      </div>
    </DecisionDialog>
  );
}
