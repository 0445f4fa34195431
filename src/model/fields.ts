import { didYouMean, listOf, quote } from "./text.js";

/**
 * Names a field that `given` should not have. Ignoring a misspelt one would drop what it was meant to say: a tenant,
 * an idempotency key, an approver's edit.
 */
export function strayField(what: string, given: unknown, known: readonly string[]): string | undefined {
  if (typeof given !== "object" || given === null) return undefined;
  for (const name of Object.keys(given)) {
    if (known.includes(name) || (given as Record<string, unknown>)[name] === undefined) continue;
    return `${what} has no field ${quote(name)}.${didYouMean(name, known)} It takes ${listOf(known)}`;
  }
  return undefined;
}
