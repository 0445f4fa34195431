import { jsonBytes } from "../../model/json-text.js";
import { isSuccess } from "../../runners/http/exchange.js";
import { type Buttons, type Card, type Link, plainText, sectionsOf } from "../cards/card.js";
import { type ChatPlatform, httpSetback } from "./platform.js";

const MOST_BLOCKS = 50;
const LONGEST_SECTION = 3000;

function plain(text: string): object {
  return { type: "plain_text", text, emoji: false };
}

// A button, even one with a URL, sends an interaction that an incoming webhook has nobody to acknowledge.
function linkText({ label, url }: Link): object {
  return { type: "mrkdwn", text: `<${url.replaceAll("&", "&amp;")}|${label}>`, verbatim: true };
}

function deciders({ approve, reject, ticket }: Buttons): object[] {
  return [
    { type: "button", style: "primary", text: plain(approve), action_id: "approve", value: ticket },
    { type: "button", style: "danger", text: plain(reject), action_id: "reject", value: ticket },
  ];
}

export function slackMessage(card: Card): { blocks: object[]; [field: string]: unknown } {
  const { title, link, buttons } = card;
  const blocks = [
    { type: "header", text: plain(title) },
    ...sectionsOf(card).map((section) => ({
      type: "section",
      text: plain(plainText(section)),
      fields: section.link && [linkText(section.link)],
    })),
    ...(link ? [{ type: "section", text: linkText(link) }] : []),
    ...(buttons ? [{ type: "actions", elements: deciders(buttons) }] : []),
  ];
  return { text: title, blocks, unfurl_links: false, unfurl_media: false };
}

/** An incoming webhook: one message a second. */
export const slack: ChatPlatform = {
  rate: { burst: 1, interval: 1050 },
  fits(card) {
    const message = slackMessage(card);
    const sectionsFit = card.sections.every((section) => plainText(section).length <= LONGEST_SECTION);
    // Slack also refuses blocks that are too long in all, at a size that it does not state.
    return sectionsFit && message.blocks.length <= MOST_BLOCKS && jsonBytes(message) <= 12_000;
  },
  post: (card, { url }) => ({ url: new URL(url), body: JSON.stringify(slackMessage(card)) }),
  setbackIn(answer) {
    const said = answer.text?.trim();
    if (isSuccess(answer)) {
      const isOk = said === "ok" || said === "" || /"ok"\s*:\s*true/.test(said ?? "");
      return isOk ? undefined : { reason: "the answer is not Slack's ok; check the channel's type and url" };
    }
    const setback = httpSetback(answer);
    return /^[a-z]+(_[a-z]+){1,5}$/.test(said ?? "") ? { ...setback, reason: `${setback.reason} (${said})` } : setback;
  },
};
