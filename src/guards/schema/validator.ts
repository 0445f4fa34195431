import { createRequire } from "node:module";
import type { Ajv2020 } from "ajv/dist/2020.js";
import { canonicalJson } from "../../model/canonical-json.js";
import type { Json } from "../../model/json.js";
import { compilePattern, type Pattern } from "../pattern/pattern.js";
import { OutOfTime, timeLimit } from "../pattern/time-limit.js";
import { formatChecks } from "./formats.js";
import type { Keywords, SchemaDocument, Shape } from "./shape.js";

const require = createRequire(import.meta.url);

/** A recursive schema can visit one value exponentially often, so following references gets twice the time of patterns. */
const REFERENCES_BETWEEN_CHECKS = 256;

/** Ajv is slow to load, so it waits for the first schema, or for a caller with time to spare. */
export function loadAjv(): typeof import("ajv/dist/2020.js") {
  return require("ajv/dist/2020.js");
}

/** Gives verdicts on a document and its parts, each compiled when first asked about. */
export class Validator {
  readonly document: SchemaDocument;
  private readonly ajv: Ajv2020;
  private readonly compiled = new Map<Shape, (value: Json) => boolean>();
  private readonly patterns = new Map<string, Pattern>();
  private referencesFollowed = 0;
  private deadline = 0;

  constructor(document: SchemaDocument, options: { formats: boolean }) {
    const { Ajv2020, _ } = loadAjv();
    // Ajv keys its cache of patterns by `toString`.
    const regExp = (source: string): Pattern => Object.assign(this.pattern(source), { toString: () => `/${source}/` });
    this.document = document;
    this.ajv = new Ajv2020({
      meta: false,
      validateSchema: false,
      strict: false,
      strictNumbers: true,
      ownProperties: true,
      messages: false,
      logger: false,
      inlineRefs: false,
      formats: options.formats ? formatChecks() : {},
      code: { regExp: Object.assign(regExp, { code: "compilePattern" }), optimize: false },
    });
    // Ajv's own take quadratic time (`uniqueItems`, `contains`), refuse 19.99 as a multiple of 0.01, and throw on an
    // object with a `valueOf` key (`enum`).
    for (const keyword of ["uniqueItems", "contains", "multipleOf", "enum"]) this.ajv.removeKeyword(keyword);
    this.ajv.addKeyword({
      keyword: "contains",
      type: "array",
      errors: false,
      compile: (shape, parent) => this.containing(shape, parent as Keywords),
    });
    this.ajv.addKeyword({ keyword: "uniqueItems", type: "array", errors: false, compile: () => allDiffer });
    this.ajv.addKeyword({ keyword: "multipleOf", type: "number", errors: false, compile: multipleOf });
    this.ajv.addKeyword({ keyword: "enum", errors: false, compile: oneOfValues });
    this.ajv.addKeyword({
      keyword: "counted",
      before: "$ref",
      code: ({ gen }) => gen.code(_`${gen.scopeValue("func", { ref: this.countReference })}()`),
    });
    for (const [name, shape] of document.definitions) {
      this.ajv.addSchema(typeof shape === "object" ? { ...shape, counted: true } : shape, name);
    }
    this.compile(document.root);
  }

  /** Judges a whole value. Questions about its parts then share one more allowance of time. */
  validate(value: Json): boolean {
    this.referencesFollowed = 0;
    const isValid = this.accepts(this.document.root, value);
    this.referencesFollowed = 0;
    return isValid;
  }

  accepts(shape: Shape, value: Json): boolean {
    return typeof shape === "boolean" ? shape : (this.compiled.get(shape) ?? this.compile(shape))(value);
  }

  pattern(source: string): Pattern {
    const pattern = this.patterns.get(source) ?? compilePattern(source);
    this.patterns.set(source, pattern);
    return pattern;
  }

  private compile(shape: Shape): (value: Json) => boolean {
    const check = this.ajv.compile(shape);
    this.compiled.set(shape, check);
    return check;
  }

  private containing(shape: Shape, { minContains = 1, maxContains = Infinity }: Keywords): (items: Json[]) => boolean {
    return (items) => {
      const count = items.filter((item) => this.accepts(shape, item)).length;
      return count >= minContains && count <= maxContains;
    };
  }

  private readonly countReference = (): void => {
    if (++this.referencesFollowed % REFERENCES_BETWEEN_CHECKS !== 0) return;
    const limit = 2 * timeLimit();
    if (this.referencesFollowed === REFERENCES_BETWEEN_CHECKS) this.deadline = performance.now() + limit;
    if (performance.now() > this.deadline) throw new OutOfTime(`validating took longer than ${limit} ms`);
  };
}

function allDiffer(items: Json[]): boolean {
  return new Set(items.map(canonicalJson)).size === items.length;
}

function oneOfValues(allowed: Json[]): (value: Json) => boolean {
  const isCompound = (value: Json): boolean => typeof value === "object" && value !== null;
  const simple = new Set(allowed);
  const compound = new Set(allowed.filter(isCompound).map(canonicalJson));
  return (value) => (isCompound(value) ? compound.size > 0 && compound.has(canonicalJson(value)) : simple.has(value));
}

/** Divides the numbers as they are written, in decimal. */
function multipleOf(divisor: number): (value: number) => boolean {
  const [divisorDigits, divisorScale] = decimal(divisor);
  return (value) => {
    if (Number.isSafeInteger(value) && Number.isSafeInteger(divisor)) return value % divisor === 0;
    const [digits, scale] = decimal(value);
    const shift = 10n ** BigInt(Math.abs(scale - divisorScale));
    return (scale >= divisorScale ? (digits * shift) % divisorDigits : digits % (divisorDigits * shift)) === 0n;
  };
}

/** `19.99` as `[1999n, -2]`. */
function decimal(value: number): [digits: bigint, scale: number] {
  const [mantissa = "", exponent] = value.toExponential().split("e");
  const [whole, fraction = ""] = mantissa.split(".");
  return [BigInt(`${whole}${fraction}`), Number(exponent) - fraction.length];
}
