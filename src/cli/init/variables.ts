import { existsSync } from "node:fs";
import { dirname, isAbsolute } from "node:path";
import { SallyportError } from "../../model/errors.js";
import { readText } from "../../policy/load/source.js";
import { maskSecretsInText } from "../../privacy/secrets.js";
import type { UpstreamOptions } from "../../runners/mcp/options.js";

/** Keeps secrets out of the policy, which is meant to be committed: it reads them from the environment instead. */

const SECRET_NAME = /key|token|secret|pass|pwd|auth|credential|cookie|session|private|(^|[^a-z])(pat|pw)($|[^a-z])/i;
const PATH_NAME = /(^|[^a-z])(path|file|dir|directory|folder|root|home)s?$/i;
/** `${NAME}`, with the forms that clients add: `${env:NAME}`, `${input:id}`, `${file:path}` and `${NAME:-default}`. */
const REFERENCE = /\$\{(?:(\w+):(?!-))?((?<=:)[^}]+?|[A-Za-z_][\w-]*)(?::-([^}]*))?\}/g;

/** One value, as the server gets it now and as the policy will spell it. */
interface Value {
  live: string;
  written: string;
}

/** A file need not exist yet. A secret may start with a slash too, but then its first folder is not there. */
function isPath(text: string): boolean {
  if (/[?=@\n]|:\/\//.test(text)) return existsSync(text);
  if (/^(~|\.{1,2}|[A-Za-z]:)[\\/]/.test(text) || existsSync(text)) return true;
  const folder = dirname(text);
  return isAbsolute(text) && folder !== dirname(folder) && text.length < 1024 && isPath(folder);
}

function looksSecret(text: string): boolean {
  const isOpaque = (run: string): boolean => /\d/.test(run) && /[a-z]/i.test(run);
  const hasCredential = /:\/\/[^/\s]*@|:\/\/\S*\?|\bbearer\s|(key|token|secret|password)["']?\s*[=:]/i.test(text);
  const isKeyLike = (text.match(/[A-Za-z0-9]{20,}|[\da-f-]{36}/g) ?? []).some(isOpaque);
  return !isPath(text) && (hasCredential || isKeyLike || maskSecretsInText(text) !== text);
}

/** Most of what a server takes from its environment is secret, so only what plainly is not gets written down. */
function isPlainSetting(name: string, text: string): boolean {
  if (text === "" || (/[\\/]/.test(text) && isPath(text))) return true;
  if (PATH_NAME.test(name) && /^[\w./\\ -]+$/.test(text) && /[./\\]/.test(text) && !looksSecret(text)) return true;
  return !SECRET_NAME.test(name) && /^(\d{1,5}|[a-z][a-z./-]{0,20}\d?|TRUE|FALSE|[A-Z]{4,7})$/.test(text);
}

function variableName(...parts: string[]): string {
  return parts
    .join("_")
    .toUpperCase()
    .replace(/[^A-Z0-9]+/g, "_")
    .replace(/^_+|_+$/g, "")
    .replace(/^(?=\d|$)/, "MCP_");
}

export class Variables {
  readonly #values = new Map<string, string>();
  /** For each variable that the policy reads, where its value came from. */
  readonly origins = new Map<string, string>();

  separate(server: string, options: UpstreamOptions): { live: UpstreamOptions; written: UpstreamOptions } {
    const value = (text: string, origin: string, name: string, isSecret: boolean): Value =>
      this.#read(text, `${origin} of ${server}`, name, isSecret);
    const map = (entries: Record<string, string> | undefined, key: "env" | "headers"): [string, Value][] =>
      Object.entries(entries ?? {}).map(([name, text]) => {
        const variable = key === "env" && /^[A-Za-z_]\w*$/.test(name) ? name : variableName(server, name);
        return [name, value(text, `${key}.${name}`, variable, !isPlainSetting(name, text))];
      });
    const args = (options.args ?? []).map((text, index, all) => {
      const flag = /^(--?[\w-]+)=/.exec(text)?.[1] ?? /^--?[\w-]+$/.exec(all[index - 1] ?? "")?.[0] ?? "";
      const isSecret = (SECRET_NAME.test(flag) && !/^--?[\w-]+$/.test(text) && !isPath(text)) || looksSecret(text);
      return value(text, `args[${index}]`, variableName(server, `arg_${index}`), isSecret);
    });
    const singles = (["command", "cwd", "url"] as const).flatMap((key): [string, Value][] => {
      const text = options[key];
      return text ? [[key, value(text, key, variableName(server, key), key === "url" && looksSecret(text))]] : [];
    });
    const maps = { env: map(options.env, "env"), headers: map(options.headers, "headers") };

    const side = (which: keyof Value): UpstreamOptions => {
      const pick = (entries: [string, Value][]): Record<string, string> =>
        Object.fromEntries(entries.map(([name, both]) => [name, both[which]]));
      return {
        ...pick(singles),
        ...(options.start_timeout && { start_timeout: options.start_timeout }),
        ...(args.length > 0 && { args: args.map((both) => both[which]) }),
        ...(maps.env.length > 0 && { env: pick(maps.env) }),
        ...(maps.headers.length > 0 && { headers: pick(maps.headers) }),
      };
    };
    return { live: side("live"), written: side("written") };
  }

  #read(text: string, origin: string, name: string, isSecret: boolean): Value {
    // What is left around a reference is mostly a word such as Bearer, but it may be a secret of its own.
    const rest = text.replace(REFERENCE, "");
    const fallbacks = [...text.matchAll(REFERENCE)].flatMap(([, , id = "", given]) =>
      process.env[id] ? [] : (given ?? []),
    );
    const mustHide =
      rest === text
        ? isSecret
        : looksSecret(rest.replace(/^bearer\s+$/i, "")) ||
          fallbacks.some((given) => looksSecret(given) || (isSecret && !isPlainSetting(name, given)));
    const expand = (isLive: boolean): string =>
      text.replace(REFERENCE, (whole, kind: string | undefined, id: string, fallback: string | undefined) => {
        if (kind === "file") {
          const content = readText(id).trim();
          return isLive ? content : this.#name(name, content, `the text of ${id}`);
        }
        if (kind !== undefined && kind !== "env" && kind !== "input")
          throw new SallyportError(
            "INVALID_REQUEST",
            `Only the client can fill in ${whole}, in ${origin}. Write its value.`,
          );
        const variable = kind === "input" || !/^[A-Za-z_]\w*$/.test(id) ? variableName(id) : id;
        const set = process.env[variable];
        if (!set && fallback !== undefined) return fallback;
        if (!set) throw new SallyportError("INVALID_REQUEST", `Set ${variable} first: ${origin} reads it.`);
        return isLive ? set : this.#name(variable, set, `your own ${variable}`);
      });
    const live = expand(true);
    return { live, written: mustHide ? this.#name(name, live, origin) : expand(false) };
  }

  /** Two servers may each have an API_KEY of their own. */
  #name(wanted: string, value: string, origin: string): string {
    let name = wanted;
    for (let number = 2; (this.#values.get(name) ?? value) !== value; number++) name = `${wanted}_${number}`;
    this.#values.set(name, value);
    if (!this.origins.has(name)) this.origins.set(name, origin);
    return `\${${name}}`;
  }
}
