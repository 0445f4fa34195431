import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { parse, stringify } from "yaml";
import { sallyport } from "../support/cli.js";
import { scratchFolder } from "../support/environment.js";
import { openGateway, policyFor } from "../support/gateway.js";
import { fixture } from "../support/mcp.js";
import { frozenClock } from "../support/shop.js";
import { listed, toolTaking } from "./listed.js";

async function check(policy: object | string, files: Record<string, string> = {}, ...flags: string[]) {
  const cwd = scratchFolder({ "sallyport.yaml": typeof policy === "string" ? policy : stringify(policy), ...files });
  return { cwd, ...(await sallyport(["check", ...flags], { cwd })) };
}

const messages = (problems: any[]) => problems.map(({ path, message }) => `${path}: ${message}`);
const like = (...patterns: RegExp[]) => patterns.map((pattern) => expect.stringMatching(pattern));

describe("check", () => {
  it("does not blame the policy for a prompt that cannot be read", async () => {
    const { code, stderr } = await check(policyFor({}), { "prompts/a.md": "" }, "--prompt", "prompts");
    expect([code, stderr]).toEqual([1, "prompts: It is a folder, not a file.\n"]);
  });

  it("reports every mistake with its line, in JUnit too", async () => {
    const policy = "tools:\n  a: { risk_level: hgih }\n  b: { alowed_roles: [x] }\n";
    const { code, stderr, cwd } = await check(policy, {}, "--junit", "out/junit.xml");
    expect(code).toBe(1);
    expect(stderr).toMatch(/sallyport.yaml:2:.*"high"[\s\S]*sallyport.yaml:3:.*"allowed_roles"/);
    expect(readFileSync(join(cwd, "out/junit.xml"), "utf8")).toContain('tests="2" failures="2"');
  });

  it("holds the policy against its upstreams, and creates nothing", async () => {
    const broken = { name: "broken", inputSchema: { type: "object", properties: { a: { $ref: "#/nowhere" } } } };
    const guard = { type: "text", max_length: 9 };
    const policy = policyFor(
      {
        read: { upstream: "one", guards: [{ ...guard, arg: "pth" }] },
        broken: { upstream: "two" },
        reed: { upstream: "two" },
        echo: { upstream: "down" },
      },
      {
        upstreams: {
          one: { ...listed(), defaults: { guards: [{ ...guard, arg: ["paht"] }] } },
          two: listed(),
          down: { ...fixture("unruly", "crash"), env: { PASSWORD: "quiet-word" }, cwd: "down" },
        },
      },
    );
    const files = { "tools.json": JSON.stringify([toolTaking("read", ["path"]), broken]), "down/.keep": "" };
    const { code, json, cwd, stdout } = await check(policy, files, "--json");
    expect(messages(json().problems)).toEqual(
      like(
        /read.guards.*"pth".*"path"/,
        /broken.*cannot be used/,
        /no tool "reed".*"read"/,
        /defaults.guards\[0\].arg.*paht.*Did you mean "path"/,
        /down.*code 3.*cannot log in/,
      ),
    );
    expect([code, stdout.includes("quiet-word")]).toEqual([1, false]);
    expect(readdirSync(cwd).sort()).toEqual(["down", "sallyport.yaml", "tools.json"]);
  });

  it("warns of what nobody can call, match, answer or use, and fails on that only when strict", async () => {
    const policy = policyFor(
      {
        open: {},
        shut: { allowed_roles: undefined },
        typo: { required_permissions: "mail:sned" },
        big: { risk_level: "high" },
      },
      {
        roles: { worker: { permissions: "mail:send" } },
        agents: { bot: { roles: ["worker"], tenant: "acme" } },
        people: { "finance-1": { roles: ["finance", "approver"], tenants: ["globex"] } },
        rules: [
          { id: "idle", risk_level: "medium", effect: "deny" },
          { id: "two", tools: "open", effect: "ask", approvers: "finance", quorum: 2 },
          { id: "who", tools: "open", effect: "ask", approvers: "finanse" },
        ],
        channels: { ops: { type: "slack", url: "${UNSET_SLACK_URL}" } },
      },
    );
    const { code, json } = await check(policy, {}, "--json");
    expect(code).toBe(0);
    expect(messages(json().warnings)).toEqual(
      like(
        /Nobody can call shut/,
        /Nobody can call typo.*"mail:send"/,
        /Nobody can answer a request for big.*tenant acme/,
        /idle matches no tool/,
        /rule two.*only finance-1/,
        /rule who.*Did you mean "finance"/,
        /No notify names the channel ops/,
        /UNSET_SLACK_URL is not set/,
      ),
    );
    expect((await check(policy, {}, "--strict")).code).toBe(1);
  });

  it("warns of an ask that tells nobody, where channels are in use", async () => {
    const tool = { run: "caller", parameters: { type: "object", properties: { n: { type: "number" } } } };
    const guards = [{ arg: "n", type: "range", max: 5, on_violation: "ask" }];
    const ask = (id: string, rest: object) => ({ id, tools: ["a", "b"], effect: "ask", approvers: ["admin"], ...rest });
    // It asks about any command that it does not list, with no `on_violation`.
    const shell = {
      ...tool,
      parameters: { properties: { line: { type: "string" } } },
      guards: [{ arg: "line", type: "shell" }],
    };
    const policy = policyFor(
      { a: tool, b: tool, high: { ...tool, risk_level: "high" }, guarded: { ...tool, guards }, shell },
      {
        rules: [
          ask("told", { notify: ["ops"] }),
          ask("silent", {}),
          ask("watched", { notify: [] }),
          ask("user", { approvers: ["requester"] }),
        ],
        channels: { ops: { type: "slack", url: "https://hooks.example/a" } },
      },
    );
    const { code, json } = await check(policy, {}, "--json", "--strict");
    expect(messages(json().warnings)).toEqual(
      like(
        /told when a call to high waits/,
        /told when a call to guarded waits/,
        /told when a call to shell waits/,
        /rule silent asks.*notify: \[ops\]/,
      ),
    );
    expect(code).toBe(1);
  });

  it.each([
    ["max_result", '"max_size" under result'],
    ["approvers", '"approvers" under approval'],
    ["hide", '"hide" under result'],
    ["roles", '"allowed_roles"'],
    ["result_mask", '"mask_result"'],
    ["mask_reslut", '"mask_result"'],
  ])("takes a tool's key %s for %s", async (key, meant) => {
    const { json } = await check(policyFor({ a: { run: "caller", [key]: 1 } }), {}, "--json");
    expect(JSON.stringify(json())).toContain(JSON.stringify(`Did you mean ${meant}?`).slice(1));
  });

  it("says when a rule needs a hook's labels to reach MCP", async () => {
    const rules = [{ id: "after-read", tools: ["send"], when: '"read" in session.labels', effect: "deny" }];
    const Read = { run: "caller", labels: ["read"] };
    const said = async (send: object) => (await check(policyFor({ Read, send }, { rules }))).stdout;
    expect(await said({})).toMatch(/after-read: .*Over HTTP its calls are in another session/);
    expect(await said({ run: "caller" })).not.toContain("another session");
  });

  it("lists every rule that can end in running unattended, and no other", async () => {
    const tools = {
      look: { read_only: true },
      send: { risk_level: "medium", fallback: "look" },
      edit: { risk_level: "medium" },
    };
    const rules = [
      { id: "all", effect: "ask", timeout: "2m" },
      { id: "strict", effect: "ask", on_timeout: "deny" },
      { id: "named", effect: "ask", approvers: "requester" },
      { id: "trial", effect: "ask", shadow: true },
    ];
    expect((await check(policyFor(tools, { rules }))).stdout).toBe(
      `Can run unattended, if nobody answers
  all: after 2m, look is approved and runs
  all: after 2m, look runs in place of send

OK: 3 tools, 1 agent, 4 rules.
`,
    );
  });

  it("names the tools that a prompt mentions and the agent may not use", async () => {
    const shut = { allowed_roles: [] };
    const policy = policyFor(
      { read: { upstream: "one" }, delete_user: shut, search: shut, export: shut, 退款: shut, delete: shut },
      { upstreams: { one: listed() }, roles: { worker: { grantable: ["export"] } } },
    );
    const files = {
      "tools.json": JSON.stringify([toolTaking("read", []), toolTaking("write_file", [])]),
      "my prompt.md":
        "\ufeffUse `read`, and search widely.\r\n请调用delete\\_user。\r\nThe export tool, write_file, 退款.\r\n",
    };
    const { json } = await check(policy, files, "--json", "--prompt", "my prompt.md");
    const found = json().warnings.filter(({ file }: any) => file === "my prompt.md");
    expect(found.map(({ line, message }: any) => `${line} ${message}`)).toEqual(
      like(/2 .*delete_user.*roles/, /3 .*write_file.*does not name/, /3 .*export.*grant/, /3 .*退款/),
    );
  });
});

const SHOP = `
tests: tests/*.yaml
lookups: { order: {}, owner: {} }
roles: { support: { grantable: [export] } }
agents: { bot: { roles: [support] } }
people: { finance-1: { roles: [finance, approver], tenants: any } }
tools:
  export: { risk_level: low, labels: [untrusted] }
  refund:
    risk_level: medium
    allowed_roles: [support]
    parameters: { type: object, properties: { order: { type: string }, cents: { type: integer } } }
    facts: { order: { lookup: order } }
    guards:
      - { arg: order, type: owner, lookup: owner, is: principal.user }
      - { arg: cents, type: range, max: facts.order.paid }
rules:
  - { id: large, tools: refund, when: args.cents > 100, effect: ask, approvers: finance }
  - { id: night, tools: refund, outside: { hours: "09:00-18:00", zone: Asia/Shanghai }, effect: ask }
  - { id: tainted, tools: refund, when: '"untrusted" in session.labels', effect: deny }
  - { id: budget, tools: refund, over: { sum: args.cents, max: 1000, window: 1d }, effect: deny }
  - { id: trial, tools: refund, when: args.cents == 7, effect: deny, shadow: true }
`;

const DEFAULTS = `
defaults:
  principal: { user: u-1 }
  tool: refund
  arguments: { order: A, cents: 5 }
  time: 2026-03-02 10:00 +08:00
  lookups: { order: { paid: 500 }, owner: { A: u-1, B: u-2, C: null } }
cases:
`;

const STATELESS = `
  - { expect: allow }
  - { arguments: { order: A, cents: 101 }, expect: { decision: ask, rules: large, approvers: finance } }
  - { arguments: { order: A, cents: 501 }, expect: { decision: deny, code: GUARD_VIOLATION, message: "500" } }
  - { arguments: { order: B, cents: 5 }, expect: { decision: deny, code: TENANT_VIOLATION } }
  - { arguments: { order: C, cents: 5 }, expect: { decision: deny, code: TENANT_VIOLATION } }
  - { arguments: { order: A, cents: "5" }, expect: { decision: deny, code: INVALID_PARAMETERS } }
  - { arguments: { order: A }, expect: { decision: deny, code: INVALID_PARAMETERS } }
  - { arguments: { order: A, cents: 7 }, expect: { decision: allow, shadow: trial } }
  - { tool: export, arguments: {}, expect: { decision: deny, code: PERMISSION_DENIED } }
  - { tool: drop_tables, expect: { decision: deny, code: TOOL_NOT_FOUND } }
`;

describe("policy tests", () => {
  const run = (cases: string, ...flags: string[]) => check(SHOP, { "tests/a.yaml": DEFAULTS + cases }, ...flags);

  it("take the time, lookups, session, counts and grants from the case", async () => {
    const { code, stdout } = await run(`${STATELESS}
  - { time: 2026-03-02T10:00Z, expect: { decision: ASK, rules: night } }
  - { session: { labels: untrusted }, expect: { decision: deny, rules: tainted } }
  - { counted: { budget: 995 }, expect: allow }
  - { counted: { budget: 996 }, expect: { decision: deny, rules: budget } }
  - { failing_lookups: order, expect: { decision: deny, code: LOOKUP_FAILED } }
  - { tool: export, arguments: {}, granted: true, expect: allow }
`);
    expect([code, stdout]).toEqual([0, expect.stringContaining("16 of 16 tests passed")]);
  });

  it("say how many people a call needs", async () => {
    const policy = `${SHOP}  - { id: huge, tools: refund, when: args.cents > 400, effect: ask, quorum: 2 }\n`;
    const needing = (cents: number, quorum: number, decision = "ask") =>
      `  - { arguments: { order: A, cents: ${cents} }, expect: { decision: ${decision}, quorum: ${quorum} } }\n`;
    const cases = [needing(401, 2), needing(101, 1), needing(101, 2), needing(401, 1), needing(5, 2, "allow")];
    const { json } = await check(policy, { "tests/a.yaml": DEFAULTS + cases.join("") }, "--json");
    expect(json().tests.map(({ failure }: any) => failure)).toEqual([
      undefined,
      undefined,
      "Expected a quorum of 2, but got 1.",
      "Expected a quorum of 1, but got 2.",
      "Expected a quorum of 2, but nobody is asked.",
    ]);
  });

  it("test what enforcement would do where it is only observed, and check says what is", async () => {
    const policy = `mode: observe${SHOP.replace("export: {", "export: { mode: enforce,")}`;
    const wrong = "  - { name: too much, arguments: { order: A, cents: 501 }, expect: allow }\n";
    const [sound, failed] = await Promise.all([
      check(policy, { "tests/a.yaml": DEFAULTS + STATELESS }),
      check(policy, { "tests/a.yaml": DEFAULTS + wrong }),
    ]);
    expect(sound.stdout).toMatch(/^Only observed: calls by bot, apart from export\..*\nOK: .*10 of 10 tests passed/s);
    expect([failed.code, failed.stdout]).toEqual([1, expect.stringContaining("Expected allow, but got deny")]);
  });

  it("do not take a grant's broken condition for a refusal", async () => {
    const { stdout } = await run(
      `  - { tool: export, arguments: {}, granted: { when: "facts.x ==" }, expect: deny }\n`,
    );
    expect(stdout).toContain("The condition cannot be used");
  });

  it("expect what a running gateway decides", async () => {
    frozenClock("2026-03-02T02:00:00Z");
    const { defaults, cases } = parse(DEFAULTS + STATELESS);
    const lookups = { order: () => defaults.lookups.order, owner: ({ value }: any) => defaults.lookups.owner[value] };
    const gateway = await openGateway(parse(SHOP), { lookups, tools: { refund: () => "ran", export: () => "ran" } });
    for (const own of cases) {
      const { tool, arguments: args, expect: expected } = { ...defaults, ...own };
      const { decision, errorCode } = await gateway.explain({
        principal: { agent: "bot", user: "u-1" },
        tool,
        arguments: args,
      });
      expect([decision, errorCode]).toEqual([expected.decision ?? expected, expected.code]);
    }
  });

  it("fail with the reason, and never pass for the wrong one", async () => {
    const { code, json, cwd } = await run(
      `  - { name: "a <b> & \\"c\\" \\e 退款", arguments: { order: A, cents: 101 }, expect: allow }
  - { arguments: { order: A, cents: 101 }, expect: { decision: ask, rules: night } }
  - { tool: refnud, expect: deny }
  - { principal: bto, expect: deny }
  - { arguments: { order: D, cents: 1 }, expect: deny }
  - { lookups: { order: {} }, expect: deny }
  - { expect: allow }
`,
      ...["--json", "--junit", "junit.xml"],
    );
    expect(code).toBe(1);
    expect(json().tests.map(({ line, failure }: any) => `${line} ${failure}`)).toEqual(
      like(
        /^9 Expected allow, but got ask. large/,
        /Expected rules night, but got large/,
        /Did you mean "refund"/,
        /Did you mean "bot"/,
        /no answer for the lookup owner of "D"/,
        /Expected deny, but got deny \(POLICY_ERROR\)/,
        /^15 undefined/,
      ),
    );
    const xml = readFileSync(join(cwd, "junit.xml"), "utf8");
    expect(xml).toContain('<testsuite name="tests/a.yaml" tests="7" failures="6"');
    expect(xml).toContain('name="a &#60;b&#62; &#38; &#34;c&#34; \\u001b 退款"');
  });

  it("name the mistakes in a file, and one that is missing", async () => {
    const { code, json } = await run(
      `  - { time: 2026-03-02 10:00, expect: allow }
  - { time: 2026-02-30T10:00Z, expect: alow }
  - { lookups: { ordr: 1 }, counted: { large: 1 }, expcet: allow }
`,
      "--json",
    );
    expect(code).toBe(1);
    expect(json().problems.map(({ line, message }: any) => `${line} ${message}`)).toEqual(
      like(
        /^9 .*offset/,
        /^10 .*offset/,
        /^10 .*"allow"/,
        /^11 .*"expect"/,
        /^11 .*required/,
        /^11 .*"order"/,
        /^11 .*limit/,
      ),
    );
    expect((await check(SHOP)).stdout).toMatch(/tests.*It matches no file/);
  });

  it("can be a bare list in a file named on the command line, and warn when they hang on the clock", async () => {
    const cases =
      "- { tool: refund, principal: { user: u }, arguments: { order: A, cents: 101 }, lookups: { order: { paid: 500 }, owner: u }, expect: ask }";
    const { code, stdout } = await check(SHOP, { "my cases.yaml": cases }, "my cases.yaml");
    expect([code, stdout]).toEqual([0, expect.stringMatching(/my cases.yaml:1: .*night reads the clock[\s\S]*1 of 1/)]);
  });
});
