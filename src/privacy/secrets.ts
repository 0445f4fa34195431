import { DETECTORS } from "./detectors.js";

export const MASK = "[masked]";

/** A stretch of text to hide. It has a `kind` when a detector found it. */
export interface Span {
  start: number;
  end: number;
  kind?: string;
}

const ANY_HINT = new RegExp(DETECTORS.map(({ hint }) => hint.source).join("|"));

/** The kind of the first recognisable secret in `text`, such as "a private key". */
export function findSecret(text: string): string | undefined {
  return secretSpans(text).sort(byStart)[0]?.kind;
}

export function maskSecretsInText(text: string): string {
  return maskSpans(text, secretSpans(text));
}

export function secretSpans(text: string): Span[] {
  const spans: Span[] = [];
  if (!ANY_HINT.test(text)) return spans;
  for (const { kind, hint, pattern, confirm } of DETECTORS) {
    if (!hint.test(text)) continue;
    for (const { 0: match, index } of text.matchAll(pattern)) {
      if (!confirm || confirm(match)) spans.push({ start: index, end: index + match.length, kind });
    }
  }
  return spans;
}

/** Spans that overlap become one mask, so that no tail of either shows. */
export function maskSpans(text: string, spans: Span[]): string {
  if (spans.length === 0) return text;
  let masked = "";
  let position = 0;
  for (const { start, end, kind } of spans.sort(byStart)) {
    if (start >= position) masked += text.slice(position, start) + maskFor(kind);
    position = Math.max(position, end);
  }
  return masked + text.slice(position);
}

function maskFor(kind: string | undefined): string {
  return kind ? `[masked: ${kind.replace(/^an? /, "")}]` : MASK;
}

function byStart(first: Span, second: Span): number {
  return first.start - second.start;
}
