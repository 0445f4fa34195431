import { type ReactNode, type SyntheticEvent, useState } from "react";
import { send } from "../api";
import { fieldsOf, read, type Typed } from "../form/fields";
import { Refusal, SchemaForm } from "../form/schema-form";
import { useAction, useMe } from "../hooks";
import { Card } from "../parts/layout";
import { Banner, Failure } from "../parts/states";
import { spelt, Text } from "../parts/text";
import { useWords } from "../preferences";
import type { Explanation, PolicyView } from "../types";

export function ExplainForm({ policy: { agents, tools } }: { policy: PolicyView }): ReactNode {
  const { policy: say, fields: names } = useWords();
  const { tenants } = useMe();
  const [call, setCall] = useState({
    agent: agents[0]?.name ?? "",
    tool: tools[0]?.name ?? "",
    tenant: tenants === "any" ? "" : (tenants[0] ?? ""),
    user: "",
  });
  const [typed, setTyped] = useState<Typed>(new Map());
  const [heard, setHeard] = useState<{ question: string; answer: Explanation }>();
  const action = useAction();

  const fields = fieldsOf(tools.find(({ name }) => name === call.tool)?.parameters ?? {}, {});
  const { args, unreadable } = read({}, fields, typed);
  const principal = { agent: call.agent, tenant: call.tenant.trim() || undefined, user: call.user.trim() || undefined };
  const body = { principal, tool: call.tool, arguments: args };
  const question = JSON.stringify(body);
  const answer = heard?.question === question ? heard.answer : undefined;

  const bind = (name: keyof typeof call) => ({
    value: call[name],
    onChange({ target }: { target: { value: string } }): void {
      setCall({ ...call, [name]: target.value });
      if (name === "tool") setTyped(new Map());
    },
  });
  function submit(event: SyntheticEvent): void {
    event.preventDefault();
    action.run(async () => setHeard({ question, answer: await send("POST", "v1/policy/explain", body) }));
  }

  return (
    <Card title={say.explain}>
      <p className="muted">{say.explainText}</p>
      <form className="stack" onSubmit={submit}>
        <div className="field-grid">
          {(
            [
              ["agent", agents],
              ["tool", tools],
            ] as const
          ).map(([name, choices]) => (
            <label key={name} className="field">
              <span>{names[name]}</span>
              <select {...bind(name)}>
                {choices.map((choice) => (
                  <option key={choice.name} value={choice.name}>
                    {spelt(choice.name)}
                  </option>
                ))}
              </select>
            </label>
          ))}
          {(["tenant", "user"] as const).map((name) => (
            <label key={name} className="field">
              <span>{names[name]}</span>
              <input autoCapitalize="off" {...bind(name)} />
            </label>
          ))}
        </div>
        <SchemaForm fields={fields} typed={typed} unreadable={unreadable} answer={answer} onType={setTyped} />
        <button type="submit" className="primary" disabled={action.isBusy || unreadable.length > 0}>
          {say.ask}
        </button>
        <Failure error={action.error} />
        {answer?.decision === "deny" && <Refusal answer={answer} fields={fields} />}
        {answer && answer.decision !== "deny" && (
          <Banner tone={answer.decision === "allow" ? "good" : "info"} title={say.decisions[answer.decision]}>
            {answer.reasons.map((reason) => (
              <Text key={reason}>{reason}</Text>
            ))}
          </Banner>
        )}
      </form>
    </Card>
  );
}
