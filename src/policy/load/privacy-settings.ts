import { z } from "zod";
import { compilePattern } from "../../guards/pattern/pattern.js";
import { oneOrMany, word } from "../../model/options.js";
import { Masker } from "../../privacy/mask.js";
import { PERSONAL_DATA } from "../../privacy/personal.js";
import type { SpanFinder } from "../../privacy/secrets.js";
import type { Draft } from "./draft.js";
import { orReport, readFields } from "./fields.js";

const MASKED_BY_DEFAULT = ["cn_id", "cn_phone"] as const;

const text = z.string().trim().min(1);

export const privacyShape = z.strictObject({
  keep: oneOrMany(
    z.union([word(MASKED_BY_DEFAULT), z.strictObject({ field: text })], {
      error: "must be cn_id, cn_phone, or a name such as { field: share_token }",
    }),
  ).optional(),
  mask: oneOrMany(
    z.union([word(["email"]), z.strictObject({ name: text.max(40), pattern: text })], {
      error: "must be email, or such as { name: staff number, pattern: 'E[0-9]{6}' }",
    }),
  ).optional(),
});

function patternFinder(kind: string, source: string): SpanFinder {
  const pattern = compilePattern(source);
  return (subject) => {
    try {
      return pattern.test(subject) ? pattern.findAll(subject).map((span) => ({ ...span, kind })) : [];
    } catch {
      // It ran out of time, so any of the text may match.
      return [{ start: 0, end: subject.length, kind }];
    }
  };
}

export function readMasker(draft: Draft, credentials: readonly string[]): Masker {
  const { keep = [], mask = [] } = readFields(draft, privacyShape, draft.value.privacy, ["privacy"]).fields;
  const kinds = [
    ...MASKED_BY_DEFAULT.filter((kind) => !keep.includes(kind)),
    ...mask.filter((item) => item === "email"),
  ];
  return new Masker({
    personal: kinds.map((kind) => PERSONAL_DATA[kind]),
    custom: mask.flatMap((item, index) =>
      typeof item === "string"
        ? []
        : (orReport(draft, ["privacy", "mask", index, "pattern"], () => patternFinder(item.name, item.pattern)) ?? []),
    ),
    keptFields: new Set(keep.flatMap((item) => (typeof item === "string" ? [] : [item.field]))),
    credentials,
  });
}
