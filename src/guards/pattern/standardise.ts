const TOKEN = /\\[pPu]\{[^}]*\}|\\.|\[(?:\\.|[^\]\\])*\]|\(\?P<|\{\d*,\d+\}|\{\d+,?\}|[{}\]]/gsu;
const CLASS_TOKEN = /\\[pPu]\{[^}]*\}|\\.|./gsu;
const SHORTHAND = /^\\[dswp]/i;

const RESPELT: ReadonlyMap<string, string> = new Map([
  ["\\A", "^"],
  ["\\Z", "$"],
  ["\\z", "$"],
  ["(?P<", "(?<"],
  ["{", "\\{"],
  ["}", "\\}"],
  ["]", "\\]"],
]);

/**
 * Respells what Python, Go and older JavaScript accept but the `u` flag refuses. Dropping the flag instead would
 * silently change what `\p{L}` or `\A` means.
 */
export function standardise(source: string): string {
  return source.replace(TOKEN, (token) => {
    if (token.startsWith("[")) return standardiseClass(token);
    if (token.startsWith("{,")) return `{0${token.slice(1)}`;
    return RESPELT.get(token) ?? plainEscape(token);
  });
}

function standardiseClass(source: string): string {
  if (/.\[:\^?[a-z]+:\]$/s.test(`_${source.slice(1)}`)) throw new Error("classes such as [:alpha:] are not supported");
  const tokens: string[] = source.match(CLASS_TOKEN) ?? [];
  const isShorthand = (index: number): boolean => SHORTHAND.test(tokens[index] ?? "");
  return tokens
    .map((token, at) => (token === "-" && (isShorthand(at - 1) || isShorthand(at + 1)) ? "\\-" : plainEscape(token)))
    .join("");
}

/** A backslash before anything but a letter or digit stands for that character. */
function plainEscape(token: string): string {
  return /^\\[^a-zA-Z0-9]$/u.test(token) ? `\\u{${token.codePointAt(1)?.toString(16)}}` : token;
}
