import { existsSync } from "node:fs";

export const DEFAULT_FILES = ["sallyport.yaml", "sallyport.yml", "sallyport.json"];

/** The policy in the working folder, for a command that names none. */
export function defaultPolicy(): string | undefined {
  return DEFAULT_FILES.find((file) => existsSync(file));
}
