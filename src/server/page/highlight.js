// Colours for code. Some of highlight.js's grammars take exponential time on odd input, so it runs
// in a worker that can be stopped. The page also loads it only when an answer has code.
// @ts-check

import { element } from "./dom.js";

const TIME_LIMIT_MILLISECONDS = 3000;
/** @type {Record<string, string>} */
const ESCAPES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };

/** @type {Promise<Worker | null> | null} It gives null if the worker could not start. */
let started = null;
/** @type {Promise<unknown>} */
let queue = Promise.resolve();

/** @returns {Promise<Worker | null>} */
function startWorker() {
  return new Promise((resolve) => {
    const worker = new Worker("page/highlight_worker.js");
    worker.onmessage = () => resolve(worker);
    worker.onerror = () => resolve(null);
  });
}

/**
 * @param {string} language
 * @param {string} code
 * @returns {Promise<string | null>}
 */
async function askWorker(language, code) {
  started = started ?? startWorker();
  const worker = await started;
  if (!worker) return null;
  return new Promise((resolve) => {
    const timer = setTimeout(() => {
      worker.terminate();
      started = null;
      resolve(null);
    }, TIME_LIMIT_MILLISECONDS);
    worker.onmessage = ({ data }) => {
      clearTimeout(timer);
      resolve(data);
    };
    worker.postMessage({ language, code });
  });
}

/**
 * highlight.js writes only spans and escaped text, so this reads those two and no other HTML.
 * @param {string} markup
 */
function nodesOf(markup) {
  const open = [element("span")];
  for (const part of markup.split(/(<[^<>]*>)/)) {
    const parent = open[open.length - 1];
    if (part.startsWith("<span")) {
      const span = element("span", { class: /hljs-[\w-]+/.exec(part)?.[0] ?? "" });
      open.push(parent.appendChild(span));
    } else if (part === "</span>") {
      if (open.length > 1) open.pop();
    } else if (part !== "") {
      parent.append(part.replace(/&[#\w]+;/g, (escape) => ESCAPES[escape] ?? escape));
    }
  }
  return open[0];
}

/** The colours of one code block, which may still be growing. */
export class Highlighter {
  /** @param {() => void} onChange Called when `colour` would give more than it last did. */
  constructor(onChange) {
    this.onChange = onChange;
    this.busy = false;
    this.failed = false;
    this.language = "";
    this.code = "";
    this.coloured = element("span");
  }

  /**
   * As much of `code` as has been coloured so far, and then the rest as plain text.
   * @param {string} language
   * @param {string} code
   * @returns {(Node | string)[]}
   */
  colour(language, code) {
    if (language !== this.language) this.failed = false;
    if (language !== this.language || !code.startsWith(this.code)) {
      this.code = "";
      this.coloured = element("span");
    }
    this.language = language;
    if (language !== "" && code !== this.code && !this.busy && !this.failed) {
      this.request(language, code);
    }
    return [...this.coloured.cloneNode(true).childNodes, code.slice(this.code.length)];
  }

  /**
   * @param {string} language
   * @param {string} code
   */
  async request(language, code) {
    this.busy = true;
    const answer = queue.then(() => askWorker(language, code)).catch(() => null);
    queue = answer;
    const markup = await answer;
    this.busy = false;
    if (language === this.language) {
      const coloured = markup === null ? null : nodesOf(markup);
      // Colours must never change the text, which is what gets copied.
      if (coloured?.textContent === code) Object.assign(this, { code, coloured });
      else this.failed = true;
    }
    this.onChange();
  }
}
