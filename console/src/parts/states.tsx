import { CircleAlert, CircleCheck, Info, Lock, SearchX, TriangleAlert, WifiOff } from "lucide-react";
import type { ReactNode } from "react";
import type { SWRResponse } from "swr";
import { type ApiError, isPassing } from "../api";
import { useIsStale } from "../hooks";
import { useWords } from "../preferences";
import type { Words } from "../words/words";
import { Text } from "./text";

export type Tone = "good" | "warn" | "bad" | "info";

const BANNER_ICONS = { good: CircleCheck, warn: TriangleAlert, bad: CircleAlert, info: Info };
const EMPTY_ICONS = { done: CircleCheck, none: SearchX, locked: Lock, broken: WifiOff };

export function Banner({ tone, title, children }: { tone: Tone; title: string; children?: ReactNode }): ReactNode {
  const Icon = BANNER_ICONS[tone];
  return (
    <div className={`banner ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <Icon />
      <div>
        <strong>
          <Text>{title}</Text>
        </strong>
        {children}
      </div>
    </div>
  );
}

/** For these the gateway's own sentence says more than the console's can. It is in English, so only English pages have it. */
const WITH_DETAIL = ["NOT_ALLOWED", "INVALID_REQUEST", "TOO_LARGE", "INVALID_POLICY"];

function wordsFor(error: ApiError, { problems, states, locale }: Words): { title: string; more?: string } {
  const title = problems[error.code] ?? problems.OTHER ?? "";
  if (error.isUncertain) return { title, more: states.uncertain };
  return { title, more: locale.startsWith("en") && WITH_DETAIL.includes(error.code) ? error.message : undefined };
}

export function Failure({ error }: { error: ApiError | undefined }): ReactNode {
  const words = useWords();
  if (!error) return null;
  const { title, more } = wordsFor(error, words);
  return (
    <Banner tone={error.isUncertain ? "warn" : "bad"} title={title}>
      {more && <Text lines>{more}</Text>}
    </Banner>
  );
}

export function Empty(props: {
  tone: keyof typeof EMPTY_ICONS;
  title: string;
  text?: string;
  children?: ReactNode;
}): ReactNode {
  const { states } = useWords();
  // That there is nothing to do is known only as of the last reading.
  const isUnknown = useIsStale() && props.tone === "done";
  const { tone, title, text } = isUnknown ? { tone: "broken" as const, ...states.unknownNow } : props;
  const Icon = EMPTY_ICONS[tone];
  return (
    <div className={`empty ${tone}`}>
      <Icon />
      <h2>{title}</h2>
      {text && (
        <p className="muted">
          <Text>{text}</Text>
        </p>
      )}
      {props.children}
    </div>
  );
}

function Loading(): ReactNode {
  return (
    <div className="skeleton" role="status" aria-label={useWords().states.loading}>
      <div />
      <div />
      <div />
    </div>
  );
}

interface LoadedProps<Data> {
  answer: Pick<SWRResponse<Data, ApiError>, "data" | "error"> & { mutate(): unknown };
  /** In place of the usual words, when the thing does not exist. */
  missing?: ReactNode;
  children(data: Data): ReactNode;
}

/** Loading, failure or the data. What has been read stays on show while a later reading fails, unless that was refused. */
export function Loaded<Data>({ answer: { data, error, mutate }, missing, children }: LoadedProps<Data>): ReactNode {
  const words = useWords();
  const { states } = words;
  if (error?.code === "NOT_FOUND" && missing) return missing;
  if (data !== undefined && (!error || isPassing(error))) return children(data);
  if (!error) return <Loading />;
  const { title, more } = wordsFor(error, words);
  return (
    <Empty tone="broken" title={states.failed} text={more ? `${title} ${more}` : title}>
      <button type="button" onClick={() => mutate()}>
        {states.retry}
      </button>
    </Empty>
  );
}
