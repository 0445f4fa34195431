import type { JsonObject } from "../json.js";

/**
 * A finding is a code with parameters, such as `{ code: "range.above", params: { value: 900, max: 500 } }`. Parameters
 * are data: uncut and unquoted, so that they can be masked. Sentences are made from findings, and never parsed.
 */

/** For each code, the English sentence that is made from its parameters. */
export type Sentences = Record<string, (params: never) => string>;

/** Any one finding that `Table` can word. */
export type FindingIn<Table extends Sentences> = {
  [Code in keyof Table & string]: Parameters<Table[Code]> extends [undefined?]
    ? { code: Code; params?: undefined }
    : { code: Code; params: Parameters<Table[Code]>[0] };
}[keyof Table & string];

export function wordWith<Table extends Sentences>(table: Table, { code, params }: FindingIn<Table>): string {
  return (table[code] as (params: JsonObject | undefined) => string)(params as JsonObject | undefined);
}
