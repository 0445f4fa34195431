import { type ArgumentPath, parseArgumentPath } from "./argument-path.js";

/** A tool's `result`: what the model does not get. It is plain JSON, since the log records it. */
export type ResultRules = {
  hide: string[];
  maxBytes?: number;
};

export const HIDDEN = "[hidden]";
export const HIDDEN_TEXT = "[hidden: the policy hides some fields, and this is not JSON in which to find them]";
export const CUT_NOTE =
  "The result was too large and has been cut: lists, texts and fields are incomplete. Ask for less to see the rest.";

/** As for an argument, but a result may itself be a list: `[*].phone`. */
export function parseResultPath(text: string): ArgumentPath | undefined {
  return parseArgumentPath(text.startsWith("[") ? `result${text}` : `result.${text}`)?.slice(1);
}

/** `phoneNumber` and `phone_number` are one field. */
export function foldFieldName(name: string): string {
  return name.toLowerCase().replace(/[\s_-]/g, "");
}
