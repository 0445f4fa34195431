import type { Dialect, FunctionUse } from "../reading.js";
import { MYSQL_FUNCTIONS } from "./mysql.js";
import { POSTGRES_FUNCTIONS, POSTGRES_SURVEYS } from "./postgres.js";
import { SQLITE_FUNCTIONS, SQLITE_TABLE_FUNCTIONS, SQLITE_TABLE_SURVEYS } from "./sqlite.js";

/**
 * `harmless` works on its arguments alone. `survey` changes nothing either, but tells of settings or of tables that
 * the statement does not name. Anything else may write, wait, lock, read files or run SQL from a string.
 */
export function builtInKind({ name, form }: FunctionUse, dialect: Dialect): "harmless" | "survey" | undefined {
  const [bare, ...rest] =
    dialect === "postgres" && name.length === 2 && name[0] === "pg_catalog" ? name.slice(1) : name;
  // In any other schema, a familiar name is someone's own function.
  if (bare === undefined || rest.length > 0) return undefined;
  if (dialect === "mysql") return form === "call" && MYSQL_FUNCTIONS.has(bare) ? "harmless" : undefined;
  if (dialect === "sqlite" && form === "call") return SQLITE_FUNCTIONS.has(bare) ? "harmless" : undefined;
  if ((dialect === "postgres" ? POSTGRES_FUNCTIONS : SQLITE_TABLE_FUNCTIONS).has(bare)) return "harmless";
  return (dialect === "postgres" ? POSTGRES_SURVEYS : SQLITE_TABLE_SURVEYS).has(bare) ? "survey" : undefined;
}
