import { homedir } from "node:os";
import { dirname, isAbsolute, sep } from "node:path";
import { absoluteFrom, locate, statsOf } from "../../guards/path/locate.js";
import { builtInKind } from "../../guards/sql/functions/built-ins.js";
import type { Dialect, Name } from "../../guards/sql/reading.js";
import { inThread } from "../../guards/threads/pool.js";
import { urlJudge } from "../../guards/url.js";
import type { Json } from "../../model/json.js";
import { visible } from "../../model/text.js";
import { Sightings } from "./sightings.js";

/** What a guard would have to list to let one value pass, found with the guards' own parsers. */

const LONGEST_NAME = 300;
const FEWEST_SIBLINGS = 5;
const DEEPEST_PARENT = 20;

/** Gives undefined for a value that no such guard would pass. */
export type ValueReader = (value: Json) => Promise<string[] | undefined> | string[] | undefined;

/** Whether a policy would read this text as it stands: not as a variable or a wildcard, and with nothing trimmed. */
export function isPlain(text: string): boolean {
  return text.length <= LONGEST_NAME && text === visible(text).trim() && !/\$\{|\*/.test(text);
}

/** As `https://example.com:8443`. */
export const readUrlOrigin: ValueReader = (value) => {
  if (typeof value !== "string" || !URL.canParse(value)) return undefined;
  const { protocol, port } = new URL(value);
  // With no host allowed, the guard's refusal names the host as the guard reads it.
  const verdict = urlJudge({ hosts: [], schemes: [protocol] })(value);
  if (verdict.ok || verdict.finding.code !== "url.host") return undefined;
  return [`${protocol}//${verdict.finding.params.host}${port && `:${port}`}`];
};

/** The real folder. Only a guard says where a relative path starts, so without one that cannot be read. */
export function folderOf(value: Json): string[] | undefined {
  if (typeof value !== "string" || !(isAbsolute(value) || value.startsWith("~/"))) return undefined;
  const { path, link } = locate(absoluteFrom("", value));
  const folder = statsOf(path)?.isDirectory() ? path : dirname(path);
  return link === undefined ? [folder] : [folder, dirname(link)];
}

/** Many rare folders side by side, such as one for each job, stand for their parent, unless that is very wide. */
export function withParents(
  given: Map<string, Sightings>,
  isRare: (seen: Sightings) => boolean,
): Map<string, Sightings> {
  const folders = new Map(given);
  // The deepest come first, so that days can stand for their month, and months for their year.
  for (let depth = DEEPEST_PARENT; depth > 2; depth--) {
    const families = new Map<string, { children: Set<unknown>; members: string[] }>();
    for (const [folder, seen] of folders) {
      const names = folder.split(sep);
      if (names.length <= depth || !isRare(seen)) continue;
      const parent = names.slice(0, depth).join(sep);
      const family = families.get(parent) ?? { children: new Set(), members: [] };
      family.children.add(names[depth]);
      family.members.push(folder);
      families.set(parent, family);
    }
    for (const [parent, { children, members }] of families) {
      if (children.size < FEWEST_SIBLINGS || parent === homedir()) continue;
      const all = Sightings.of([parent, ...members].flatMap((folder) => folders.get(folder) ?? []));
      if (all.sessions < FEWEST_SIBLINGS) continue;
      for (const folder of members) folders.delete(folder);
      folders.set(parent, all);
    }
  }
  return folders;
}

/** Tables as a policy spells them, and functions that need listing as `name()`. */
export function tableReader(dialect: Dialect): ValueReader {
  const bare = dialect === "mysql" ? /^[a-z_]\w*$/i : /^[a-z_][a-z\d_]*$/;
  const spell = (name: Name): string =>
    name.map((part) => (bare.test(part) ? part : `"${part.replaceAll('"', '""')}"`)).join(".");
  const usualSchema = { postgres: /^public\.(?!"?pg_)/, sqlite: /^main\./, mysql: /^$/ }[dialect];
  return async (value) => {
    const answer = typeof value === "string" ? await inThread("suggest", dialect, () => value) : undefined;
    if (!answer || "refusal" in answer || answer.reading.survey) return undefined;
    const { tables, functions } = answer.reading;
    return [
      ...tables.map((name) => spell(name).replace(usualSchema, "")),
      ...functions.filter((use) => builtInKind(use, dialect) !== "harmless").map(({ name }) => `${spell(name)}()`),
    ];
  };
}

/** Away from zero, to one significant digit. */
export function roundOut(number: number): number {
  const [digits = "", exponent] = Math.abs(number).toExponential(9).split("e");
  return Math.sign(number) * Number(`${Math.ceil(Number(digits))}e${exponent}`);
}

export const readMagnitude: ValueReader = (value) =>
  typeof value === "number" ? [String(roundOut(value))] : undefined;
