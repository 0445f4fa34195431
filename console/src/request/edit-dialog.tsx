import { type ReactNode, useEffect, useMemo, useState } from "react";
import { type ApiError, send } from "../api";
import { fieldsOf, read, type Typed } from "../form/fields";
import { Refusal, SchemaForm } from "../form/schema-form";
import { DecisionDialog } from "../parts/decision-dialog";
import { Banner, Failure } from "../parts/states";
import { Text } from "../parts/text";
import { useWords } from "../preferences";
import type { Brief, Explanation } from "../types";
import type { Decide } from "./actions";
import { Change } from "./sections";

const PAUSE_MS = 300;

/** The gateway's answer to these arguments, asked for once typing pauses. Never an answer to earlier ones. */
function useAnswer(path: string, json: string | undefined): { answer?: Explanation; error?: ApiError } {
  const [heard, setHeard] = useState<{ json: string; answer?: Explanation; error?: ApiError }>();
  useEffect(() => {
    if (json === undefined) return;
    let isCurrent = true;
    const timer = setTimeout(async () => {
      const result = await send<Explanation>("POST", `${path}/explain`, { arguments: JSON.parse(json) }).then(
        (answer) => ({ answer }),
        (error: ApiError) => ({ error }),
      );
      if (isCurrent) setHeard({ json, ...result });
    }, PAUSE_MS);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [path, json]);
  return heard && heard.json === json ? heard : {};
}

export function EditDialog({
  brief,
  path,
  decide,
  onClose,
}: {
  brief: Brief;
  path: string;
  decide: Decide;
  onClose(): void;
}): ReactNode {
  const { request: say } = useWords();
  const fields = useMemo(() => fieldsOf(brief.parameters ?? {}, brief.arguments), [brief]);
  const [typed, setTyped] = useState<Typed>(new Map());
  const { args, changes, unreadable } = read(brief.arguments, fields, typed);
  const isEdited = changes.length > 0 && unreadable.length === 0;
  const { answer, error } = useAnswer(path, isEdited ? JSON.stringify(args) : undefined);
  const newRules = answer?.rules.filter((rule) => !brief.requirements.some((need) => need.rule === rule)) ?? [];
  return (
    <DecisionDialog
      title={say.editTitle}
      confirm={say.approveEdited}
      isReady={answer !== undefined && answer.decision !== "deny"}
      noteLabel={say.noteForAgent}
      decide={(note) => decide("approve", { arguments: args, note })}
      onClose={onClose}
    >
      <SchemaForm fields={fields} typed={typed} unreadable={unreadable} answer={answer} onType={setTyped} />
      {changes.length > 0 && (
        <section className="changes" aria-label={say.changes}>
          <h3>{say.changes}</h3>
          {changes.map(({ field, value }) => (
            <div key={field.name}>
              <Text>{field.name}</Text>
              <Change from={field.original} to={value} />
            </div>
          ))}
        </section>
      )}
      <Failure error={error} />
      {isEdited && !answer && !error && <Banner tone="info" title={say.checking} />}
      {answer?.decision === "deny" && <Refusal answer={answer} fields={fields} />}
      {answer && answer.decision !== "deny" && (
        <Banner
          tone={newRules.length > 0 ? "warn" : "good"}
          title={newRules.length > 0 ? say.asksMore(newRules) : say.passes}
        >
          {brief.votes.length > 0 && <span>{say.voidsVotes}</span>}
        </Banner>
      )}
    </DecisionDialog>
  );
}
