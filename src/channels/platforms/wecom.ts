import { MINUTE } from "../../model/duration.js";
import { type Card, markdown, markdownLink } from "../cards/card.js";
import { BAD_CONTENT, BAD_URL, BUSY, type ChatPlatform, codedSetback, throttled } from "./platform.js";

const CODES = {
  [-1]: BUSY,
  40058: BAD_CONTENT,
  45009: throttled(MINUTE),
  45033: BUSY,
  93000: BAD_URL,
  93004: BAD_URL,
};

// A template card holds only six short rows, too few for a brief.
function contentOf(card: Card): string {
  return markdown(card, "\n") + (card.link ? `\n\n${markdownLink(card.link)}` : "");
}

/** A group robot: 20 messages a minute, with 4,096 bytes of Markdown each. */
export const wecom: ChatPlatform = {
  rate: { burst: 5, interval: 4200 },
  fits: (card) => Buffer.byteLength(contentOf(card)) <= 4096,
  post: (card, { url }) => ({
    url: new URL(url),
    body: JSON.stringify({ msgtype: "markdown", markdown: { content: contentOf(card) } }),
  }),
  setbackIn: (answer) => codedSetback(answer, "errcode", CODES),
};
