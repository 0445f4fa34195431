import type { Json } from "../model/json.js";
import { PASS, refuse, type Verdict } from "./guard.js";

function idOf(value: Json | undefined): string | undefined {
  return typeof value === "string" || Number.isSafeInteger(value) ? String(value) : undefined;
}

/** `ownerOf` finds whose a thing is; without it, the value itself must be the caller's own id. */
export async function checkOwner(
  value: Json,
  caller: { kind: "tenant" | "user"; id: string | undefined },
  ownerOf?: (value: Json) => Promise<Json | undefined>,
): Promise<Verdict> {
  if (caller.id === undefined) return refuse(`cannot be checked, because this call is made for no ${caller.kind}`);
  if (idOf(value) === undefined) return refuse("is not an id");
  const owner = ownerOf ? await ownerOf(value) : value;
  // One wording, so that a refusal does not tell whether the thing exists.
  return idOf(owner) === caller.id ? PASS : refuse(`does not name anything that belongs to this ${caller.kind}`);
}
