import { normalise } from "../../src/guards/schema/normalise.js";
import { type Keywords, referredTo, type SchemaDocument, type Shape } from "../../src/guards/schema/shape.js";
import type { Json, JsonSchema } from "../../src/model/json.js";

const FORMATS: Record<string, string> = {
  date: "2030-01-31",
  time: "09:30:00Z",
  "date-time": "2030-01-31T09:30:00Z",
  duration: "P1D",
  email: "a@example.com",
  ipv4: "192.0.2.1",
  ipv6: "2001:db8::1",
  uri: "https://example.com/",
  url: "https://example.com/",
  uuid: "123e4567-e89b-42d3-a456-426614174000",
  byte: "YQ==",
};

/** The least that a schema asks for: its required arguments, each with a simple value. */
export function sampleArguments(schema: JsonSchema, textMatching: (pattern: string) => string[]): Json {
  const document = normalise(schema);

  function sample(given: Shape | undefined, fallbackType: string = "string"): Json {
    const shape = flatten(given, document);
    if (shape.enum)
      return shape.enum.find((value) => !shape.type || shape.type.some((type) => fits(type, value))) ?? null;
    const type = shape.type?.[0] ?? (shape.properties ? "object" : fallbackType);
    if (type === "object") {
      const names = new Set([
        ...(shape.required ?? []),
        ...Object.keys(shape.properties ?? {}).slice(0, shape.minProperties ?? 0),
      ]);
      return Object.fromEntries([...names].map((name) => [name, sample(shape.properties?.[name])]));
    }
    if (type === "array")
      return Array.from({ length: shape.minItems ?? 0 }, (_, at) => sample(shape.prefixItems?.[at] ?? shape.items));
    if (type === "number" || type === "integer") {
      const ceiling = shape.maximum ?? Number.POSITIVE_INFINITY;
      return shape.minimum ?? Math.min((shape.exclusiveMinimum ?? 0) + 1, ceiling);
    }
    if (type !== "string") return type === "boolean" ? true : null;
    const { minLength = 1, maxLength = Number.POSITIVE_INFINITY, pattern, format = "" } = shape;
    const matching = pattern === undefined ? [] : textMatching(pattern);
    return (
      matching.find(({ length }) => length >= minLength && length <= maxLength) ??
      FORMATS[format] ??
      "a".repeat(minLength)
    );
  }

  return sample(document.root, "object");
}

function fits(type: string, value: Json): boolean {
  return typeof value === (type === "integer" ? "number" : type);
}

/** One set of keywords: references followed, `allOf` merged and the first of each choice taken. */
function flatten(shape: Shape | undefined, document: SchemaDocument): Keywords {
  if (typeof shape !== "object") return {};
  const parts = [referredTo(shape, document), ...(shape.allOf ?? []), shape.anyOf?.[0], shape.oneOf?.[0]];
  return parts
    .map((part) => flatten(part, document))
    .reduce(
      (merged, part) =>
        Object.assign({}, part, merged, {
          required: [...(merged.required ?? []), ...(part.required ?? [])],
          properties: (merged.properties ?? part.properties) && { ...part.properties, ...merged.properties },
        }),
      shape,
    );
}
