import { type ReactNode, useId } from "react";
import type { ArgumentTerm, Leeway } from "../../../dist/decision/likeness.js";
import { chainText } from "../../../dist/model/delegation";
import { memberOf } from "../../../dist/model/json";
import { snakeCase } from "../../../dist/model/text";
import { namesIn } from "../form/fields";
import { useDraft } from "../hooks";
import { durationText } from "../parts/badges";
import { DecisionDialog } from "../parts/decision-dialog";
import { Findings } from "../parts/guarded";
import { Banner } from "../parts/states";
import { Text } from "../parts/text";
import { useWords } from "../preferences";
import type { Brief, Json } from "../types";
import type { Words } from "../words/words";
import { shortened } from "./account";
import type { Decide } from "./actions";
import { useIsFirstMoment } from "./first-moment";

const LENGTHS_MS = [10, 30, 60, 480].map((minutes) => minutes * 60_000);
/** The sentence names this many of the short arguments that stay the same, and covers the rest together. */
const MOST_NAMED = 3;
const MOST_OFFERED = 100;
const NAMES_A_THING = /(^|[^a-z])(ids?|no|num|number|code|key|account|phone|port|pin|type|status|version)$|号|码/;

export interface Allowing {
  count: number;
  ttl: number;
  terms: ArgumentTerm[];
}

function valueText(json: string, { form }: Words): string {
  return json === "true" ? form.yes : json === "false" ? form.no : json === "null" ? form.none : shortened(json);
}

/** Which calls a standing approval covers, in words. */
export function termsText(terms: readonly ArgumentTerm[], words: Words): string {
  const { allowing: say } = words;
  const fixed = terms.filter(
    ({ name, allows, value = "" }) => allows === "same" && [name, value].every((text) => shortened(text) === text),
  );
  const named = [...terms.filter(({ allows }) => allows !== "same"), ...fixed.slice(0, MOST_NAMED)];
  return say.onlyWhen(named.map(({ name, allows, value = "" }) => say.terms[allows](name, valueText(value, words))));
}

export function allowingText(brief: Brief, { count, ttl, terms }: Allowing, words: Words): string {
  const { tool, sessionId, findings } = brief;
  const { allowing: say } = words;
  const where = sessionId === undefined ? say.inDefaultSession : say.inThisSession;
  const covered = termsText(terms, words) + (findings ? words.guarded.onlySameValue : "");
  return say.summary(where, chainText(brief), tool, count, durationText(ttl, words), covered);
}

/** "At most" suits an amount. Of a number that names something, a smaller one is just another thing. */
function isAmount({ sensitive, checks, parameters }: Brief, name: string, value: Json | undefined): boolean {
  const isOwned = checks.some(
    ({ argument, findings }) =>
      argument === name && findings?.some(({ code }) => code === "allowed.owned" || code === "allowed.own_id"),
  );
  const isListed = memberOf(memberOf(parameters?.properties, name), "enum") !== undefined;
  const isName = NAMES_A_THING.test(snakeCase(name));
  return typeof value === "number" && value > 0 && !sensitive.includes(name) && !isOwned && !isListed && !isName;
}

export function AllowMoreDialog(props: { brief: Brief; decide: Decide; onClose(): void }): ReactNode {
  const { brief, decide, onClose } = props;
  const words = useWords();
  const { allowing: say } = words;
  const id = useId();
  const isReady = !useIsFirstMoment();
  const [form, setForm] = useDraft(`allow ${brief.digest}`, {
    count: "5",
    ttl: String(LENGTHS_MS[0]),
    leeway: (brief.ignoredArguments ?? []).map((name): [string, Leeway] => [name, "any"]),
  });
  const bind = (name: "count" | "ttl") => ({
    value: form[name],
    onChange: (event: { target: { value: string } }) => setForm({ ...form, [name]: event.target.value }),
  });
  const leeway = new Map(form.leeway);
  const rows = namesIn(brief.parameters ?? {}, brief.arguments)
    .slice(0, MOST_OFFERED)
    .map((name) => ({ name, given: memberOf(brief.arguments, name), allows: leeway.get(name) ?? "same" }));
  const terms = rows
    .filter(({ given, allows }) => given !== undefined || allows !== "same")
    .map(({ name, given, allows }) => ({ name, allows, value: JSON.stringify(given) }));
  const [count, ttl] = [Number(form.count), Number(form.ttl)];
  const allowing = { count, ttl, terms };
  return (
    <DecisionDialog
      title={say.title}
      confirm={say.confirm}
      isReady={isReady}
      decide={() => decide("allow", { allowMore: { count, ttl, arguments: Object.fromEntries(leeway) } }, allowing)}
      onClose={onClose}
    >
      <div className="with-upshot">
        <Findings of={brief} />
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
        {rows.map(({ name, given, allows }, index) => (
          <div key={name} className="leeway">
            <label htmlFor={`${id}-${index}`}>
              <Text>{name}</Text>
              {given !== undefined && (
                <code className="summary">
                  <Text>{valueText(JSON.stringify(given), words)}</Text>
                </code>
              )}
            </label>
            <select
              id={`${id}-${index}`}
              value={allows}
              onChange={({ target }) => setForm({ ...form, leeway: [...leeway.set(name, target.value as Leeway)] })}
            >
              <option value="same">{given === undefined ? say.leftOut : say.same}</option>
              {isAmount(brief, name, given) && <option value="at_most">{say.atMost}</option>}
              <option value="any">{say.any}</option>
            </select>
          </div>
        ))}
        <div className="upshot">
          <Banner tone={terms.some(({ allows }) => allows === "any") ? "warn" : "info"} title={say.willAllow}>
            <Text>{allowingText(brief, allowing, words)}</Text>
          </Banner>
        </div>
      </div>
    </DecisionDialog>
  );
}
