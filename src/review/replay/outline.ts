import { canonicalJson } from "../../model/canonical-json.js";
import { sha256Hex } from "../../model/ids.js";
import { type Json, objectIn } from "../../model/json.js";

/** What a replay needs to know of a policy as it was written. */
export interface PolicyOutline {
  /** For each tool, a digest of all that decides whether arguments fit its schema. */
  schemas: Map<string, string>;
  roles: Map<string, Json[]>;
  /** For each tool, the labels that it gave. */
  labels: Map<string, Json[]>;
}

export function outlineOf(document: Json | undefined): PolicyOutline {
  const { tools, agents, upstreams, apis } = objectIn(document);
  const [schemas, labels] = [new Map<string, string>(), new Map<string, Json[]>()];
  for (const [name, written] of Object.entries(objectIn(tools))) {
    const tool = objectIn(written);
    const { parameters, upstream, upstream_name, operation } = tool;
    const api = typeof tool.api === "string" ? objectIn(objectIn(apis)[tool.api]) : {};
    const defaults =
      typeof upstream === "string"
        ? objectIn(objectIn(objectIn(upstreams)[upstream]).defaults)
        : objectIn(api.defaults);
    const others = tool.unknown_arguments ?? defaults.unknown_arguments;
    schemas.set(
      name,
      sha256Hex(
        canonicalJson({ parameters, upstream, upstream_name, operation, document: api.openapi_sha256, others }),
      ),
    );
    labels.set(name, [tool.labels ?? [], defaults.labels ?? []].flat());
  }
  const roles = Object.entries(objectIn(agents)).map(([name, agent]): [string, Json[]] => [
    name,
    [objectIn(agent).roles ?? []].flat(),
  ]);
  return { schemas, labels, roles: new Map(roles) };
}
