import { type ReactNode, type SyntheticEvent, useEffect, useRef, useState } from "react";
import { mutate } from "swr";
import { useLocation, useSearch, useSearchParams } from "wouter";
import { ME, send, useGet, withQuery } from "./api";
import { useAction, useTitle } from "./hooks";
import { Banner, Failure } from "./parts/states";
import { PreferenceButtons, useWords } from "./preferences";
import { Brand } from "./shell";

export function SignInPage(): ReactNode {
  const { signIn: say } = useWords();
  const [path, navigate] = useLocation();
  const [query] = useSearchParams();
  const search = useSearch() && location.search;
  const { data: methods } = useGet<{ oidc: boolean }>("auth/methods");
  const [way, setWay] = useState<"token" | "link">("token");
  const action = useAction();
  useTitle(say.title);

  const asked = path === "/sign-in" ? (query.get("next") ?? "/") : path + search;
  const next = /^\/(?![/\\])/.test(asked) ? asked : "/";
  function enter(by: typeof way, body: object): void {
    setWay(by);
    action.run(async () => {
      await send("POST", `auth/${by}`, body);
      // What was read as somebody else must not be shown to this person.
      await mutate((key) => key !== ME, undefined, { revalidate: false });
      await mutate(ME);
      if (path === "/sign-in") navigate(next, { replace: true });
    });
  }

  const redeem = useRef(enter);
  useEffect(() => {
    function look(): void {
      const code = location.hash.slice(1);
      if (code === "" || !location.pathname.endsWith("/sign-in")) return;
      history.replaceState(null, "", location.pathname + location.search);
      redeem.current("link", { code });
    }
    look();
    addEventListener("hashchange", look);
    return () => removeEventListener("hashchange", look);
  }, []);

  function submit(event: SyntheticEvent<HTMLFormElement>): void {
    event.preventDefault();
    enter("token", { token: new FormData(event.currentTarget).get("token") });
  }

  const refused = action.error?.code === "UNAUTHENTICATED" ? way : undefined;
  const failed =
    refused ?? (["unreachable", "stranger", "refused"] as const).find((why) => why === query.get("failed"));
  return (
    <main className="doorway">
      <div className="card">
        <Brand />
        <div>
          <h1>{say.title}</h1>
          <p className="muted">{say.lead}</p>
        </div>
        {failed ? <Banner tone="bad" title={say.failed[failed]} /> : <Failure error={action.error} />}
        {methods?.oidc && (
          <>
            <a className="button primary" href={withQuery("auth/oidc", { next })}>
              {say.withProvider}
            </a>
            <p className="or">{say.or}</p>
          </>
        )}
        <form onSubmit={submit}>
          <label className="field">
            <span>{say.token}</span>
            <input name="token" type="password" autoComplete="current-password" required />
          </label>
          <button type="submit" className={methods?.oidc ? "" : "primary"} disabled={action.isBusy}>
            {say.withToken}
          </button>
        </form>
      </div>
      <div className="tools">
        <PreferenceButtons />
      </div>
    </main>
  );
}
