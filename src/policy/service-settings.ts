import { z } from "zod";
import type { Draft } from "./draft.js";
import { readFields } from "./fields.js";

export const serviceShape = z.strictObject({});

export type ServiceSettings = Partial<z.output<typeof serviceShape>>;

export function readServiceSettings(draft: Draft): ServiceSettings {
  return readFields(draft, serviceShape, draft.value.service, ["service"]).fields;
}
