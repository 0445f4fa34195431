import type { ReactNode } from "react";
import useSWR from "swr";
import { Redirect, Route, Switch, useLocation } from "wouter";
import { fetchMe, ME } from "./api";
import { AuditPage } from "./audit/audit-page";
import { TracePage } from "./audit/trace-page";
import { MeContext } from "./hooks";
import { InboxPage } from "./inbox/inbox-page";
import { OverviewPage } from "./overview/overview-page";
import { Empty, Loaded } from "./parts/states";
import { PolicyPage } from "./policy/policy-page";
import { useWords } from "./preferences";
import { RequestPage } from "./request/request-page";
import { Shell, sectionsFor } from "./shell";
import { SignInPage } from "./sign-in-page";
import type { Me } from "./types";

export function App(): ReactNode {
  const me = useSWR(ME, fetchMe);
  const [path] = useLocation();
  if (me.data === undefined) {
    return (
      <main className="doorway">
        <Loaded answer={me}>{() => null}</Loaded>
      </main>
    );
  }
  // Shown in place of the page that was asked for, so that signing in returns there.
  if (me.data === null || path === "/sign-in") return <SignInPage />;
  return (
    <MeContext value={me.data}>
      <Shell>
        <Pages me={me.data} />
      </Shell>
    </MeContext>
  );
}

function Pages({ me }: { me: Me }): ReactNode {
  const { states } = useWords();
  const [home] = sectionsFor(me);
  const noAccess = <Empty tone="locked" title={states.noAccess} text={states.noAccessText} />;
  const needing = (power: Me["may"][number], page: ReactNode): ReactNode => (me.may.includes(power) ? page : noAccess);
  return (
    <Switch>
      <Route path="/approvals">{needing("approve", <InboxPage />)}</Route>
      <Route path="/approvals/:id">{({ id }) => needing("approve", <RequestPage key={id} callId={id} />)}</Route>
      <Route path="/audit">{needing("audit", <AuditPage />)}</Route>
      <Route path="/traces/:id">{needing("audit", <TracePage />)}</Route>
      <Route path="/overview">{needing("oversee", <OverviewPage />)}</Route>
      <Route path="/policy">{needing("audit", <PolicyPage />)}</Route>
      <Route>{home ? <Redirect to={home.path} replace /> : noAccess}</Route>
    </Switch>
  );
}
