import { foldAscii, type Reading, SqlRefusal, unknownConstruct, words } from "./reading.js";
import type { TokenDialect } from "./tokens.js";

/** Every kind of node that a read may hold. The parser knows many more, from other databases. */
const READ_NODES = words(`
  Query Explain ExplainTable Select SetOperation Values Subquery Exists
  Table Derived NestedJoin JsonTable Named ForOrdinality Nested Default MySql IndexedBy
  Join Inner Left LeftOuter Right RightOuter FullOuter CrossJoin StraightJoin On Using
  UnnamedExpr ExprWithAlias Wildcard QualifiedWildcard ObjectName Expressions LimitOffset OffsetCommaLimit
  Identifier CompoundIdentifier Value Tuple BinaryOp UnaryOp Between Case Cast Convert Collate In InList InSubquery
  AnyOp AllOp Like RLike MemberOf MatchAgainst Interval TypedString Extract Substring Trim Position Ceil Floor
  IsNull IsNotNull IsTrue IsNotTrue IsFalse IsNotFalse IsUnknown IsNotUnknown IsDistinctFrom IsNotDistinctFrom
  Function List Unnamed Expr OrderBy Limit Separator WindowSpec NamedWindow Preceding Following DateTimeField Week
  Number Boolean Placeholder SingleQuotedString DoubleQuotedString HexStringLiteral SingleQuotedByteStringLiteral
  Keyword Assignment JsonReturningClause`);

/** Keys under which there are only types and the parser's own notes. */
const INERT = words("span data_type type select_token with_token closing_paren_token case_token end_token token");

/** Reserved words that lead to a table. If the parser took one for a name, it has missed that table. */
const LEADS_TO_TABLE = words("from join straight_join select in union except intersect with");

/** Tables that SQLite and its shell supply, which run a pragma or read files when they are selected from. */
const SQLITE_ACTIVE_TABLE = /^(?:pragma_|(?:sqlite_dbpage|sqlite_dbdata|sqlite_dbptr|fsdir|zipfile)$)/;

interface Identifier {
  value: string;
  quote_style?: string;
}

type ObjectName = { Identifier?: Identifier }[];

interface Named {
  name: ObjectName;
  args?: unknown;
}

interface With {
  recursive: boolean;
  cte_tables: { alias: { name: { value: string } } }[];
}

export function readTree(statement: unknown, dialect: TokenDialect): Reading {
  const walk = new Walk(dialect);
  walk.visit(statement, new Set());
  return walk.reading;
}

class Walk {
  readonly reading: Reading = { tables: [], functions: [] };

  constructor(private readonly dialect: TokenDialect) {}

  visit(node: unknown, outer: ReadonlySet<string>): void {
    if (typeof node !== "object" || node === null) return;
    refuseKeywordAsName(node);
    const definitions = Array.isArray(node) ? undefined : (node as { with?: With }).with;
    const ctes = definitions ? this.visitWith(definitions, outer) : outer;
    for (const [key, child] of Object.entries(node)) {
      if (key === "with" || INERT.has(key) || child === undefined || child === null) continue;
      if (/^[A-Z]/.test(key) && !READ_NODES.has(key)) throw unknownConstruct(key);
      if (key === "into") throw new SqlRefusal({ code: "sql.into" });
      if (key === "locks" && child.length > 0) throw new SqlRefusal({ code: "sql.lock" });
      if (key === "Table") this.noteTable(child, ctes);
      if (key === "ExplainTable") this.noteTable({ name: child.table_name }, ctes);
      if (key === "Function") this.noteFunction(child, "call");
      this.visit(child, ctes);
    }
  }

  /**
   * In SQLite every name of a WITH is seen by every definition. In MySQL a definition sees the earlier ones, and
   * itself under RECURSIVE; MariaDB does not always let it see those of an outer WITH, so these count as tables.
   */
  private visitWith({ cte_tables, recursive }: With, outer: ReadonlySet<string>): ReadonlySet<string> {
    const names = cte_tables.map(({ alias }) => this.fold(alias.name.value));
    const scope = new Set(this.dialect === "sqlite" ? [...outer, ...names] : []);
    cte_tables.forEach((cte, index) => {
      if (recursive) scope.add(names[index] as string);
      this.visit(cte, scope);
      scope.add(names[index] as string);
    });
    return new Set([...outer, ...names]);
  }

  private noteTable(table: Named, ctes: ReadonlySet<string>): void {
    const name = partsOf(table).map((part) => this.fold(part));
    const last = name.at(-1) ?? "";
    if (table.args || (this.dialect === "sqlite" && SQLITE_ACTIVE_TABLE.test(last))) {
      this.noteFunction(table, "table");
      return;
    }
    const isDual = this.dialect === "mysql" && foldAscii(last) === "dual" && !table.name[0]?.Identifier?.quote_style;
    if (name.length > 1 || !(isDual || ctes.has(last))) this.reading.tables.push(name);
  }

  private noteFunction(call: Named, form: "call" | "table"): void {
    this.reading.functions.push({ name: partsOf(call).map(foldAscii), form });
  }

  /** MySQL tells tables apart by case, at least on Linux. */
  private fold(name: string): string {
    return this.dialect === "sqlite" ? foldAscii(name) : name;
  }
}

function partsOf({ name }: Named): string[] {
  if (!Array.isArray(name)) throw unknownConstruct("TABLE");
  return name.map((part) => {
    if (!part.Identifier) throw new SqlRefusal({ code: "sql.computed_name" });
    return part.Identifier.value;
  });
}

function refuseKeywordAsName({ value, quote_style }: Partial<Identifier>): void {
  if (typeof value === "string" && !quote_style && LEADS_TO_TABLE.has(foldAscii(value))) {
    throw new SqlRefusal({ code: "sql.keyword_as_name", params: { keyword: value } });
  }
}
