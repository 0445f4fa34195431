import { join } from "node:path";
import { expect, test } from "vitest";
import { startService } from "../runners/http-service.js";
import { bot, openGateway, policyFor } from "../support/gateway.js";
import { fixture, project } from "../support/mcp.js";

test("a result too deep to walk is cut, recorded and kept, whatever ran the tool", async () => {
  const text = "[".repeat(3000) + "]".repeat(3000);
  const { origin } = await startService((_, response) =>
    response.writeHead(200, { "content-type": "application/json" }).end(text),
  );
  const tools = { code: {}, http: { http: { url: origin } }, deep: { upstream: "unruly" }, own: { run: "caller" } };
  const folder = project(policyFor(tools, { upstreams: { unruly: fixture("unruly") } }));
  const gateway = await openGateway(join(folder, "sallyport.yaml"), { tools: { code: () => JSON.parse(text) } });

  for (const tool of Object.keys(tools)) {
    const call = () => gateway.call({ principal: bot, tool, arguments: {}, idempotencyKey: tool });
    const { callId, status } = await call();
    if (status === "AUTHORIZED") await gateway.complete(callId, { principal: bot, result: JSON.parse(text) });
    expect(JSON.stringify(await call())).toMatch(/"SUCCESS".*\["\[a value nested more than 256 levels deep\]"\]/);
    expect(await gateway.audit.search({ callId, type: "call.finished" })).toMatchObject([{ status: "SUCCESS" }]);
  }
  expect((await gateway.audit.verify()).problems).toEqual([]);
});
