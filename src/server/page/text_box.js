// A box for writing a message, which grows with its text and submits its form on Enter.
// @ts-check

// Safari ends a composition before the Enter that confirms it, and marks that key only thus.
const COMPOSITION_KEY_CODE = 229;

/**
 * @param {HTMLTextAreaElement} box
 * @param {string} text
 */
export function setText(box, text) {
  box.value = text;
  fitHeight(box);
}

/** @param {HTMLTextAreaElement} box */
function fitHeight(box) {
  // The form holds its height meanwhile, or the conversation would scroll as the box is measured.
  const form = box.form;
  if (form) form.style.minHeight = `${form.offsetHeight}px`;
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight + box.offsetHeight - box.clientHeight}px`;
  if (form) form.style.minHeight = "";
}

/** @param {HTMLTextAreaElement} box */
export function setUpTextBox(box) {
  box.addEventListener("input", () => fitHeight(box));
  box.addEventListener("keydown", (event) => {
    const composing = event.isComposing || event.keyCode === COMPOSITION_KEY_CODE;
    if (event.key !== "Enter" || event.shiftKey || composing) return;
    event.preventDefault();
    box.form?.requestSubmit();
  });
}
