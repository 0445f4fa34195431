import { SchemaPlace } from "../guards/schema/declared.js";
import type { Keywords } from "../guards/schema/shape.js";
import type { ArgumentPath } from "../model/argument-path.js";
import type { ToolDefinition } from "../model/call.js";
import { snakeCase } from "../model/text.js";
import type { ToolPolicy } from "../policy/policy.js";

/** Which arguments look like a path, a URL or SQL. `init` proposes guards for them, and a default guard must not miss one. */

const PATH_NAME =
  /(^|_)(paths?|files?|(file|dir|folder)_?(paths?|names?)|pathnames?|dirs?|director(y|ies)|folders?|cwd|workdir)$/;
/** These are paths only on a server that works with folders. */
const ENDPOINT_NAME = /^(source|destination|src|dest|dst)s?$/;

interface TextArgument {
  path: ArgumentPath;
  /** Its last name, in snake case. */
  name: string;
  /** The schemas of it that take any text. */
  schemas: Keywords[];
}

function textArgumentsOf({ inputSchema = true }: ToolDefinition): TextArgument[] {
  return SchemaPlace.rootOf([inputSchema])
    .everyPlace()
    .flatMap(({ path, place }) => {
      const { alternatives } = place;
      const isText = ({ type, enum: choices, properties, items }: Keywords): boolean =>
        !choices && (type ? type.includes("string") : !properties && !items && place.types.size === 0);
      const schemas = alternatives.filter(isText);
      const last = String(path.findLast((step) => typeof step === "string"));
      const name = snakeCase(last);
      return schemas.length > 0 || alternatives.length === 0 ? [{ path, name, schemas }] : [];
    });
}

/** The arguments that a guard of this `type` would be for. `hasFolders` says that the server works with folders. */
export function argumentsLike(type: string, tool: ToolDefinition, { hasFolders = true } = {}): ArgumentPath[] {
  const isOne = ({ name, schemas }: TextArgument): boolean => {
    if (type === "path") return PATH_NAME.test(name) || (hasFolders && ENDPOINT_NAME.test(name));
    if (type === "url") return /(^|_)urls?$/.test(name) || schemas.some(({ format }) => format === "url");
    const speaksOfSql = (): boolean => /\bSQL/.test(`${tool.description} ${JSON.stringify(tool.inputSchema)}`);
    return type === "sql" && (name === "sql" || (/^(query|statement)$/.test(name) && speaksOfSql()));
  };
  return textArgumentsOf(tool)
    .filter(isOne)
    .map(({ path }) => path);
}

/** The arguments that need no further guard. A `text` guard says nothing of where a value leads. */
export function coveredArguments({ guards, unguarded }: ToolPolicy): ArgumentPath[] {
  return [...guards.flatMap(({ type, paths }) => (type === "text" ? [] : paths)), ...unguarded];
}

export function isPathName(key: string): boolean {
  const name = snakeCase(key);
  return PATH_NAME.test(name) || ENDPOINT_NAME.test(name);
}
