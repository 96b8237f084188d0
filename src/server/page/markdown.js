// Markdown's blocks as DOM nodes. HTML in the source stays text, every line break is kept, and
// indentation never makes code, because models indent their lists freely.
// @ts-check

import { copyButton } from "./clipboard.js";
import { element } from "./dom.js";
import { renderInline } from "./markdown_inline.js";

/** @typedef {{node: HTMLElement, end: number}} Block A node, and the index of the next line. */
/** @typedef {(lines: string[], start: number, depth: number) => Block | null} Reader */

// Quotes and lists nested deeper, and tables wider, are shown as they were written.
const MAX_DEPTH = 12;
const MAX_COLUMNS = 64;
const TAB_COLUMNS = 4;

const FENCE = /^[ \t]*(?:(`{3,})([^`]*)|(~{3,})(.*))$/s;
const HEADING = /^ {0,3}(#{1,6})(?:[ \t]|$)/;
const QUOTE = /^[ \t]*> ?/;
const ITEM = /^[ \t]*([-*+]|\d{1,9}[.)])(?:[ \t]{1,4}|$)/;

/** @param {string} line */
const isBlank = (line) => line.trim() === "";

/** @param {string} line */
const isRule = (line) => /^(?:---+|\*\*\*+|___+)$/.test(line.replace(/[ \t]/g, ""));

/** @param {string} line */
const startsBlock = (line) =>
  isRule(line) || [FENCE, HEADING, QUOTE, ITEM].some((pattern) => pattern.test(line));

/**
 * Measures the indentation of `line`, up to `limit` columns, and gives what follows that much.
 * @param {string} line
 */
function unindent(line, limit = Infinity) {
  let columns = 0;
  let index = 0;
  for (; columns < limit && (line[index] === " " || line[index] === "\t"); index++) {
    columns += line[index] === " " ? 1 : TAB_COLUMNS - (columns % TAB_COLUMNS);
  }
  const restOfTab = " ".repeat(Math.max(0, columns - limit));
  return { columns, rest: restOfTab + line.slice(index) };
}

/** @param {HTMLElement} pressed */
const codeBeside = (pressed) => pressed.closest(".code")?.querySelector("code")?.textContent ?? "";

/**
 * A fence that is never closed runs to the end.
 * @type {Reader}
 */
function readCode(lines, start) {
  const match = FENCE.exec(lines[start]);
  if (!match) return null;
  const fence = match[1] ?? match[3];
  const language = (match[2] ?? match[4]).trim().split(/\s/, 1)[0];
  const closing = fence[0] === "`" ? /^`+$/ : /^~+$/;
  const indent = unindent(lines[start]).columns;
  const code = [];
  let end = start + 1;
  for (; end < lines.length; end++) {
    const { columns, rest } = unindent(lines[end]);
    if (columns < indent + 4 && rest.startsWith(fence) && closing.test(rest.trimEnd())) break;
    code.push(unindent(lines[end], indent).rest);
  }
  const node = element("div", { class: "code" }, [
    element("div", {}, [element("span", {}, [language]), copyButton("Copy code", codeBeside)]),
    element("pre", {}, [element("code", {}, [code.join("\n")])]),
  ]);
  return { node, end: end + 1 };
}

/**
 * An answer's headings rank below the page's own.
 * @param {number} level
 * @param {string} text
 */
function heading(level, text) {
  const tags = /** @type {const} */ (["h2", "h3", "h4", "h5", "h6", "h6"]);
  return element(tags[level - 1], {}, renderInline(text));
}

/** @type {Reader} */
function readHeading(lines, start) {
  const match = HEADING.exec(lines[start]);
  if (!match) return null;
  const text = lines[start].slice(match[0].length).trim().replace(/ #+$/, "");
  return { node: heading(match[1].length, text), end: start + 1 };
}

/** @type {Reader} */
function readRule(lines, start) {
  return isRule(lines[start]) ? { node: element("hr"), end: start + 1 } : null;
}

/** @type {Reader} */
function readQuote(lines, start, depth) {
  if (depth >= MAX_DEPTH) return null;
  let end = start;
  while (end < lines.length && QUOTE.test(lines[end])) end++;
  if (end === start) return null;
  const inner = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return { node: element("blockquote", {}, renderBlocks(inner, depth + 1)), end };
}

/**
 * The lines of the list item at `start`, without its marker and indentation. Two columns more than
 * the marker's are enough to belong to it.
 * @param {string[]} lines
 * @param {number} start
 */
function itemLines(lines, start) {
  const { columns: indent, rest } = unindent(lines[start]);
  const first = rest.replace(ITEM, "");
  const contentIndent = indent + rest.length - first.length;
  const inner = [first];
  for (let index = start + 1; index < lines.length; index++) {
    const line = lines[index];
    if (isBlank(line) || unindent(line).columns >= indent + 2) {
      inner.push(unindent(line, contentIndent).rest);
    } else if (!isBlank(lines[index - 1]) && !startsBlock(line) && !startsTable(lines, index)) {
      inner.push(line);
    } else {
      break;
    }
  }
  return inner;
}

/** @type {Reader} */
function readList(lines, start, depth) {
  const marker = ITEM.exec(lines[start])?.[1];
  if (!marker || depth >= MAX_DEPTH) return null;
  const numbered = marker.length > 1;
  const node = numbered ? element("ol", { start: marker.slice(0, -1) }) : element("ul");
  let end = start;
  while (end < lines.length && !isRule(lines[end])) {
    const next = ITEM.exec(lines[end])?.[1];
    if (!next || next.length > 1 !== numbered) break;
    const inner = itemLines(lines, end);
    node.append(element("li", {}, renderBlocks(inner, depth + 1)));
    end += inner.length;
  }
  return { node, end };
}

/** @param {string} line */
function cellsOf(line) {
  const cells = line.trim().split(/(?<!\\)\|/);
  if (cells[0] === "") cells.shift();
  if (cells[cells.length - 1] === "") cells.pop();
  return cells.map((cell) => cell.trim().replace(/\\\|/g, "|"));
}

/**
 * @param {string[]} lines
 * @param {number} start
 */
function startsTable(lines, start) {
  if (!lines[start].includes("|") || !lines[start + 1]?.includes("|")) return false;
  const rules = cellsOf(lines[start + 1]);
  if (rules.length === 0 || rules.length > MAX_COLUMNS) return false;
  if (!rules.every((rule) => /^:?-+:?$/.test(rule))) return false;
  return rules.length === cellsOf(lines[start]).length;
}

/** @type {Reader} */
function readTable(lines, start) {
  if (!startsTable(lines, start)) return null;
  const alignments = cellsOf(lines[start + 1]).map((rule) =>
    !rule.endsWith(":") ? "" : rule.startsWith(":") ? "center" : "right");
  /**
   * @param {"th" | "td"} tag
   * @param {string} line
   */
  const row = (tag, line) => {
    const cells = cellsOf(line);
    // A stray bar must not lose text, so the last column takes any surplus.
    const surplus = cells.splice(alignments.length - 1);
    if (surplus.length > 0) cells.push(surplus.join(" | "));
    return element("tr", {}, cells.map((cell, column) =>
      element(tag, alignments[column] ? { class: alignments[column] } : {}, renderInline(cell))));
  };
  const body = element("tbody");
  let end = start + 2;
  for (; lines[end]?.includes("|") && !startsBlock(lines[end]); end++) {
    body.append(row("td", lines[end]));
  }
  const table = element("table", {}, [element("thead", {}, [row("th", lines[start])]), body]);
  return { node: element("div", { class: "table" }, [table]), end };
}

/**
 * A paragraph, or a heading if it is underlined.
 * @param {string[]} lines
 * @param {number} start
 * @returns {Block}
 */
function readParagraph(lines, start) {
  const text = [lines[start].trim()];
  let end = start + 1;
  for (; end < lines.length; end++) {
    const line = lines[end].trim();
    if (/^(?:===+|---+)$/.test(line)) {
      return { node: heading(line[0] === "=" ? 1 : 2, text.join("\n")), end: end + 1 };
    }
    if (line === "" || startsBlock(lines[end]) || startsTable(lines, end)) break;
    text.push(line);
  }
  return { node: element("p", {}, renderInline(text.join("\n"))), end };
}

const READERS = [readCode, readHeading, readRule, readQuote, readList, readTable];

/**
 * @param {string[]} lines
 * @param {number} depth
 * @returns {HTMLElement[]}
 */
function renderBlocks(lines, depth) {
  const nodes = [];
  let index = 0;
  while (index < lines.length) {
    if (isBlank(lines[index])) {
      index++;
      continue;
    }
    let block = null;
    for (const read of READERS) block = block ?? read(lines, index, depth);
    const { node, end } = block ?? readParagraph(lines, index);
    nodes.push(node);
    index = end;
  }
  return nodes;
}

/**
 * An element whose children are the blocks of `text`.
 * @param {string} text
 */
export function renderMarkdown(text) {
  return element("div", {}, renderBlocks(text.split(/\r\n?|\n/), 0));
}
