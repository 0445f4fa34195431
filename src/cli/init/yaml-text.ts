import { isAbsolute, relative, sep } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { isJsonObject, type Json } from "../../model/json.js";
import { shorten, visible, visibleJson } from "../../model/text.js";

/** The pieces that every policy from `init` is written with. */

/** A value on one line of YAML. */
export function inline(value: Json): string {
  if (Array.isArray(value)) return `[${value.map(inline).join(", ")}]`;
  if (isJsonObject(value)) {
    const members = Object.entries(value).map(([key, member]) => `${inline(key)}: ${inline(member)}`);
    return `{ ${members.join(", ")} }`;
  }
  const isPlain = typeof value === "string" && /^(?!(true|false|null)$)([A-Za-z_]|\.{0,2}\/)[\w./-]*$/i.test(value);
  if (isPlain) return value;
  return visibleJson(JSON.stringify(value));
}

/** Relative where that survives moving the project. */
export function pathInPolicy(folder: string, path: string): string {
  const below = relative(folder, path);
  if (below === "") return ".";
  return below.split(sep)[0] === ".." || isAbsolute(below) ? path : `./${below.replaceAll(sep, "/")}`;
}

export function heading(folder: string): string {
  const schema = pathInPolicy(folder, fileURLToPath(new URL("../../policy.schema.json", import.meta.url)));
  return `# yaml-language-server: $schema=${isAbsolute(schema) ? pathToFileURL(schema) : encodeURI(schema)}
# What this file does not allow does not run. After a change, run: sallyport check
version: 1
`;
}

export const PRINCIPALS = `
agents:
  assistant: { roles: [assistant], session_type: interactive }

roles:
  assistant: {}

# A high-risk call waits for the person who is using the agent. Where the client cannot ask, they answer in a
# terminal, with: sallyport approvals watch
approval:
  approvers: [requester]
  timeout: 5m
`;

export function comment(text: string, length: number = 110): string {
  return `# ${visible(shorten(text.replace(/\s+/g, " ").trim(), length))}`;
}

/** So that a policy takes `${NAME}` in this text as it stands, and not for a variable. */
export function literal(text: string): string {
  return text.replace(/\$\{(?=[A-Za-z_]\w*\})/g, "$$$&");
}
