import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { z } from "zod";
import { messageOf } from "../../model/errors.js";
import { isJsonObject, type JsonObject, objectIn } from "../../model/json.js";
import { pause } from "../../model/slices.js";
import { isPostgresUrl } from "../../store/open.js";
import { type Code, gatherCode, type PolicyCode } from "../code.js";
import { LOCK_FILE, pinsIn } from "../lock-file.js";
import type { ApiDocument } from "../openapi/document.js";
import { BASE_ENVIRONMENT, type Policy } from "../policy.js";
import { inFileOrder, PolicyError, type PolicyProblem, PURPOSES, type Purpose } from "../problems.js";
import { readDocuments } from "./apis.js";
import { compile, resolveStore } from "./compile.js";
import { Draft, type Mistake } from "./draft.js";
import { noSuch } from "./fields.js";
import type { Layer } from "./layers.js";
import { pathFrom } from "./paths.js";
import { loadSource, objectSource, type Source } from "./source.js";

export interface PolicyOptions extends PolicyCode {
  /** The path of a YAML or JSON file, or an object of the same shape. */
  policy: string | object;
  /** Overrides the policy's `store`. */
  store?: string;
  /** One of the policy's `environments`. */
  env?: string;
}

/**
 * Reads and checks a policy. Throws a `PolicyError` with every mistake that matters for `purpose`. What `isExcused`
 * becomes a warning instead, and such a policy is for looking at, not for running calls. A policy that is no file
 * starts its relative paths at `folder`.
 */
export async function loadPolicy(
  options: PolicyOptions,
  purpose: Purpose = "calls",
  isExcused: (mistake: Mistake) => boolean = () => false,
  folder: string = process.cwd(),
): Promise<Policy> {
  const file = typeof options.policy === "string" ? resolve(options.policy) : undefined;
  const baseDir = file === undefined ? folder : dirname(file);
  const sourceDigests = new Map<string, string>();
  // Each environment is built from the same reading of a file.
  const sources = new Map<string, Source>();
  async function read(path: string): Promise<Source> {
    const known = sources.get(path);
    if (known) return known;
    const source = await loadSource(path);
    sources.set(path, source);
    sourceDigests.set(path, source.digest);
    await pause();
    return source;
  }
  const readDocument = documentReader(sourceDigests);
  const source = file === undefined ? objectSource(copyOf(options.policy)) : await read(file);
  const store = options.store === undefined ? undefined : resolveStore(options.store, process.cwd());

  async function build(env: string | undefined) {
    const layers = layersOf(source, env);
    // Only these are needed before the other layers are known, and a large policy is slow to merge.
    const outline = new Draft(
      layers.map(({ value: { module, contracts }, ...layer }) => ({
        ...layer,
        value: { module, contracts } as JsonObject,
      })),
    );
    // An auditor's commands run none of the host's code.
    const module = purpose === "audit" ? undefined : await importModule(outline, baseDir);
    const code = gatherCode([module?.code ?? {}, options]);
    const contracts = await readContracts(outline, baseDir, read);
    const draft = new Draft([...codeLayers(code), ...contracts.layers, ...layers]);
    draft.mistakes.push(...outline.mistakes.filter((mistake) => !mistake.isUnset));
    await pause();
    const found = purpose === "audit" ? [] : [...(await readDocuments(draft, baseDir, readDocument))];
    const documents = new Map(found.map(([name, { document }]) => [name, document]));
    const compiled = await compile(draft, code, { baseDir, store, documents });
    const mistakes = draft.mistakes.filter(({ path }) => store === undefined || path !== "store");
    const { warnings, matched } = draft;
    const files = [...contracts.files, ...new Set(found.map(([, { file }]) => file))];
    return { compiled, mistakes, warnings, matched, files, module: module?.file };
  }

  const chosen = await build(options.env);
  const { compiled, warnings, files, module } = chosen;
  const builds = [chosen];
  // A mistake in another environment should show now, not on the day that it is chosen.
  const names = new Set([BASE_ENVIRONMENT, ...Object.keys(environmentsOf(source))]);
  for (const other of purpose === "audit" ? [] : names) {
    if (other === (options.env ?? BASE_ENVIRONMENT)) continue;
    const built = await build(other);
    const knowsTools = !built.mistakes.some(({ path }) => path === "module");
    const showsNow = ({ neededBy, isUnset, unmatched }: Mistake): boolean =>
      unmatched === undefined ? neededBy !== "calls" && !isUnset : knowsTools;
    builds.push({ ...built, mistakes: built.mistakes.filter(showsNow) });
  }
  const mistakes = builds
    .flatMap((built) => built.mistakes)
    .filter(({ unmatched }) => unmatched === undefined || !builds.some(({ matched }) => matched.has(unmatched)));
  const matters = (mistake: Mistake): boolean =>
    PURPOSES.indexOf(mistake.neededBy) <= PURPOSES.indexOf(purpose) && !isExcused(mistake);
  const plain = ({ neededBy: _a, isUnset: _b, awaitsCode: _c, unmatched: _d, ...problem }: Mistake): PolicyProblem =>
    problem;
  if (mistakes.some(matters)) throw new PolicyError(inFileOrder(mistakes.filter(matters).map(plain)));

  const lockFile = file === undefined ? undefined : resolve(baseDir, LOCK_FILE);
  const isPinned = lockFile !== undefined && purpose !== "audit" && existsSync(lockFile);
  const sourceFiles = [file, lockFile, ...files].filter((path) => path !== undefined);
  const storeFile = compiled.store === ":memory:" || isPostgresUrl(compiled.store) ? undefined : compiled.store;
  const { key, mark, anchors } = compiled.audit;
  const credentialFiles = anchors.map((anchor) => (anchor.type === "s3" ? anchor.credentials_file : undefined));
  return {
    ...compiled,
    file,
    env: options.env,
    sourceFiles,
    sourceDigests,
    ownFiles: [...sourceFiles, module, storeFile, key.file, mark, ...credentialFiles].filter(
      (path) => path !== undefined,
    ),
    pins: isPinned ? pinsIn(lockFile, (await read(lockFile)).value) : undefined,
    warnings: inFileOrder([...warnings, ...mistakes.filter(isExcused).map(plain)]),
    gaps: mistakes
      .filter(({ neededBy, path, unmatched }) => neededBy === "calls" && !unmatched && !path.startsWith("channels"))
      .map(plain),
  };
}

/** Reads each OpenAPI document once, and notes its digest. */
function documentReader(digests: Map<string, string>): (file: string) => Promise<ApiDocument> {
  const documents = new Map<string, ApiDocument>();
  return async (file) => {
    const document = documents.get(file) ?? (await (await import("../openapi/document.js")).readApiDocument(file));
    documents.set(file, document);
    digests.set(file, document.digest);
    return document;
  };
}

/** So that the host cannot change a policy that is in force. */
function copyOf(policy: unknown): unknown {
  try {
    return JSON.parse(
      JSON.stringify(policy ?? null, (key, value) => {
        const isLost = typeof value === "function" || value instanceof RegExp || value instanceof z.core.$ZodType;
        if (isLost) throw new Error(`${key} holds code. Give functions as options, and zod schemas through defineTool`);
        return value;
      }),
    );
  } catch (error) {
    throw new PolicyError([{ path: "", message: `A policy must be plain data: ${messageOf(error)}.` }]);
  }
}

function fail(source: Source, path: string[], message: string): never {
  const { depth: _depth, hint = "", ...location } = source.locate(path);
  throw new PolicyError([{ ...location, path: path.join("."), message: message + hint }]);
}

function environmentsOf(source: Source): JsonObject {
  const environments = (source.value as JsonObject).environments ?? {};
  return isJsonObject(environments)
    ? environments
    : fail(source, ["environments"], "It must be a map of names to settings.");
}

function layersOf(source: Source, env: string | undefined): Layer[] {
  if (!isJsonObject(source.value)) {
    fail(source, [], source.value === null ? "It is empty." : "It must be a map, with keys such as tools and agents.");
  }
  const { environments: _all, ...base } = source.value;
  const layers: Layer[] = [{ value: base, at: [], source, from: [] }];
  const environments = environmentsOf(source);
  if (env === undefined || (env === BASE_ENVIRONMENT && !Object.hasOwn(environments, env))) {
    // The base is production, so settings under that name would be silently ignored.
    if (Object.hasOwn(environments, BASE_ENVIRONMENT)) return layersOf(source, BASE_ENVIRONMENT);
    return layers;
  }
  if (!Object.hasOwn(environments, env))
    fail(source, ["environments"], noSuch("environment", env, Object.keys(environments)));
  const overlay = environments[env] ?? {};
  if (!isJsonObject(overlay)) fail(source, ["environments", env], "It must be a map of the keys that differ.");
  return [...layers, { value: overlay, at: [], source, from: ["environments", env] }];
}

function codeLayers(code: Code): Layer[] {
  return [...code.tools].flatMap(([name, { contracts }]) =>
    contracts.map((contract) => ({ value: contract, at: ["tools", name], source: objectSource(contract), from: [] })),
  );
}

async function importModule(draft: Draft, baseDir: string): Promise<{ file: string; code: PolicyCode } | undefined> {
  const { module } = draft.value;
  if (typeof module !== "string" || draft.hasUnset(["module"])) return undefined;
  const file = pathFrom(baseDir, module);
  try {
    const exported = await import(pathToFileURL(file).href);
    const code: PolicyCode = { ...exported.default, ...exported };
    gatherCode([code]);
    return { file, code };
  } catch (error) {
    draft.report(["module"], `It cannot be loaded: ${messageOf(error)}`, "calls");
    return undefined;
  }
}

async function readContracts(
  draft: Draft,
  baseDir: string,
  read: (file: string) => Promise<Source>,
): Promise<{ layers: Layer[]; files: string[] }> {
  const files = new Set<string>();
  for (const [index, pattern] of [draft.value.contracts ?? []].flat().entries()) {
    if (typeof pattern !== "string" || pattern === "") continue;
    const found = pattern.includes("*") ? await findFiles(pattern, baseDir) : [pathFrom(baseDir, pattern)];
    if (found.length === 0) draft.report(["contracts", index], "It matches no file.");
    for (const file of found) files.add(file);
  }

  const layers = new Map<string, Layer>();
  for (const file of files) {
    try {
      const source = await read(file);
      const { name, $schema: _editorHint, ...value } = objectIn(source.value);
      if (typeof name !== "string") fail(source, ["name"], "A contract is one tool, and needs that tool's name.");
      if (layers.has(name)) fail(source, ["name"], `Another contract already describes ${name}.`);
      layers.set(name, { value, at: ["tools", name], source, from: [] });
    } catch (error) {
      if (!(error instanceof PolicyError)) throw error;
      draft.reportAll(error.problems);
    }
  }
  return { layers: [...layers.values()], files: [...files] };
}

/** The files that a pattern in the policy matches, in a fixed order. */
export async function findFiles(pattern: string, baseDir: string): Promise<string[]> {
  const { glob } = await import("tinyglobby");
  const found = await glob(pattern.replaceAll("\\", "/"), { cwd: baseDir, absolute: true, expandDirectories: false });
  return found.map((file) => resolve(file)).sort();
}
