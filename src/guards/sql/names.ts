import { type Dialect, foldAscii, type Name } from "./reading.js";
import { isSecretTable } from "./secrets.js";

const PART = '"(?:[^"]|"")+"|`(?:[^`]|``)+`|\\[[^\\]]+\\]|[^\\s."`[\\]*,();]+';

/** A name as a policy spells it: `orders`, `sales.orders`, `"Order Items"`. */
export const POLICY_NAME: RegExp = new RegExp(`^(?:(?:${PART})\\.){0,2}(?:${PART})$`);
/** Every table of one schema: `sales.*`. */
export const WHOLE_SCHEMA: RegExp = new RegExp(`^(?:${PART})\\.\\*$`);

/** Tables that SQLite makes up, which describe or expose all the others. */
const SQLITE_OWN_TABLE = /^(?:sqlite_|(?:dbstat|bytecode|tables_used)$)/;

/** Reads a name from the policy as the database would read it in a statement. */
export function parseName(text: string, dialect: Dialect, of: "table" | "function"): Name {
  return (text.match(new RegExp(PART, "g")) ?? []).map((part) => {
    const mark = /^["`[]/.exec(part)?.[0];
    const bare = mark ? part.slice(1, -1).replaceAll(mark === "[" ? "]]" : mark + mark, mark) : part;
    const keepsCase = dialect === "postgres" ? mark !== undefined : dialect === "mysql" && of === "table";
    return keepsCase ? bare : foldAscii(bare);
  });
}

export function nameKey(name: Name): string {
  return JSON.stringify(name);
}

/** Tells whether a table is among the policy's `tables`. One that holds credentials must be there by name. */
export function tableMatcher(tables: readonly string[], dialect: Dialect): (name: Name) => boolean {
  const parse = (text: string): Name => parseName(text, dialect, "table");
  const schemas = new Set(tables.filter((text) => WHOLE_SCHEMA.test(text)).map((text) => nameKey(parse(text))));
  const named = tables.filter((text) => !WHOLE_SCHEMA.test(text));
  const listed = new Set(named.map((text) => nameKey(qualify(parse(text), dialect))));
  return (name) => {
    const full = qualify(name, dialect);
    if (listed.has(nameKey(full))) return true;
    if (isSecretTable(name, dialect)) return false;
    if (dialect === "sqlite" && SQLITE_OWN_TABLE.test(full.at(-1) ?? "")) return false;
    return schemas.has(nameKey(full.slice(0, -1)));
  };
}

/** Adds the schema that a bare name is found in by default. MySQL's depends on the connection, so it stays bare. */
function qualify(name: Name, dialect: Dialect): Name {
  if (name.length > 1 || dialect === "mysql") return name;
  if (dialect === "sqlite") return ["main", ...name];
  return [name[0]?.startsWith("pg_") ? "pg_catalog" : "public", ...name];
}
