import { quote } from "../../model/text.js";
import { findSecret } from "../../privacy/secrets.js";
import { asRead, GAP } from "./fold.js";

// Tabs, line breaks, and the joiners and direction marks that emoji, Persian and Hebrew need are left alone.
const CONTROL = /(?![\t\n\r])\p{Cc}|[\u200b\u202a-\u202e\u2060-\u2069\ufff9-\ufffb\u{e0000}-\u{e007f}]|(?<!^)\ufeff/u;
const REGIONAL_FLAG = /\u{1f3f4}\u{e0067}\u{e0062}[\u{e0061}-\u{e007a}]{3}\u{e007f}/gu;

// "$5" is a price far more often than a positional parameter.
const SHELL = /[;|&<>`\n\r]|\$[({['"a-z_@*]/i;
const CHINESE_PUNCTUATION =
  /(?<=\p{Script_Extensions=Han}[”）]?)[；｜＆＜＞]|[；｜＆＜＞](?=\p{Script_Extensions=Han})/gu;

/** What `forbid` can name. `find` says what it found, as a noun phrase that never quotes a secret. */
export const KINDS = {
  secrets: {
    label: "secrets",
    find: (text: string): string | undefined => {
      const read = asRead(text).replaceAll(GAP, "");
      return findSecret(text) ?? (read === text ? undefined : findSecret(read));
    },
  },
  control_characters: {
    label: "control characters",
    find: (text: string): string | undefined => {
      const found = CONTROL.exec(text.replace(REGIONAL_FLAG, " "))?.[0];
      return found && `the control character ${quote(found)}`;
    },
  },
  shell_syntax: {
    label: "shell syntax",
    find: (text: string): string | undefined => {
      const read = asRead(text.replace(CHINESE_PUNCTUATION, " ")).replaceAll(GAP, "");
      const found = (SHELL.exec(text) ?? SHELL.exec(read))?.[0];
      return found && `the shell syntax ${quote(found)}`;
    },
  },
} as const;
