import { z } from "zod";
import { oneOrMany, word } from "../../model/options.js";
import { type Guard, PASS, refuse, type Verdict } from "../guard.js";
import { inThread } from "../threads/pool.js";
import { TaskFailure } from "../threads/thread.js";
import { builtInKind } from "./functions/built-ins.js";
import { nameKey, POLICY_NAME, parseName, tableMatcher, WHOLE_SCHEMA } from "./names.js";
import { DIALECTS, type FunctionUse, type Name, type Reading } from "./reading.js";
import { isSecretPostgresSetting, isSecretTable } from "./secrets.js";

const MAX_LENGTH = 100_000;
const READ_LIMIT_MS = 2_000;

const tableName = z
  .string()
  .trim()
  .refine((text) => POLICY_NAME.test(text) || WHOLE_SCHEMA.test(text), {
    error: 'must be one table as SQL spells it, such as orders, sales.orders or "Order Items", or a schema as sales.*',
  });
const functionName = z.string().trim().regex(POLICY_NAME, {
  error: "must be one function's name without brackets, such as similarity or reports.total",
});

export const sqlOptions = z.strictObject({
  dialect: z.preprocess(
    (value) => (typeof value === "string" && /^postgresql$/i.test(value) ? "postgres" : value),
    word(DIALECTS),
  ),
  tables: oneOrMany(tableName).optional(),
  functions: oneOrMany(functionName).optional(),
});

/** Passes exactly one statement that only reads, from the tables and through the functions that the policy permits. */
export function createSqlGuard(options: z.output<typeof sqlOptions>): Guard {
  const { dialect, tables, functions = [] } = options;
  const mayRead = tables ? tableMatcher(tables, dialect) : (name: Name): boolean => !isSecretTable(name, dialect);
  const extraFunctions = new Set(functions.map((text) => nameKey(parseName(text, dialect, "function"))));

  function mayCall(use: FunctionUse): boolean {
    const kind = builtInKind(use, dialect);
    return (
      kind === "harmless" ||
      (kind === "survey" && !tables && !mayShowSecretSetting(use)) ||
      extraFunctions.has(nameKey(use.name))
    );
  }

  function judge(reading: Reading): Verdict {
    const call = reading.functions.find((use) => !mayCall(use));
    if (call) {
      const code = call.form === "field" ? "sql.field" : "sql.function";
      return refuse({
        code: mayShowSecretSetting(call) ? "sql.secret_setting" : code,
        params: { name: call.name.join(".") },
      });
    }
    const table = reading.tables.find((name) => !mayRead(name));
    if (table) {
      const code = isSecretTable(table, dialect) ? "sql.secret_table" : "sql.table";
      return refuse({ code, params: { name: table.join(".") } });
    }
    return tables && reading.survey ? refuse(reading.survey) : PASS;
  }

  return {
    allowed: { code: "allowed.sql", params: { dialect, tables, functions } },
    async check(value, { principal }) {
      if (typeof value !== "string") return refuse({ code: "sql.not_text" });
      if (value.length > MAX_LENGTH) return refuse({ code: "sql.too_long", params: { max: MAX_LENGTH } });
      if (value.trim() === "") return refuse({ code: "sql.empty" });
      if (value.includes("\0")) return refuse({ code: "sql.nul" });
      try {
        const answer = await inThread(principal.agent, dialect, () => value, READ_LIMIT_MS);
        return "refusal" in answer ? refuse(answer.refusal) : judge(answer.reading);
      } catch (error) {
        if (error instanceof TaskFailure) return refuse({ code: "sql.too_complex" });
        throw error;
      }
    },
  };
}

function mayShowSecretSetting({ name, firstText }: FunctionUse): boolean {
  return name.at(-1) === "current_setting" && (firstText === undefined || isSecretPostgresSetting(firstText));
}
