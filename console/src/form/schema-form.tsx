import { createContext, type ReactNode, useContext, useId, useState } from "react";
import { formatPath, type Place } from "../../../dist/model/argument-path";
import { memberOf } from "../../../dist/model/json";
import type { Fault } from "../../../dist/model/wording/wording";
import { WhyRefused } from "../parts/findings";
import { Banner } from "../parts/states";
import { hasUnseen, Text } from "../parts/text";
import { useWords } from "../preferences";
import type { Explanation, Json, JsonObject } from "../types";
import { asTyped, change, type Draft, isUnreadable } from "./draft";
import {
  blankOf,
  fieldOf,
  fits,
  isRequired,
  isWithin,
  namesIn,
  type Shape,
  schemaOfItem,
  schemaOfMember,
  shapeFor,
  tagsOf,
} from "./fields";
import { Input, labelOf } from "./inputs";

/** More fields than this at once would freeze a phone. */
const AT_A_TIME = 50;
/** A required object that is absent is shown open, down to here. Its schema may refer to itself. */
const DEEPEST_OPEN = 3;

interface FormProps {
  schema: JsonObject | undefined;
  draft: Draft;
  /** The gateway's answer to the draft as it is now. */
  answer?: Explanation;
  onChange(draft: Draft): void;
}

/** One value of the draft, and what is wrong with it or with anything inside it. */
interface Spot {
  place: Place;
  path: string;
  value: Json | undefined;
  faults: Fault[];
}

const Form = createContext({} as FormProps);

export function SchemaForm(props: FormProps): ReactNode {
  const words = useWords();
  const { schema = {}, draft, answer } = props;
  const spot = { place: [], path: "", value: draft.args, faults: answer ? words.findings.faults(answer.finding) : [] };
  return (
    <Form value={props}>
      <Members spot={spot} shape={shapeFor(fieldOf(schema, schema, draft.args), draft.args)} />
    </Form>
  );
}

function Faults({ faults }: { faults: readonly Fault[] }): ReactNode {
  return [...new Set(faults.map(({ text }) => text))].map((text) => (
    <span key={text} className="fault">
      <Text>{text}</Text>
    </span>
  ));
}

function Small({ onClick, about, children }: { onClick(): void; about?: string; children: string }): ReactNode {
  return (
    <button type="button" className="small" aria-describedby={about} onClick={onClick}>
      {children}
    </button>
  );
}

/** The members of an object, or the items of a list. */
function Members({ spot, shape: { kind, schema } }: { spot: Spot; shape: Shape }): ReactNode {
  const { form: say } = useWords();
  const { schema: root = {}, draft, onChange } = useContext(Form);
  const [most, setMost] = useState(AT_A_TIME);
  const [newName, setNewName] = useState("");
  // Counts removals, so that no item inherits the state of the one whose place it takes.
  const [removals, setRemovals] = useState(0);
  const items = Array.isArray(spot.value) ? spot.value : [];
  const steps: (string | number)[] = kind === "list" ? [...items.keys()] : namesIn(schema, spot.value);
  const spotAt = (step: string | number): Spot => {
    const place = [...spot.place, step];
    const path = formatPath(place);
    const value = typeof step === "number" ? items[step] : memberOf(spot.value, step);
    return { place, path, value, faults: spot.faults.filter((one) => isWithin(one.path, path)) };
  };
  const schemaAt = (step: string | number): Json | undefined =>
    typeof step === "number" ? schemaOfItem(schema, step) : schemaOfMember(schema, step);
  const shown = steps.slice(0, most).map((step) => ({ step, inner: spotAt(step) }));
  const isRoot = spot.place.length === 0;
  const takesAnyName = kind === "object" && (schema.additionalProperties ?? (!isRoot && !schema.properties));

  function add(step: string | number): void {
    const blank = blankOf(shapeFor(fieldOf(schemaAt(step), root, undefined), undefined));
    onChange(kind === "list" ? change(draft, spot, [...items, blank]) : change(draft, spotAt(step), blank));
    setMost(Math.max(most, steps.length + 1));
    setNewName("");
  }
  function remove(index: number): void {
    onChange(change(draft, spot, [...items.slice(0, index), ...items.slice(index + 1)]));
    setRemovals(removals + 1);
  }
  return (
    <>
      {isRoot && steps.length === 0 && !takesAnyName && <p className="muted">{say.noArguments}</p>}
      {shown.map(({ step, inner }) => (
        <Entry
          key={`${removals} ${step}`}
          spot={inner}
          schema={schemaAt(step)}
          isOptional={typeof step === "string" && !isRequired(schema, step)}
          onRemove={typeof step === "number" ? () => remove(step) : undefined}
        />
      ))}
      {steps.length > most ? (
        <Small onClick={() => setMost(most + AT_A_TIME)}>{say.showMore(steps.length - most)}</Small>
      ) : kind === "list" ? (
        <Small onClick={() => add(items.length)}>{say.addItem}</Small>
      ) : (
        takesAnyName && (
          <div className="new-member">
            <input
              aria-label={say.newName}
              placeholder={say.newName}
              autoCapitalize="off"
              value={newName}
              onChange={({ target }) => setNewName(target.value)}
            />
            <button type="button" disabled={!newName || steps.includes(newName)} onClick={() => add(newName)}>
              {say.add}
            </button>
          </div>
        )
      )}
      <div className="about">
        <Faults faults={spot.faults.filter((fault) => !shown.some(({ inner }) => inner.faults.includes(fault)))} />
      </div>
    </>
  );
}

function Entry(props: { spot: Spot; schema: Json | undefined; isOptional: boolean; onRemove?(): void }): ReactNode {
  const { form: say, parts } = useWords();
  const { schema: root = {}, draft, onChange } = useContext(Form);
  const { spot, isOptional, onRemove } = props;
  const { path, value } = spot;
  const id = useId();
  const field = fieldOf(props.schema, root, value);
  const isBlank = value === undefined || value === null;
  // Kept while the value is blank, so that emptying a number's field does not turn it into another kind.
  const [picked, setPicked] = useState(() => field.shapes.indexOf(shapeFor(field, value)));
  const kept = field.shapes[picked];
  const shape = kept && (isBlank || fits(kept, value)) ? kept : shapeFor(field, value);
  const set = (next: Json | undefined, typed?: string): void => onChange(change(draft, spot, next, typed));
  const typed = Object.hasOwn(draft.numbers, path) ? draft.numbers[path] : undefined;

  const isGroup = shape.kind === "list" || shape.kind === "object";
  const isOpen = isGroup && (!isBlank || (value === undefined && !isOptional && spot.place.length < DEEPEST_OPEN));
  const faults = isUnreadable(typed) ? [{ path, text: say.notNumber }] : isOpen ? [] : spot.faults;
  const Name = isGroup ? "span" : "label";
  const nameId = `${id}-name`;
  return (
    <div className="field" {...(isGroup && { role: "group", "aria-labelledby": nameId })}>
      <div className="field-head">
        <Name id={nameId} htmlFor={isGroup ? undefined : id}>
          <Text>{path}</Text> {isOptional && <small className="muted">{say.optional}</small>}
        </Name>
        {field.isNullable && value !== null && (
          <Small about={nameId} onClick={() => set(null)}>
            {say.setNone}
          </Small>
        )}
        {(onRemove || (isOptional && value !== undefined)) && (
          <Small about={nameId} onClick={onRemove ?? (() => set(undefined))}>
            {onRemove ? say.remove : say.leaveOut}
          </Small>
        )}
      </div>
      {field.shapes.length > 1 && (
        <select
          aria-label={say.kind}
          aria-describedby={nameId}
          value={field.shapes.indexOf(shape)}
          onChange={({ target }) => {
            setPicked(Number(target.value));
            set(blankOf(field.shapes[Number(target.value)] as Shape));
          }}
        >
          {field.shapes.map((one, index) => {
            const name = tagsOf(one)[0]?.[1] ?? one.schema.title;
            const choices = one.choices.map((choice) =>
              typeof choice === "boolean" ? say[choice ? "yes" : "no"] : labelOf(choice),
            );
            return (
              <option key={index} value={index}>
                {name === undefined ? choices.slice(0, 5).join(" / ") || say.kinds[one.kind] : labelOf(name)}
              </option>
            );
          })}
        </select>
      )}
      {!isGroup && <Input key={picked} {...{ shape, value, typed, id }} isInvalid={faults.length > 0} onChange={set} />}
      <div id={`${id}-about`} className="about" aria-live="polite">
        {field.description && <Text>{field.description}</Text>}
        {typeof value === "string" && hasUnseen(asTyped(value)) && (
          <span>
            {say.hasUnseen} <Text>{value}</Text>
          </span>
        )}
        <Faults faults={faults} />
      </div>
      {isOpen && (
        <div className="members">
          <Members key={picked} spot={spot} shape={shape} />
        </div>
      )}
      {isGroup && !isOpen && (
        <div className="line muted">
          {value === null ? say.none : parts.absent}
          <Small onClick={() => set(blankOf(shape))}>{say.fillIn}</Small>
        </div>
      )}
    </div>
  );
}

/** The refusal as a whole. What the fields say already is not repeated. */
export function Refusal({ answer }: { answer: Explanation }): ReactNode {
  const words = useWords();
  return (
    <Banner tone="bad" title={words.form.refused(answer.errorCode ? words.codes[answer.errorCode] : "")}>
      {words.findings.faults(answer.finding).length === 0 && <WhyRefused refused={answer} />}
    </Banner>
  );
}
