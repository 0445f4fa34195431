import { LIMITS } from "../../model/call.js";
import type { Doubt, FailureDetails } from "../../model/findings/refusals.js";
import { sha256Hex } from "../../model/ids.js";
import type { Json } from "../../model/json.js";
import { TOO_LARGE, WITHHELD } from "../../model/result.js";
import { HIDDEN_TEXT, type ResultRules } from "../../model/result-rules.js";
import { nextSlice, pause } from "../../model/slices.js";
import { shorten } from "../../model/text.js";
import type { Masker } from "../../privacy/mask.js";
import { isOnePiece } from "../../privacy/rewrite.js";
import { MASK, maskSecretsInText } from "../../privacy/secrets.js";
import type { RunResult } from "../../runners/runner.js";
import type { LoggedResult } from "../events/events.js";
import type { NewOrigin } from "../sessions/origins.js";

const LARGEST_LOGGED_BYTES = 64 * 1024;
/** A digest needs the whole result masked, which past this is not worth its time. */
const LARGEST_DIGESTED_BYTES = 1024 * 1024;
const HEAD_LENGTH = 8 * 1024;
const LONGEST_MESSAGE = 4000;
const LONGEST_SAID = 1000;

/** How a run ended, in the forms in which it may be told and kept. Only `acceptResult` makes one. */
export interface AcceptedResult {
  ended: RunResult["ended"];
  /** For the finding in the log, from which people are told. Masked. */
  details?: FailureDetails | { because?: Doubt };
  forCaller: { result?: Json; message: string; altered?: "masked" | "cut" | "withheld" };
  /** The caller's message as the store may keep it. The result is kept as it is, since a repeat is owed the same one. */
  keptMessage: string;
  forLog: LoggedResult & { message: string; cause?: string };
  /** The values in a successful result, as its caller gets it. */
  origin?: NewOrigin;
}

interface ResultSettings {
  /** The call's sensitive values. Undefined if it had some that are no longer known. */
  secrets: readonly string[] | undefined;
  /** The tool's `mask_result`. */
  maskResult?: boolean;
  /** The tool's `result`. It changes what the caller gets, and not what the log keeps. */
  rules?: ResultRules;
  /** Notes a result's values, where a `source` guard may need them. */
  note?(result: Json): NewOrigin;
}

interface Shaped {
  forCaller: Omit<AcceptedResult["forCaller"], "message">;
  forLog: LoggedResult;
}

const NO_RESULT: Shaped = { forCaller: {}, forLog: {} };
const WITHHELD_RESULT: Shaped = {
  forCaller: { altered: "withheld" },
  forLog: { withheld: { limitBytes: LIMITS.resultBytes } },
};

/** Masked before it is cut or digested: half a secret is not recognised, and a short one can be guessed from a digest. */
function logged(maskedText: string, masked?: Json): LoggedResult {
  const bytes = Buffer.byteLength(maskedText);
  if (bytes <= LARGEST_LOGGED_BYTES) return { result: masked ?? JSON.parse(maskedText) };
  return { largeResult: { head: headOf(maskedText), bytes, sha256: sha256Hex(maskedText) } };
}

/** A copy, since a slice would keep the whole text in memory. */
function headOf(text: string): string {
  return structuredClone(shorten(text, HEAD_LENGTH));
}

/** Joins `pieces` until they are longer than `length`, and lets calls be served in between. */
async function gather(pieces: Iterable<string>, length: number): Promise<string> {
  const gathered: string[] = [];
  let size = 0;
  await nextSlice();
  for (const piece of pieces) {
    gathered.push(piece);
    size += piece.length;
    if (size > length) break;
    await pause();
  }
  return gathered.join("");
}

function shape(masker: Masker, given: Json, { secrets, maskResult }: ResultSettings): Shaped {
  const masked = secrets ? masker.mask(given, secrets) : MASK;
  const result = maskResult ? masked : masker.hideCredentials(given);
  const altered = maskResult || result !== given ? "masked" : undefined;
  return { forCaller: { result, altered }, forLog: logged(JSON.stringify(masked), masked) };
}

/** As `shape`, in slices. What neither the caller nor the log keeps is not masked at all. */
async function shapeLarge(masker: Masker, given: Json, { secrets, maskResult }: ResultSettings): Promise<Shaped> {
  await nextSlice();
  const text = JSON.stringify(given);
  const bytes = Buffer.byteLength(text);
  if (bytes > LIMITS.resultBytes) return WITHHELD_RESULT;

  const maskedPieces = secrets ? masker.maskInPieces(given, secrets) : [JSON.stringify(MASK)];
  const shownPieces = maskResult ? maskedPieces : masker.hideCredentialsInPieces(given, text);
  const shown = shownPieces ? await gather(shownPieces, LIMITS.resultBytes) : text;
  // A mask may be longer than what it hides.
  if (shown !== text && Buffer.byteLength(shown) > LIMITS.resultBytes) return WITHHELD_RESULT;

  let forLog: LoggedResult;
  if (maskResult) forLog = logged(shown);
  else if (bytes <= LARGEST_DIGESTED_BYTES) forLog = logged(await gather(maskedPieces, Number.POSITIVE_INFINITY));
  else forLog = { largeResult: { head: headOf(await gather(maskedPieces, HEAD_LENGTH)), bytes } };
  if (shown === text) return { forCaller: { result: given, altered: maskResult ? "masked" : undefined }, forLog };
  await nextSlice();
  return { forCaller: { result: JSON.parse(shown), altered: "masked" }, forLog };
}

function shapeAny(masker: Masker, given: Json, settings: ResultSettings): Shaped | Promise<Shaped> {
  return isOnePiece(given) ? shape(masker, given, settings) : shapeLarge(masker, given, settings);
}

async function hidden(value: Json, hide: readonly string[]): Promise<Json> {
  const { hideFields } = await import("../../privacy/results/hide.js");
  return hideFields(value, hide);
}

async function cut(value: Json, maxBytes: number | undefined): Promise<Json> {
  if (maxBytes === undefined) return value;
  const { cutResult } = await import("../../privacy/results/cut.js");
  return cutResult(value, maxBytes);
}

/** Hidden before it is masked, which can spoil JSON inside text. Cut after, since half a secret is not recognised. */
async function shapeByRules(masker: Masker, given: Json, settings: ResultSettings): Promise<Shaped> {
  const whole = await shapeAny(masker, given, settings);
  if (!settings.rules || whole === WITHHELD_RESULT) return whole;
  const { hide, maxBytes } = settings.rules;
  const { forCaller } = hide.length > 0 ? await shapeAny(masker, await hidden(given, hide), settings) : whole;
  if (forCaller.result === undefined) return { ...whole, forCaller };
  const result = await cut(forCaller.result, maxBytes);
  // Even if nothing was found: a framework's own output may hold more than its JSON shows.
  const altered = hide.length > 0 ? "masked" : forCaller.altered;
  return { ...whole, forCaller: { result, altered: result === forCaller.result ? altered : "cut" } };
}

/** A tool's own words in an error may carry its data too. */
async function withoutHidden(ran: RunResult, hide: readonly string[]): Promise<string> {
  if (ran.ended === "succeeded") return "";
  const { message } = ran;
  const own = ("said" in ran ? ran.said : undefined) ?? (ran.ended === "failed" ? message : "");
  if (own === "") return message;
  return message.endsWith(own) ? message.slice(0, -own.length) + (await hidden(own, hide)) : HIDDEN_TEXT;
}

/**
 * The one way in for a result: from a runner, `complete`, a late answer, a review or an MCP request. Its cost grows with
 * the result, so it is called before the write lock is taken. Only a large result makes it wait.
 */
export async function acceptResult(usual: Masker, ran: RunResult, settings: ResultSettings): Promise<AcceptedResult> {
  const masker = usual.withCredentials(ran.credentials);
  const { secrets, maskResult, rules } = settings;
  const given = "result" in ran ? ran.result : undefined;
  let shaped = NO_RESULT;
  if (given === TOO_LARGE) shaped = WITHHELD_RESULT;
  else if (given !== undefined) shaped = await shapeByRules(masker, given, settings);

  const startOf = (text: string): string => masker.startOf(text, secrets ?? []);
  // With nothing left to look for, whatever the tool said may hold a sensitive value.
  const mask = (text: string): string => (secrets ? masker.mask(text, secrets) : MASK);
  const note = shaped === WITHHELD_RESULT ? `${WITHHELD} ` : "";
  const said = ran.ended === "succeeded" ? "" : note + startOf(ran.message);
  const maskedMessage = said && mask(said);
  const told = said && rules?.hide.length ? note + startOf(await withoutHidden(ran, rules.hide)) : said;
  const maskedTold = told === said ? maskedMessage : mask(told);
  // An error is not what the model asked for, so no secret in it is passed on.
  const whole = maskResult ? maskedTold : maskSecretsInText(masker.hideCredentials(told));
  const message = whole && String(await cut(whole, rules?.maxBytes));
  const cause = "cause" in ran && ran.cause ? shorten(mask(startOf(ran.cause)), LONGEST_MESSAGE) : undefined;
  const { result } = shaped.forCaller;
  let details: AcceptedResult["details"];
  if (ran.ended === "unknown") details = { because: ran.because };
  if (ran.ended === "failed") {
    const own = ran.said ?? (note ? ran.message : undefined);
    details = { said: own && shorten(mask(startOf(own)), LONGEST_SAID), httpStatus: ran.httpStatus };
  }
  return {
    ended: ran.ended,
    details,
    origin: ran.ended === "succeeded" && result !== undefined ? settings.note?.(result) : undefined,
    forCaller: { ...shaped.forCaller, message: shorten(message, LONGEST_MESSAGE) },
    keptMessage: shorten(secrets ? masker.hideCredentials(message, secrets) : maskedMessage, LONGEST_MESSAGE),
    forLog: {
      ...shaped.forLog,
      message: shorten(maskedMessage, LONGEST_MESSAGE),
      cause,
      ...(rules && { resultRules: rules }),
    },
  };
}
