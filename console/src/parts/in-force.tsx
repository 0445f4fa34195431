import type { ReactNode } from "react";
import { refresh, send, useGet } from "../api";
import { useAction } from "../hooks";
import type { Page } from "../types";
import { Card } from "./layout";
import { Failure } from "./states";

interface Props<Item> {
  /** The list's path in the API. An item is ended by DELETE on its id under it. */
  path: string;
  title: string;
  describe(item: Item): ReactNode;
  /** The words on the button that ends one, for those who may. */
  end?: string;
  otherAction?(item: Item): ReactNode;
}

/** Things that are in force, each with its action. It shows nothing while there are none. */
export function InForce<Item extends { id: string }>({
  path,
  title,
  describe,
  end,
  otherAction,
}: Props<Item>): ReactNode {
  const { data, error } = useGet<Page<Item>>(path, { refreshInterval: 10_000 });
  const action = useAction();
  if (!data?.items.length) return <Failure error={error} />;
  const remove = (id: string): void =>
    action.run(() => send("DELETE", `${path}/${encodeURIComponent(id)}`).finally(() => refresh(path)));
  return (
    <Card title={title} note={`${data.items.length}${data.next ? "+" : ""}`}>
      <Failure error={action.error} />
      <ul className="rows">
        {data.items.map((item) => (
          <li key={item.id}>
            <div className="stack tight">{describe(item)}</div>
            {end && (
              <button type="button" disabled={action.isBusy} onClick={() => remove(item.id)}>
                {end}
              </button>
            )}
            {otherAction?.(item)}
          </li>
        ))}
      </ul>
    </Card>
  );
}
