// Small things that outlive a reload, in localStorage. It may be damaged, full or switched off,
// and none of that throws.
// @ts-check

const VERSION = 1;
const PREFIX = "lockstep.";
const API_KEY_NAME = `${PREFIX}api-key`;

/**
 * What `action` gives, or undefined if it throws.
 * @template T
 * @param {() => T} action
 */
function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

/**
 * What was saved as `name`, still to be checked, or undefined.
 * @param {string} name
 * @returns {any}
 */
export function load(name) {
  const stored = attempt(() => JSON.parse(localStorage.getItem(PREFIX + name) ?? "null"));
  return stored?.version === VERSION ? stored.value : undefined;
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
  attempt(() => localStorage.removeItem(PREFIX + name));
}

/** @param {string} start */
export function namesStartingWith(start) {
  const keys = attempt(() => Object.keys(localStorage)) ?? [];
  const found = keys.filter((key) => key.startsWith(PREFIX + start));
  return found.map((key) => key.slice(PREFIX.length));
}

export function loadApiKey() {
  return attempt(() => sessionStorage.getItem(API_KEY_NAME)) ?? "";
}

/**
 * Keeps the key until the tab is closed. Without storage, it lasts until the next reload.
 * @param {string} key
 */
export function saveApiKey(key) {
  attempt(() => sessionStorage.setItem(API_KEY_NAME, key));
}
