// Small things that outlive a reload, in localStorage. It may be damaged, full or switched off,
// and none of that throws.
// @ts-check

const VERSION = 1;
const PREFIX = "lockstep.";
const API_KEY_NAME = `${PREFIX}api-key`;

/**
 * What was saved as `name`, still to be checked, or undefined.
 * @param {string} name
 * @returns {any}
 */
export function load(name) {
  try {
    const stored = JSON.parse(localStorage.getItem(PREFIX + name) ?? "null");
    return stored?.version === VERSION ? stored.value : undefined;
  } catch {
    return undefined;
  }
}

/**
 * @param {string} name
 * @param {unknown} value
 * @returns {boolean} Whether it was saved.
 */
export function save(name, value) {
  try {
    localStorage.setItem(PREFIX + name, JSON.stringify({ version: VERSION, value }));
    return true;
  } catch {
    return false;
  }
}

/** @param {string} name */
export function forget(name) {
  try {
    localStorage.removeItem(PREFIX + name);
  } catch {
    // Storage that is switched off has nothing to forget.
  }
}

/** @param {string} start */
export function namesStartingWith(start) {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX + start));
    return keys.map((key) => key.slice(PREFIX.length));
  } catch {
    return [];
  }
}

export function loadApiKey() {
  try {
    return sessionStorage.getItem(API_KEY_NAME) ?? "";
  } catch {
    return "";
  }
}

/**
 * Keeps the key until the tab is closed.
 * @param {string} key
 */
export function saveApiKey(key) {
  try {
    sessionStorage.setItem(API_KEY_NAME, key);
  } catch {
    // The key then lasts until the next reload.
  }
}
