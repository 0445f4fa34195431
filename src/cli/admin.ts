import { type Command, Option } from "commander";
import { sessionsNamed } from "../gateway/admin/sessions.js";
import type { OperatorGateway } from "../gateway/runtime/open.js";
import type { Actor, StopRequest } from "../gateway/types.js";
import { messageOf, SallyportError } from "../model/errors.js";
import { counted, visible } from "../model/text.js";
import { stoppedCalls } from "../model/wording/en/stops.js";
import { PolicyError } from "../policy/problems.js";
import { whoseCall } from "./brief-text.js";
import { onlyOnce, print, withGateway } from "./context.js";
import { withLog } from "./log-options.js";
import { operator } from "./operator.js";
import { table } from "./table.js";

interface Options {
  as?: string;
  outcome?: "succeeded" | "failed";
  note?: string;
}

/** Gateways go on with their last good policy, so a mistake in the file must not stand in the way of a stop. */
async function despiteMistakes(command: Command, work: (gateway: OperatorGateway) => Promise<void>): Promise<void> {
  try {
    await withGateway(command, { purpose: "decisions" }, work);
  } catch (error) {
    if (!(error instanceof PolicyError)) throw error;
    await withLog(command, work).catch((failure) => {
      const advice =
        "Nothing was stopped. Use the console or POST /v1/stops, or name a good copy of the policy with -c.";
      const why = failure instanceof PolicyError ? advice : messageOf(failure);
      throw new SallyportError(error.code, `${error.message}\n${why}`);
    });
    process.stderr.write('Note: The policy has a mistake. Run "sallyport check".\n');
  }
}

export function register(program: Command): void {
  const admin = program
    .command("admin")
    .description("stops, sessions, suspensions, grants, standing approvals and outcomes to review");

  function listing<Item extends { id: string }>(
    name: string,
    description: string,
    list: (gateway: OperatorGateway, person: Actor) => Promise<Item[]>,
    cells: (item: Item) => string[],
  ): void {
    admin
      .command(name)
      .description(description)
      .option("--as <name>", "only those of this person's tenants")
      .action((options: Options, command: Command) =>
        withGateway(command, { purpose: "decisions" }, async (gateway) => {
          const items = await list(gateway, operator(gateway, options.as));
          print(command, items, () => table(items.map((item) => [item.id, ...cells(item)])) || "There are none.");
        }),
      );
  }

  function action(
    name: string,
    description: string,
    act: (gateway: OperatorGateway, id: string, options: Options & { by: Actor }) => Promise<void>,
  ): Command {
    return (
      admin
        .command(name)
        .description(description)
        .argument("<id>")
        // An id may start with a hyphen.
        .allowUnknownOption()
        .option("--as <name>", "act as one of the policy's people")
        .action((id: string, options: Options, command: Command) =>
          withGateway(command, { purpose: "decisions" }, async (gateway) => {
            await act(gateway, id, { ...options, by: operator(gateway, options.as) });
            print(command, { ok: true }, () => "Done.");
          }),
        )
    );
  }

  admin
    .command("stop")
    .description("stop the calls that match every option given, on every gateway, until it is lifted")
    .option("--agent <name>", "its calls, and those of its sub-agents", onlyOnce)
    .option("--tool <name>", "its calls", onlyOnce)
    .option("--tenant <name>", "the calls made for it", onlyOnce)
    .option("--all", "every call")
    .option("--reason <text>", "for staff to read")
    .option("--as <name>", "act as one of the policy's people")
    .action(({ as, ...scope }: Options & StopRequest, command: Command) =>
      despiteMistakes(command, async (gateway) => {
        const { agent, tool, tenant, all, reason } = scope;
        const stop = await gateway.stops.create({ agent, tool, tenant, all, reason, by: operator(gateway, as) });
        print(
          command,
          stop,
          () => `${visible(`Stopped all ${stoppedCalls(stop)}.`)}\nTo lift it: sallyport admin lift-stop ${stop.id}`,
        );
      }),
    );
  listing(
    "stops",
    "stops in force",
    (gateway, person) => gateway.stops.list({ for: person }),
    (stop) => [`all ${stoppedCalls(stop)}`, `by ${stop.by ?? "the host"}`, stop.at, stop.reason ?? ""],
  );
  action("lift-stop", "let a stop's calls start again", (gateway, id, { by }) => gateway.stops.lift(id, { by }));
  listing(
    "sessions",
    "sessions that hold a label, a grant, a standing approval or a waiting call",
    (gateway, person) => gateway.sessions.list({ for: person }),
    ({ principal, sessionId, labels, waitingCalls, activeAt }) => [
      sessionId ?? "(default)",
      whoseCall(principal),
      [...labels, ...(waitingCalls > 0 ? [counted(waitingCalls, "waiting call")] : [])].join(", "),
      `active ${activeAt}`,
    ],
  );
  action("end-session", "drop what a session holds, and cancel its waiting calls", async (gateway, id, { by }) => {
    const found = await sessionsNamed(gateway.core, id, by);
    const [session] = found;
    if (!session)
      throw new SallyportError("NOT_FOUND", 'No such session holds anything. See "sallyport admin sessions".');
    if (found.length > 1) {
      const choices = table(found.map((one) => [one.id, whoseCall(one.principal)]));
      throw new SallyportError("NOT_FOUND", `Several sessions have that name. Give one of these ids:\n${choices}`);
    }
    await gateway.sessions.end({ principal: session.principal, sessionId: session.sessionId, by });
  });
  listing(
    "suspensions",
    "tools that the breaker has suspended",
    (gateway, person) => gateway.suspensions.list({ for: person }),
    ({ principal, tool, until }) => [tool, whoseCall(principal), `until ${until}`],
  );
  action("lift", "end a suspension", (gateway, id, options) => gateway.suspensions.lift(id, options));
  listing(
    "grants",
    "grants in force",
    (gateway, person) => gateway.grants.list({ for: person }),
    ({ principal, tools, when, callsLeft, expiresAt }) => [
      tools.join(", ") + (when === undefined ? "" : ` when ${when}`),
      whoseCall(principal),
      `${callsLeft} left`,
      `until ${expiresAt}`,
    ],
  );
  action("revoke-grant", "take a grant back", (gateway, id, options) => gateway.grants.revoke(id, options));
  listing(
    "standing",
    "standing approvals in force",
    (gateway, person) => gateway.approvals.standing.list({ for: person }),
    ({ principal, tool, by, callsLeft, expiresAt }) => [
      tool,
      whoseCall(principal),
      `by ${by}`,
      `${callsLeft} left`,
      `until ${expiresAt}`,
    ],
  );
  action("revoke-standing", "take a standing approval back", (gateway, id, options) =>
    gateway.approvals.standing.revoke(id, options),
  );
  listing(
    "reviews",
    "unknown outcomes, and calls that were approved by timeout",
    (gateway, person) => gateway.reviews.list({ for: person }),
    ({ principal, tool, reason, at }) => [tool, whoseCall(principal), reason.replaceAll("_", " "), at],
  );
  action("close-review", "record that a call has been looked into", (gateway, id, options) =>
    gateway.reviews.close(id, options),
  )
    .addOption(new Option("--outcome <outcome>", "what really happened").choices(["succeeded", "failed"]))
    .option("--note <text>");
}
