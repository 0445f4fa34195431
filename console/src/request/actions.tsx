import { type ReactNode, useRef, useState } from "react";
import { useAction, useKeys } from "../hooks";
import { durationText } from "../parts/badges";
import { DecisionDialog } from "../parts/decision-dialog";
import { Failure } from "../parts/states";
import { Text } from "../parts/text";
import { useWords } from "../preferences";
import type { Brief } from "../types";
import { EditDialog } from "./edit-dialog";

export type Decide = (verb: "approve" | "reject", body: object) => Promise<void>;

const LENGTHS_MS = [10, 30, 60, 480].map((minutes) => minutes * 60_000);

export function Actions({
  brief,
  path,
  isStale,
  decide,
}: {
  brief: Brief;
  path: string;
  isStale: boolean;
  decide: Decide;
}): ReactNode {
  const { request: say, impactOf } = useWords();
  const [open, setOpen] = useState<"reject" | "edit" | "more">();
  const approving = useAction();
  const approveButton = useRef<HTMLButtonElement>(null);
  const { approve, reject, allowMore } = brief.youMay;
  const disabled = isStale || approving.isBusy;
  const onClose = (): void => setOpen(undefined);
  // A stray key must not approve, so A only leads to the button.
  useKeys(
    disabled
      ? {}
      : { a: () => approveButton.current?.focus(), r: () => setOpen("reject"), e: () => approve && setOpen("edit") },
  );

  return (
    <>
      <section className="action-bar" aria-label={say.decide}>
        <Failure error={approving.error} />
        {allowMore && (
          <button type="button" className="quiet more" disabled={disabled} onClick={() => setOpen("more")}>
            {say.allowMore}
          </button>
        )}
        {reject && (
          <button type="button" className="wary" disabled={disabled} onClick={() => setOpen("reject")}>
            {say.reject}
          </button>
        )}
        {approve && (
          <>
            <button type="button" disabled={disabled} onClick={() => setOpen("edit")}>
              {say.edit}
            </button>
            <button
              type="button"
              className="primary"
              ref={approveButton}
              disabled={disabled}
              onClick={() => approving.run(() => decide("approve", {}))}
            >
              {say.approve}
            </button>
          </>
        )}
      </section>
      {open === "reject" && (
        <DecisionDialog
          title={say.rejectTitle}
          confirm={say.reject}
          look="danger"
          noteLabel={say.noteForAgent}
          decide={(note) => decide("reject", { note })}
          onClose={onClose}
        >
          <p>
            <Text>{impactOf(brief)}</Text>
          </p>
        </DecisionDialog>
      )}
      {open === "edit" && <EditDialog brief={brief} path={path} decide={decide} onClose={onClose} />}
      {open === "more" && <AllowMoreDialog brief={brief} decide={decide} onClose={onClose} />}
    </>
  );
}

/** Conditions that most people want, so that they need not know CEL: no more than this amount, or this same value. */
function conditionsFor({ arguments: args, sensitive }: Brief): { label: string; cel: string }[] {
  return Object.entries(args).flatMap(([name, value]) => {
    const isShort = typeof value === "number" || (typeof value === "string" && /^[^\p{C}]{1,60}$/u.test(value));
    if (!isShort || !/^[A-Za-z_]\w*$/.test(name) || sensitive.includes(name)) return [];
    const [sign, operator] = typeof value === "number" ? ["≤", "<="] : ["=", "=="];
    return [{ label: `${name} ${sign} ${value}`, cel: `args.${name} ${operator} ${JSON.stringify(value)}` }];
  });
}

function AllowMoreDialog({ brief, decide, onClose }: { brief: Brief; decide: Decide; onClose(): void }): ReactNode {
  const words = useWords();
  const { request: say } = words;
  const [terms, setTerms] = useState({ count: "5", ttl: String(LENGTHS_MS[0]), when: "" });
  const [ticked, setTicked] = useState<string[]>([]);
  const bind = (name: keyof typeof terms) => ({
    value: terms[name],
    onChange: (event: { target: { value: string } }) => setTerms({ ...terms, [name]: event.target.value }),
  });
  const when = [...ticked, ...(terms.when.trim() ? [`(${terms.when})`] : [])].join(" && ") || undefined;
  const allowMore = { count: Number(terms.count), ttl: Number(terms.ttl), when };
  return (
    <DecisionDialog
      title={say.allowMoreTitle}
      confirm={say.approveAndAllow}
      decide={() => decide("approve", { allowMore })}
      onClose={onClose}
    >
      <p className="muted">
        <Text>{say.allowMoreText(brief.agent, brief.tool)}</Text>
      </p>
      <div className="field-grid">
        <label className="field">
          <span>{say.howMany}</span>
          <input type="number" min={1} max={10_000} required {...bind("count")} />
        </label>
        <label className="field">
          <span>{say.howLong}</span>
          <select {...bind("ttl")}>
            {LENGTHS_MS.map((length) => (
              <option key={length} value={length}>
                {durationText(length, words)}
              </option>
            ))}
          </select>
        </label>
      </div>
      <fieldset className="stack tight">
        <legend>{say.onlyWhen}</legend>
        {conditionsFor(brief).map(({ label, cel }) => (
          <label key={cel} className="option">
            <input
              type="checkbox"
              checked={ticked.includes(cel)}
              onChange={({ target }) =>
                setTicked(target.checked ? [...ticked, cel] : ticked.filter((other) => other !== cel))
              }
            />
            <Text>{label}</Text>
          </label>
        ))}
        <input
          className="mono"
          aria-label={say.ownCondition}
          placeholder={say.ownCondition}
          spellCheck={false}
          {...bind("when")}
        />
      </fieldset>
    </DecisionDialog>
  );
}
