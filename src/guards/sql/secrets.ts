import { type Dialect, foldAscii, type Name, words } from "./reading.js";

/** Where a database keeps credentials: its accounts, its settings, and the text of other sessions' statements. */

const POSTGRES_TABLES = words(`
  pg_authid pg_shadow pg_user_mapping pg_user_mappings pg_subscription pg_foreign_server pg_foreign_data_wrapper
  user_mapping_options foreign_server_options foreign_data_wrapper_options
  _pg_user_mappings _pg_foreign_servers _pg_foreign_data_wrappers
  pg_settings pg_file_settings pg_db_role_setting pg_hba_file_rules
  pg_stat_activity pg_stat_statements pg_stat_monitor`);

/** The planner's statistics hold sample values of every table, and `pg_toast` the long ones: those above included. */
const POSTGRES_COPIES = /^(?:pg_statistic|pg_stats|pg_toast_\d+)$/;

/** By schema. A name with no schema is there because the connection may have been opened on `mysql`. */
const MYSQL_TABLES = new Map([
  ["mysql", /^(?!help_|time_zone|innodb_)/],
  ["information_schema", /^(?:processlist|innodb_trx|query_cache_info|(?:global|session|system)_variables)$/],
  ["performance_schema", /^(?:processlist|threads|(?:events|prepared)_statements_.*|.*variables.*|error_log)$/],
  ["sys", /^(?:x\$)?(?:processlist|session|.*_lock_waits)$/],
  ["", /^(?:global_priv|slave_master_info)$/],
]);

const SQLITE_TABLES = words("sqlite_user sqlite_stmt");

const MYSQL_VARIABLES = words(`
  report_password wsrep_sst_auth s3_access_key s3_secret_key hashicorp_key_management_token
  authentication_ldap_sasl_bind_root_pwd authentication_ldap_simple_bind_root_pwd`);

export function isSecretTable(name: Name, dialect: Dialect): boolean {
  const table = name.at(-1) ?? "";
  if (dialect === "postgres") return POSTGRES_TABLES.has(table) || POSTGRES_COPIES.test(table);
  if (dialect === "sqlite") return SQLITE_TABLES.has(table);
  return MYSQL_TABLES.get(foldAscii(name.at(-2) ?? ""))?.test(foldAscii(table)) ?? false;
}

/** A name with a dot is an extension's or an application's, which may keep anything there. */
export function isSecretPostgresSetting(name: string): boolean {
  return /^all$|conninfo$|_command$|\./i.test(name);
}

/** `text` is such as `@@global.report_password`. */
export function isSecretMysqlVariable(text: string): boolean {
  return MYSQL_VARIABLES.has(foldAscii(text).split(/[@.]/).at(-1) ?? "");
}

/** Whether a system variable whose name starts so may hold a credential. */
export function startsSecretMysqlVariable(start: string): boolean {
  return [...MYSQL_VARIABLES].some((name) => name.startsWith(foldAscii(start)));
}
