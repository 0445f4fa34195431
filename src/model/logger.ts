/** Where operational messages go. A pino logger fits. Never pass it arguments, results, tokens or webhook URLs. */
export interface Logger {
  debug(fields: object, message: string): void;
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}
