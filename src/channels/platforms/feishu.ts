import { createHmac } from "node:crypto";
import { SECOND } from "../../model/duration.js";
import { jsonBytes } from "../../model/json-text.js";
import { type Buttons, type Card, type Link, plainText, sectionsOf } from "../cards/card.js";
import { BAD_CONTENT, BAD_URL, type ChatPlatform, codedSetback, throttled } from "./platform.js";

const CODES = {
  9499: BAD_CONTENT,
  11232: throttled(10 * SECOND),
  19001: BAD_URL,
  19021: { reason: "the signature was refused; check the secret and the clock" },
  19022: { reason: "this address is not on the bot's IP list" },
  19024: { reason: "the message lacks the bot's keyword; make it Sallyport" },
};

/** 9499 stands for too many requests as well as for a bad one, and only its words tell which. */
function codesFor(text = ""): typeof CODES {
  return /too many request/i.test(text) ? { ...CODES, 9499: CODES[11232] } : CODES;
}

const COLOURS = { request: "orange", alert: "red", info: "blue" };
const MOST_SECTIONS = 45;

function plain(content: string): object {
  return { tag: "plain_text", content };
}

function button({ label, url }: Link): object {
  return { tag: "button", type: "primary", text: plain(label), url };
}

function deciders({ approve, reject, ticket }: Buttons): object[] {
  return [
    { tag: "button", type: "primary", text: plain(approve), value: { decision: "approve", ticket } },
    { tag: "button", type: "danger", text: plain(reject), value: { decision: "reject", ticket } },
  ];
}

export function feishuCard(card: Card): object {
  const { title, tone, link, buttons } = card;
  const actions = [
    ...(buttons ? deciders(buttons) : []),
    ...(link ? [{ ...button(link), ...(buttons && { type: "default" }) }] : []),
  ];
  const elements = sectionsOf(card).map((section) => ({
    tag: "div",
    text: plain(plainText(section)),
    extra: section.link && button(section.link),
  }));
  return {
    config: { wide_screen_mode: true },
    header: { title: plain(title), template: COLOURS[tone] },
    elements: actions.length > 0 ? [...elements, { tag: "action", actions }] : elements,
  };
}

function bodyOf(card: Card): object {
  return { msg_type: "interactive", card: feishuCard(card) };
}

/** A custom bot of Feishu or Lark: 100 messages a minute and 5 a second, of 20 kB each. */
export const feishu: ChatPlatform = {
  rate: { burst: 3, interval: 650 },
  fits: (card) => card.sections.length <= MOST_SECTIONS && jsonBytes(bodyOf(card)) <= 19_000,
  post(card, { url, secret }, now) {
    const timestamp = String(Math.floor(now / SECOND));
    // Unlike DingTalk's, this signature has the secret in the key and an empty message.
    const signature = secret && { timestamp, sign: createHmac("sha256", `${timestamp}\n${secret}`).digest("base64") };
    return { url: new URL(url), body: JSON.stringify({ ...signature, ...bodyOf(card) }) };
  },
  setbackIn: (answer) => codedSetback(answer, "code", codesFor(answer.text)),
};
