// Markdown on screen. It is drawn again only when its text or the colours of its code change.
// @ts-check

import { element, patch } from "./dom.js";
import { Highlighter } from "./highlight.js";
import { renderMarkdown } from "./markdown.js";

// Colours wait this long, since the next token usually brings a new drawing first.
const COLOUR_DELAY_MILLISECONDS = 120;

export class MarkdownView {
  /** @param {string} className */
  constructor(className) {
    this.node = element("div", { class: className });
    this.text = "";
    this.timer = 0;
    /** @type {Highlighter[]} One for each code block. */
    this.highlighters = [];
  }

  /** @param {string} text */
  show(text) {
    if (text === this.text) return;
    this.text = text;
    this.draw();
  }

  draw() {
    clearTimeout(this.timer);
    this.timer = 0;
    let index = 0;
    patch(this.node, renderMarkdown(this.text, (language, code) => {
      if (index === this.highlighters.length) {
        this.highlighters.push(new Highlighter(() => this.drawSoon()));
      }
      return this.highlighters[index++].colour(language, code);
    }));
  }

  drawSoon() {
    if (this.timer === 0) this.timer = setTimeout(() => this.draw(), COLOUR_DELAY_MILLISECONDS);
  }
}
