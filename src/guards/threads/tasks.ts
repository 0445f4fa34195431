import type { Place } from "../../model/argument-path.js";
import type { SchemaFinding } from "../../model/findings/schema.js";
import type { ShellPart } from "../../model/findings/shell.js";
import type { SqlFinding } from "../../model/findings/sql.js";
import type { JsonSchema } from "../../model/json.js";
import type { Verdict } from "../guard.js";
import type { Job } from "../shell/line.js";
import type { ShellOptions } from "../shell/options.js";
import { type Dialect, type Reader, type Reading, SqlRefusal } from "../sql/reading.js";
import type { TextOptions } from "../text/text-guard.js";
import type { UrlOptions } from "../url.js";

/** What a thread can be asked to do. Each task loads its code when it is first needed. */

interface Signatures extends Record<Dialect, (sql: string) => { reading: Reading } | { refusal: SqlFinding }> {
  /** The arguments come as JSON text, which is far quicker to pass than many small values. */
  schema(input: { schemas: readonly JsonSchema[]; allowUnknown: boolean; args: string }): [Place, SchemaFinding][];
  shell(input: { options: ShellOptions; baseDir: string; job: Job }): ShellPart[];
  text(input: { options: TextOptions; value: string }): Verdict;
  url(input: { options: UrlOptions; value: string }): Verdict;
}

export type Task = keyof Signatures;
export type InputOf<Name extends Task> = Parameters<Signatures[Name]>[0];
export type AnswerOf<Name extends Task> = ReturnType<Signatures[Name]>;

function reading(read: Reader): Signatures[Dialect] {
  return (sql) => {
    try {
      return { reading: read(sql) };
    } catch (error) {
      if (error instanceof SqlRefusal) return { refusal: error.finding };
      throw error;
    }
  };
}

export const TASKS: { [Name in Task]: () => Promise<Signatures[Name]> } = {
  postgres: async () => reading(await (await import("../sql/postgres-reader.js")).loadPostgresReader()),
  mysql: async () => reading(await (await import("../sql/statement-reader.js")).loadStatementReader("mysql")),
  sqlite: async () => reading(await (await import("../sql/statement-reader.js")).loadStatementReader("sqlite")),
  async schema() {
    const { compileArgumentsSchema } = await import("../schema/arguments-schema.js");
    return ({ schemas, allowUnknown, args }) =>
      compileArgumentsSchema(schemas, { allowUnknown })(JSON.parse(args)).map(({ place, finding }) => [place, finding]);
  },
  async shell() {
    const [{ judgeLine }, { compileShellRules }] = await Promise.all([
      import("../shell/judge.js"),
      import("../shell/options.js"),
    ]);
    return ({ options, baseDir, job }) => judgeLine(compileShellRules(options, baseDir), job).parts;
  },
  async text() {
    const { textJudge } = await import("../text/text-guard.js");
    return ({ options, value }) => textJudge(options)(value);
  },
  async url() {
    const { urlJudge } = await import("../url.js");
    return ({ options, value }) => urlJudge(options)(value);
  },
};
