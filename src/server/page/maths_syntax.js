// Rules for markdown-it that find formulas between dollar signs, \( \) or \[ \]. A formula that is
// not closed stays text, which also covers an answer that is still arriving.
// @ts-check

// These bound the search for a formula's end.
const MAX_CHARACTERS = 4000;
const MAX_LINES = 100;

const CLOSERS = new Map([["$$", "$$"], ["\\[", "\\]"], ["\\(", "\\)"]]);
// Prices and shell variables have dollar signs too. So a formula has no space just inside its
// signs, and no letter or digit just after them.
const IN_DOLLARS = /^\$(?!\s)((?:[^$`\\\n]|\\.)+)\$(?!\w)/;

/**
 * @param {string} text
 * @returns {{opener: string, tex: string, length: number} | null} The formula that starts `text`.
 */
function formulaAt(text) {
  const opener = text.slice(0, 2);
  const closer = CLOSERS.get(opener);
  if (closer) {
    const end = text.indexOf(closer, 2);
    const tex = text.slice(2, end);
    return end < 0 || tex.trim() === "" ? null : { opener, tex, length: end + 2 };
  }
  const match = IN_DOLLARS.exec(text);
  if (!match || match[1] !== match[1].trimEnd()) return null;
  return { opener: "$", tex: match[1], length: match[0].length };
}

/** @type {import("./libraries.js").InlineRule} */
export function readInlineMaths(state, silent) {
  const { src, pos, posMax } = state;
  if (src[pos] !== "$" && src[pos] !== "\\") return false;
  const text = src.slice(pos, Math.min(posMax, pos + MAX_CHARACTERS));
  const formula = formulaAt(text);
  if (!formula) return false;
  if (!silent) {
    const display = formula.opener === "$$" || formula.opener === "\\[";
    const token = state.push(display ? "display_maths" : "maths", "", 0);
    token.content = formula.tex;
    token.markup = text.slice(0, formula.length);
  }
  state.pos += formula.length;
  return true;
}

/**
 * A formula on lines of its own, among which "=" or "- x" must not start a heading or a list.
 * It becomes a paragraph, in which the inline rule finds it.
 * @type {import("./libraries.js").BlockRule}
 */
export function readBlockMaths(state, start, end, silent) {
  /** @param {number} line */
  const textOf = (line) => state.src.slice(state.bMarks[line], state.eMarks[line]).trim();
  let text = textOf(start);
  if (!text.startsWith("$$") && !text.startsWith("\\[")) return false;
  let next = start + 1;
  let formula = formulaAt(text);
  for (; !formula && next < Math.min(end, start + MAX_LINES); next++) {
    if (textOf(next) === "" || text.length > MAX_CHARACTERS) return false;
    text += `\n${textOf(next)}`;
    formula = formulaAt(text);
  }
  if (formula?.length !== text.length || text.length > MAX_CHARACTERS) return false;
  if (silent) return true;
  state.push("paragraph_open", "p", 1);
  const inline = state.push("inline", "", 0);
  inline.content = text;
  inline.children = [];
  state.push("paragraph_close", "p", -1);
  state.line = next;
  return true;
}
