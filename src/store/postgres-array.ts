const TEXT_OID = 25;
const NULL_LENGTH = -1;

/**
 * A `text[]` in the binary form of PostgreSQL's `array_recv`; the driver sends a Buffer as it is. In the text form every
 * quote of a JSON value is escaped here and unescaped by the server, which takes a tenth of a busy writer's time.
 */
export function textArray(texts: readonly (string | null)[]): Buffer {
  // Dimensions, whether there are nulls, the element type, the length, and the first index.
  const header = [1, Number(texts.includes(null)), TEXT_OID, texts.length, 1];
  const textBytes = texts.reduce((sum: number, text) => sum + Buffer.byteLength(text ?? ""), 0);
  const array = Buffer.allocUnsafe(4 * (header.length + texts.length) + textBytes);
  let at = 0;
  for (const field of header) at = array.writeInt32BE(field, at);
  for (const text of texts) {
    const length = array.write(text ?? "", at + 4);
    at = array.writeInt32BE(text === null ? NULL_LENGTH : length, at) + length;
  }
  return array;
}
