import {
  type FuncCall,
  loadModule,
  type ParseResult,
  parseSync,
  SqlError,
  scanSync,
  type WithClause,
} from "libpg-query";
import { FieldCalls, namesOf } from "./postgres-fields.js";
import {
  notARead,
  notOneStatement,
  type Reader,
  type Reading,
  SqlRefusal,
  showsSecrets,
  unknownConstruct,
  unparsable,
  words,
} from "./reading.js";
import { isSecretPostgresSetting } from "./secrets.js";

/** Every kind of node that a read may hold. Whatever a newer grammar adds is refused until it is listed. */
const READ_NODES = words(`
  SelectStmt ExplainStmt VariableShowStmt DefElem CommonTableExpr ResTarget SortBy WindowDef GroupingSet GroupingFunc
  RangeVar RangeSubselect RangeFunction RangeTableSample RangeTableFunc RangeTableFuncCol JoinExpr ColumnDef
  A_ArrayExpr A_Const A_Expr A_Indices A_Indirection A_Star BoolExpr BooleanTest CaseExpr CaseWhen CoalesceExpr
  CollateClause ColumnRef FuncCall MinMaxExpr NamedArgExpr NullTest ParamRef RowExpr SQLValueFunction SubLink
  TypeCast TypeName XmlExpr XmlSerialize List String Integer Float Boolean BitString
  JsonArgument JsonArrayAgg JsonArrayConstructor JsonArrayQueryConstructor JsonFuncExpr JsonIsPredicate JsonKeyValue
  JsonObjectAgg JsonObjectConstructor JsonParseExpr JsonScalarExpr JsonSerializeExpr JsonTable JsonTableColumn
  JsonValueExpr`);

/** Reads with PostgreSQL's own grammar. */
export async function loadPostgresReader(): Promise<Reader> {
  await loadModule();
  return (sql) => {
    const statements = parse(sql).stmts ?? [];
    if (statements.length !== 1) throw notOneStatement(statements.length);
    refuseAmbiguousBackslash(sql);
    const walk = new Walk(sql);
    walk.visit(statements[0]?.stmt, new Set());
    return walk.finish();
  };
}

function parse(sql: string): ParseResult {
  try {
    return parseSync(sql);
  } catch (error) {
    throw error instanceof SqlError ? unparsable(error.message) : error;
  }
}

/**
 * With `standard_conforming_strings` off, `'\'` does not end where it seems to. That is harmless only when the
 * quotes after it pair up and none can be hidden: the server then finds a string left open, and runs nothing.
 */
function refuseAmbiguousBackslash(sql: string): void {
  if (!sql.includes("\\'")) return;
  const bytes = Buffer.from(sql);
  for (const { start, end } of scanSync(sql).tokens) {
    const token = bytes.toString("utf8", start, end);
    const escaped = token.startsWith("'") && /(?<!\\)(?:\\\\)*\\'/.exec(token);
    if (!escaped) continue;
    const rest = token.slice(escaped.index + escaped[0].length) + bytes.toString("utf8", end);
    if (rest.split("'").length % 2 === 1 && !/\\'|--|\/\*|[$"]/.test(rest)) return;
    throw new SqlRefusal({ code: "sql.postgres_backslash" });
  }
}

function firstTextOf({ args: [first] = [] }: FuncCall): string | undefined {
  return first && "A_Const" in first ? first.A_Const.sval?.sval : undefined;
}

class Walk {
  private readonly reading: Reading = { tables: [], functions: [] };
  private readonly fields = new FieldCalls();

  constructor(private readonly sql: string) {}

  finish(): Reading {
    return { ...this.reading, functions: [...this.reading.functions, ...this.fields.uses()] };
  }

  /** Goes by keys, since the tree leaves out a node's kind where only one fits, as on each side of a UNION. */
  visit(node: unknown, outer: ReadonlySet<string>): void {
    if (typeof node !== "object" || node === null) return;
    const ctes = "withClause" in node ? this.visitWith(node.withClause as WithClause, outer) : outer;
    for (const [key, child] of Object.entries(node)) {
      if (key === "withClause") continue;
      if (/^[A-Z]/.test(key) && !READ_NODES.has(key)) throw this.refusalOf(key);
      this.note(key, child, ctes);
      this.visit(child, ctes);
    }
  }

  /** Without RECURSIVE, a name means the real table until its own definition has ended. */
  private visitWith({ ctes = [], recursive }: WithClause, outer: ReadonlySet<string>): ReadonlySet<string> {
    const names = ctes.map((cte) => ("CommonTableExpr" in cte && cte.CommonTableExpr.ctename) || "");
    const scope = new Set(recursive ? [...outer, ...names] : outer);
    ctes.forEach((cte, index) => {
      this.visit(cte, scope);
      scope.add(names[index] as string);
    });
    return scope;
  }

  private note(key: string, node: Record<string, never>, ctes: ReadonlySet<string>): void {
    switch (key) {
      case "intoClause":
        throw new SqlRefusal({ code: "sql.into" });
      case "lockingClause":
        throw new SqlRefusal({ code: "sql.lock" });
      case "VariableShowStmt":
        if (isSecretPostgresSetting(node.name ?? "")) throw showsSecrets(`SHOW ${node.name}`);
        this.reading.survey = { code: "sql.survey", params: { construct: "SHOW" } };
        break;
      case "RangeVar": {
        const name = [node.catalogname, node.schemaname, node.relname].filter((part) => part !== undefined);
        if (name.length > 1 || !ctes.has(node.relname ?? "")) this.reading.tables.push(name);
        break;
      }
      case "FuncCall":
        this.reading.functions.push({ name: namesOf(node.funcname), form: "call", firstText: firstTextOf(node) });
        break;
      case "RangeTableSample":
        this.reading.functions.push({ name: namesOf(node.method), form: "call" });
        break;
      case "A_Expr":
      case "SubLink":
      case "SortBy": {
        const [schema, operator] = namesOf(node.name ?? node.operName ?? node.useOp);
        if (operator !== undefined && schema !== "pg_catalog") {
          throw new SqlRefusal({ code: "sql.operator" });
        }
        break;
      }
      case "RangeFunction":
        this.fields.addSource(node);
        break;
      case "ColumnRef":
        this.fields.addColumn(node);
        break;
      case "A_Indirection":
        this.fields.addSelection(node);
        break;
    }
  }

  private refusalOf(node: string): SqlRefusal {
    if (!node.endsWith("Stmt")) return unknownConstruct(node);
    if (/^(?:Insert|Update|Delete|Merge)Stmt$/.test(node)) return notARead(node.replace("Stmt", "").toUpperCase());
    const first = scanSync(this.sql).tokens.find(({ text }) => /^\w/.test(text))?.text ?? node;
    return /^explain$/i.test(first) ? new SqlRefusal({ code: "sql.explains_write" }) : notARead(first.toUpperCase());
  }
}
