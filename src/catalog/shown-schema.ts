import { type JsonObject, type JsonSchema, objectIn } from "../model/json.js";

/**
 * The one schema that a model is shown when a tool has both its own and the policy's. It is a guide: model APIs refuse
 * a top-level `allOf`, so the two are overlaid here, while calls are validated against each.
 */
export function shownSchema(own: JsonSchema | undefined, fromPolicy: JsonSchema | undefined): JsonObject {
  const [base, over] = [objectIn(own), objectIn(fromPolicy)];
  const schema: JsonObject = { ...over, ...base, type: "object" };
  if (own === undefined || fromPolicy === undefined) return schema;

  const [baseProperties, overProperties] = [objectIn(base.properties), objectIn(over.properties)];
  schema.properties = Object.fromEntries(
    Object.keys({ ...baseProperties, ...overProperties }).map((name) => [
      name,
      { ...objectIn(baseProperties[name]), ...objectIn(overProperties[name]) },
    ]),
  );
  const required = [...new Set([base.required, over.required].filter(Array.isArray).flat())];
  if (required.length > 0) schema.required = required;
  for (const key of ["$defs", "definitions"]) {
    if (key in schema) schema[key] = { ...objectIn(over[key]), ...objectIn(base[key]) };
  }
  return schema;
}
