import { createHmac } from "node:crypto";
import { HOUR, isoTime, SECOND } from "../../model/duration.js";
import { type Answer, isSuccess } from "../../runners/http/exchange.js";
import { type Address, httpSetback, type Post, type Setback } from "./platform.js";

/** Standard Webhooks: https://www.standardwebhooks.com */
interface WebhookEvent {
  id: string;
  at: number;
  content: { type: string };
}

// With these, no other event would fare better.
const ABOUT_RECEIVER = new Set([401, 403, 404, 405, 408, 429, 502, 503, 504]);

/** The signing key inside a `whsec_` secret, if it is well formed. */
export function webhookKey(secret: string): Buffer | undefined {
  const encoded = /^(?:whsec_)?([A-Za-z\d+/]+={0,2})$/.exec(secret)?.[1];
  const key = Buffer.from(encoded ?? "", "base64");
  return key.length >= 24 && key.length <= 64 ? key : undefined;
}

export function webhookPost({ id, at, content }: WebhookEvent, { url, secret }: Address, now: number): Post {
  const { type, ...data } = content;
  const body = JSON.stringify({ type, timestamp: isoTime(at), data });
  const timestamp = String(Math.floor(now / SECOND));
  const headers: Record<string, string> = { "webhook-id": id, "webhook-timestamp": timestamp };
  const key = secret && webhookKey(secret);
  if (key) {
    const signature = createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64");
    headers["webhook-signature"] = `v1,${signature}`;
  }
  return { url: new URL(url), body, headers };
}

export function webhookSetback(answer: Answer): Setback | undefined {
  if (isSuccess(answer)) return undefined;
  const setback = httpSetback(answer);
  if (answer.status === 410) return { reason: setback.reason, pause: HOUR };
  return { ...setback, aboutMessage: answer.status >= 400 && !ABOUT_RECEIVER.has(answer.status) };
}
