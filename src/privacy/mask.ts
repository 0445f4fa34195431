import { type ArgumentPath, findAt, type Place, replaceAt } from "../model/argument-path.js";
import type { Json, JsonObject } from "../model/json.js";
import { DETECTORS, type Detector } from "./detectors.js";
import { literalFinder, SHORTEST_INSIDE_WORDS } from "./literals.js";
import { isSecretUnder } from "./names.js";
import { isOnePiece, jsonPieces, type Rewriting, rewrite, textPieces } from "./rewrite.js";
import { finderOf, MASK, maskSpans, namedSpans, type Span, type SpanFinder } from "./secrets.js";

const SMALLEST_CARD_NUMBER = 1e13;
/** An amount may have eleven digits too, so a number is taken for a mobile number only under such a name. */
const PHONE_NAME = /phone|mobile|tel|手机|电话/i;
/** A name is read again for each number in the list under it. */
const LONGEST_NAME = 256;

interface MaskSettings {
  /** Personal data, beside the secrets that are always masked. */
  personal: readonly Detector[];
  /** The author's own patterns. */
  custom: readonly SpanFinder[];
  /** Names that look like a secret's and are not. */
  keptFields: ReadonlySet<string>;
  /** The policy's own credentials. */
  credentials: readonly string[];
}

/** Which of one call's arguments are secret. Secrets that have a name or a format are found without this. */
export interface Sensitive {
  /** Masked wherever the arguments are written. */
  paths: readonly ArgumentPath[];
  /** Their values, which are masked wherever else they turn up in this call. */
  texts: readonly string[];
  /** What `maskAhead` worked out. */
  ready?: { masker: Masker; args: JsonObject; masked: JsonObject };
}

export const NOTHING_SENSITIVE: Sensitive = { paths: [], texts: [] };

export function joinSensitive(one: Sensitive, other: Sensitive): Sensitive {
  return { paths: [...one.paths, ...other.paths], texts: [...new Set([...one.texts, ...other.texts])] };
}

/** What one policy masks. */
export class Masker {
  readonly #finders: readonly SpanFinder[];
  readonly #findCredentials: SpanFinder | undefined;
  /** How the credentials look in JSON text. */
  readonly #credentialsInJson: readonly string[];
  readonly #keptFields: ReadonlySet<string>;
  readonly #settings: Partial<MaskSettings>;

  constructor(settings: Partial<MaskSettings> = {}) {
    const { personal = [], custom = [], keptFields = new Set<string>(), credentials = [] } = settings;
    this.#settings = settings;
    const spellings = spellingsOf(credentials);
    const findLiterals = literalFinder(spellings);
    this.#credentialsInJson = spellings.map((spelling) => JSON.stringify(spelling).slice(1, -1));
    this.#keptFields = keptFields;
    this.#findCredentials =
      credentials.length === 0
        ? undefined
        : (text) => findLiterals(text).map((span) => ({ ...span, kind: "a credential" }));
    this.#finders = [
      finderOf([...DETECTORS, ...personal]),
      (text) => namedSpans(text, (name) => keptFields.has(name)),
      ...custom,
      ...(this.#findCredentials ? [this.#findCredentials] : []),
    ];
  }

  /** The same, with more credentials to hide. */
  withCredentials(more: readonly string[] | undefined): Masker {
    if (!more?.length) return this;
    return new Masker({
      ...this.#settings,
      credentials: [...new Set([...(this.#settings.credentials ?? []), ...more])],
    });
  }

  /** For the log and for cards. `texts` are a call's sensitive values. Returns `value` itself when nothing is masked. */
  mask<Value extends Json>(value: Value, texts: readonly string[] = []): Value {
    return rewrite(value, this.#masking(texts)) as Value;
  }

  /** The same for a value of any size, as pieces of JSON text. */
  maskInPieces(value: Json, texts: readonly string[]): Iterable<string> {
    return jsonPieces(value, this.#masking(texts));
  }

  /** Text of which only the start is wanted. If it is long, it is cut where no secret is split, which takes masking it. */
  startOf(text: string, texts: readonly string[]): string {
    if (isOnePiece(text)) return text;
    const [start = ""] = textPieces(text, this.#masking(texts).find);
    return start;
  }

  maskArguments(args: JsonObject, sensitive: Sensitive): JsonObject {
    const { paths, texts, ready } = sensitive;
    return ready?.masker === this && ready.args === args ? ready.masked : this.mask(maskPlaces(args, paths), texts);
  }

  /** Masks arguments once, before the lock under which their record and their brief both need them. */
  maskAhead(args: JsonObject, sensitive: Sensitive): Sensitive {
    return { ...sensitive, ready: { masker: this, args, masked: this.maskArguments(args, sensitive) } };
  }

  /** For the model, which gets everything else as it is: the policy's credentials, and `texts` if any are given. */
  hideCredentials<Value extends Json>(value: Value, texts: readonly string[] = []): Value {
    const hiding = this.#hiding(texts);
    return hiding ? (rewrite(value, hiding) as Value) : value;
  }

  /** The same for a value of any size, as pieces of JSON text. Undefined if `json`, its text, shows none. */
  hideCredentialsInPieces(value: Json, json: string): Iterable<string> | undefined {
    const hiding = this.#credentialsInJson.some((spelling) => json.includes(spelling)) ? this.#hiding([]) : undefined;
    return hiding && jsonPieces(value, hiding);
  }

  #masking(texts: readonly string[]): Rewriting {
    const findTexts = textFinder(texts);
    const finders = findTexts ? [...this.#finders, findTexts] : this.#finders;
    const find: SpanFinder = (text) => {
      let spans: Span[] = [];
      for (const finder of finders) {
        const found = finder(text);
        if (found.length > 0) spans = spans.concat(found);
      }
      return spans;
    };
    const maskNumber = (digits: string, name: string): string => {
      const isPersonal =
        Math.abs(Number(digits)) >= SMALLEST_CARD_NUMBER || PHONE_NAME.test(name.slice(0, LONGEST_NAME));
      return maskSpans(digits, (isPersonal ? find : findTexts)?.(digits) ?? []);
    };
    return { find, maskNumber, isSecret: this.#isSecret };
  }

  #hiding(texts: readonly string[]): Rewriting | undefined {
    const [findCredentials, findTexts] = [this.#findCredentials, textFinder(texts)];
    const find: SpanFinder | undefined =
      findCredentials && findTexts
        ? (text) => findCredentials(text).concat(findTexts(text))
        : (findCredentials ?? findTexts);
    return find && { find, maskNumber: (digits) => maskSpans(digits, find(digits)), isSecret: () => false };
  }

  /** The places in a call's arguments whose names mark them as secret. */
  namedSecrets(value: Json): { place: Place; value: Json }[] {
    const found: { place: Place; value: Json }[] = [];
    const search = (inside: Json, at: Place): void => {
      if (typeof inside !== "object" || inside === null) return;
      const isList = Array.isArray(inside);
      for (const [key, member] of isList ? inside.entries() : Object.entries(inside)) {
        if (!isList && this.#isSecret(inside, key as string)) found.push({ place: [...at, key], value: member });
        else if (typeof member === "object") search(member, [...at, key]);
      }
    };
    search(value, []);
    return found;
  }

  /** Headers, variables and form fields also come as `{ name, value }`. */
  readonly #isSecret = (object: JsonObject, key: string): boolean => {
    const label = key === "value" ? (object.name ?? object.key) : undefined;
    const name = typeof label === "string" ? label : key;
    return isSecretUnder(name, object[key] as Json) && !this.#keptFields.has(name);
  };
}

export function isMasked(value: Json | undefined): boolean {
  return value !== undefined && /\[masked|\d[ -]?\*{4}[ -]?\d/.test(JSON.stringify(value));
}

/** Replaces the places that a tool calls `sensitive`, or whatever stands where their list or object should be. */
export function maskPlaces(args: JsonObject, sensitive: readonly ArgumentPath[]): JsonObject {
  const found = sensitive.flatMap((path) => findAt(args, path));
  return replaceAt(
    args,
    found.map(({ place }) => ({ place, value: MASK })),
  );
}

/** The texts and numbers in `values` that can be looked for elsewhere. One character tells nothing, and is everywhere. */
export function searchableTexts(values: readonly Json[]): string[] {
  const texts = new Set<string>();
  const gather = (value: Json): void => {
    if (value === null || typeof value === "boolean") return;
    if (typeof value === "object") for (const member of Object.values(value)) gather(member);
    else texts.add(String(value).trim());
  };
  values.forEach(gather);
  return [...texts].filter((text) => text.length > 1);
}

/** One call masks many things with the same values, of which it may have very many. */
const textFinders = new WeakMap<readonly string[], SpanFinder>();

function textFinder(texts: readonly string[]): SpanFinder | undefined {
  if (texts.length === 0) return undefined;
  let finder = textFinders.get(texts);
  if (!finder) {
    const find = literalFinder(spellingsOf(texts));
    finder = (text) =>
      find(text).filter(
        ({ start, end }) => end - start >= SHORTEST_INSIDE_WORDS || !(isJoined(text, start) || isJoined(text, end)),
      );
    textFinders.set(texts, finder);
  }
  return finder;
}

/** The last character of an escape, such as `\n` or `%20`, is not part of the word that follows. */
const INSIDE_WORD = /(?<=[a-z\d])(?<!\\[nrt]|\\u[\da-f]{4}|%[\da-f]{2})[a-z\d]/iy;

function isJoined(text: string, at: number): boolean {
  INSIDE_WORD.lastIndex = at;
  return INSIDE_WORD.test(text);
}

/** Each as it is, in a URL, and in JSON, which many servers write in ASCII alone. */
function spellingsOf(texts: readonly string[]): string[] {
  const spellings = [...texts];
  for (const text of texts) {
    if (/^[\w.~-]*$/.test(text)) continue;
    spellings.push(encodeURIComponent(text.toWellFormed()));
    if (!/[^ !#-[\]-~]/.test(text)) continue;
    const inJson = JSON.stringify(text).slice(1, -1);
    spellings.push(inJson, inAscii(inJson));
  }
  return spellings;
}

const HEX_DIGITS = Buffer.from("0123456789abcdef");

function inAscii(json: string): string {
  const bytes = Buffer.allocUnsafe(6 * json.length);
  let size = 0;
  for (let index = 0; index < json.length; index++) {
    const unit = json.charCodeAt(index);
    if (unit < 0x7f) {
      bytes[size++] = unit;
      continue;
    }
    bytes[size++] = 0x5c;
    bytes[size++] = 0x75;
    for (let shift = 12; shift >= 0; shift -= 4) bytes[size++] = HEX_DIGITS[(unit >> shift) & 15] as number;
  }
  return bytes.toString("latin1", 0, size);
}
