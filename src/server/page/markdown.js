// Markdown as DOM nodes. They are built from markdown-it's tokens and never from its HTML, so an
// answer can make only the elements and attributes that this file names.
// @ts-check

import { copyButton } from "./clipboard.js";
import { element } from "./dom.js";
import { parseMarkdown } from "./markdown_parser.js";
import { renderMaths } from "./maths.js";

/** @typedef {import("./libraries.js").Token} Token */
/** @typedef {(language: string, code: string) => (Node | string)[]} Colour */

// Emphasis that is nested deeper is shown as it was written.
const MAX_INLINE_DEPTH = 16;
const PROTOCOLS = ["http:", "https:", "mailto:"];

/**
 * The element for each of markdown-it's tags. An answer's headings rank below the page's own.
 * @type {Record<string, keyof HTMLElementTagNameMap>}
 */
const TAGS = {
  h1: "h2", h2: "h3", h3: "h4", h4: "h5", h5: "h6", h6: "h6",
  p: "p", blockquote: "blockquote", ul: "ul", li: "li", em: "em", strong: "strong", s: "del",
  table: "table", thead: "thead", tbody: "tbody", tr: "tr",
};

/**
 * A link, or a span for its label if the address is relative or has another protocol.
 * @param {string} address
 */
function link(address) {
  let url;
  try {
    url = new URL(address);
  } catch {
    return element("span");
  }
  if (!PROTOCOLS.includes(url.protocol)) return element("span");
  return element("a", { href: url.href, rel: "noopener noreferrer", target: "_blank" });
}

/** @param {HTMLElement} pressed */
const codeBeside = (pressed) => pressed.closest(".code")?.querySelector("code")?.textContent ?? "";

/**
 * @param {Token} token
 * @param {Colour} colour
 */
function codeBlock({ info, content }, colour) {
  const language = info.trim().split(/\s/, 1)[0];
  return element("div", { class: "code" }, [
    element("div", {}, [element("span", {}, [language]), copyButton("Copy code", codeBeside)]),
    element("pre", {}, [element("code", {}, colour(language, content.replace(/\n$/, "")))]),
  ]);
}

/**
 * The element that an opening token starts.
 * @param {Token} token
 * @param {HTMLElement} parent
 */
function container(token, parent) {
  const { tag } = token;
  if (tag === "a") return parent.closest("a") ? element("span") : link(token.attrGet("href") ?? "");
  if (tag === "ol") return element(tag, { start: String(token.attrGet("start") ?? 1) });
  if (tag === "th" || tag === "td") {
    const alignment = /center|right/.exec(token.attrGet("style") ?? "");
    return element(tag, alignment ? { class: alignment[0] } : {});
  }
  return element(TAGS[tag] ?? "span");
}

/**
 * The node for a token that neither opens nor closes anything.
 * @param {Token} token
 * @param {HTMLElement} parent
 * @param {Colour} colour
 * @returns {Node | string}
 */
function leaf(token, parent, colour) {
  switch (token.type) {
    case "softbreak":
    case "hardbreak":
      return "\n";
    case "hr":
      return element("hr");
    case "fence":
      return codeBlock(token, colour);
    case "code_inline":
      return element("code", {}, [token.content]);
    case "maths":
    case "display_maths":
      return renderMaths(token.content, token.type === "display_maths") ?? token.markup;
    case "image": {
      // An image becomes a link to it, so that an answer cannot make the browser fetch anything.
      const address = token.attrGet("src") ?? "";
      const made = parent.closest("a") ? element("span") : link(address);
      made.append(token.content || address);
      return made;
    }
    default:
      return token.content;
  }
}

/**
 * @param {HTMLElement} root
 * @param {Token[]} tokens
 * @param {Colour} colour
 * @param {number} maxDepth
 */
function build(root, tokens, colour, maxDepth) {
  const open = [root];
  let excess = 0;
  for (const token of tokens) {
    const parent = open[open.length - 1];
    if (token.type === "inline") {
      build(parent, token.children ?? [], colour, MAX_INLINE_DEPTH);
    } else if (token.nesting === 0) {
      parent.append(leaf(token, parent, colour));
    } else if (excess > 0 || (token.nesting > 0 && open.length > maxDepth)) {
      excess += token.nesting;
      if (token.tag !== "a") parent.append(token.markup);
    } else if (token.nesting < 0) {
      const closed = open.pop();
      if (closed instanceof HTMLAnchorElement && closed.textContent === "") {
        closed.append(closed.href);
      }
    } else {
      const made = container(token, parent);
      parent.append(token.tag === "table" ? element("div", { class: "table" }, [made]) : made);
      open.push(made);
    }
  }
}

/**
 * An element whose children are the blocks of `text`.
 * @param {string} text
 * @param {Colour} colour Gives the content of each code block, in order.
 */
export function renderMarkdown(text, colour = (_, code) => [code]) {
  const root = element("div");
  build(root, parseMarkdown(text), colour, Infinity);
  root.normalize();
  return root;
}
