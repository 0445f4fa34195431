import { existsSync } from "node:fs";
import { SallyportError } from "../../model/errors.js";
import type { UpstreamOptions } from "../../runners/mcp/options.js";
import { readServersFile, type ServerList } from "./servers-file.js";
import { programIndex } from "./surroundings.js";

/** Which servers the command line names. */

export interface SourceOptions {
  url?: string;
  from?: string;
  header?: string[];
  only?: string[];
  name?: string;
}

export function usage(message: string): SallyportError {
  return new SallyportError("INVALID_REQUEST", message);
}

/** `filesystem` for `npx -y @modelcontextprotocol/server-filesystem@1 .` */
function nameOfCommand(words: readonly string[]): string {
  const program = words[programIndex(words)] ?? "";
  const names = program.split(/[\\/]/).map((part) =>
    part
      .replace(/(?<=.)[@:].*$|\.\w+$/, "")
      .replace(/(^|[-_])(mcp|server)(?=[-_]|$)/g, "")
      .replace(/[^\w-]|^[-_]+/g, ""),
  );
  return names.findLast((name) => !/^(index|main|cli|dist|build|src|bin|)$/.test(name)) ?? "server";
}

function nameOfUrl(url: string): string {
  const labels = URL.canParse(url) ? new URL(url).hostname.split(".").slice(0, -1) : [];
  return labels.findLast((label) => /^[a-z]/.test(label) && !/^(mcp|api|www|com?)$/.test(label)) ?? "server";
}

export function headersOf(lines: readonly string[]): Record<string, string> {
  return Object.fromEntries(
    lines.map((line) => {
      const [, name, value] = /^([^:\s]+):\s*(.*)$/s.exec(line) ?? [];
      if (name === undefined) throw usage('Write a header as --header "Name: value".');
      return [name, value?.trim() ?? ""];
    }),
  );
}

/** Nothing, when the command line names no server. */
export function serversFrom(words: readonly string[], options: SourceOptions): ServerList | undefined {
  const lone = words.length === 1 ? (words[0] as string) : "";
  const loneUrl = /^https?:\/\//i.test(lone) ? lone : undefined;
  const loneFile = /\.(jsonc?|toml|code-workspace)$/i.test(lone) ? lone : undefined;
  const { url = loneUrl, from = loneFile, header, only, name } = options;
  if ([options.url, options.from, words[0]].filter((given) => given !== undefined).length > 1)
    throw usage("Give one of a command, a URL or a file of servers.");
  if (header && url === undefined) throw usage("--header goes with a URL.");
  if (only && from === undefined) throw usage("--only goes with a file of servers.");
  if (from !== undefined) return readServersFile(from, only);

  const one = (fallback: string, server: UpstreamOptions): ServerList => ({
    servers: new Map([[name ?? fallback, server]]),
    notes: [],
  });
  if (url !== undefined) return one(nameOfUrl(url), { url, headers: header && headersOf(header) });
  const [command, ...args] = words;
  if (/\.ya?ml$/i.test(lone)) throw usage("A client's file must be JSON or TOML. Give each server's command after --.");
  if (/\s/.test(lone) && !existsSync(lone))
    throw usage("Give the command after --, without quotes around it: sallyport init -- npx -y some-server");
  return command === undefined ? undefined : one(nameOfCommand(words), { command, args });
}
