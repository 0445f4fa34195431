import { basename, resolve } from "node:path";
import { argumentsLike } from "../../catalog/guessed-arguments.js";
import type { RiskLevel } from "../../model/call.js";
import { RESUME_TOOL } from "../../model/call.js";
import { messageOf } from "../../model/errors.js";
import { identifierProblem } from "../../model/faithful.js";
import { objectIn, scalarText } from "../../model/json.js";
import { counted, listOf, shorten, snakeCase } from "../../model/text.js";
import { checkAddress } from "../../policy/load/apis.js";
import { type ApiDocument, type Operation, readApiDocument } from "../../policy/openapi/document.js";
import { type CompiledOperation, compileOperation } from "../../policy/openapi/operation.js";
import { keyNames } from "../../policy/openapi/parameters.js";
import { hasPlaceholder } from "../../runners/http/header-template.js";
import { READING_METHODS } from "../../runners/http/http-tool.js";
import { headersOf, type SourceOptions, usage } from "./source.js";
import { Variables } from "./variables.js";
import { comment, heading, inline, literal, PRINCIPALS, pathInPolicy } from "./yaml-text.js";

/** Writes a policy for an OpenAPI document. It sends no request, and what the document says stays quoted or a comment. */

export interface ApiOptions extends SourceOptions {
  openapi?: string;
  baseUrl?: string;
  codingAgent?: boolean;
}

export interface ApiPolicy {
  text: string;
  tools: { name: string; api: string; operation: string; riskLevel: RiskLevel }[];
  leftOut: { operation: string; reason: string }[];
  notes: string[];
}

/** The longest name that every model provider takes. */
const LONGEST_NAME = 64;
const ACTS =
  /(^|_)(log_?(in|out)|sign_?(in|out)|delete|del|remove|destroy|purge|clear|reset|revoke|cancel|create|add|update|set|save|send|start|stop|restart|shutdown|reboot|kill|run|exec|execute|trigger|approve|reject|enable|disable|pay|refund|transfer)(_|$)/;
const STARTS_AS_READ = /^(get|list|read|find|search|query|fetch|describe|show|check|count|retrieve|download)(_|$)/;
const GIVES_SECRETS = /(^|_)(tokens?|secrets?|passwords?|credentials?|keys?|jwks?|authori[sz]e|callback)(_|$)/;

function slug(text: string): string {
  return text.replace(/[^A-Za-z\d_-]+/g, "_").replace(/^[_-]+|_+$/g, "");
}

/** By method. A GET that seems to do more than read is treated as a write. */
function riskOf(
  { id = "", method, path }: Operation,
  { definition }: CompiledOperation,
): { risk: RiskLevel; why: string } {
  if (!READING_METHODS.includes(method)) return { risk: "high", why: `a ${method} may change something` };
  const name = snakeCase(slug(id)).replaceAll("-", "_");
  const last = snakeCase(
    slug(
      path
        .replace(/\{[^{}]*\}/g, "")
        .replace(/\/+$/, "")
        .split("/")
        .at(-1) ?? "",
    ),
  ).replaceAll("-", "_");
  if (ACTS.test(last) || (!STARTS_AS_READ.test(name) && ACTS.exec(name)?.index === 0))
    return { risk: "high", why: `a ${method}, but its name suggests that it acts` };
  if (GIVES_SECRETS.test(name) || GIVES_SECRETS.test(last))
    return { risk: "high", why: `a ${method}, but it may return credentials` };
  if (argumentsLike("url", definition).length > 0)
    return { risk: "high", why: `a ${method}, but it takes an address, which the API may fetch` };
  return { risk: "low", why: `a ${method} only reads` };
}

/** Its id where that is a name of its own, and otherwise one made from its method and path. */
function toolNamer(document: ApiDocument): (operation: Operation) => string {
  const taken = new Set([RESUME_TOOL]);
  return ({ id, method, path }) => {
    const fromId = id !== undefined && document.named(id).length === 1 && !/\P{ASCII}/u.test(id) ? slug(id) : "";
    const wanted = /^[A-Za-z]/.test(fromId) ? fromId : slug(`${method.toLowerCase()} ${path}`);
    let name = wanted.slice(0, LONGEST_NAME);
    for (let number = 2; taken.has(name.toLowerCase()); number++)
      name = `${wanted.slice(0, LONGEST_NAME - 6)}_${number}`;
    taken.add(name.toLowerCase());
    return name;
  };
}

/** The settings that the document's security schemes call for, to be filled in. */
function credentialHints(document: ApiDocument, variable: string): string[] {
  const { root, isSwagger } = document;
  const schemes = Object.values(
    objectIn(isSwagger ? root.securityDefinitions : objectIn(root.components).securitySchemes),
  );
  const hints = schemes.map(objectIn).flatMap(({ type, scheme, flows, flow }) => {
    if (flow === "application" || objectIn(flows).clientCredentials)
      return `auth: { type: client_credentials, token_url: URL, client_id: ID, client_secret: "\${${variable}_SECRET}" }`;
    if (type === "apiKey") return [];
    const kind = type === "basic" || /^basic$/i.test(scalarText(scheme)) ? "Basic" : "Bearer";
    return `headers: { Authorization: "${kind} \${${variable}_TOKEN}" }`;
  });
  return [
    ...new Set(hints),
    ...keyNames(document, "header").map((name) => `headers: { ${inline(name)}: "\${${variable}_KEY}" }`),
    ...keyNames(document, "query").map((name) => `at the end of url: ?${name}=\${${variable}_KEY}`),
  ];
}

function basePathNote({ root }: ApiDocument, url: string): string[] {
  const [server] = [root.servers ?? []].flat();
  const stated = scalarText(root.basePath ?? objectIn(server).url ?? "");
  const path = stated.replace(/^([^/]*:)?\/\/[^/]*/, "").replace(/\/+$/, "");
  const isIncluded = url.replace(/\/*(\?.*)?$/s, "").endsWith(path);
  if (!path.startsWith("/") || path.includes("{") || isIncluded) return [];
  return [`The document puts its paths under ${shorten(path, 80)}. If yours are too, add that to the API's url.`];
}

/** Nothing, when the command line names no document. */
export async function apiPolicy(
  words: readonly string[],
  options: ApiOptions,
  folder: string,
): Promise<ApiPolicy | undefined> {
  const { openapi: file, baseUrl, header = [] } = options;
  if (file === undefined && baseUrl === undefined) return undefined;
  if (file === undefined) throw usage("--base-url goes with --openapi.");
  if (words.length > 0 || options.url || options.from || options.only || options.codingAgent)
    throw usage('--openapi takes no other source. Bring in the next with "sallyport add".');
  if (/^\w{2,}:\/\//.test(file)) throw usage("--openapi takes a file. Download the document first.");
  if (baseUrl === undefined)
    throw usage("Say where the API is with --base-url URL. The document's own servers are never used.");
  const api = options.name ?? (slug(basename(file).replace(/(\.(openapi|swagger))?\.\w+$/i, "")) || "api");
  const nameProblem = identifierProblem(api);
  if (nameProblem) throw usage(`--name ${nameProblem}.`);

  // A header that only names the caller holds no secret.
  const isPersonal = (value: string): boolean =>
    hasPlaceholder(value) && !/[^\s{}]{8}/.test(value.replace(/\{[^{}]*\}/g, " "));
  const headers = Object.entries(headersOf(header));
  const personal = Object.fromEntries(headers.filter(([, value]) => isPersonal(value)));
  const fixed = Object.fromEntries(headers.filter(([, value]) => !isPersonal(value)));
  const variables = new Variables();
  const { live, written } = variables.separate(api, { url: baseUrl, headers: fixed });
  const settings = { url: live.url ?? baseUrl, headers: { ...live.headers, ...personal } };
  try {
    checkAddress(settings.url, settings.headers);
  } catch (error) {
    throw usage(messageOf(error));
  }

  const document = await readApiDocument(resolve(file));
  const nameOf = toolNamer(document);
  const tools: ApiPolicy["tools"] = [];
  const leftOut = [...document.unreadPaths].map(([operation, reason]) => ({ operation, reason }));
  const entries = document.operations.map((operation): string[] => {
    const { id, route, node, pathItem } = operation;
    const compiled = compileOperation(document, operation, settings);
    if ("flaw" in compiled) {
      leftOut.push({ operation: route, reason: compiled.flaw });
      return [comment(`${route} is left out:`), comment(compiled.flaw)];
    }
    const name = nameOf(operation);
    const { risk, why } = riskOf(operation, compiled);
    const reference = id !== undefined && document.named(id).length === 1 ? id : route;
    tools.push({ name, api, operation: reference, riskLevel: risk });
    const [summary = ""] = compiled.definition.description?.split("\n") ?? [];
    return [
      comment(summary === route ? route : `${route}: ${summary}`),
      ...((node.servers ?? pathItem.servers)
        ? ["# The document gives it a server of its own, but it goes to the API's url."]
        : []),
      `${inline(name)}:`,
      `  api: ${inline(literal(api))}`,
      `  operation: ${inline(literal(reference))}`,
      `  risk_level: ${risk} # ${why}`,
      ...(risk === "low" ? ["  read_only: true"] : []),
    ];
  });

  const notes = leftOut.map(({ operation, reason }) => `${shorten(operation, 80)} was left out: ${reason}.`);
  if (tools.length === 0)
    throw usage([...notes, "There is no operation to write a policy for. Nothing was written."].join("\n"));
  const hints =
    headers.length > 0 ? [] : credentialHints(document, slug(api).replaceAll("-", "_").toUpperCase() || "API");
  const secrets = [...variables.origins.keys()];
  notes.push(...basePathNote(document, settings.url));
  if (hints.length > 0) notes.push(`The API asks for credentials. The comments under apis.${api} show where they go.`);
  if (secrets.length > 0) notes.push(`Secrets were kept out of the policy. Set ${listOf(secrets)} in your shell.`);
  const apiLines = [
    `openapi: ${inline(literal(pathInPolicy(folder, resolve(file))))}`,
    `url: ${inline(written.url ?? baseUrl)}`,
    ...(headers.length > 0 ? [`headers: ${inline({ ...written.headers, ...personal })}`] : []),
    ...(hints.length > 0 ? [`# The document names ${counted(hints.length, "way")} to send credentials:`] : []),
    ...hints.map((hint) => comment(hint, 160)),
    "defaults: { allowed_roles: [assistant] }",
  ];
  const text = `${heading(folder)}${PRINCIPALS}
apis:
  ${inline(api)}:
${apiLines.map((line) => `    ${line}`).join("\n")}

# Review each tool: the levels rest on methods and names, and a low-risk tool reads all that the API's credentials can.
# Delete the ones that the agent does not need. An operation that is not named here does not exist for it.
#   low, medium: runs at once, unless a rule asks.   high: always waits for a person.
tools:
${entries.map((lines) => lines.map((line) => `  ${line}`).join("\n")).join("\n\n")}
`;
  return { text, tools, leftOut, notes };
}
