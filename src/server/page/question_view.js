// A message from the user, and the editor that takes its place.
// @ts-check

import { copyButton } from "./clipboard.js";
import { button, element, onSubmit } from "./dom.js";
import { setText, setUpTextBox } from "./text_box.js";

/** @param {import("./picture_files.js").Picture} picture */
function pictureView({ name, url }) {
  if (url !== "") return element("img", { src: url, alt: name, title: name });
  const note = `${name} is no longer stored, so the model cannot see it.`;
  return element("p", { class: "note" }, [note]);
}

/** @param {import("./text_files.js").TextFile} file */
function fileView({ name, text }) {
  return element("details", { class: "text-file" }, [
    element("summary", {}, [name]),
    element("pre", { tabindex: "0" }, [element("code", {}, [text])]),
  ]);
}

export class QuestionView {
  /**
   * @param {import("./conversation.js").Turn} turn
   * @param {(text: string) => void} onResend
   */
  constructor({ question: text, pictures, files }, onResend) {
    this.onResend = onResend;
    this.editButton = button("Edit", () => this.edit(text), { class: "needs-idle" });
    const copy = copyButton("Copy message", () => text);
    const bubble = element("div", { class: "bubble", dir: "auto" }, [text]);
    copy.hidden = bubble.hidden = text === "";
    const attached = [...pictures.map(pictureView), ...files.map(fileView)];
    this.attached = element("div", { class: "attached" }, attached);
    this.attached.hidden = attached.length === 0;
    this.parts = [
      this.attached,
      bubble,
      element("div", { class: "actions" }, [this.editButton, copy]),
    ];
    this.node = element("article", { class: "question", "aria-label": "You" }, this.parts);
  }

  /** @param {string} draft */
  edit(draft) {
    const cancel = () => {
      this.node.replaceChildren(...this.parts);
      this.editButton.focus();
    };
    const box = element("textarea", { rows: "1", dir: "auto", "aria-label": "Edited message" });
    const form = element("form", { class: "editor" }, [
      box,
      element("div", { class: "actions" }, [
        element("p", { class: "hint" }, ["This replaces everything after the message."]),
        button("Cancel", cancel),
        element("button", { class: "primary needs-idle" }, ["Resend"]),
      ]),
    ]);
    form.addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !event.isComposing) cancel();
    });
    onSubmit(form, () => {
      if (box.value.trim() !== "" || !this.attached.hidden) this.onResend(box.value);
    });
    this.node.replaceChildren(this.attached, form);
    setUpTextBox(box);
    setText(box, draft);
    box.focus();
  }
}
