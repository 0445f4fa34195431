import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { Command } from "commander";
import { afterEach, describe, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { COMMANDS } from "../../dist/cli/program.js";
import { loadPolicy } from "../../dist/policy/load/load.js";
import { repository, scratchFolder } from "../support/environment.js";

const DOCS = readdirSync(join(repository, "docs"), { recursive: true }).map((name) => `docs/${name}`);
const PAGES = ["README.md", "README.zh-CN.md", ...DOCS]
  .filter((page) => page.endsWith(".md"))
  .map((page) => ({ page, text: readFileSync(join(repository, page), "utf8") }));

const FENCE = /^```(\w*)\n(.*?)^```$/gms;
const BLOCKS = PAGES.flatMap(({ page, text }) =>
  [...text.matchAll(FENCE)].map(({ 1: language, 2: code, index }) => ({
    language: language!,
    code: code!,
    at: `${page}:${text.slice(0, index).split("\n").length}`,
  })),
);
const blocksIn = (language: string) => BLOCKS.filter((block) => block.language === language);

afterEach(() => vi.unstubAllEnvs());

test("every block is output, or in a language that is checked here, or in a guide", () => {
  const known = ["", "text", "yaml", "json", "ts", "sh"];
  const isRunWithGuide = (at: string) => at.startsWith("docs/guides/");
  expect(BLOCKS.filter(({ language, at }) => !known.includes(language) && !isRunWithGuide(at))).toEqual([]);
});

test.each(blocksIn("json"))("the JSON at $at parses", ({ code }) => {
  expect(() => JSON.parse(code)).not.toThrow();
});

const SHOP_API = `openapi: 3.1.0
paths:
  /orders/{id}: { get: {} }
  /orders/{id}/refunds:
    post:
      operationId: refundOrder
      requestBody: { content: { application/json: { schema: { properties: { amount_cents: { type: integer } } } } } }
`;

/** What a short example takes as given. */
function inSetting(example: any) {
  if ("except" in example) return inSetting({ guards: [{ type: "path", arg: "path", within: ".", ...example }] });
  const isPartOfTool = ["impact", "facts", "guards"].some((key) => key in example);
  const policy = isPartOfTool ? { tools: { refund_order: example } } : example;
  return {
    ...policy,
    roles: { support: {}, analyst: {}, ...policy.roles },
    upstreams: { files: { command: "files" }, warehouse: { command: "warehouse" }, ...policy.upstreams },
    lookups: {
      order: { url: "https://shop.example.com" },
      order_owner: { url: "https://shop.example.com" },
      ...policy.lookups,
    },
    tools: policy.tools ?? { refund_order: {}, send_email: {}, place_order: {} },
  };
}

test.each(blocksIn("yaml").filter(({ code }) => !/^# \S+\.(test|openapi)\.yaml/.test(code)))(
  "the policy at $at loads",
  async ({ code }) => {
    for (const [, name] of code.matchAll(/\$\{(\w+)\}/g)) {
      vi.stubEnv(name!, name!.endsWith("URL") ? "https://hooks.example.com/1" : `whsec_${btoa(name!.padEnd(32))}`);
    }
    const options = { policy: inSetting(parse(code)), store: ":memory:", guards: { multiple_of: () => true } };
    const folder = code.includes("openapi:") ? scratchFolder({ "shop.openapi.yaml": SHOP_API }) : undefined;
    const policy = await loadPolicy(options, "service", ({ awaitsCode }) => awaitsCode === true, folder);
    expect(policy.tools.size).toBeGreaterThan(0);
  },
);

test("every TypeScript example type-checks, and those that print do so as their comments say", async () => {
  const examples = blocksIn("ts").map(({ at, code }) => ({ name: at.replace(/\W/g, "-"), code }));
  const root = scratchFolder({
    "app/package.json": '{ "type": "module" }',
    ...Object.fromEntries(examples.map(({ name, code }) => [`app/${name}.ts`, code])),
  });
  const cwd = join(root, "app");
  symlinkSync(join(repository, "node_modules"), join(root, "node_modules"));
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(repository, join(cwd, "node_modules/sallyport"));
  const run = (command: string, ...args: string[]) =>
    promisify(execFile)(command, args, { cwd }).catch((error) => expect.fail(error.message + error.stdout));

  const options = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2023", "--types", "node"];
  await run(join(repository, "node_modules/.bin/tsc"), ...options, ...examples.map(({ name }) => `${name}.ts`));
  const printing = examples.filter(({ code }) => /^console\.log.* \/\/ /m.test(code) && !/^declare /m.test(code));
  expect(printing.length).toBeGreaterThan(1);
  for (const { name, code } of printing) {
    const promised = [...code.matchAll(/^console\.log.* \/\/ (.*)$/gm)].map(([, line]) => `${line}\n`);
    expect((await run(process.execPath, `${name}.js`)).stdout).toBe(promised.join(""));
  }
});

describe("commands", async () => {
  const program = new Command("sallyport").option("-c, --config <file>").option("--env <name>").option("--json");
  for (const load of Object.values(COMMANDS)) (await load()).register(program);

  /** The real command line's grammar, with nothing behind it. */
  function disarm(command: Command) {
    command.exitOverride().configureOutput({ writeErr() {} });
    if (command.commands.length === 0) command.action(() => {});
    command.commands.forEach(disarm);
  }
  disarm(program);

  const lines = blocksIn("sh").flatMap(({ at, code }) =>
    [...code.replace(/\\\n/g, "").matchAll(/^sallyport (.*?)(?: +(?:[#|>]|2>).*)?$/gm)].map(([, line]) => ({
      at,
      line: line!,
    })),
  );
  test.each(lines)("$at: sallyport $line", async ({ line }) => {
    const words = line.match(/'[^']*'|"[^"]*"|\S+/g)!.map((word) => word.replace(/^(['"])(.*)\1$/, "$2"));
    await expect(program.parseAsync(words, { from: "user" })).resolves.toBe(program);
  });
});

test.each(PAGES)("every link in $page leads somewhere", ({ page, text }) => {
  const slugs = (file: string) =>
    [...readFileSync(file, "utf8").matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
      title!
        .toLowerCase()
        .replace(/[^\p{L}\d _-]/gu, "")
        .replaceAll(" ", "-"),
    );
  const links = [...text.replace(FENCE, "").matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)];
  const broken = links.filter(([, path, anchor]) => {
    const file = join(repository, path ? join(dirname(page), path) : page);
    return !existsSync(file) || (anchor !== undefined && !slugs(file).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});
