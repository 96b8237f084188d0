// The pictures and text files of the message that is being written: pasted, dropped or chosen.
// @ts-check

import { button, byId, element } from "./dom.js";
import { readPicture } from "./picture_files.js";
import { textFile } from "./text_files.js";

/** @typedef {import("./text_files.js").TextFile} TextFile */
/** @typedef {import("./picture_files.js").Picture} Picture */

const MAX_MEBIBYTES = 32;

/** @param {DragEvent} event */
const dragsFiles = (event) => event.dataTransfer?.types.includes("Files") ?? false;

export class Attachments {
  /**
   * @param {(error: Error | null) => void} showError
   * @param {() => void} focusMessage
   */
  constructor(showError, focusMessage) {
    this.showError = showError;
    this.focusMessage = focusMessage;
    this.list = byId("attachments", HTMLUListElement);
    this.attach = byId("attach", HTMLButtonElement);
    /** @type {Picture[]} */
    this.pictures = [];
    /** @type {TextFile[]} */
    this.files = [];
    this.picturesAllowed = true;
    /** @type {Promise<void> | null} It is set while files are being read. */
    this.reading = null;

    const chooser = byId("chooser", HTMLInputElement);
    this.attach.addEventListener("click", () => chooser.click());
    chooser.addEventListener("change", () => {
      this.add(Array.from(chooser.files ?? []));
      chooser.value = "";
    });
    document.addEventListener("paste", (event) => this.paste(event));
    this.takeDrops();
  }

  /** @param {boolean} allowed Whether the model reads images. */
  allowPictures(allowed) {
    this.picturesAllowed = allowed;
    this.attach.hidden = false;
    this.attach.setAttribute("aria-label", allowed ? "Attach" : "Attach text");
  }

  /** @param {ClipboardEvent} event */
  paste(event) {
    const files = Array.from(event.clipboardData?.files ?? []);
    // Spreadsheets copy a picture of the cells along with their text, which is still pasted.
    const hasText = Boolean(event.clipboardData?.getData("text/plain"));
    if (files.length === 0 || (hasText && !this.picturesAllowed)) return;
    if (!hasText) event.preventDefault();
    this.add(files);
  }

  /** A file that is dropped must never replace the page, even if it cannot be used. */
  takeDrops() {
    const { classList } = document.body;
    document.addEventListener("dragover", (event) => {
      if (!dragsFiles(event)) return;
      event.preventDefault();
      classList.add("dropping");
    });
    document.addEventListener("dragleave", () => classList.remove("dropping"));
    document.addEventListener("drop", (event) => {
      if (!dragsFiles(event)) return;
      event.preventDefault();
      classList.remove("dropping");
      this.add(Array.from(event.dataTransfer?.files ?? []));
    });
  }

  /** @param {File[]} files */
  add(files) {
    const reading = Promise.resolve(this.reading).then(() => this.read(files)).then(() => {
      if (this.reading === reading) this.reading = null;
    });
    this.reading = reading;
    this.focusMessage();
  }

  /** @param {File[]} files */
  async read(files) {
    const problems = [];
    for (const result of await Promise.allSettled(files.map((file) => this.readOne(file)))) {
      if (result.status === "rejected") problems.push(result.reason.message);
      else if ("url" in result.value) this.pictures = [...this.pictures, result.value];
      else this.files = [...this.files, result.value];
    }
    this.set(this.pictures, this.files);
    this.showError(problems.length > 0 ? new Error(problems.join(" ")) : null);
  }

  /**
   * Throws an error that names the file, unless the model can read it.
   * @param {File} file
   * @returns {Promise<Picture | TextFile>}
   */
  async readOne(file) {
    const { name, size, type } = file;
    if (size > MAX_MEBIBYTES * 2 ** 20) {
      throw new Error(`${name} is larger than the limit of ${MAX_MEBIBYTES} MiB.`);
    }
    const bytes = new Uint8Array(await file.arrayBuffer().catch(() => {
      throw new Error(`${name} could not be read.`);
    }));
    const picture = await readPicture(file, bytes);
    // SVG is text, which a model can read as it reads any code.
    const isImage = picture || (type.startsWith("image/") && type !== "image/svg+xml");
    if (!isImage) return textFile(name, bytes);
    if (!this.picturesAllowed) {
      throw new Error(`This model reads only text, so ${name} cannot be attached.`);
    }
    if (!picture) throw new Error(`${name} is not a JPEG, PNG or WebP picture.`);
    return picture;
  }

  /**
   * @param {Picture[]} pictures
   * @param {TextFile[]} files
   */
  set(pictures, files) {
    this.pictures = pictures;
    this.files = files;
    this.list.replaceChildren(...[...pictures, ...files].map((each) => this.preview(each)));
    this.list.hidden = this.list.childElementCount === 0;
  }

  /** @param {Picture | TextFile} attached */
  preview(attached) {
    const { name } = attached;
    /** @param {unknown} other */
    const stays = (other) => other !== attached;
    const remove = () => {
      this.set(this.pictures.filter(stays), this.files.filter(stays));
      this.focusMessage();
    };
    return element("li", { title: name }, [
      "url" in attached
        ? element("img", { src: attached.url, alt: name })
        : element("span", { class: "file" }, [name]),
      button("×", remove, { class: "outlined", "aria-label": `Remove ${name}` }),
    ]);
  }
}
