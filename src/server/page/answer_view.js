// An answer: the wait for it, its reasoning, its text, and the figures and buttons under it.
// @ts-check

import { copyButton } from "./clipboard.js";
import { button, element } from "./dom.js";
import { MarkdownView } from "./markdown_view.js";
import { shortName } from "./model_picker.js";

/** @typedef {import("./conversation.js").Turn} Turn */

const NOTES = new Map([
  ["length", "Cut short by the token limit or the end of the context."],
  ["cancelled", "Stopped."],
  ["failed", "Interrupted by an error."],
]);

/** @param {Turn} turn */
export function noteFor({ ending, answer }) {
  return NOTES.get(ending) ?? (answer.trim() === "" ? "The model gave an empty answer." : "");
}

/** @param {number} seconds */
function duration(seconds) {
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}

/** @param {Turn} turn */
function describe({ figures, seed }) {
  const phrases = [];
  if (figures) {
    const { completionTokens, completionSeconds } = figures;
    if (completionTokens > 1 && completionSeconds > 0) {
      phrases.push(`${((completionTokens - 1) / completionSeconds).toFixed(1)} tokens/s`);
    }
    phrases.push(`${duration(figures.promptSeconds)} to first token`);
    phrases.push(`${figures.cachedTokens} of ${figures.promptTokens} prompt tokens cached`);
  }
  if (seed !== "") phrases.push(`seed ${seed}`);
  return phrases;
}

export class AnswerView {
  /**
   * @param {Turn} turn
   * @param {() => void} onRegenerate
   */
  constructor(turn, onRegenerate) {
    this.turn = turn;
    this.onRegenerate = onRegenerate;
    this.progress = element("progress", { "aria-label": "Prompt read", hidden: "" });
    this.waiting = element("p", { class: "waiting" }, ["Reading the prompt…", this.progress]);
    this.thoughts = new MarkdownView("markdown");
    this.content = new MarkdownView("markdown content");
    const summary = element("summary", {}, ["Reasoning"]);
    this.reasoning = element("details", { class: "reasoning", hidden: "" }, [
      summary,
      this.thoughts.node,
    ]);
    this.readerChose = false;
    summary.addEventListener("click", () => (this.readerChose = true));
    const attributes = { class: "answer", "aria-label": "Model", "aria-busy": "true" };
    this.node = element("article", attributes, [this.waiting, this.reasoning, this.content.node]);
  }

  /** @param {{processed: number, total: number}} progress In tokens. */
  showProgress({ processed, total }) {
    this.progress.max = total;
    this.progress.value = processed;
    this.progress.hidden = false;
  }

  /** Shows what has arrived. Reasoning is open until the answer starts, or as it was set. */
  update() {
    const reasons = this.turn.reasoning.trim() !== "";
    const answers = this.turn.answer.trim() !== "";
    if (reasons || answers) this.waiting.remove();
    this.reasoning.hidden = !reasons;
    if (!this.readerChose) this.reasoning.open = !answers;
    this.thoughts.show(this.turn.reasoning);
    this.content.show(this.turn.answer);
  }

  finish() {
    this.update();
    this.waiting.remove();
    this.node.removeAttribute("aria-busy");
    const note = noteFor(this.turn);
    if (note !== "") this.node.append(element("p", { class: "note" }, [note]));
    const copy = copyButton("Copy answer", () => this.turn.answer);
    copy.hidden = this.turn.answer === "";
    const again = button("Regenerate", this.onRegenerate, { class: "regenerate" });
    const figures = describe(this.turn).map((phrase) => element("li", {}, [phrase]));
    const { model } = this.turn;
    const author = element("span", { class: "model", title: model }, [shortName(model)]);
    this.node.append(element("footer", {}, [
      element("div", { class: "actions" }, [copy, again, author]),
      element("ul", { class: "figures" }, figures),
    ]));
  }
}
