import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { RE2JS } from "re2js";
import { isJsonObject, type Json, type JsonObject } from "../../model/json.js";
import { type ClientFile, objectAt, readSettings, valueAt } from "./client-file.js";

/**
 * What a client has switched off, or always asks about. Its settings name the server, and stop applying once the
 * gateway stands in its place, so the policy must take them over. What a client allows lowers nothing.
 */

type ToolLimit = "off" | "ask" | undefined;

export interface ServerLimits {
  isOff: boolean;
  of(tool: string): ToolLimit;
}

const ONLY_THESE = ["includeTools", "enabledTools", "enabled_tools", "allowedTools", "allowed_tools", "tools"];
const NOT_THESE = ["excludeTools", "disabledTools", "disabled_tools", "blockedTools"];
const ASK_FOR_THESE = ["disabledAutoApproveTools"];
const UNDERSTOOD = [...ONLY_THESE, ...NOT_THESE, ...ASK_FOR_THESE, "disabled", "enabled", "alwaysAllow"];
const LIMITING = /disabl|enabl|exclu|inclu|deny|denied|block|forbid|allow|filter|whitelist|blacklist|sandbox/i;

/** A key of a server's entry that seems to limit it, in a way that cannot be taken over. */
export function unknownLimit(entry: JsonObject): string | undefined {
  const saysNothing = (key: string, value: Json): boolean => value === false && /^sandbox/i.test(key);
  return Object.entries(entry).find(
    ([key, value]) => LIMITING.test(key) && !UNDERSTOOD.includes(key) && !saysNothing(key, value),
  )?.[0];
}

function namesIn(value: Json | undefined): string[] {
  const items = typeof value === "string" ? value.split(",") : Array.isArray(value) ? value : [];
  return items.map((item) => String(item).trim());
}

/** `*` and `?` are wildcards. A pattern for some of a tool's calls, as in `query(drop *)`, stands for the tool. */
function matches(pattern: string, ...names: string[]): boolean {
  const source = pattern
    .replace(/\(.*/s, "")
    .replace(/[*?]|[^*?]+/g, (part) => (part === "*" ? ".*" : part === "?" ? "." : RE2JS.quote(part)));
  return names.some((name) => RE2JS.matches(source, name));
}

function isListed(list: Json | undefined, ...names: string[]): boolean {
  return namesIn(list).some((pattern) => matches(pattern, ...names));
}

function isUnlisted(list: Json | undefined, name: string): boolean {
  return (Array.isArray(list) || typeof list === "string") && !isListed(list, name);
}

function settingsIn(...paths: string[]): JsonObject[] {
  return paths.filter(existsSync).map(readSettings);
}

/** Claude Code and Gemini CLI keep some of these settings in other files than the servers. */
function settingsFor({ path, top, project }: ClientFile): JsonObject[] {
  const [folder, home] = [dirname(resolve(path)), homedir()];
  if (basename(folder) === ".gemini")
    return [top, ...settingsIn(...[home, project].map((one) => join(one, ".gemini/settings.json")))];
  if (!/^\.(mcp|claude)\.json$/.test(basename(path))) return [top];
  const [root, users] =
    basename(path) === ".mcp.json" ? [folder, settingsIn(join(home, ".claude.json"))] : [project, [top]];
  return [
    top,
    ...users.map((user) => objectAt(user, "projects", root)),
    ...settingsIn(...[home, root].map((one) => join(one, ".claude/settings.json"))),
    ...settingsIn(join(root, ".claude/settings.local.json")),
  ];
}

/** In opencode the last pattern that matches decides. `permission` follows the older `tools`, and an agent's own follow both. */
function opencodeLimit(top: JsonObject, name: string): ToolLimit {
  const rules = [top, objectAt(top, "agent", String(top.default_agent ?? "build"))].flatMap(({ tools, permission }) => [
    ...Object.entries(objectAt(tools)),
    ...Object.entries(typeof permission === "string" ? { "*": permission } : objectAt(permission)),
  ]);
  const [, answer] = rules.findLast(([pattern]) => matches(pattern, name)) ?? [];
  const answers = isJsonObject(answer) ? Object.values(answer) : [answer];
  if (answers.includes(false) || answers.includes("deny")) return "off";
  return answers.includes("ask") ? "ask" : undefined;
}

function zedLimit({ agent }: JsonObject, server: string, tool: string): ToolLimit {
  const profile = objectAt(agent, "profiles", String(valueAt(agent, "default_profile") ?? "write"));
  const isOn = valueAt(profile, "context_servers", server, "tools", tool) ?? profile.enable_all_context_servers;
  const permission = objectAt(agent, "tool_permissions", "tools", `mcp:${server}:${tool}`);
  if (isOn === false || permission.default === "deny") return "off";
  return permission.default === "confirm" ? "ask" : undefined;
}

function claudeLimit({ permissions }: JsonObject, server: string, tool: string): ToolLimit {
  const prefix = `mcp__${spelt(server)}`;
  const has = (list: string): boolean => isListed(valueAt(permissions, list), prefix, `${prefix}__${spelt(tool)}`);
  return has("deny") ? "off" : has("ask") ? "ask" : undefined;
}

function geminiLimit({ tools, excludeTools }: JsonObject, server: string, tool: string): ToolLimit {
  const names = [tool, `${server}__${tool}`, `mcp_${server}_${tool}`];
  return [valueAt(tools, "exclude"), excludeTools].some((list) => isListed(list, ...names)) ? "off" : undefined;
}

function ampLimit(settings: JsonObject, server: string, tool: string): ToolLimit {
  return isListed(settings["amp.tools.disable"], tool, `mcp__${server}__${tool}`) ? "off" : undefined;
}

function entryLimit(entry: JsonObject, server: string, tool: string): ToolLimit {
  const own = valueAt(entry, "tools", tool);
  const isLeftOut =
    ONLY_THESE.some((key) => isUnlisted(entry[key], tool)) ||
    NOT_THESE.some((key) => isListed(entry[key], tool, `${server}_${tool}`));
  if (isLeftOut || own === false || valueAt(own, "enabled") === false) return "off";
  const mode = valueAt(own, "approval_mode") ?? entry.default_tools_approval_mode;
  return mode === "prompt" || ASK_FOR_THESE.some((key) => isListed(entry[key], tool)) ? "ask" : undefined;
}

/** A name as clients put it into a tool's full name. */
function spelt(name: string): string {
  return name.replace(/[^\w-]/g, "_");
}

export function limitsIn(file: ClientFile): (server: string, entry: JsonObject) => ServerLimits {
  const all = settingsFor(file);
  const isGemini = basename(dirname(resolve(file.path))) === ".gemini";
  const [switches] = isGemini ? settingsIn(join(homedir(), ".gemini/mcp-server-enablement.json")) : [];
  const isSet = (value: Json | undefined, to: boolean): boolean => String(value).toLowerCase() === String(to);
  const switchesOff = (settings: JsonObject, server: string): boolean => {
    const { mcp, disabledMcpServers, disabledMcpjsonServers, excludeMCPServers, allowMCPServers } = settings;
    const closed = [valueAt(mcp, "excluded"), excludeMCPServers, disabledMcpServers, disabledMcpjsonServers];
    const open = [valueAt(mcp, "allowed"), allowMCPServers];
    return closed.some((list) => isListed(list, server)) || open.some((list) => isUnlisted(list, server));
  };
  return (server, entry) => ({
    isOff:
      isSet(entry.disabled, true) ||
      [entry.enabled, entry.isActive, valueAt(switches, server.toLowerCase(), "enabled")].some((on) =>
        isSet(on, false),
      ) ||
      all.some((settings) => switchesOff(settings, server)),
    of(tool) {
      const limits = [
        entryLimit(entry, server, tool),
        file.layout.at.join() === "mcp" ? opencodeLimit(file.top, `${spelt(server)}_${spelt(tool)}`) : undefined,
        ...all.flatMap((settings) =>
          [claudeLimit, geminiLimit, zedLimit, ampLimit].map((of) => of(settings, server, tool)),
        ),
      ];
      return limits.includes("off") ? "off" : limits.find(Boolean);
    },
  });
}
