// Markdown within a paragraph: code, emphasis and links, in one pass and in linear time.
// A mark that nothing closes stays text, which also covers an answer that is still arriving.
// @ts-check

import { element } from "./dom.js";

/** @typedef {Node | string} Piece */
/**
 * A mark that waits for its partner. Its text is `pieces[index]`.
 * @typedef {{mark: string, count: number, index: number, couldClose: boolean}} Opener
 */

// This bounds both the search for a partner and the depth of the result.
const MAX_OPENERS = 16;
const PROTOCOLS = ["http:", "https:", "mailto:"];
// A mark clings to whichever of its neighbours ranks higher.
const [SPACE, PUNCTUATION, LETTER] = [0, 1, 2];

const ESCAPE = /\\[!-/:-@[-`{-~\n]/;
const BRACKETED_ADDRESS = /<(?:https?|mailto):[^\s<>]{1,2048}>/;
const BARE_ADDRESS = /\bhttps?:\/\/(?:[^\s<>()[\]`"]|\([^\s<>()]{0,256}\)){1,2048}/;
const MARK = /`+|\*+|_+|~+|!?\[|\]/;
const TOKEN = [ESCAPE, BRACKETED_ADDRESS, BARE_ADDRESS, MARK].map((part) => part.source).join("|");
const DESTINATION = /\( ?(?:<([^<>\n]*)>|((?:[^\s()]|\([^\s()]*\)){0,2048}))(?: "[^"\n]*")? ?\)/y;

/**
 * A link, or only its label if the address is relative or has another protocol.
 * @param {string} address
 * @param {Piece[]} label
 */
function link(address, label) {
  let url;
  try {
    url = new URL(address);
  } catch {
    return element("span", {}, label);
  }
  if (!PROTOCOLS.includes(url.protocol)) return element("span", {}, label);
  const attributes = { href: url.href, rel: "noopener noreferrer", target: "_blank" };
  const made = element("a", attributes, label);
  for (const inner of made.querySelectorAll("a")) inner.replaceWith(inner.textContent ?? "");
  return made;
}

/**
 * Maps the start of each run of backticks to the start of the next run of the same length.
 * @param {string} text
 */
function pairBackticks(text) {
  /** @type {Map<number, number>} */
  const partners = new Map();
  /** @type {Map<number, number>} */
  const latest = new Map();
  for (const { 0: run, index = 0 } of text.matchAll(/`+/g)) {
    const previous = latest.get(run.length);
    if (previous !== undefined) partners.set(previous, index);
    latest.set(run.length, index);
  }
  return partners;
}

/** @param {string} character */
function kindOf(character) {
  if (/\s/.test(character)) return SPACE;
  return /[\p{P}\p{S}]/u.test(character) ? PUNCTUATION : LETTER;
}

/**
 * Whether a run of `mark` between two characters can open and close emphasis, as in CommonMark.
 * @param {string} mark
 * @param {string} before
 * @param {string} after
 */
function flanking(mark, before = " ", after = " ") {
  const [left, right] = [kindOf(before), kindOf(after)];
  if (mark === "_" && left === LETTER && right === LETTER) return { opens: false, closes: false };
  return { opens: right !== SPACE && right >= left, closes: left !== SPACE && left >= right };
}

class InlineParser {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
    this.position = 0;
    this.backticks = pairBackticks(text);
    /** @type {Piece[]} */
    this.pieces = [];
    /** @type {Opener[]} */
    this.openers = [];
  }

  parse() {
    const tokens = new RegExp(TOKEN, "g");
    for (let match = tokens.exec(this.text); match; match = tokens.exec(this.text)) {
      this.pieces.push(this.text.slice(this.position, match.index));
      this.position = tokens.lastIndex;
      this.read(match[0], match.index);
      tokens.lastIndex = this.position;
    }
    this.pieces.push(this.text.slice(this.position));
    return joinText(this.pieces);
  }

  /**
   * @param {string} token
   * @param {number} start
   */
  read(token, start) {
    if (token[0] === "\\") this.pieces.push(token[1]);
    else if (token[0] === "<") this.pieces.push(link(token.slice(1, -1), [token.slice(1, -1)]));
    else if (token[0] === "h") this.readAddress(token, start);
    else if (token[0] === "`") this.readCode(token, start);
    else if (token.endsWith("[")) this.open(token, 1, false);
    else if (token === "]") this.closeLink();
    else this.readEmphasis(token, start);
  }

  /**
   * @param {string} token
   * @param {number} start
   */
  readAddress(token, start) {
    let length = token.length;
    while (".,:;!?'*_~".includes(token[length - 1])) length--;
    const address = token.slice(0, length);
    this.pieces.push(link(address, [address]));
    this.position = start + length;
  }

  /**
   * @param {string} run
   * @param {number} start
   */
  readCode(run, start) {
    const end = this.backticks.get(start);
    if (end === undefined) {
      this.pieces.push(run);
      return;
    }
    const code = this.text.slice(this.position, end).replace(/\n/g, " ");
    const padded = code.startsWith(" ") && code.endsWith(" ") && code.trim() !== "";
    this.pieces.push(element("code", {}, [padded ? code.slice(1, -1) : code]));
    this.position = end + run.length;
  }

  /**
   * @param {string} mark
   * @param {number} count
   * @param {boolean} couldClose
   */
  open(mark, count, couldClose) {
    if (this.openers.length === MAX_OPENERS) this.openers.shift();
    this.openers.push({ mark, count, couldClose, index: this.pieces.length });
    this.pieces.push(mark.repeat(count));
  }

  /**
   * Takes out everything that came after `opener`, and uses up `count` of its marks.
   * @param {Opener} opener
   * @param {number} count
   */
  takeContent(opener, count) {
    opener.count -= count;
    this.pieces[opener.index] = opener.mark.repeat(opener.count);
    this.openers.length = this.openers.indexOf(opener) + (opener.count > 0 ? 1 : 0);
    return joinText(this.pieces.splice(opener.index + 1));
  }

  /** An image becomes a link to it, so that an answer cannot make the browser fetch anything. */
  closeLink() {
    const opener = this.openers.filter(({ mark }) => mark.endsWith("[")).pop();
    DESTINATION.lastIndex = this.position;
    const destination = opener && DESTINATION.exec(this.text);
    if (!opener || !destination) {
      this.openers = this.openers.filter((other) => other !== opener);
      this.pieces.push("]");
      return;
    }
    this.position = DESTINATION.lastIndex;
    const address = destination[1] ?? destination[2];
    const label = this.takeContent(opener, 1);
    this.pieces.push(link(address, label.length > 0 ? label : [address]));
  }

  /**
   * @param {string} run
   * @param {number} start
   */
  readEmphasis(run, start) {
    const mark = run[0];
    if (mark === "~" ? run.length !== 2 : run.length > 3) {
      this.pieces.push(run);
      return;
    }
    const { opens, closes } = flanking(mark, this.text[start - 1], this.text[this.position]);
    // A run inside a word does not pair one mark with two, so `**a*b*c**` nests.
    /** @param {Opener} opener */
    const fits = (opener) =>
      opener.mark === mark && !((opens || opener.couldClose) && opener.count + run.length === 3);
    let count = run.length;
    while (closes && count > 0) {
      const opener = this.openers.filter(fits).pop();
      if (!opener) break;
      const used = Math.min(count, opener.count, 2);
      const tag = mark === "~" ? "del" : used === 2 ? "strong" : "em";
      this.pieces.push(element(tag, {}, this.takeContent(opener, used)));
      count -= used;
    }
    if (opens && count > 0) this.open(mark, count, closes);
    else this.pieces.push(mark.repeat(count));
  }
}

/**
 * Joins neighbouring strings and drops empty ones.
 * @param {Piece[]} pieces
 */
function joinText(pieces) {
  /** @type {Piece[]} */
  const joined = [];
  for (const piece of pieces) {
    const last = joined[joined.length - 1];
    if (typeof piece === "string" && typeof last === "string") joined[joined.length - 1] += piece;
    else if (piece !== "") joined.push(piece);
  }
  return joined;
}

/** @param {string} text */
export function renderInline(text) {
  return new InlineParser(text).parse();
}
