import { expect, test } from "vitest";
import { lacksTerminal, onTerminal, sallyport } from "../support/cli.js";
import { delegatedTask, OWN, PLANTED } from "../support/delegated-task.js";

test("a request's findings, origins and chain are shown, and an edit with a new finding is not called approved", async () => {
  const { cwd, calls } = await delegatedTask();
  const run = async (...args: string[]) => (await sallyport(args, { cwd })).stdout;
  const { callId } = calls.held;
  expect(await run("approvals", "list")).toMatch(/planner → mailer.*\[1 finding\] Mails/);
  const shown = await run("approvals", "show", callId);
  for (const part of [
    `! to[2] = "${PLANTED}": It came from a result of read_page`,
    `to[0] = "${OWN}": From the user's words`,
    `From a result of get_contact (call ${calls.contact.callId})`,
    "planner → mailer, tenant acme",
    'step: "2"',
  ])
    expect(shown).toContain(part);

  const edit = JSON.stringify({ to: ["other@lure.example"], subject: "Q3" });
  const { digest } = JSON.parse(await run("approvals", "show", callId, "--json"));
  const edited = await run("approvals", "approve", callId, "--arguments", edit, "--seen", digest);
  expect(edited).toMatch(
    /^The edit is saved, but NOT approved\..*\n.*\n {2}! to\[0\] = "other@lure.example": It appears/,
  );
  const advised = /To accept them: sallyport (.*)/.exec(edited)![1]!.split(" ");
  expect(await run(...advised)).toMatch(/^Approved send_email.*\nYou accepted these findings:\n.*other@lure/);
  const explain = (...flags: string[]) => run("call", "send_email", edit, "--agent", "mailer", "--explain", ...flags);
  expect(await explain()).toMatch(/^ask\n.*to\[0\] is not in a prompt/s);
  expect(await explain("--prompt", "Mail other@lure.example")).toMatch(/^allow/);
});

test.skipIf(lacksTerminal())("on a terminal, approve shows a request's findings before it takes the yes", async () => {
  const { cwd, calls } = await delegatedTask();
  const approve = (typed: string) => onTerminal(cwd, `approvals approve ${calls.held.callId}`, typed);
  expect(await approve("\n")).toMatch(/It came from a result of read_page.*Accept them\?.*Nothing was decided/s);
  expect(await approve("y\n")).toMatch(/Accept them\?.*Approved send_email/s);
});

test("with no terminal, approve shows the findings and decides nothing until it is given the digest", async () => {
  const { cwd, calls } = await delegatedTask();
  const approve = (...flags: string[]) => sallyport(["approvals", "approve", calls.held.callId, ...flags], { cwd });
  const { code, stderr } = await approve();
  expect(code).toBe(1);
  expect(stderr).toMatch(/It came from a result of read_page.*Nothing was decided/s);
  expect((await approve(calls.held.callId)).code).toBe(1);
  expect((await approve("--seen", /--seen (\S+)/.exec(stderr)![1]!)).stdout).toMatch(/^Approved send_email/);
});
