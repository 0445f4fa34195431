import type { Json, JsonObject } from "../types";

/** From a JSON Schema to a form's fields, and from what is typed back to arguments. The gateway does the checking. */

export interface Field {
  path: string[];
  /** As the gateway names it in a refusal. */
  name: string;
  kind: "choice" | "number" | "text" | "json";
  choices: Json[];
  description?: string;
  isRequired: boolean;
  original: Json | undefined;
}

/** What has been typed, by field name. A field that nobody touched keeps its value exactly. */
export type Typed = ReadonlyMap<string, string>;

const DEEPEST = 3;

export function isObject(value: Json | undefined): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function member(holder: Json | undefined, key: string): Json | undefined {
  return isObject(holder) && Object.hasOwn(holder, key) ? holder[key] : undefined;
}

/** Follows a local reference, and sees through "this or null". */
function plain(schema: Json | undefined, root: JsonObject): JsonObject {
  if (!isObject(schema)) return {};
  const { $ref, anyOf } = schema;
  const options = Array.isArray(anyOf) ? anyOf.filter((option) => member(option, "type") !== "null") : [];
  const inner =
    typeof $ref === "string"
      ? $ref.split("/").slice(1).reduce<Json | undefined>(member, root)
      : options.length === 1 && options[0];
  return isObject(inner) ? { ...inner, ...schema } : schema;
}

function kindOf(schema: JsonObject, value: Json | undefined): Pick<Field, "kind" | "choices"> {
  const types = [schema.type ?? []].flat().filter((type) => type !== "null");
  const type = value === undefined ? (types.length === 1 ? types[0] : undefined) : typeof value;
  if (Array.isArray(schema.enum) || type === "boolean")
    return { kind: "choice", choices: Array.isArray(schema.enum) ? schema.enum : [true, false] };
  return {
    kind: type === "string" ? "text" : type === "number" || type === "integer" ? "number" : "json",
    choices: [],
  };
}

export function fieldsOf(root: JsonObject, args: JsonObject, schema: JsonObject = root, above: string[] = []): Field[] {
  const properties = isObject(schema.properties) ? schema.properties : {};
  return [...new Set([...Object.keys(properties), ...Object.keys(args)])].flatMap((key): Field[] => {
    const [own, original, path] = [plain(member(properties, key), root), member(args, key), [...above, key]];
    if (isObject(original) && isObject(own.properties) && path.length < DEEPEST)
      return fieldsOf(root, original, own, path);
    const name = path
      .map((step, index) => (/^[^.[\]\s"]+$/.test(step) ? `${index ? "." : ""}${step}` : `[${JSON.stringify(step)}]`))
      .join("");
    const description = typeof own.description === "string" ? own.description : undefined;
    const isRequired = Array.isArray(schema.required) && schema.required.includes(key);
    return [{ path, name, description, isRequired, original, ...kindOf(own, original) }];
  });
}

export function textOf({ kind, original }: Field): string {
  if (original === undefined) return "";
  return kind === "text" ? String(original) : JSON.stringify(original, null, kind === "json" ? 2 : 0);
}

/** An empty field leaves its argument out. Throws for text that is not of the field's kind. */
function readDraft({ kind, isRequired }: Field, text: string): Json | undefined {
  if (kind === "text") return text === "" && !isRequired ? undefined : text;
  if (text.trim() === "") return undefined;
  if (kind !== "number") return JSON.parse(text);
  // A Chinese keyboard types full-width digits. A comma is refused: it is a decimal point to some.
  const digits = text.normalize("NFKC").trim();
  if (!/^-?\d+(\.\d+)?$/.test(digits)) throw new RangeError(text);
  return Number(digits);
}

function withValue(holder: Json | undefined, [key, ...rest]: string[], value: Json | undefined): Json | undefined {
  if (key === undefined) return value;
  const entries = new Map(Object.entries(isObject(holder) ? holder : {}));
  const inner = withValue(entries.get(key), rest, value);
  if (inner === undefined) entries.delete(key);
  else entries.set(key, inner);
  return Object.fromEntries(entries);
}

export interface Reading {
  args: JsonObject;
  changes: { field: Field; value: Json | undefined }[];
  unreadable: Field[];
}

export function read(original: JsonObject, fields: readonly Field[], typed: Typed): Reading {
  const reading: Reading = { args: original, changes: [], unreadable: [] };
  for (const field of fields) {
    const text = typed.get(field.name);
    if (text === undefined || text === textOf(field)) continue;
    try {
      const value = readDraft(field, text);
      if (JSON.stringify(value) === JSON.stringify(field.original)) continue;
      reading.args = withValue(reading.args, field.path, value) as JsonObject;
      reading.changes.push({ field, value });
    } catch {
      reading.unreadable.push(field);
    }
  }
  return reading;
}
