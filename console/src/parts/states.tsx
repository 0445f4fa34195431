import { CircleAlert, CircleCheck, Info, Lock, SearchX, TriangleAlert, WifiOff } from "lucide-react";
import type { ReactNode } from "react";
import type { SWRResponse } from "swr";
import type { ApiError } from "../api";
import { useWords } from "../preferences";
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

/** For these the console's own sentence says it all. */
const SELF_EXPLAINING = ["OFFLINE", "STALE", "NOT_PENDING", "NOT_FOUND", "STORE_UNAVAILABLE"];

export function Failure({ error }: { error: ApiError | undefined }): ReactNode {
  const { problems } = useWords();
  if (!error) return null;
  return (
    <Banner tone="bad" title={problems[error.code] ?? problems.OTHER ?? ""}>
      {!SELF_EXPLAINING.includes(error.code) && <Text lines>{error.message}</Text>}
    </Banner>
  );
}

export function Empty(props: {
  tone: keyof typeof EMPTY_ICONS;
  title: string;
  text?: string;
  children?: ReactNode;
}): ReactNode {
  const Icon = EMPTY_ICONS[props.tone];
  return (
    <div className={`empty ${props.tone}`}>
      <Icon />
      <h2>{props.title}</h2>
      {props.text && (
        <p className="muted">
          <Text>{props.text}</Text>
        </p>
      )}
      {props.children}
    </div>
  );
}

export function Loading(): ReactNode {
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

/** Loading, failure or the data. What has been read stays on show while a later reading fails. */
export function Loaded<Data>({ answer: { data, error, mutate }, missing, children }: LoadedProps<Data>): ReactNode {
  const { states, problems } = useWords();
  if (error?.code === "NOT_FOUND" && missing) return missing;
  if (data !== undefined) return children(data);
  if (!error) return <Loading />;
  const text = SELF_EXPLAINING.includes(error.code) ? problems[error.code] : error.message;
  return (
    <Empty tone="broken" title={states.failed} text={text}>
      <button type="button" onClick={() => mutate()}>
        {states.retry}
      </button>
    </Empty>
  );
}
