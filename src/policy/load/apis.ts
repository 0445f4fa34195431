import { isJsonObject, objectIn } from "../../model/json.js";
import { pause } from "../../model/slices.js";
import { parseHeaders } from "../../runners/http/header-template.js";
import { createHttpTool } from "../../runners/http/http-tool.js";
import { joinReads, parseUrlTemplate } from "../../runners/http/url-template.js";
import { rootOf, SharedUseCheck, schemasOf } from "../drift.js";
import type { ApiDocument } from "../openapi/document.js";
import type { ToolPolicy } from "../policy.js";
import { type Path, PolicyError } from "../problems.js";
import type { Draft } from "./draft.js";
import { orReport, readFields, readNamed } from "./fields.js";
import type { GuardSetting } from "./guards.js";
import { pathFrom } from "./paths.js";
import { readService, type ServiceSetting } from "./services.js";
import { apiShape } from "./shapes.js";
import { type Defaults, type OperationTool, readDefaults, UNKNOWN_OPERATION } from "./tools.js";

/** The section `apis`: services that an OpenAPI document describes. */

export interface Api {
  defaults: Defaults;
  /** Reports what is wrong with the name to the draft. */
  toolFor(operation: string, allowUnknown: boolean, at: Path): OperationTool;
  /** Reports the defaults that fit none of the document's operations. `tools` are those that the policy names. */
  checkDefaults(tools: readonly ToolPolicy[]): Promise<void>;
}

/** The document of each API that has one which can be read. `read` keeps each file's one reading. */
export async function readDocuments(
  draft: Draft,
  baseDir: string,
  read: (file: string) => Promise<ApiDocument>,
): Promise<Map<string, { file: string; document: ApiDocument }>> {
  const documents = new Map<string, { file: string; document: ApiDocument }>();
  for (const [name, api] of Object.entries(objectIn(draft.value.apis))) {
    const at = ["apis", name, "openapi"];
    if (!isJsonObject(api) || typeof api.openapi !== "string" || api.openapi === "" || draft.hasUnset(at)) continue;
    if (/^\w{2,}:\/\//.test(api.openapi)) {
      draft.report(at, "It must be a file: a document is never fetched. Save it beside the policy.");
      continue;
    }
    const file = pathFrom(baseDir, api.openapi);
    try {
      documents.set(name, { file, document: await read(file) });
    } catch (error) {
      if (!(error instanceof PolicyError)) throw error;
      draft.reportAll(error.problems);
    }
  }
  return documents;
}

/** Throws a plain error if an API's URL or headers are malformed. */
export function checkAddress(url: string, headers: Record<string, string> | undefined): void {
  const { argumentPaths, usesValue } = joinReads(parseUrlTemplate(url), parseHeaders(headers));
  if (usesValue || argumentPaths.length > 0)
    throw new Error("An API's url and headers can name only the principal, as in {principal.user}.");
}

export async function readApis(
  setting: GuardSetting & ServiceSetting,
  documents: ReadonlyMap<string, ApiDocument>,
): Promise<Map<string, Api>> {
  const { draft } = setting;
  const compile = documents.size > 0 ? (await import("../openapi/operation.js")).compileOperation : undefined;
  return readNamed(draft, "apis", (value, at, name): Api => {
    const { fields, whole } = readFields(draft, apiShape, value, at);
    const { sharedUses, ...defaults } = readDefaults(setting, fields.defaults, [...at, "defaults"]);
    const document = documents.get(name);
    const service = whole && readService(setting, whole, at);
    const isSound = service && orReport(draft, at, () => checkAddress(service.url, service.headers) ?? true);
    // A command that runs no call needs the operations' arguments even where the url's variable is not set.
    const address = { headers: service?.headers, url: isSound ? service.url : "http://unset.invalid" };

    return {
      defaults: { ...defaults, sharedUses: [] },
      toolFor(operationName, allowUnknown, toolAt) {
        const operation = document && orReport(draft, [...toolAt, "operation"], () => document.find(operationName));
        const compiled = operation && compile?.(document, operation, { ...address, allowUnknown });
        if (!compiled) return UNKNOWN_OPERATION;
        if ("flaw" in compiled) return { ...UNKNOWN_OPERATION, flaw: compiled.flaw };
        const { definition, ...request } = compiled;
        return { definition, ...(isSound && createHttpTool({ ...service, ...request })) };
      },
      async checkDefaults(tools) {
        for (const use of sharedUses) {
          const check = new SharedUseCheck(use);
          for (const tool of tools) if (!check.isSettled && !tool.flaw) check.add(rootOf(tool, schemasOf(tool)));
          // An author who leaves some operations out need not also trim the defaults.
          for (const operation of document?.operations ?? []) {
            if (check.isSettled) break;
            const compiled = document && compile?.(document, operation, address);
            if (compiled && "definition" in compiled)
              check.add(rootOf({ allowUnknown: false }, [compiled.definition.inputSchema]));
            await pause();
          }
          if (check.problem) draft.reportAll([check.problem]);
        }
      },
    };
  });
}
