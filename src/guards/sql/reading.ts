import type { SqlFinding } from "../../model/findings/sql.js";

export const DIALECTS = ["postgres", "mysql", "sqlite"] as const;
export type Dialect = (typeof DIALECTS)[number];

/** The parts of a dotted name, without quotes, and with case folded wherever the database would fold it. */
export type Name = readonly string[];

export interface FunctionUse {
  name: Name;
  /** `table` stands in a FROM clause of MySQL or SQLite; `field` is PostgreSQL's `(x).name`, which can mean `name(x)`. */
  form: "call" | "table" | "field";
  /** In PostgreSQL, the first argument if it is a string constant. */
  firstText?: string;
}

/** What a statement that only reads would touch. Whether it may is the policy's business. */
export interface Reading {
  tables: Name[];
  functions: FunctionUse[];
  /** It has a construct, such as SHOW, that tells of the server or of tables that it does not name. */
  survey?: SqlFinding;
}

export type Reader = (sql: string) => Reading;

/** Thrown for a statement that no policy permits. */
export class SqlRefusal extends Error {
  constructor(readonly finding: SqlFinding) {
    super(finding.code);
  }
}

export function notOneStatement(count: number): SqlRefusal {
  return new SqlRefusal(count === 0 ? { code: "sql.empty" } : { code: "sql.several", params: { count } });
}

export function notARead(construct: string): SqlRefusal {
  return new SqlRefusal({ code: "sql.not_read", params: { construct } });
}

export function showsSecrets(construct: string): SqlRefusal {
  return new SqlRefusal({ code: "sql.secret_construct", params: { construct } });
}

export function unparsable(error: string): SqlRefusal {
  return new SqlRefusal({ code: "sql.unparsable", params: { error } });
}

export function unknownConstruct(construct: string): SqlRefusal {
  return new SqlRefusal({ code: "sql.unknown_construct", params: { construct } });
}

/** Databases fold only ASCII letters, whereas `toLowerCase` would turn the Kelvin sign into a k. */
export function foldAscii(text: string): string {
  return text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}

export function words(text: string): ReadonlySet<string> {
  return new Set(text.trim().split(/\s+/));
}
