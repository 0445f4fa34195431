import { z } from "zod";
import { formatPath } from "../model/argument-path.js";
import type { Json, JsonObject } from "../model/json.js";
import type { Issue } from "../model/outcome.js";
import type { Caller } from "../model/principal.js";
import type { ToolFunction } from "../runners/function.js";
import type { LookupFunction } from "../runners/lookup.js";
import type { ToolContract } from "./load/shapes.js";

/** The parts of a policy that are given in code. */

/** The part of a zod 4 schema that is needed, so that the host's own copy of zod fits. */
interface ZodSchema<Args> {
  "~standard": { types?: { input: Args } };
  safeParseAsync(value: unknown): Promise<{ error?: { issues: readonly { path: PropertyKey[]; message: string }[] } }>;
}

interface Primitives {
  string: string;
  number: number;
  integer: number;
  boolean: boolean;
  null: null;
}

type RequiredIn<Schema> = Schema extends { required: readonly (infer Name)[] } ? Name : never;

/** The type that a literal JSON Schema describes, as far as `type`, `enum`, `const`, `properties` and `items` say. */
type FromSchema<Schema> = Schema extends { const: infer Value }
  ? Value
  : Schema extends { enum: readonly (infer Value)[] }
    ? Value
    : Schema extends { properties: infer Properties }
      ? { -readonly [Name in keyof Properties & RequiredIn<Schema>]: FromSchema<Properties[Name]> } & {
          -readonly [Name in Exclude<keyof Properties, RequiredIn<Schema>>]?: FromSchema<Properties[Name]>;
        }
      : Schema extends { items: infer Item }
        ? FromSchema<Item>[]
        : Schema extends { type: infer Name extends keyof Primitives }
          ? Primitives[Name]
          : Schema extends { type: "object" }
            ? JsonObject
            : Json;

type ArgumentsOf<Schema> = Schema extends ZodSchema<infer Args> ? Args : FromSchema<Schema>;

/** A contract and its code together. The keys are those of a tool in the policy, which can override them. */
interface ToolSpec<Schema> extends ToolContract {
  /** Needed only when tools are given as a list. */
  name?: string;
  /** JSON Schema, or a zod schema. Nothing is coerced or filled in, so the handler gets the schema's input type. */
  parameters: Schema;
  handler: ToolFunction<ArgumentsOf<Schema>>;
}

interface DefinedTool {
  readonly name?: string;
  readonly contract: JsonObject;
  readonly handler: ToolFunction;
  /** What a zod schema checks beyond its JSON Schema, such as refinements. */
  readonly refine?: (args: JsonObject) => Promise<Issue[]>;
}

export function defineTool<const Schema extends object>(spec: ToolSpec<Schema>): DefinedTool {
  const { name, parameters, handler, ...rest } = spec;
  if (typeof handler !== "function") throw new TypeError("defineTool needs a handler function.");
  // This holds for a schema from any copy of zod 4.
  const isZod4 = parameters instanceof z.core.$ZodType;
  if (!isZod4 && parameters && "safeParse" in parameters) {
    throw new TypeError('defineTool takes zod 4 schemas. With zod 3.25 or later, import from "zod/v4".');
  }
  if (!isZod4) return { name, handler, contract: { ...rest, parameters } as JsonObject };

  const schema = parameters as unknown as ZodSchema<unknown>;
  const jsonSchema = JSON.parse(JSON.stringify(z.toJSONSchema(schema as z.ZodType, { io: "input" })));
  async function refine(args: JsonObject): Promise<Issue[]> {
    const { error } = await schema.safeParseAsync(args);
    return (error?.issues ?? []).map(({ path, message }) => ({
      path: formatPath(path as (string | number)[]),
      expected: `a value that passes the tool's own check (${message})`,
      received: "one that does not",
    }));
  }
  return { name, handler, refine, contract: { ...rest, parameters: jsonSchema } as JsonObject };
}

interface CustomGuardInput {
  // biome-ignore lint/suspicious/noExplicitAny: typed by the policy's schema, which the compiler cannot see
  value: any;
  /** The guard's other keys in the policy. */
  // biome-ignore lint/suspicious/noExplicitAny: as above
  options: Record<string, any>;
  args: JsonObject;
  facts: JsonObject;
  principal: Caller;
  tool: string;
}

/** Only `true` lets the value pass. A string says what is wrong, and follows the argument's name in a sentence. */
export type CustomGuard = (input: CustomGuardInput) => boolean | string | Promise<boolean | string>;

export interface PolicyCode {
  tools?: Readonly<Record<string, ToolFunction | DefinedTool>> | readonly DefinedTool[];
  lookups?: Readonly<Record<string, LookupFunction>>;
  /** Guard types of your own, by the name that the policy uses as `type`. */
  guards?: Readonly<Record<string, CustomGuard>>;
}

export interface Code {
  tools: Map<string, Pick<DefinedTool, "handler" | "refine"> & { contracts: JsonObject[] }>;
  lookups: Map<string, LookupFunction>;
  guards: Map<string, CustomGuard>;
}

/** A later source replaces a function, and its contract is laid over the earlier one. */
export function gatherCode(sources: readonly PolicyCode[]): Code {
  const code: Code = { tools: new Map(), lookups: new Map(), guards: new Map() };
  for (const { tools = {}, lookups = {}, guards = {} } of sources) {
    for (const [key, given] of Object.entries<ToolFunction | DefinedTool>(tools as Record<string, DefinedTool>)) {
      const tool: Partial<DefinedTool> = typeof given === "function" ? { handler: given } : given;
      const name = Array.isArray(tools) ? tool?.name : key;
      if (typeof tool?.handler !== "function")
        throw new TypeError(`tools.${key} must be a function or from defineTool.`);
      if (name === undefined) throw new TypeError(`tools[${key}] needs a name, since the tools are given as a list.`);
      const { contracts = [], refine } = code.tools.get(name) ?? {};
      code.tools.set(name, {
        handler: tool.handler,
        refine: tool.contract ? tool.refine : refine,
        contracts: tool.contract ? [...contracts, tool.contract] : contracts,
      });
    }
    for (const [name, lookup] of Object.entries(lookups)) code.lookups.set(name, lookup);
    for (const [name, guard] of Object.entries(guards)) code.guards.set(name, guard);
  }
  return code;
}
