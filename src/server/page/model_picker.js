// The choice among the server's chat models, and what is known about the chosen one.
// @ts-check

import { fetchModel, fetchModels } from "./api.js";
import { byId, element } from "./dom.js";

/** @typedef {import("./api.js").Model} Model */

/** @param {string} id */
export const shortName = (id) => id.split("/").filter(Boolean).pop() ?? id;

export class ModelPicker {
  /** @param {(id: string) => void} onPick */
  constructor(onPick) {
    this.select = byId("model", HTMLSelectElement);
    /** @type {Model[]} It is empty until the server has listed them. */
    this.models = [];
    /** @type {Model | null} */
    this.chosen = null;
    /** @type {Map<Model, boolean>} Whether each full entry that was asked for has come. */
    this.described = new Map();
    this.select.addEventListener("change", () => onPick(this.select.value));
  }

  /** @param {string} key */
  async list(key) {
    const models = await fetchModels(key);
    this.models = models.filter(({ capabilities }) => capabilities?.includes("completion") ?? true);
    const names = this.models.map(({ id }) => shortName(id));
    this.select.replaceChildren(...this.models.map(({ id }, index) => {
      const isUnique = names.filter((name) => name === names[index]).length === 1;
      return element("option", { value: id }, [isUnique ? names[index] : id]);
    }));
    this.select.disabled = this.models.length < 2;
    this.select.hidden = this.models.length === 0;
    if (this.models.length === 0) throw new Error("This server has no model that can chat.");
  }

  /**
   * Adds its full entry to the chosen model, once.
   * @param {string} key
   */
  async describe(key) {
    const model = this.chosen;
    if (!model || this.described.has(model)) return;
    this.described.set(model, false);
    try {
      Object.assign(model, await fetchModel(model.id, key), { id: model.id });
      this.described.set(model, true);
    } catch (error) {
      this.described.delete(model);
      throw error;
    }
  }

  isDescribing() {
    return this.chosen !== null && this.described.get(this.chosen) === false;
  }

  /**
   * Chooses the first of `ids` that is offered, or else a model that needs no loading.
   * @param {unknown[]} ids
   */
  choose(ids) {
    const { models } = this;
    const [wanted] = ids.flatMap((id) => models.filter((model) => model.id === id));
    this.chosen = wanted ?? models.find(({ loaded }) => loaded !== false) ?? models[0] ?? null;
    this.select.value = this.select.title = this.chosen?.id ?? "";
  }

  /** Until the server has listed its models, it is left to refuse a picture itself. */
  readsImages() {
    if (!this.chosen) return true;
    const { capabilities, input_modalities: modalities } = this.chosen;
    return Boolean(capabilities?.includes("vision") || modalities?.includes("image"));
  }
}
