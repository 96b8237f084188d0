// The settings panel: its fields, their checks, and what they add to a request.
// @ts-check

import { byId, element } from "./dom.js";

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Field */
/**
 * @typedef {{label: string, inputmode: string, expected: string,
 *   parse: (text: string) => number | string | null}} Rule
 */

const MAX_COUNT = BigInt("0x7fffffff");
const MAX_SEED = BigInt("0xffffffffffffffff");

/**
 * Phone keypads in many languages offer only a decimal comma.
 * @param {string} label
 * @param {number} least
 * @param {number} most
 * @returns {Rule}
 */
const decimal = (label, least, most) => ({
  label,
  inputmode: least < 0 ? "text" : "decimal", // a phone's decimal keypad has no minus sign
  expected: `a number from ${least} to ${most}`,
  parse(text) {
    const value = Number(text.replace(",", "."));
    return /^-?[\d.,]+$/.test(text) && value >= least && value <= most ? value : null;
  },
});

/**
 * @param {string} label
 * @param {number} least
 * @param {bigint} most
 * @param {(value: bigint) => number | string} convert
 * @returns {Rule}
 */
const whole = (label, least, most, convert) => ({
  label,
  inputmode: "numeric",
  expected: `a whole number from ${least} to ${most}`,
  parse(text) {
    const value = /^\d+$/.test(text) ? BigInt(text) : null;
    return value !== null && value >= least && value <= most ? convert(value) : null;
  },
});

/**
 * Each name is both a field's id and a member of the request.
 * @type {Record<string, Rule>}
 */
const RULES = {
  temperature: decimal("Temperature", 0, 100),
  top_p: decimal("Top-p", 0, 1),
  top_k: whole("Top-k", 0, MAX_COUNT, Number),
  min_p: decimal("Min-p", 0, 1),
  repetition_penalty: decimal("Repetition penalty", 0.01, 100),
  presence_penalty: decimal("Presence penalty", -100, 100),
  frequency_penalty: decimal("Frequency penalty", -100, 100),
  max_completion_tokens: whole("Max tokens", 1, MAX_COUNT, Number),
  seed: whole("Seed", 0, MAX_SEED, String),
};

/** A field that holds a number, with the message under it. */
class NumberField {
  /** @param {string} name */
  constructor(name) {
    const { label, inputmode } = RULES[name];
    const isSeed = name === "seed";
    this.name = name;
    this.blank = isSeed ? "Random" : "Default";
    this.problem = element("p", { id: `${name}-problem`, class: "problem", "aria-live": "polite" });
    this.input = element("input", {
      id: name, inputmode, placeholder: this.blank, autocomplete: "off",
      "aria-describedby": this.problem.id,
    });
    const parts = [element("label", { for: name }, [label]), this.input, this.problem];
    const reasoning = byId("reasoning-field", HTMLElement);
    if (isSeed) reasoning.after(element("div", { class: "field wide" }, parts));
    else reasoning.before(element("div", { class: "field" }, parts));
    this.input.addEventListener("input", () => this.read());
  }

  /**
   * A blank field shows the value that is then in force.
   * @param {import("./api.js").Model["defaults"]} defaults
   */
  showDefault(defaults) {
    const isLimit = this.name === "max_completion_tokens";
    const value = defaults?.[isLimit ? "max_tokens" : this.name];
    if (typeof value === "number") {
      // The server keeps 32-bit floats, so 0.7 may arrive as 0.699999988.
      this.input.placeholder = String(Number.isInteger(value) ? value : +value.toPrecision(6));
    } else {
      this.input.placeholder = value !== null ? this.blank : isLimit ? "No limit" : "Off";
    }
  }

  /** Its value: undefined if it is blank, and null, with a message shown, if it is invalid. */
  read() {
    const { label, expected, parse } = RULES[this.name];
    const text = this.input.value.trim();
    const value = text === "" ? undefined : parse(text);
    const message = value === null ? `${label} must be ${expected}.` : "";
    if (this.problem.textContent !== message) this.problem.textContent = message;
    this.input.setAttribute("aria-invalid", String(value === null));
    return value;
  }
}

export class Settings {
  /**
   * @param {any} stored What `onChange` was last given, unless storage has damaged it.
   * @param {(texts: Record<string, string>) => void} onChange
   * @param {() => void} onOpen
   */
  constructor(stored, onChange, onOpen) {
    this.onOpen = onOpen;
    this.panel = byId("settings", HTMLElement);
    this.toggle = byId("settings-toggle", HTMLButtonElement);
    this.system = byId("system", HTMLTextAreaElement);
    this.reasoning = byId("reasoning", HTMLSelectElement);
    this.numbers = Object.keys(RULES).map((name) => new NumberField(name));

    /** @type {Field[]} */
    const fields = [this.system, this.reasoning, ...this.numbers.map(({ input }) => input)];
    for (const field of fields) {
      field.value = typeof stored?.[field.id] === "string" ? stored[field.id] : "";
    }
    if (this.reasoning.selectedIndex < 0) this.reasoning.value = "";
    for (const number of this.numbers) number.read();

    this.panel.addEventListener("input", () => {
      onChange(Object.fromEntries(fields.map((field) => [field.id, field.value])));
    });
    this.toggle.addEventListener("click", () => this.show(this.panel.hidden));
    for (const part of [this.panel, this.toggle]) {
      part.addEventListener("keydown", (event) => {
        if (event.key !== "Escape" || event.isComposing) return;
        this.show(false);
        this.toggle.focus();
      });
    }
  }

  /** @param {boolean} open */
  show(open) {
    this.panel.hidden = !open;
    this.toggle.setAttribute("aria-expanded", String(open));
    if (open) this.onOpen();
  }

  /**
   * @param {import("./api.js").Model | null} model
   * @param {boolean} loading Whether the server is still to describe it.
   */
  describe(model, loading) {
    for (const number of this.numbers) number.showDefault(model?.defaults);
    this.system.placeholder = model?.defaults?.system || "Default";
    byId("model-details", HTMLElement).textContent = [
      model?.id,
      loading && !model?.max_model_len && "Loading…",
      model?.max_model_len && `Context: ${model.max_model_len} tokens`,
      model?.system_fingerprint && `Fingerprint: ${model.system_fingerprint}`,
    ].filter(Boolean).join("\n");
  }

  /**
   * The request's members for the fields that are not blank. If one is invalid, this opens the
   * panel there and gives null.
   * @returns {import("./api.js").ChatRequest | null}
   */
  options() {
    /** @type {import("./api.js").ChatRequest} */
    const options = {};
    for (const number of this.numbers) {
      const value = number.read();
      if (value === null) {
        this.show(true);
        number.input.focus();
        return null;
      }
      if (value !== undefined) options[number.name] = value;
    }
    if (this.reasoning.value !== "") {
      options.chat_template_kwargs = { enable_thinking: this.reasoning.value === "on" };
    }
    return options;
  }
}
