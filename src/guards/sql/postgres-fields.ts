import type { A_Indirection, ColumnRef, Node, RangeFunction } from "libpg-query";
import { type FunctionUse, SqlRefusal, words } from "./reading.js";

/** Functions whose one column is named after the alias, or after the function where there is no alias. */
const NAMED_BY_ALIAS = words(`
  generate_series generate_subscripts unnest regexp_matches regexp_split_to_table string_to_table
  json_object_keys jsonb_object_keys jsonb_path_query`);

/** Functions that always give whole rows, as a table does. */
const GIVES_ROWS = /^jsonb?_(?:populate|to)_record(?:set)?$/;

/** Fields of the rows that built-in functions and ROW() make. No built-in function has such a name. */
const BUILT_IN_FIELD = /^(?:key|value|ordinality|f\d+)$/;

/**
 * PostgreSQL reads `(x).f` as `f(x)` when x has no such field, so `(10).pg_sleep` sleeps. So does `n.pg_sleep`
 * after `FROM abs(10) n`. This finds every name that may be such a call.
 */
export class FieldCalls {
  /** For each alias of a function in FROM, anywhere in the statement, the columns that it certainly has. */
  private readonly sources = new Map<string, Set<string>>();
  private readonly columns: [source: string, column: string][] = [];
  private readonly selected: string[] = [];

  addSource({ alias, functions = [], coldeflist }: RangeFunction): void {
    const [first] = functions;
    const call = first && "List" in first ? first.List.items?.[0] : undefined;
    const name = call && "FuncCall" in call ? namesOf(call.FuncCall.funcname).at(-1) : undefined;
    const source = alias?.aliasname ?? name;
    if (source === undefined) throw new SqlRefusal({ code: "sql.no_alias" });
    if (coldeflist || functions.length > 1 || GIVES_ROWS.test(name ?? "")) return;
    const declared = namesOf(alias?.colnames);
    if (declared.length === 0 && NAMED_BY_ALIAS.has(name ?? "")) declared.push(source);
    const earlier = this.sources.get(source);
    this.sources.set(source, new Set(declared.filter((column) => earlier?.has(column) ?? true)));
  }

  addColumn({ fields }: ColumnRef): void {
    const [source, column] = namesOf(fields);
    if (source !== undefined && column !== undefined) this.columns.push([source, column]);
  }

  addSelection({ indirection }: A_Indirection): void {
    this.selected.push(...namesOf(indirection));
  }

  uses(): FunctionUse[] {
    const undeclared = this.columns.filter(([source, column]) => this.sources.get(source)?.has(column) === false);
    return [...this.selected, ...undeclared.map(([, column]) => column)]
      .filter((field) => !BUILT_IN_FIELD.test(field))
      .map((field) => ({ name: [field], form: "field" }));
  }
}

export function namesOf(nodes: readonly Node[] = []): string[] {
  return nodes.flatMap((node) => ("String" in node ? [node.String.sval ?? ""] : []));
}
