import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { sallyport } from "../support/cli.js";
import { runsIn, serve, serviceProject } from "../support/service.js";
import { button, lacksChromium, sees, visit } from "./browser.js";

describe.skipIf(lacksChromium)("auditing and overseeing in the console", () => {
  test("an order number leads to its trace, and to a receipt and a bundle that verify", async () => {
    const { url, cwd, call } = await serve(serviceProject());
    await call("lookup", { memo: "SO-999999" });
    await call("lookup", { memo: "SO-104233" }, { context: { prompt: "Where is my teapot?" } });
    const key = (await sallyport(["audit", "key"], { cwd })).stdout.trim();
    const page = await visit(`${url}/audit`, "admin-1");
    async function verifies(link: string) {
      const [download] = await Promise.all([
        page.waitForEvent("download"),
        page.getByRole("link", { name: link }).click(),
      ]);
      const file = await download.path();
      expect(await sallyport(["audit", "verify", file, "--key", key], { cwd })).toMatchObject({ code: 0 });
      return readFileSync(file, "utf8");
    }

    await button(page, "Verify the log").click();
    await sees(page, "All 6 entries verify.");
    expect(await verifies("Download the bundle")).toContain("SO-999999");

    await page.getByRole("searchbox").fill("SO-104233");
    await button(page, "Search").click();
    await page.getByText("SO-999999").waitFor({ state: "detached" });
    await page.getByRole("link", { name: "SO-104233" }).click();
    await sees(page, "Where is my teapot?");
    expect(await verifies("Receipt")).not.toContain("SO-999999");
  });

  test("a suspension is lifted, a grant revoked and an unknown outcome closed", async () => {
    const { url, call, send } = await serve(serviceProject());
    for (let tries = 0; tries < 3; tries++) await call("lookup", { cents: "x" });
    const grant = { principal: { agent: "acme-bot" }, tools: ["archive"], ttl: "1h", maxCalls: 5 };
    expect((await send("POST /v1/grants", { as: "host-1", body: grant })).status).toBeLessThan(300);
    const unknown = await call("hang", { takes: 30_000 });
    expect([unknown.errorCode, (await call("lookup", {})).errorCode]).toEqual(["OUTCOME_UNKNOWN", "TOOL_SUSPENDED"]);

    const page = await visit(`${url}/overview`, "admin-1");
    await button(page, "Lift").click();
    await button(page, "Revoke").click();
    await button(page, "Review").click();
    await page.getByLabel("It did not take effect").check();
    await button(page, "Close the review").click();
    await sees(page, "No unknown outcomes, suspensions or grants.");
    expect((await call("lookup", {})).status).toBe("SUCCESS");
    expect((await call("archive", {})).errorCode).toBe("PERMISSION_DENIED");
  });

  test("the policy page explains a call without making it", async () => {
    const { url, cwd } = await serve(serviceProject());
    const page = await visit(`${url}/policy`, "auditor-1");
    const form = page.locator("form");
    await form.getByLabel("Tool").selectOption("refund");
    await form.getByLabel("cents").fill("20000");
    await button(form, "Explain").click();
    await sees(form, "It would wait for a person.");
    await form.getByLabel("Tool").selectOption("lookup");
    await button(form, "Explain").click();
    await sees(form, "It would run.");
    expect(runsIn(cwd)).toEqual([]);

    await page.goto(`${url}/approvals`);
    await sees(page, "Your role does not open this page");
  });
});
