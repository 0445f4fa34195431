import { resolve } from "node:path";
import { z } from "zod";
import { isPostgresUrl } from "../store/open.js";
import { STATE_FOLDER } from "../store/private-folder.js";
import type { Draft } from "./draft.js";
import { readFields } from "./fields.js";

export const auditShape = z.strictObject({
  key: z.string().trim().min(1).optional(),
  origin: z
    .string()
    .regex(/^[^\s+\p{Cc}]+$/u, "must have no spaces and no +, like gate.example.com/log")
    .optional(),
});

export interface AuditSettings {
  /** The signing key's text or file. With neither, it lasts as long as the process. */
  key: { text?: string; file?: string; supplied: boolean; origin?: string };
}

function defaultKeyFile(store: string, baseDir: string): string | undefined {
  if (store === ":memory:") return undefined;
  if (!isPostgresUrl(store)) return `${store}.key`;
  const database = /^[^/]*\/\/[^/]*\/([\w-]+)/.exec(store)?.[1] ?? "postgres";
  return resolve(baseDir, STATE_FOLDER, `${database}.key`);
}

export function readAuditSettings(draft: Draft, store: string, baseDir: string): AuditSettings {
  const { key, origin } = readFields(draft, auditShape, draft.value.audit, ["audit"]).fields;
  if (key === undefined) return { key: { file: defaultKeyFile(store, baseDir), supplied: false, origin } };
  const where = key.startsWith("PRIVATE+KEY+") ? { text: key } : { file: resolve(baseDir, key) };
  return { key: { ...where, supplied: true, origin } };
}
