// Generators of bad input: something sound, with a few things done to it.
import fc from "fast-check";

const SPLINTERS = [
  ..."()[]{}\"'`\\/.,:;*?!&|<>=+-%#@$~^_ \n\r\t\0",
  ...[
    "{{",
    "}}",
    "${",
    "..",
    "/*",
    "--",
    "$$",
    "1e999",
    "-0",
    "99999999999999999999",
    "\ud800",
    "\u202e",
    "退款",
    "😀",
  ],
  ...["null", "true", "__proto__", "constructor", "(a+)+", "&x ", "*x", "!!", "%2e", "\\u{", "{9999}"],
];

const edit = fc.record({
  at: fc.nat(9999),
  cut: fc.oneof(fc.constant(0), fc.nat(12)),
  splinter: fc.option(fc.constantFrom(...SPLINTERS), { nil: undefined, freq: 3 }),
  times: fc.constantFrom(0, 1, 1, 1, 1, 2, 70, 5000),
});

function applyEdit(text, { at, cut, splinter, times }) {
  const from = (at * 7919) % (text.length + 1);
  return text.slice(0, from) + (splinter ?? text.slice(from, from + cut)).repeat(times) + text.slice(from + cut);
}

export const mangledText = (...sound) =>
  fc
    .tuple(fc.constantFrom(...sound), fc.array(edit, { minLength: 1, maxLength: 3 }))
    .map(([text, edits]) => edits.reduce(applyEdit, text));

const nested = (depth) => Array.from({ length: depth }).reduce((inner) => [inner], 1);
const oddValue = fc.oneof(
  fc.jsonValue({ maxDepth: 2, stringUnit: "binary" }),
  fc.constantFrom(undefined, null, "", -1, 0, 1.5, 2 ** 53, 1e308, [], {}, nested(70), nested(1500), "x".repeat(300)),
  fc.constantFrom(...SPLINTERS),
  fc.constant(JSON.parse('{"__proto__":{"polluted":true},"toString":1,"constructor":null}')),
);

function placesIn(value, path = []) {
  const members = typeof value === "object" && value !== null ? Object.entries(value) : [];
  return [path, ...members.flatMap(([key, member]) => placesIn(member, [...path, key]))];
}

function replaced(value, [key, ...rest], change) {
  if (key === undefined) return change(value);
  if (typeof value !== "object" || value === null) return value;
  return Object.assign(Array.isArray(value) ? [...value] : { ...value }, { [key]: replaced(value[key], rest, change) });
}

/** `sound`, with one or two of its parts replaced or, where they are text, mangled. */
export function mangledValue(sound) {
  const change = fc.record({ place: fc.constantFrom(...placesIn(sound)), odd: oddValue, edit, isEdit: fc.boolean() });
  const apply = (value, { place, odd, edit, isEdit }) =>
    replaced(value, place, (old) => (isEdit && typeof old === "string" ? applyEdit(old, edit) : odd));
  return fc.array(change, { minLength: 1, maxLength: 2 }).map((changes) => changes.reduce(apply, sound));
}
