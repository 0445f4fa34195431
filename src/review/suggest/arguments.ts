import { argumentsLike } from "../../catalog/guessed-arguments.js";
import { SchemaPlace } from "../../guards/schema/declared.js";
import type { Dialect } from "../../guards/sql/reading.js";
import { type ArgumentPath, countAt, EVERY_ITEM, formatPath, givenAt } from "../../model/argument-path.js";
import type { ToolDefinition } from "../../model/call.js";
import { isJsonObject, type Json, type JsonObject, type JsonSchema } from "../../model/json.js";
import { snakeCase } from "../../model/text.js";
import { schemasOf } from "../../policy/drift.js";
import type { BoundGuard, GuardInput, ToolPolicy } from "../../policy/policy.js";
import { isMasked } from "../../privacy/mask.js";
import { type Moment, Sightings, ValueTally } from "./sightings.js";
import { folderOf, readMagnitude, readUrlOrigin, tableReader, type ValueReader, withParents } from "./values.js";

/** Which of a tool's arguments a guard could be learnt for, and what they held. */

const MOST_ARGUMENTS = 50;
const MOST_NAMES = 1000;
const DEEPEST = 6;
const TEXT_TYPES = ["url", "sql", "path"] as const;
/** Numbers that name or place something, where a larger one is no greater risk. */
const NOT_AN_AMOUNT =
  /(^|_)(u?id|pid|pk|key|no|num|number|code|zip|pin|port|phone|year|month|day|date|time|timestamp|ts|at|since|until|page|offset|cursor|index|line|seq|seed|version|revision|status|lat|latitude|lon|lng|longitude)$|(编号|号码|单号)$/;

export interface ArgumentUsage {
  type: (typeof TEXT_TYPES)[number] | "range";
  path: ArgumentPath;
  /** Undefined where nothing says which, and PostgreSQL's is tried. */
  dialect?: Dialect;
  read: ValueReader;
  tally: ValueTally;
  given: Sightings;
  absent: Sightings;
  masked: Sightings;
  /** Calls that no guard of this type would pass. */
  unfit: Sightings;
  mostValues: number;
}

export function guardsOn({ guards }: ToolPolicy, path: ArgumentPath): BoundGuard[] {
  return guards.filter(({ paths }) => paths.some((other) => formatPath(other) === formatPath(path)));
}

function schemaWith([step, ...rest]: ArgumentPath, type: string): JsonSchema {
  if (step === undefined) return { type };
  const inner = schemaWith(rest, type);
  return typeof step === "string" ? { type: "object", properties: { [step]: inner } } : { type: "array", items: inner };
}

function* leavesOf(value: Json, path: ArgumentPath = []): Generator<[ArgumentPath, Json]> {
  if (path.length > DEEPEST || value === null) return;
  if (Array.isArray(value)) for (const item of value) yield* leavesOf(item, [...path, EVERY_ITEM]);
  else if (isJsonObject(value)) for (const name in value) yield* leavesOf(value[name] as Json, [...path, name]);
  else yield [path, value];
}

export class ToolArguments {
  readonly all: ArgumentUsage[] = [];
  /** Undefined for a tool whose schema is not known here, such as a framework's. Its calls then show its arguments. */
  readonly root: SchemaPlace | undefined;
  readonly #tool: ToolPolicy;
  readonly #dialect: Dialect | undefined;
  readonly #names = new Set<string>();
  readonly #earlier = new Sightings();

  constructor(tool: ToolPolicy, definition: ToolDefinition | undefined, dialect: Dialect | undefined) {
    this.#tool = tool;
    this.#dialect = dialect;
    const schemas = schemasOf(tool, definition);
    this.root = schemas.length > 0 ? SchemaPlace.rootOf(schemas) : undefined;
    for (const inputSchema of schemas) this.#watch(inputSchema, definition?.description);
  }

  async add(args: JsonObject, moment: Moment): Promise<void> {
    for (const [path, value] of this.root ? [] : leavesOf(args)) {
      if (this.#names.size < MOST_NAMES && !this.#names.has(formatPath(path)))
        this.#watch(schemaWith(path, typeof value));
    }
    this.#earlier.add(moment);
    for (const usage of this.all) {
      const found = givenAt(args, usage.path);
      if (found.length < Math.max(1, countAt(args, usage.path))) usage.absent.add(moment);
      if (found.length === 0) continue;
      usage.given.add(moment);
      usage.mostValues = Math.max(usage.mostValues, found.length);
      if (found.some(({ value }) => isMasked(value))) {
        usage.masked.add(moment);
        continue;
      }
      const names = new Set<string | undefined>();
      for (const { value, expected } of found) {
        const reading = (async () => (expected ? undefined : usage.read(value)))();
        for (const name of (await reading.catch(() => undefined)) ?? [undefined]) names.add(name);
      }
      if (names.delete(undefined)) usage.unfit.add(moment);
      for (const name of names) usage.tally.add(String(name).slice(0, 1000), moment);
    }
  }

  #watch(inputSchema: JsonSchema, ownDescription?: string): void {
    const tool = this.#tool;
    const definition = { inputSchema, description: `${tool.description} ${ownDescription}` };
    const alike = TEXT_TYPES.map((type) => argumentsLike(type, definition, { hasFolders: false }).map(formatPath));
    for (const { path, place } of SchemaPlace.rootOf([inputSchema]).everyPlace()) {
      const arg = formatPath(path);
      const isSpelt = path.every((step) => typeof step !== "string" || /^[\p{L}\d_-]{1,64}$/u.test(step));
      if (this.#names.has(arg) || arg.length > 1000) continue;
      this.#names.add(arg);
      const guards = guardsOn(tool, path);
      const name = snakeCase(String(path.at(-1)));
      const types = [...place.types].filter((type) => type !== "null");
      const isAmount =
        types.length > 0 &&
        types.every((type) => type === "number" || type === "integer") &&
        path.at(-1) !== EVERY_ITEM &&
        !NOT_AN_AMOUNT.test(name) &&
        !place.facets.some((facet) => facet.enum) &&
        !guards.some(({ type }) => type === "owner");
      const isExempt = tool.unguarded.some((other) => formatPath(other) === arg);
      const type =
        TEXT_TYPES.find((one) => guards.some((guard) => guard.type === one)) ??
        (isAmount ? "range" : TEXT_TYPES.find((_one, index) => !isExempt && alike[index]?.includes(arg)));
      if (type && isSpelt && this.all.length < MOST_ARGUMENTS) this.all.push(this.#usageOf(type, path, guards));
    }
  }

  #usageOf(type: ArgumentUsage["type"], path: ArgumentPath, guards: BoundGuard[]): ArgumentUsage {
    const guard = guards.find((one) => one.type === type);
    const dialect = guard?.allowed.code === "allowed.sql" ? (guard.allowed.params.dialect as Dialect) : this.#dialect;
    const readFolder: ValueReader = async (value) => {
      // The present guard says what the path means.
      const verdict = await guard?.check(value, { tool: this.#tool, ownFiles: [] } as unknown as GuardInput, []);
      return verdict?.ok === false ? undefined : folderOf(verdict?.value ?? value);
    };
    const [tally, given] = [new ValueTally(), new Sightings()];
    if (type === "path") tally.fold = (folders) => withParents(folders, (seen) => !seen.isCommonIn(given));
    return {
      type,
      path,
      dialect,
      read: { url: readUrlOrigin, range: readMagnitude, path: readFolder, sql: tableReader(dialect ?? "postgres") }[
        type
      ],
      tally,
      given,
      absent: Sightings.of([this.#earlier]),
      masked: new Sightings(),
      unfit: new Sightings(),
      mostValues: 0,
    };
  }
}
