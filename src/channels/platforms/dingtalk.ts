import { createHmac } from "node:crypto";
import { MINUTE } from "../../model/duration.js";
import { jsonBytes } from "../../model/json-text.js";
import { type Card, markdown } from "../cards/card.js";
import { BAD_CONTENT, BAD_URL, BUSY, type ChatPlatform, codedSetback, throttled } from "./platform.js";

const CODES = {
  [-1]: BUSY,
  90030: { reason: "the organisation's quota of calls is used up", pause: 10 * MINUTE },
  // A robot that sends too fast is blocked for ten minutes.
  130101: throttled(10 * MINUTE),
  410100: throttled(10 * MINUTE),
  310000: { reason: "the robot's security check failed; check the secret, the clock, its keyword and its IP list" },
  ...Object.fromEntries([300001, 300005, 400013, 400101, 400102, 400106].map((code) => [code, BAD_URL])),
  ...Object.fromEntries([430101, 430102, 430103, 430104, 460101].map((code) => [code, BAD_CONTENT])),
};

function bodyOf(card: Card): object {
  const { title, link } = card;
  const text = markdown(card, "  \n  ");
  if (!link) return { msgtype: "markdown", markdown: { title, text } };
  return { msgtype: "actionCard", actionCard: { title, text, singleTitle: link.label, singleURL: link.url } };
}

/** A custom group robot: 20 messages a minute, of 20,000 bytes each. */
export const dingtalk: ChatPlatform = {
  rate: { burst: 5, interval: 4200 },
  fits: (card) => jsonBytes(bodyOf(card)) <= 19_000,
  post(card, { url, secret }, now) {
    const signed = new URL(url);
    if (secret) {
      signed.searchParams.set("timestamp", String(now));
      signed.searchParams.set("sign", createHmac("sha256", secret).update(`${now}\n${secret}`).digest("base64"));
    }
    return { url: signed, body: JSON.stringify(bodyOf(card)) };
  },
  setbackIn: (answer) => codedSetback(answer, "errcode", CODES),
};
