import type { SchemaIssue } from "../../model/findings/schema.js";
import type { Json, JsonObject, JsonSchema } from "../../model/json.js";
import { withOneTimeLimit } from "../pattern/time-limit.js";
import { ifQuick, inThread } from "../threads/pool.js";
import { declaredBy } from "./declared.js";
import { Explainer } from "./explain.js";
import { IssueList } from "./issue-list.js";
import { normalise } from "./normalise.js";
import { facetsOf } from "./shape.js";
import { Validator } from "./validator.js";

/** Arguments with more values than this are checked in a thread. Long text counts as several. */
const MOST_QUICK_VALUES = 5000;
const CHARACTERS_IN_A_VALUE = 256;

/**
 * The check of a tool's arguments against all of its schemas; no issues means valid. Compiling throws for an unusable
 * schema, and the check throws when it runs out of time.
 */
export function compileArgumentsSchema(
  schemas: readonly JsonSchema[],
  options: { allowUnknown: boolean },
): (args: JsonObject) => SchemaIssue[] {
  const validators = schemas.map((schema) => new Validator(normalise(schema), { formats: true }));
  const { names, patterns, admitsOthers } = declaredBy(
    validators.flatMap(({ document }) => facetsOf([document.root], document)),
  );
  const takesAnyName = options.allowUnknown || admitsOthers;
  const isUnknown = (name: string): boolean => !names.has(name) && !patterns.some((pattern) => pattern.test(name));

  function check(args: JsonObject): SchemaIssue[] {
    const refusing = validators.filter((validator) => !validator.validate(args));
    const unknown = takesAnyName ? [] : Object.keys(args).filter(isUnknown);
    if (refusing.length + unknown.length === 0) return [];
    const issueList = new IssueList();
    for (const validator of refusing) new Explainer(validator, issueList).explain(validator.document.root, args, []);
    for (const name of unknown) {
      if (!issueList.isFull) issueList.addUnknown([], args, name, [...names]);
    }
    return issueList.issues;
  }

  return (args) => withOneTimeLimit(() => check(args));
}

/** The same check for an agent's call. Where it would hold up the event loop, it runs in a thread, in that agent's turn. */
export function compileCallCheck(
  schemas: readonly JsonSchema[],
  { allowUnknown }: { allowUnknown: boolean },
): (args: JsonObject, agent: string) => Promise<SchemaIssue[]> {
  const check = compileArgumentsSchema(schemas, { allowUnknown });
  return async (args, agent) => {
    const issues = roomAfter(args, MOST_QUICK_VALUES) >= 0 ? ifQuick(() => check(args)) : undefined;
    if (issues) return issues;
    const found = await inThread(agent, "schema", () => ({ schemas, allowUnknown, args: JSON.stringify(args) }));
    const issueList = new IssueList();
    for (const [place, finding] of found) issueList.add(place, finding);
    return issueList.issues;
  };
}

/** What is left of `room` once `value` is counted. It stops counting below zero. */
function roomAfter(value: Json, room: number): number {
  let left = room - 1 - (typeof value === "string" ? value.length / CHARACTERS_IN_A_VALUE : 0);
  if (typeof value !== "object" || value === null) return left;
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    if (left < 0) break;
    left = roomAfter((value as JsonObject)[key] as Json, left - String(key).length / CHARACTERS_IN_A_VALUE);
  }
  return left;
}
