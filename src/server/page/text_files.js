// From a file that the user gave to text that a message can hold.
// @ts-check

/** @typedef {{name: string, text: string}} TextFile */

const MAX_MEBIBYTES = 1;

/**
 * @param {Uint8Array} bytes
 * @returns {string | null} Null unless it is UTF-8, or UTF-16 with its byte order mark.
 */
function decode(bytes) {
  const mark = bytes[0] * 256 + bytes[1];
  const encoding = mark === 0xfffe ? "utf-16le" : mark === 0xfeff ? "utf-16be" : "utf-8";
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    return text.includes("\0") ? null : text.replace(/\r\n?/g, "\n");
  } catch {
    return null;
  }
}

/**
 * Throws an error that names the file, unless it is text.
 * @param {string} name
 * @param {Uint8Array} bytes
 * @returns {TextFile}
 */
export function textFile(name, bytes) {
  const text = decode(bytes);
  if (text === null) throw new Error(`${name} is not plain text in UTF-8 or UTF-16.`);
  if (bytes.length > MAX_MEBIBYTES * 2 ** 20) {
    throw new Error(`${name} is larger than the limit of ${MAX_MEBIBYTES} MiB for text.`);
  }
  if (text.trim() === "") throw new Error(`${name} is empty.`);
  return { name, text };
}

/**
 * The file's name, and its text in a code fence that nothing in that text can close.
 * @param {TextFile} file
 */
export function quoted({ name, text }) {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${name}:\n${fence}\n${text.replace(/\n$/, "")}\n${fence}`;
}
