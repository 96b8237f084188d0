// The panel that lists the conversations, with its search and each one's actions.
// @ts-check

import { mentions, titleOf } from "./conversation.js";
import { button, byId, element, onSubmit } from "./dom.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */
/**
 * @typedef {object} Actions
 * @property {(conversation: Conversation) => void} open
 * @property {(conversation: Conversation, title: string) => void} rename
 * @property {(conversation: Conversation, format: "md" | "json") => void} download
 * @property {(conversation: Conversation) => void} remove
 */

// Below this width, which layout.css has too, the panel covers the conversation.
const narrow = matchMedia("(max-width: 46rem)");

class Row {
  /**
   * @param {Conversation} conversation
   * @param {Actions} actions
   */
  constructor(conversation, actions) {
    this.conversation = conversation;
    this.actions = actions;
    this.title = button("", () => actions.open(conversation), { class: "title", dir: "auto" });
    this.more = button("⋯", () => (this.tray.hidden ? this.offer() : this.close()));
    this.more.setAttribute("aria-expanded", "false");
    this.tray = element("div", { class: "tray", hidden: "" });
    this.node = element("li", {}, [this.title, this.more, this.tray]);
    this.node.addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || event.isComposing || this.tray.hidden) return;
      event.stopPropagation();
      this.close();
    });
  }

  /** @param {boolean} isOpen */
  update(isOpen) {
    const title = titleOf(this.conversation);
    if (this.title.textContent !== title) this.title.textContent = title;
    this.title.title = `${title}\n${new Date(this.conversation.updated).toLocaleString()}`;
    this.title.setAttribute("aria-current", String(isOpen));
    this.more.setAttribute("aria-label", `Actions for ${title}`);
  }

  /** @param {HTMLElement[]} controls With none, the tray closes. */
  fill(...controls) {
    this.tray.replaceChildren(...controls);
    this.tray.hidden = controls.length === 0;
    this.more.setAttribute("aria-expanded", String(controls.length > 0));
  }

  close() {
    this.fill();
    this.more.focus();
  }

  offer() {
    /** @param {"md" | "json"} format */
    const download = (format) => () => {
      this.actions.download(this.conversation, format);
      this.close();
    };
    this.fill(
      button("Rename", () => this.askForTitle()),
      button("Export as Markdown", download("md")),
      button("Export as JSON", download("json")),
      button("Delete", () => this.confirmDeletion(), { class: "danger" }),
    );
  }

  askForTitle() {
    const input = element("input", { "aria-label": "Title", maxlength: "200", dir: "auto" });
    input.value = titleOf(this.conversation);
    const save = element("button", { class: "primary" }, ["Save"]);
    const form = element("form", {}, [input, save]);
    onSubmit(form, () => {
      this.actions.rename(this.conversation, input.value.trim());
      this.close();
    });
    this.fill(form);
    input.focus();
    input.select();
  }

  confirmDeletion() {
    const keep = button("Keep", () => this.close());
    const remove = () => this.actions.remove(this.conversation);
    this.fill(button("Delete for good", remove, { class: "danger" }), keep);
    keep.focus();
  }
}

export class ConversationList {
  /**
   * @param {Actions} actions
   * @param {() => void} onCrowded Called when the settings must close to make room for the panel.
   */
  constructor(actions, onCrowded) {
    this.actions = actions;
    this.panel = byId("chats", HTMLElement);
    this.toggle = byId("chats-toggle", HTMLButtonElement);
    this.search = byId("search", HTMLInputElement);
    this.list = byId("chat-list", HTMLUListElement);
    /** @type {Map<Conversation, Row>} */
    this.rows = new Map();

    this.search.addEventListener("input", () => this.filter());
    this.toggle.addEventListener("click", () => {
      // The settings can hide a panel that is open, and it is then asked for, not dismissed.
      this.show(this.panel.offsetParent === null);
      if (this.panel.hidden) return;
      if (this.panel.offsetParent === null) onCrowded();
      this.panel.focus();
    });
    this.panel.addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || event.isComposing || !narrow.matches) return;
      this.show(false);
      this.toggle.focus();
    });
    narrow.addEventListener("change", () => this.show(!narrow.matches));
    this.show(!narrow.matches);
  }

  /** @param {boolean} open */
  show(open) {
    this.panel.hidden = !open;
    this.toggle.setAttribute("aria-expanded", String(open));
  }

  /** Closes the panel if it covers the conversation. */
  uncover() {
    if (narrow.matches) this.show(false);
  }

  /**
   * Rows are kept, and moved only when they must be, so that a title can be typed meanwhile.
   * @param {Conversation[]} conversations
   * @param {Conversation} open
   */
  update(conversations, open) {
    const wanted = new Set(conversations);
    for (const [conversation, row] of this.rows) {
      if (wanted.has(conversation)) continue;
      if (row.node.contains(document.activeElement)) this.panel.focus();
      row.node.remove();
      this.rows.delete(conversation);
    }
    let next = this.list.firstElementChild;
    for (const conversation of conversations) {
      const row = this.rows.get(conversation) ?? new Row(conversation, this.actions);
      this.rows.set(conversation, row);
      row.update(conversation === open);
      if (row.node === next) next = next.nextElementSibling;
      else this.list.insertBefore(row.node, next);
    }
    this.filter();
  }

  filter() {
    const words = this.search.value.split(/\s+/).filter(Boolean);
    let shown = 0;
    for (const [conversation, row] of this.rows) {
      row.node.hidden = !mentions(conversation, words);
      if (!row.node.hidden) shown++;
    }
    const hint = byId("no-chats", HTMLElement);
    hint.hidden = shown > 0;
    hint.textContent =
      this.rows.size > 0 ? "No conversation has those words." : "Conversations will be kept here.";
  }
}
