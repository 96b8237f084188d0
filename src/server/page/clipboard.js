// Buttons that copy text and say whether they did.
// @ts-check

import { button, element } from "./dom.js";

const FEEDBACK_MILLISECONDS = 1500;

/**
 * Browsers withhold `navigator.clipboard` from a page that came over plain HTTP from another
 * machine, but still let it copy a selection.
 * @param {string} text
 */
function copyBySelection(text) {
  const focused = document.activeElement;
  const holder = element("textarea", { class: "unseen", readonly: "" });
  holder.value = text;
  document.body.append(holder);
  holder.select();
  const copied = document.execCommand("copy");
  holder.remove();
  if (focused instanceof HTMLElement) focused.focus();
  return copied;
}

/** @param {string} text */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    return copyBySelection(text);
  }
}

/**
 * @param {string} name What a screen reader calls it.
 * @param {(pressed: HTMLButtonElement) => string} getText
 */
export function copyButton(name, getText) {
  let timer = 0;
  /** @param {boolean} copied */
  const report = (copied) => {
    const feedback = copied ? "Copied" : "Could not copy";
    made.textContent = feedback;
    made.setAttribute("aria-label", feedback);
    clearTimeout(timer);
    timer = setTimeout(() => {
      made.textContent = "Copy";
      made.setAttribute("aria-label", name);
    }, FEEDBACK_MILLISECONDS);
  };
  /** @type {HTMLButtonElement} */
  const made = button("Copy", () => copy(getText(made)).then(report), { "aria-label": name });
  return made;
}
