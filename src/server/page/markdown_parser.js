// markdown-it, set up for what models write. HTML and its entities stay text, indentation never
// makes code, and nothing that the model wrote is dropped.
// @ts-check

import { MarkdownIt } from "./libraries.js";
import { readBlockMaths, readInlineMaths } from "./maths_syntax.js";

/** @typedef {import("./libraries.js").BlockRule} BlockRule */
/** @typedef {import("./libraries.js").BlockState} BlockState */

// Blocks nested deeper, and tables wider, are shown as they were written. A list takes two levels.
const MAX_LEVEL = 24;
const MAX_COLUMNS = 64;

/** @param {string} name */
function builtInRule(name) {
  const { ruler } = new MarkdownIt().block;
  ruler.enableOnly([name]);
  return ruler.getRules("")[0];
}

const readParagraph = builtInRule("paragraph");
const readTable = builtInRule("table");

/**
 * @param {BlockState} state
 * @param {number} line
 */
const textOf = (state, line) => state.src.slice(state.bMarks[line], state.eMarks[line]).trim();

/**
 * markdown-it drops whatever is past its own limit of depth, so this stops short of that.
 * @type {BlockRule}
 */
const readTooDeep = (state, start, end, silent) =>
  state.level >= MAX_LEVEL && readParagraph(state, start, end, silent);

/**
 * Models indent the bullets under "1." by two columns, where CommonMark asks for three. At the
 * start of an item, this counts such bullets as indented far enough. It reads nothing itself.
 * @type {BlockRule}
 */
function adoptBullets(state, start, end) {
  if (state.tokens[state.tokens.length - 1]?.type !== "list_item_open") return false;
  if (!/^\d/.test(textOf(state, start))) return false;
  for (let line = start + 1; line < end; line++) {
    const text = textOf(state, line);
    if (text === "" || state.sCount[line] >= state.blkIndent) continue;
    if (state.sCount[line] < state.listIndent + 2 || !/^[-*+] /.test(text)) break;
    state.sCount[line] = state.blkIndent;
  }
  return false;
}

/** @param {string} row */
function cellsOf(row) {
  const cells = row.split(/(?<!\\)\|/);
  if (cells[0] === "") cells.shift();
  if (cells[cells.length - 1] === "") cells.pop();
  return cells.map((cell) => cell.trim().replace(/\\\|/g, "|"));
}

/**
 * markdown-it drops a row's surplus cells. A stray bar must not lose text, so here the last column
 * takes them. A short row gets no empty cells, whose number could be the square of the text's size.
 * @type {BlockRule}
 */
function readWholeTable(state, start, end, silent) {
  const first = state.tokens.length;
  if (!readTable(state, start, end, true)) return false;
  if (cellsOf(textOf(state, start + 1)).length > MAX_COLUMNS) return false;
  if (silent) return true;
  readTable(state, start, end, false);
  const tokens = state.tokens.splice(first);
  const columns = tokens.filter(({ type }) => type === "th_open").length;
  let line = start;
  /** @type {string[]} */
  let cells = [];
  for (let index = 0; index < tokens.length; index++) {
    const token = tokens[index];
    if (token.type === "tr_open" && line > start) {
      cells = cellsOf(textOf(state, line++));
      const surplus = cells.splice(columns - 1);
      if (surplus.length > 0) cells.push(surplus.join(" | "));
    } else if (token.type === "thead_close") {
      line = start + 2;
    } else if (token.type === "td_open") {
      // A cell is three tokens: its opening, its text and its closing.
      const text = cells.shift();
      if (text === undefined) {
        index += 2;
        continue;
      }
      tokens[index + 1].content = text;
    }
    state.tokens.push(token);
  }
  return true;
}

const parser = new MarkdownIt({ html: false, linkify: true, maxNesting: MAX_LEVEL + 8 });
// A definition such as "[1]: address" would vanish if no link used it.
parser.disable(["code", "entity", "reference"]);
// File names such as main.py look like hosts, so only an address with its scheme is a link.
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
parser.linkify.add("//", null);
// Addresses pass as they were written, and markdown.js judges each one as the browser reads it.
parser.validateLink = () => true;
parser.normalizeLink = String;
parser.normalizeLinkText = String;
parser.block.ruler.at("table", readWholeTable, { alt: ["paragraph"] });
parser.block.ruler.before("table", "too_deep", readTooDeep);
parser.block.ruler.before("table", "bullets", adoptBullets);
parser.block.ruler.before("table", "maths", readBlockMaths, { alt: ["paragraph", "blockquote"] });
parser.inline.ruler.before("escape", "maths", readInlineMaths);

/** @param {string} text */
export function parseMarkdown(text) {
  return parser.parse(text, {});
}
