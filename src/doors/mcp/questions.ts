import { MissingRequiredClientCapabilityError } from "@modelcontextprotocol/server";
import { isJsonObject, type JsonObject } from "../../model/json.js";
import { QUESTION_FEATURES, type Question, type Questions } from "../../runners/mcp/conversation.js";

/** Of all that a client declares, the capabilities by which it can be asked something. */
export function askable(declared: unknown): JsonObject {
  const capabilities: JsonObject = {};
  for (const feature of Object.values(QUESTION_FEATURES)) {
    if (isJsonObject(declared) && isJsonObject(declared[feature])) capabilities[feature] = declared[feature];
  }
  return capabilities;
}

/** An `elicitation` that names no mode means forms. */
export function showsForms({ elicitation }: JsonObject): boolean {
  return isJsonObject(elicitation) && (elicitation.form !== undefined || elicitation.url === undefined);
}

/** MCP forbids asking a client for a kind of input that it has not declared. */
export function assertAnswerable(questions: Questions, capabilities: JsonObject): void {
  for (const question of Object.values(questions)) {
    const requiredCapabilities = missingFor(question, capabilities);
    if (requiredCapabilities) throw new MissingRequiredClientCapabilityError({ requiredCapabilities });
  }
}

function missingFor({ method, params = {} }: Question, capabilities: JsonObject): JsonObject | undefined {
  const feature = QUESTION_FEATURES[method];
  const declared = capabilities[feature];
  if (!isJsonObject(declared)) return { [feature]: {} };
  if (feature === "sampling" && (params.tools || params.toolChoice) && !declared.tools) {
    return { sampling: { tools: {} } };
  }
  if (feature !== "elicitation") return undefined;
  if (params.mode === "url") return declared.url ? undefined : { elicitation: { url: {} } };
  return showsForms(capabilities) ? undefined : { elicitation: { form: {} } };
}
