// From a file that the user gave to a picture that a message can hold. Its bytes stay as they are,
// so the page gets the answer that any other client gets for that file.
// @ts-check

import { randomId } from "./conversation.js";

/**
 * @typedef {object} Picture
 * @property {string} id Its key in storage.
 * @property {string} name
 * @property {string} url A data URL, or "" if storage has lost it.
 */

// How each format begins in base64. A file's name and type are often wrong.
const STARTS = { "image/jpeg": "/9j/", "image/png": "iVBORw", "image/webp": "UklGR" };

/**
 * @param {File} file
 * @returns {Promise<string>}
 */
function readBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",").pop() ?? "");
    reader.onerror = () => reject(new Error(`${file.name} could not be read.`));
    reader.readAsDataURL(file);
  });
}

/**
 * @param {File} file
 * @param {Uint8Array} bytes The file's.
 * @returns {Promise<Picture | null>} Null unless it is a picture that the server takes.
 */
export async function readPicture(file, bytes) {
  const head = btoa(String.fromCharCode(...bytes.subarray(0, 6)));
  const format = Object.entries(STARTS).find(([, start]) => head.startsWith(start));
  if (!format) return null;
  const url = `data:${format[0]};base64,${await readBase64(file)}`;
  return { id: randomId(), name: file.name, url };
}
