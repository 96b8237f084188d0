// TeX as MathML, through KaTeX. The browser lays it out, so it needs no fonts or inline styles.
// @ts-check

import { element } from "./dom.js";
import { katex } from "./libraries.js";

// An answer is drawn again as it grows, so its formulas are kept.
const MAX_KEPT = 1000;
/** @type {Map<string, Element | null>} */
const kept = new Map();

// A macro can expand without end, in ways that KaTeX's own limit misses. The other commands write
// to the console, or set a style attribute, which the content security policy forbids.
const REFUSED =
  /\\([egx]?def|(future)?let|(new|renew|provide)command|(err)?message|show|fcolorbox)(?![a-z])/i;

/**
 * Where each alphabet's A, a and 0 are in Unicode, and the letters that are elsewhere.
 * @type {Record<string, {starts: number[], others?: Record<string, string>}>}
 */
const ALPHABETS = {
  "bold": { starts: [0x1d400, 0x1d41a, 0x1d7ce] },
  "bold-italic": { starts: [0x1d468, 0x1d482, 0x1d7ce] },
  "double-struck": {
    starts: [0x1d538, 0x1d552, 0x1d7d8],
    others: { C: "ℂ", H: "ℍ", N: "ℕ", P: "ℙ", Q: "ℚ", R: "ℝ", Z: "ℤ" },
  },
  "fraktur": {
    starts: [0x1d504, 0x1d51e, 0x30],
    others: { C: "ℭ", H: "ℌ", I: "ℑ", R: "ℜ", Z: "ℨ" },
  },
  "script": {
    starts: [0x1d49c, 0x1d4b6, 0x30],
    others: {
      B: "ℬ", E: "ℰ", F: "ℱ", H: "ℋ", I: "ℐ", L: "ℒ", M: "ℳ", R: "ℛ", e: "ℯ", g: "ℊ", o: "ℴ",
    },
  },
};

/**
 * Chromium ignores `mathvariant`, so \mathbb{R} would look like R without a character of its own.
 * @param {Element} node
 */
function spellOutVariant(node) {
  const alphabet = ALPHABETS[node.getAttribute("mathvariant") ?? ""];
  if (!alphabet || node.childElementCount > 0) return;
  node.textContent = (node.textContent ?? "").replace(/[A-Za-z0-9]/g, (character) => {
    const first = character >= "a" ? "a" : character >= "A" ? "A" : "0";
    const offset = character.charCodeAt(0) - first.charCodeAt(0);
    const start = alphabet.starts["Aa0".indexOf(first)];
    return alphabet.others?.[character] ?? String.fromCodePoint(start + offset);
  });
}

/**
 * @param {string} tex
 * @param {boolean} displayMode
 */
function typeset(tex, displayMode) {
  if (REFUSED.test(tex)) return null;
  const holder = element("span");
  const options = { displayMode, output: "mathml", trust: false, strict: "ignore", maxSize: 20 };
  try {
    // \pmb would set a style attribute too.
    katex.render(tex, holder, { ...options, macros: { "\\pmb": "\\boldsymbol" } });
  } catch {
    return null;
  }
  holder.querySelectorAll("[mathvariant]").forEach(spellOutVariant);
  return holder.querySelector("math");
}

/**
 * @param {string} tex
 * @param {boolean} display Whether it stands on a line of its own.
 * @returns {Node | null} Null if it cannot be typeset.
 */
export function renderMaths(tex, display) {
  const key = `${display} ${tex}`;
  if (!kept.has(key)) {
    if (kept.size === MAX_KEPT) kept.clear();
    kept.set(key, typeset(tex, display));
  }
  const maths = kept.get(key);
  if (!maths) return null;
  return element("span", { class: display ? "maths display" : "maths" }, [maths.cloneNode(true)]);
}
