// The conversation on screen, one view for each turn.
// @ts-check

import { AnswerView } from "./answer_view.js";
import { byId, element } from "./dom.js";
import { QuestionView } from "./question_view.js";
import { Scroller } from "./scroller.js";

/** @typedef {import("./conversation.js").Turn} Turn */
/** @typedef {{turn: Turn, node: HTMLElement, question: QuestionView, answer: AnswerView}} View */

// Drawing shares its CPU with the model, so it rests for several times as long as it took.
const REST_FACTOR = 8;
const MIN_REST_MILLISECONDS = 40;

export class Transcript {
  /** @param {(index: number, question: string) => void} onAskAgain */
  constructor(onAskAgain) {
    this.onAskAgain = onAskAgain;
    this.node = byId("transcript", HTMLElement);
    this.scroller = new Scroller(byId("scroller", HTMLElement), byId("latest", HTMLButtonElement));
    /** @type {View[]} */
    this.views = [];
    this.timer = 0;
    this.nextDrawTime = 0;
  }

  /**
   * Shows `turns`, keeping the views of those that it already shows.
   * @param {Turn[]} turns
   * @param {boolean} streaming Whether the last answer is still to come.
   */
  show(turns, streaming) {
    this.setBusy(streaming);
    let kept = 0;
    while (kept < turns.length && this.views[kept]?.turn === turns[kept]) kept++;
    const changed = kept < Math.max(turns.length, this.views.length);
    for (const view of this.views.splice(kept)) view.node.remove();
    for (let index = kept; index < turns.length; index++) {
      const turn = turns[index];
      const question = new QuestionView(turn, (text) => this.onAskAgain(index, text));
      const answer = new AnswerView(turn, () => this.onAskAgain(index, turn.question));
      if (!streaming || index < turns.length - 1) answer.finish();
      const node = element("div", { class: "turn" }, [question.node, answer.node]);
      this.node.append(node);
      this.views.push({ turn, node, question, answer });
    }
    if (changed) this.scroller.toEnd();
  }

  /** Soon draws what the last answer has gained. */
  update() {
    if (this.timer !== 0) return;
    this.timer = setTimeout(() => {
      this.timer = 0;
      const start = performance.now();
      this.scroller.around(() => this.views[this.views.length - 1].answer.update());
      const end = performance.now();
      this.nextDrawTime = end + Math.max(MIN_REST_MILLISECONDS, REST_FACTOR * (end - start));
    }, this.nextDrawTime - performance.now());
  }

  /** @param {{processed: number, total: number}} progress Of the last answer's prompt. */
  showProgress(progress) {
    this.views[this.views.length - 1].answer.showProgress(progress);
  }

  /** Draws the last answer as it ended. */
  finish() {
    this.setBusy(false);
    this.scroller.around(() => this.views[this.views.length - 1].answer.finish());
  }

  /**
   * @param {number} index
   * @param {string} draft
   */
  edit(index, draft) {
    this.views[index].question.edit(draft);
  }

  /** @param {boolean} busy */
  setBusy(busy) {
    clearTimeout(this.timer);
    this.timer = 0;
    this.nextDrawTime = 0;
    this.node.classList.toggle("busy", busy);
  }
}
