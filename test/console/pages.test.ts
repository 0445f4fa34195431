import { join } from "node:path";
import axe from "axe-core";
import { describe, expect, test } from "vitest";
import { serve, serviceProject, tokenOf } from "../support/service.js";
import { DESKTOP, lacksChromium, newPage, PHONE } from "./browser.js";

/** Set SALLYPORT_SCREENSHOTS to a folder to keep a picture of every page. */
const screenshots = process.env.SALLYPORT_SCREENSHOTS;

async function busyService() {
  const service = await serve(serviceProject());
  const { call, send } = service;
  const context = {
    traceId: "teapot",
    task: "Settle a complaint",
    prompt: "茶壶收到时已经裂了，可以退款吗？",
    reasoning: "The teapot arrived cracked, and damaged goods are refunded in full.",
  };
  await call("lookup", { memo: "SO-104233" }, { context });
  await call("archive", { memo: "SO-104233" }, { context });
  const edited = await call("refund", { cents: 9900, memo: "SO-104233" }, { context });
  const edit = { arguments: { cents: 6800, memo: "SO-104233" }, note: "Postage is not refunded." };
  await send(`POST /v1/approvals/${edited.callId}/approve`, { as: "finance-1", body: edit });
  await send(`POST /v1/calls/${edited.callId}/resume`, { as: "acme-bot", body: {} });
  for (let tries = 0; tries < 3; tries++) await call("lookup", { cents: "$500" }, {}, "globex-bot");
  await call("hang", { takes: 1000 });
  const grant = { principal: { agent: "acme-bot" }, tools: ["archive"], ttl: "1h", maxCalls: 5 };
  await send("POST /v1/grants", { as: "host-1", body: grant });

  const { callId } = await call("refund", { cents: 78_000, memo: `SO-104234 ${"x".repeat(90)}\u202e` }, { context });
  await send(`POST /v1/approvals/${callId}/approve`, { as: "finance-2", body: {} });
  await call("refund", { cents: 2680, memo: "SO-104240" });
  await call("notify", { memo: "Your refund is on its way." });
  return { url: service.url, callId };
}

describe.skipIf(lacksChromium)("every page of the console", () => {
  test.each([
    ["phone", "en-GB", "light"],
    ["phone", "zh-CN", "dark"],
    ["desktop", "zh-CN", "light"],
    ["desktop", "en-GB", "dark"],
  ] as const)(
    "on a %s, in %s and %s, fits the screen and has no serious axe finding",
    async (size, locale, colorScheme) => {
      const { url, callId } = await busyService();
      const page = await newPage({ ...(size === "phone" ? PHONE : DESKTOP), locale, colorScheme });
      const findings: unknown[] = [];
      async function inspect(name: string, ready: string) {
        await page.locator(ready).first().waitFor();
        await page.locator(".skeleton").first().waitFor({ state: "detached" });
        const path = screenshots && join(screenshots, `${size}-${locale}-${name}.png`);
        if (path) await page.screenshot({ path, fullPage: ready !== "dialog .banner" });
        const { violations }: axe.AxeResults = await page.evaluate(`${axe.source}; axe.run()`);
        for (const { id, impact, nodes } of violations) {
          if (impact === "serious" || impact === "critical") findings.push([name, id, nodes.map(({ html }) => html)]);
        }
        const width = await page.evaluate<number>("document.documentElement.scrollWidth");
        if (width > page.viewportSize()!.width) findings.push([name, "too wide", width]);
      }

      await page.goto(url);
      await inspect("sign-in", "input[name=token]");
      expect(await page.locator("h1").textContent()).toBe(locale === "zh-CN" ? "登录" : "Sign in");
      await page.locator("input[name=token]").fill(tokenOf("admin-1"));
      await page.keyboard.press("Enter");
      await page.locator(".request-row input").last().check();
      await inspect("inbox", ".action-bar");
      expect(await page.locator(".request-row").last().textContent()).toContain(
        locale === "zh-CN" ? "调用 notify。中风险" : "Runs notify. Medium risk",
      );
      for (const [name, path, ready] of [
        ["audit", "/audit", "main li a"],
        ["trace", "/traces/teapot", "main li"],
        ["overview", "/overview", "main table"],
        ["policy", "/policy", "main form"],
        ["missing", "/approvals/none", ".empty"],
      ] as const) {
        await page.goto(url + path);
        await inspect(name, ready);
      }

      await page.request.post(`${url}/auth/token`, { data: { token: tokenOf("finance-1") }, headers: { origin: url } });
      await page.goto(`${url}/approvals/${callId}`);
      await inspect("request", ".action-bar");
      await page.keyboard.press("e");
      await page.getByLabel("cents").fill("0");
      await page.locator(".fault").waitFor();
      await inspect("edit", "dialog .banner");
      expect(findings).toEqual([]);
    },
    120_000,
  );
});
