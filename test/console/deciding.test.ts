import { describe, expect, test } from "vitest";
import { runsIn, serve, serviceProject } from "../support/service.js";
import { button, lacksChromium, PHONE, sees, visit } from "./browser.js";

describe.skipIf(lacksChromium)("deciding in the console", () => {
  test("from a card on a phone: sign in, edit and approve, and the waiting agent gets the edited result", async () => {
    const { url, cwd, call } = await serve(serviceProject());
    const { callId } = await call("refund", { cents: 5000, memo: "late" });
    const waiting = call("refund", { cents: 5000, memo: "late" }, { wait: 50_000 });

    const page = await visit(`${url}/approvals/${callId}`, "finance-1", PHONE);
    expect(await page.getByRole("heading", { level: 1 }).textContent()).toBe("Refunds 50 yuan");
    await button(page, "Edit").tap();
    const dialog = page.getByRole("dialog");
    await dialog.getByLabel("cents").fill("0");
    await sees(dialog, /Expected an integer of at least 1/);
    expect(await button(dialog, "Approve as edited").isDisabled()).toBe(true);
    await dialog.getByLabel("cents").fill("20000");
    await sees(dialog, "now also needs approval under large");
    await dialog.getByLabel("cents").fill("3000");
    await sees(dialog, "The edit passes every check.");
    expect(await dialog.locator("del, ins").allTextContents()).toEqual(["5000", "3000"]);
    await button(dialog, "Approve as edited").tap();

    const args = { cents: 3000, memo: "late" };
    expect(await waiting).toMatchObject({ status: "SUCCESS", callId, result: { args }, edited: expect.anything() });
    await sees(page, "Approved, and done.");
    expect(runsIn(cwd)).toEqual([{ tool: "refund", args, callId }]);
  });

  test("a rejection's note reaches the agent", async () => {
    const { url, cwd, call } = await serve(serviceProject());
    const waiting = call("refund", { cents: 700 }, { wait: 50_000 });
    const page = await visit(url, "approver-1");
    await page.getByRole("link", { name: "Refunds 7 yuan" }).click();
    await button(page, "Reject").click();
    await page.getByLabel("Note for the agent").fill("请先索要照片");
    await button(page.getByRole("dialog"), "Reject").click();
    expect(await waiting).toMatchObject({
      errorCode: "APPROVAL_REJECTED",
      message: expect.stringContaining("请先索要照片"),
    });
    expect(runsIn(cwd)).toEqual([]);
  });

  test("the inbox is live, and a batch is decided from the keyboard", async () => {
    const { url, call, send } = await serve(serviceProject());
    const page = await visit(url, "approver-1");
    await sees(page, "Nothing is waiting");
    const held = [];
    for (const cents of [100, 200, 300]) held.push(await call("refund", { cents }));
    await sees(page, "3 requests waiting");

    for (const key of "jxjjxa") await page.keyboard.press(key);
    await button(page.getByRole("dialog"), "Approve 2 requests").press("Enter");
    await sees(page, "You approved 2 of 2.");
    await sees(page, "1 request waiting");
    const briefs = await Promise.all(held.map(({ callId }) => send(`GET /v1/approvals/${callId}`, { as: "admin-1" })));
    expect(briefs.map(({ body }) => body.state)).toEqual(["approved", "pending", "approved"]);
  });

  test("a quorum needs two people, and shows its progress", async () => {
    const { url, cwd, call } = await serve(serviceProject());
    const { callId } = await call("refund", { cents: 50_000 });
    const first = await visit(`${url}/approvals/${callId}`, "finance-1");
    await button(first, "Approve").click();
    await sees(first, "It still needs someone else's.");
    expect(await button(first, "Approve").count()).toBe(0);
    expect((await call("refund", { cents: 50_000 })).status).toBe("PENDING_APPROVAL");

    const second = await visit(`${url}/approvals/${callId}`, "finance-2");
    await second.getByRole("progressbar", { name: "1 of 2 approvals" }).waitFor();
    await button(second, "Approve").click();
    await sees(first, "Approved. It runs when the agent comes back for it.");
    expect((await call("refund", { cents: 50_000 })).status).toBe("SUCCESS");
    expect(runsIn(cwd)).toHaveLength(1);
  });

  test("a page that missed an edit cannot approve it", async () => {
    const { url, call, send } = await serve(serviceProject());
    const { callId } = await call("refund", { cents: 50_000 });
    const page = await visit(`${url}/approvals/${callId}`, "finance-2");
    // From here on, the page hears no news of the request.
    const { body: json } = await send(`GET /v1/approvals/${callId}`, { as: "finance-2" });
    await page.route(`**/v1/approvals/${callId}`, (route) => route.fulfill({ json }));
    await page.reload();
    await sees(page, "Refunds 500 yuan");
    await send(`POST /v1/approvals/${callId}/approve`, { as: "finance-1", body: { arguments: { cents: 90_000 } } });
    const refusal = page.waitForResponse(/approve$/);
    await button(page, "Approve").click();
    expect((await refusal).status()).toBe(409);
    await sees(page, "your decision was not recorded");
    const { body: brief } = await send(`GET /v1/approvals/${callId}`, { as: "admin-1" });
    expect(brief).toMatchObject({ state: "pending", votes: [{ by: "finance-1" }] });

    await page.unrouteAll();
    await button(page, "Show the new version").click({ timeout: 40_000 });
    await sees(page, "Refunds 900 yuan");
    await button(page, "Approve").click();
    await sees(page, "Approved. It runs");
  });

  test("allowing more like this lets bounded calls through, until it is revoked", async () => {
    const { url, call } = await serve(serviceProject());
    const { callId } = await call("notify", { cents: 50 });
    const page = await visit(`${url}/approvals/${callId}`, "approver-1");
    await button(page, "Allow more like this…").click();
    await page.getByLabel("cents ≤ 50").check();
    await button(page, "Approve and allow").click();
    await sees(page, "Approved. It runs");
    expect((await call("notify", { cents: 40 })).status).toBe("SUCCESS");
    expect((await call("notify", { cents: 60 })).status).toBe("PENDING_APPROVAL");

    await page.goto(`${url}/approvals`);
    await button(page, "Revoke").click();
    await button(page, "Revoke").waitFor({ state: "detached" });
    expect((await call("notify", { cents: 30 })).status).toBe("PENDING_APPROVAL");
  });

  test("what an agent wrote stays text on every page, and invisible characters show", async () => {
    const { url, call } = await serve(serviceProject((policy) => (policy.tools.refund.impact = "{{ args.memo }}")));
    const markup = '<img src=x onerror=alert(1)><a href="javascript:alert(2)">pay</a><script>alert(3)</script>';
    const context = { traceId: "t/<b>?1", prompt: markup, reasoning: markup, sessionId: markup };
    const { callId } = await call("refund", { cents: 1, memo: `${markup}\u202e001\u200b` }, { context });
    const page = await visit(url, "admin-1");
    for (const path of ["/approvals", `/approvals/${callId}`, "/audit", `/traces/${encodeURIComponent("t/<b>?1")}`]) {
      await page.goto(url + path);
      await sees(page, "<img src=x onerror=alert(1)>");
      expect(await page.locator("main img, main script, main b, main a[href^=javascript]").count()).toBe(0);
      expect(await page.locator("main mark").allTextContents()).toEqual(expect.arrayContaining(["U+202E", "U+200B"]));
      expect(await page.locator("main").innerText()).not.toMatch(/[\u202e\u200b]/);
    }
  });

  test("a second tenant sees nothing", async () => {
    const { url, call } = await serve(serviceProject());
    const { callId, traceId } = await call("refund", { cents: 4321, memo: "SO-104233" });
    const page = await visit(url, "globex-admin");
    await sees(page, "Nothing is waiting");
    for (const [path, text] of [
      [`/approvals/${callId}`, "There is no such request"],
      [`/traces/${traceId}`, "There is no such trace"],
      ["/audit?value=SO-104233", "No records match"],
      ["/policy", "globex-bot"],
    ] as const) {
      await page.goto(url + path);
      await sees(page, text);
      expect(await page.locator("main").innerText()).not.toMatch(/acme|4321/);
    }
  });
});
