import { z } from "zod";
import { EVERY_ITEM, formatPath } from "../../model/argument-path.js";
import type { AllowedFinding } from "../../model/findings/allowed.js";
import type { GuardFinding } from "../../model/findings/guards.js";
import type { Json } from "../../model/json.js";
import { oneOrMany } from "../../model/options.js";
import type { Origin } from "../../model/origin.js";
import { parseResultPath } from "../../model/result-rules.js";
import { refuse, type Verdict } from "../guard.js";

const USER = "user";
const MOST_ORIGINS = 8;

const name = z.string().trim().min(1, "must not be empty");

/** As the names that lead to it, since lists are looked through. */
const field = name.transform((text, context) => {
  const names = parseResultPath(text)?.filter((step) => step !== EVERY_ITEM);
  if (names?.length && names.every((step) => typeof step === "string")) return names as string[];
  context.addIssue({ code: "custom", message: "must name a field, such as email or contacts[*].email" });
  return z.NEVER;
});

const inTool = z.strictObject({
  tool: name,
  fields: oneOrMany(field)
    .refine((fields) => fields.length > 0, "must name at least one field")
    .optional(),
});

export const sourceOptions = z.strictObject({
  from: oneOrMany(z.union([name, inTool], "must be user, a tool's name, or { tool, fields }")).refine(
    (sources) => sources.length > 0,
    "must name user or a tool",
  ),
});

export type TrustedTool = z.output<typeof inTool>;

/** What there was to look in, which says why a value was not found. */
interface Searched {
  hasSession: boolean;
  lacksUsersWords?: boolean;
}

interface SourceGuard {
  allowed: AllowedFinding;
  tools: TrustedTool[];
  check(value: Json, originsOf: (text: string) => Origin[], searched: Searched): Verdict;
}

export function createSourceGuard({ from }: z.output<typeof sourceOptions>): SourceGuard {
  const isUser = (source: string | TrustedTool): boolean => typeof source === "string" && source.toLowerCase() === USER;
  const user = from.some(isUser);
  const tools = from
    .filter((source) => !isUser(source))
    .map((source) => (typeof source === "string" ? { tool: source } : source));
  const trusted = tools.map(({ tool, fields }: TrustedTool) => ({
    tool,
    ...(fields && { fields: fields.map(formatPath) }),
  }));

  function passes(origin: Origin): boolean {
    if (origin.from === "user") return user;
    const isInField = (field: string): boolean => origin.fields?.includes(field) ?? false;
    return (
      !origin.echoed && trusted.some(({ tool, fields }) => tool === origin.tool && (fields?.some(isInField) ?? true))
    );
  }

  function findingFor(origin: Origin | undefined, { hasSession, lacksUsersWords }: Searched): GuardFinding {
    if (!origin && !hasSession) return { code: "source.no_session" };
    if (!origin) return { code: user && lacksUsersWords ? "source.no_prompt" : "source.nowhere" };
    if (origin.from === "user") return { code: "source.user" };
    const params = { tool: origin.tool };
    if (origin.echoed) return { code: "source.echoed", params };
    return {
      code: trusted.some(({ tool }) => tool === origin.tool) ? "source.other_field" : "source.other_tool",
      params,
    };
  }

  return {
    allowed: { code: "allowed.source", params: { user, tools: trusted } },
    tools,
    check(value, originsOf, searched) {
      if (typeof value !== "string" && typeof value !== "number") return refuse({ code: "source.not_text" });
      // One of each kind, the earliest: those that pass, then whatever brought the value in, then echoes of it.
      const kinds = new Map<string, Origin>();
      for (const origin of originsOf(String(value))) {
        const kind = JSON.stringify({ ...origin, callId: undefined });
        if (!kinds.has(kind)) kinds.set(kind, origin);
      }
      const rank = (origin: Origin): number => (passes(origin) ? 0 : "echoed" in origin ? 2 : 1);
      const origins = [...kinds.values()].sort((one, other) => rank(one) - rank(other)).slice(0, MOST_ORIGINS);
      const [first] = origins;
      return first && passes(first)
        ? { ok: true, origins }
        : { ok: false, finding: findingFor(first, searched), origins };
    },
  };
}
