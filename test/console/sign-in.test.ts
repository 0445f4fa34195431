import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";
import { describe, expect, onTestFinished, test } from "vitest";
import { sallyport } from "../support/cli.js";
import { freePort } from "../support/postgres.js";
import { serve, serviceProject } from "../support/service.js";
import { button, lacksChromium, newPage, sees, visit } from "./browser.js";

const ACCOUNTS: Record<string, object> = { "staff-7": { groups: ["Payments"], org: "acme" }, "guest-1": {} };

/** A gateway and a real OpenID provider that insists on PKCE. Its login page has a button for each account. */
async function withProvider() {
  const [port, providerPort] = [await freePort(), await freePort()];
  const [publicUrl, issuer] = [`http://127.0.0.1:${port}`, `http://127.0.0.1:${providerPort}`];
  const client = { client_id: "console", client_secret: "provider-secret-0123456789" };
  const provider = new Provider(issuer, {
    clients: [{ ...client, redirect_uris: [`${publicUrl}/auth/callback`] }],
    pkce: { required: () => true },
    claims: { profile: ["groups", "org"] },
    cookies: { keys: ["cookie-key"] },
    features: { devInteractions: { enabled: false } },
    findAccount: (_context: unknown, sub: string) => ({ accountId: sub, claims: () => ({ sub, ...ACCOUNTS[sub] }) }),
  });
  const answer = provider.callback();
  const server = createServer(async (request, response) => {
    if (!request.url?.startsWith("/interaction/")) return answer(request, response);
    const accountId = new URL(request.url, issuer).searchParams.get("as");
    if (!accountId) {
      const buttons = Object.keys(ACCOUNTS).map((name) => `<button name=as value=${name}>${name}</button>`);
      return response.setHeader("content-type", "text/html").end(`<form>${buttons.join("")}</form>`);
    }
    const grant = new provider.Grant({ accountId, clientId: client.client_id });
    grant.addOIDCScope("openid profile");
    await provider.interactionFinished(request, response, {
      login: { accountId },
      consent: { grantId: await grant.save() },
    });
  });
  await once(server.listen(providerPort, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());

  const people = { roles: "groups", tenants: "org", role_map: { Payments: "approver" } };
  const service = { oidc: { issuer, ...client, scopes: ["profile"], people } };
  return serve(
    serviceProject((policy) => Object.assign(policy, { public_url: publicUrl, service })),
    { port },
  );
}

describe.skipIf(lacksChromium)("signing in to the console", () => {
  test("OIDC returns to the page that was asked for, and the decision is in that person's name", async () => {
    const { call, send, output } = await withProvider();
    const { callId, approvalUrl } = await call("refund", { cents: 500 });
    const page = await newPage();
    await page.goto(approvalUrl);
    await page.getByRole("link", { name: "Continue with single sign-on" }).click();
    await button(page, "staff-7").click();
    await button(page, "Approve").click();
    await sees(page, "Approved. It runs");
    expect(page.url()).toBe(approvalUrl);
    expect((await send(`GET /v1/approvals/${callId}`, { as: "admin-1" })).body.votes).toMatchObject([
      { by: "staff-7" },
    ]);
    expect(output.stderr).not.toContain("provider-secret");
  });

  test("someone whom the provider gives no role stays out, and so does a callback that nobody started", async () => {
    const { url } = await withProvider();
    const page = await newPage();
    await page.goto(url);
    await page.getByRole("link", { name: "Continue with single sign-on" }).click();
    await button(page, "guest-1").click();
    await sees(page, "Your account has no role here.");
    await page.goto(`${url}/auth/callback?code=abc&state=abc`);
    await sees(page, "The sign-in was not completed.");
    expect((await page.request.get(`${url}/v1/me`)).status()).toBe(401);
  });

  test("a link works once, a wrong token says so, and signing out ends the sign-in", async () => {
    const { url, cwd } = await serve(serviceProject());
    const link = (await sallyport(["sign-in", "--as", "finance-1", "--url", url, "--json"], { cwd })).json().url;
    const [page, other] = [await newPage(), await newPage()];
    await page.goto(link);
    await sees(page, "Nothing is waiting");
    await other.goto(link);
    await sees(other, "This link has been used or has expired.");
    await other.getByLabel("Personal token").fill("not-a-token");
    await button(other, "Sign in").click();
    await sees(other, "That token is not recognised.");

    const cookies = await page.context().cookies();
    await button(page, "Sign out").click();
    await sees(page, "Personal token");
    await other.context().addCookies(cookies);
    expect((await other.request.get(`${url}/v1/me`)).status()).toBe(401);
  });

  test("scripts cannot read the cookie, and the page allows no inline script and no framing", async () => {
    const { url } = await serve(serviceProject());
    const page = await visit(url, "approver-1");
    expect(await page.evaluate("document.cookie")).toBe("");
    expect(await page.context().cookies()).toMatchObject([{ httpOnly: true, sameSite: "Strict" }]);
    const policy = (await page.request.get(`${url}/approvals`)).headers()["content-security-policy"];
    expect(policy).toMatch(/frame-ancestors 'none'/);
    expect(policy).not.toMatch(/unsafe|\*|https?:/);
  });
});
