import type { JsonObject } from "../model/json.js";
import type { Principal } from "../model/principal.js";
import { identify, isGrantable, isOpenTo } from "../policy/access.js";
import type { Core } from "./core.js";

/** One tool's schema, for a principal whose roles admit it. Unlike a listing, it waits for no other upstream. */
export async function inputSchemaFor(
  { policy, catalog }: Core,
  principal: Principal,
  name: string,
): Promise<Readonly<JsonObject> | undefined> {
  const tool = policy.tools.get(name);
  const identity = identify(policy, principal);
  if (!tool || "refusal" in identity) return undefined;
  if (!isOpenTo(policy, identity.caller, tool) && !isGrantable(policy, identity.caller, name)) return undefined;
  return (await catalog.resolve(policy, tool)).live?.inputSchema;
}
