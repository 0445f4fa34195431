import { createHmac } from "node:crypto";
import type { ServerResponse } from "node:http";
import { Webhook } from "standardwebhooks";
import { json, type Received, startService } from "../runners/http-service.js";
import { bot, openGateway, policyFor } from "../support/gateway.js";

export const CHATS = ["dingtalk", "wecom", "feishu", "slack"] as const;
type Platform = (typeof CHATS)[number] | "webhook";

export const PUBLIC_URL = "https://gate.example";
const SECRETS: Partial<Record<Platform, string>> = {
  dingtalk: "SECquiet-secret",
  feishu: "quiet-secret",
  webhook: `whsec_${Buffer.alloc(32, "quiet").toString("base64")}`,
};

/** Each platform's documented limits, as [messages, milliseconds]. */
const RATES: Record<Platform, [number, number][]> = {
  dingtalk: [[20, 60_000]],
  wecom: [[20, 60_000]],
  feishu: [
    [100, 60_000],
    [5, 1000],
  ],
  slack: [[1, 1000]],
  webhook: [],
};

const hmac = (key: string, text: string) => createHmac("sha256", key).update(text).digest("base64");

/** What each platform requires of a message. */
const RULES: Record<Platform, (request: Received, message: any, secret: string) => Record<string, boolean>> = {
  dingtalk({ url, body }, message, secret) {
    const query = new URLSearchParams(url.split("?")[1]);
    const timestamp = query.get("timestamp");
    const content = message[message.msgtype];
    return {
      signature: query.get("sign") === hmac(secret, `${timestamp}\n${secret}`),
      timestamp: Math.abs(Number(timestamp) - Date.now()) < 3_600_000,
      size: Buffer.byteLength(body) <= 20_000,
      shape: Boolean(content.title && content.text && (message.msgtype === "markdown" || content.singleURL)),
    };
  },
  wecom: (_, message) => ({
    shape: message.msgtype === "markdown",
    size: Buffer.byteLength(message.markdown.content) <= 4096,
  }),
  feishu: ({ body }, message, secret) => ({
    signature: message.sign === hmac(`${message.timestamp}\n${secret}`, ""),
    timestamp: Math.abs(Number(message.timestamp) - Date.now() / 1000) < 3600,
    size: Buffer.byteLength(body) <= 20_000,
    shape: message.msg_type === "interactive" && message.card.elements.length > 0,
  }),
  slack: (_, { blocks }) => ({
    blocks: blocks.length <= 50,
    size: blocks.every(({ type, text }: any) => text.text && text.text.length <= (type === "header" ? 150 : 3000)),
  }),
  webhook({ body, headers }, _, secret) {
    try {
      new Webhook(secret).verify(body, headers as Record<string, string>);
      return { size: Buffer.byteLength(body) <= 20_000 };
    } catch {
      return { signature: false };
    }
  },
};

function acknowledge(type: Platform, response: ServerResponse, accepted: boolean) {
  if (type === "dingtalk" || type === "wecom") return json(response, { errcode: accepted ? 0 : 310000 });
  if (type === "feishu") return json(response, { code: accepted ? 0 : 19021 });
  response.writeHead(accepted ? 200 : 400).end(accepted ? "ok" : "invalid_payload");
}

/** A platform on loopback. While `interfere` returns something truthy, it has answered in the platform's place. */
export async function standIn(type: Platform) {
  const arrivals: number[] = [];
  const state = {
    accepted: [] as any[],
    violations: [] as string[],
    interfere: undefined as ((request: Received, response: ServerResponse) => unknown) | undefined,
  };
  const { origin, received } = await startService((request, response) => {
    const now = Date.now();
    arrivals.push(now);
    const message = JSON.parse(request.body);
    const rate = RATES[type].every(([most, window]) => arrivals.filter((at) => now - at < window).length <= most);
    const rules = {
      rate,
      url: request.url.includes("key=quiet-key"),
      ...RULES[type](request, message, SECRETS[type]!),
    };
    const broken = Object.entries(rules).flatMap(([rule, holds]) => (holds ? [] : [rule]));
    state.violations.push(...broken);
    if (state.interfere?.(request, response)) return;
    if (broken.length === 0) state.accepted.push(message);
    acknowledge(type, response, broken.length === 0);
  });
  const channel = { type, url: `${origin}/send?key=quiet-key`, ...(SECRETS[type] && { secret: SECRETS[type] }) };
  return Object.assign(state, { channel, received, text: () => textIn(state.accepted) });
}

/** Every string in a message. */
export function textIn(value: unknown): string {
  return typeof value === "object" && value !== null ? Object.values(value).map(textIn).join("\n") : String(value);
}

export function notifyingPolicy(channels: Record<string, object>, rest: object = {}) {
  const refund = {
    description: "Refund an order",
    risk_level: "high",
    run: "caller",
    impact: "Refunds order {{ args.order }}",
    parameters: { type: "object", properties: { order: { type: "string" }, card: {} }, additionalProperties: true },
    sensitive: ["card"],
  };
  const people = { ann: { roles: ["approver"], tenants: "any" } };
  const approval = { notify: Object.keys(channels), timeout: "1h" };
  return policyFor({ refund }, { public_url: PUBLIC_URL, people, channels, approval, ...rest });
}

/** A gateway whose `ask` makes one request for approval, and resolves to its call id. */
export async function notifyingGateway(channels: Record<string, object>, rest: object = {}, options: object = {}) {
  const gateway = await openGateway(notifyingPolicy(channels, rest), options);
  async function ask(args: object, request: object = {}) {
    const outcome = await gateway.call({ principal: bot, tool: "refund", arguments: args, ...request });
    if (outcome.status !== "PENDING_APPROVAL") throw new Error(JSON.stringify(outcome));
    return outcome.callId;
  }
  return { gateway, ask };
}
