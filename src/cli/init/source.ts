import { existsSync } from "node:fs";
import { basename } from "node:path";
import { SallyportError } from "../../model/errors.js";
import type { UpstreamOptions } from "../../runners/mcp/options.js";
import { readServersFile, type ServerList } from "./servers-file.js";

/** Which servers the command line names. */

export interface SourceOptions {
  url?: string;
  from?: string;
  header?: string[];
  only?: string[];
  name?: string;
}

const LAUNCHERS = /^(npx|bunx|pnpx|pnpm|yarn|dlx|uvx|uv|pipx|node|deno|bun|tsx|python[\d.]*|docker|run|exec|cmd)$/;

function usage(message: string): SallyportError {
  return new SallyportError("INVALID_REQUEST", message);
}

/** `filesystem` for `npx -y @modelcontextprotocol/server-filesystem@1 .` */
function nameOfCommand(words: readonly string[]): string {
  const program = words.find((word) => !/^(-|\/c$)/.test(word) && !LAUNCHERS.test(basename(word, ".exe"))) ?? "";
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

function headersOf(lines: readonly string[]): Record<string, string> {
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
  const loneFile = /\.jsonc?$/i.test(lone) ? lone : undefined;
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
  if (/\s/.test(lone) && !existsSync(lone))
    throw usage("Give the command after --, without quotes around it: sallyport init -- npx -y some-server");
  return command === undefined ? undefined : one(nameOfCommand(words), { command, args });
}
