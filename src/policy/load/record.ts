import { sha256Hex } from "../../model/ids.js";
import { isJsonObject, type Json } from "../../model/json.js";
import { pause } from "../../model/slices.js";
import { maskFormatsInText } from "../../privacy/secrets.js";
import type { Policy } from "../policy.js";
import type { Path } from "../problems.js";
import { isCredentialPlace, looksRandom, mayBeSecret } from "./credentials.js";
import { type Draft, fillVariables, mapTexts } from "./draft.js";
import { GUARD_TYPES } from "./guards.js";
import { guardShape } from "./shapes.js";

/** What the log gets of a policy. Two policies that decide differently must differ there, and no secret may show. */

const LEFT_OUT = "[left out]";
/** Anyone who reads the log can test guesses against a digest. Random text of this length is out of their reach. */
const SHORTEST_UNGUESSABLE = 20;

export async function policyRecordOf(
  draft: Draft,
  credentials: readonly string[],
  documents: ReadonlyMap<string, { digest: string }>,
): Promise<Pick<Policy, "digest" | "document">> {
  const isSetting = (name: string, value: string, path: Path): boolean =>
    !listsPrivateText(path) && !mayBeSecret(name, value) && !credentials.some((one) => value.includes(one));
  const apis = Object.entries(Object(draft.written.apis)).map(([name, api]) => [
    name,
    { ...Object(api), openapi_sha256: documents.get(name)?.digest },
  ]);
  const written = documents.size === 0 ? draft.written : { ...draft.written, apis: Object.fromEntries(apis) };
  const filledWhere = (shows: typeof isSetting): Json =>
    mapTexts(written, (text, path) =>
      isCredentialPlace(path) ? text : fillVariables(text, (name, value) => shows(name, value, path)),
    );
  const digested = filledWhere(
    (name, value, path) => isSetting(name, value, path) || (value.length >= SHORTEST_UNGUESSABLE && looksRandom(value)),
  );
  const digest = sha256Hex(JSON.stringify(digested));
  await pause();
  const filled = filledWhere(isSetting);
  await pause();
  return { digest, document: JSON.parse(JSON.stringify(withoutCredentials(filled, []))) };
}

/** The rest of `path` inside a guard, if it leads into one. */
function insideGuard(path: Path): Path | undefined {
  const depth =
    path[0] === "tools" ? 2 : ["upstreams", "apis"].includes(String(path[0])) && path[2] === "defaults" ? 3 : undefined;
  return depth !== undefined && path[depth] === "guards" && path.length > depth + 1 ? path.slice(depth + 2) : undefined;
}

/** Text that must not get out is often itself a secret. */
function listsPrivateText(path: Path): boolean {
  const option = insideGuard(path)?.[0];
  return path[0] === "privacy" || option === "forbid_words" || option === "forbid_patterns";
}

function withoutCredentials(value: Json, path: Path): Json {
  if (isCredentialPlace(path) || String(path[0]).startsWith("x-")) return LEFT_OUT;
  if (typeof value === "string") return maskFormatsInText(value);
  if (Array.isArray(value)) return value.map((item, index) => withoutCredentials(item, [...path, index]));
  if (!isJsonObject(value)) return value;
  // Only the host knows what the options of its own guard hold.
  const isBuiltIn = typeof value.type === "string" && GUARD_TYPES.has(value.type.toLowerCase());
  const isCustomGuard = insideGuard(path)?.length === 0 && !isBuiltIn;
  return Object.fromEntries(
    Object.entries(value).map(([key, member]) => [
      key,
      isCustomGuard && !Object.hasOwn(guardShape.shape, key) ? LEFT_OUT : withoutCredentials(member, [...path, key]),
    ]),
  );
}
