// The conversation as data: its turns, how chunks build an answer, and the messages that are sent.
// @ts-check

import { quoted } from "./text_files.js";

/** @typedef {import("./text_files.js").TextFile} TextFile */
/** @typedef {import("./picture_files.js").Picture} Picture */
/**
 * @typedef {object} Figures
 * @property {number} promptTokens
 * @property {number} cachedTokens
 * @property {number} completionTokens
 * @property {number} promptSeconds From submission to the first token.
 * @property {number} completionSeconds From the first token to the last.
 */
/**
 * @typedef {object} Turn
 * @property {string} question
 * @property {Picture[]} pictures Of the question.
 * @property {TextFile[]} files Of the question.
 * @property {string} model The one that was asked, or "" if it is not known.
 * @property {string} answer
 * @property {string} reasoning
 * @property {string} ending The server's "stop" or "length", else "failed" or "cancelled".
 * @property {string} seed In decimal, or "" if it is not known.
 * @property {Figures | null} figures
 */
/**
 * @typedef {object} Conversation
 * @property {string} id
 * @property {string} title Or "" until the user gives it one.
 * @property {string} model Or "" if none has been chosen.
 * @property {number} updated In milliseconds since 1970.
 * @property {number} revision How often its turns have been stored.
 * @property {string} writer Stands for the tab that changed it last.
 * @property {Turn[]} turns
 */

const TITLE_CHARACTERS = 60;
const TEXTS = ["question", "answer", "reasoning", "ending", "seed"];
const FIGURES = [
  "promptTokens", "cachedTokens", "completionTokens", "promptSeconds", "completionSeconds",
];

export function randomId() {
  const words = crypto.getRandomValues(new Uint32Array(3));
  return Array.from(words, (word) => word.toString(16).padStart(8, "0")).join("");
}

/** @returns {Conversation} */
export function newConversation() {
  const updated = Date.now();
  return { id: randomId(), title: "", model: "", updated, revision: 0, writer: "", turns: [] };
}

/**
 * A turn counts as cancelled until it ends, which is right if the page is closed first.
 * @param {string} question
 * @param {{pictures: Picture[], files: TextFile[]}} attached
 * @returns {Turn}
 */
export function newTurn(question, { pictures, files }) {
  const answer = { answer: "", reasoning: "", ending: "cancelled", seed: "", figures: null };
  return { question, pictures, files, model: "", ...answer };
}

/** @param {Conversation} conversation */
export function titleOf({ title, turns: [first] }) {
  if (title !== "") return title;
  const attached = first?.files[0] ?? first?.pictures[0];
  const text = first?.question.trim() || attached?.name || "Untitled";
  const characters = [...text.slice(0, 4 * TITLE_CHARACTERS).replace(/\s+/g, " ")];
  const cut = characters.length > TITLE_CHARACTERS ? "…" : "";
  return characters.slice(0, TITLE_CHARACTERS).join("") + cut;
}

/**
 * Whether each word is in the title, a message or an attachment, in any case.
 * @param {Conversation} conversation
 * @param {string[]} words
 */
export function mentions({ title, turns }, words) {
  if (words.length === 0) return true;
  const texts = [title, ...turns.flatMap(({ question, answer, pictures, files }) => [
    question, answer, ...pictures.map(({ name }) => name),
    ...files.flatMap(({ name, text }) => [name, text]),
  ])];
  return words.every((word) => {
    const pattern = new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "iu");
    return texts.some((text) => pattern.test(text));
  });
}

/** @param {Turn[]} turns */
export function picturesIn(turns) {
  return turns.flatMap((turn) => turn.pictures);
}

/**
 * A copy without its pictures' data, which is stored apart.
 * @param {Conversation} conversation
 * @returns {Conversation}
 */
export function withoutPictureData(conversation) {
  const turns = conversation.turns.map((turn) => ({
    ...turn, pictures: turn.pictures.map(({ id, name }) => ({ id, name, url: "" })),
  }));
  return { ...conversation, turns };
}

/** @param {unknown} value */
const checkedText = (value) => (typeof value === "string" ? value : "");

/**
 * @param {unknown} value
 * @returns {TextFile[]}
 */
function checkedFiles(value) {
  if (!Array.isArray(value)) return [];
  return value.map((each) => ({ name: checkedText(each?.name), text: checkedText(each?.text) }));
}

/**
 * @param {unknown} value
 * @returns {Picture[]}
 */
function checkedPictures(value) {
  if (!Array.isArray(value)) return [];
  return value.map((each) => ({ id: String(each?.id), name: String(each?.name), url: "" }));
}

/**
 * @param {any} value
 * @returns {Figures | null}
 */
function checkedFigures(value) {
  return FIGURES.every((name) => Number.isFinite(value?.[name])) ? value : null;
}

/**
 * The well-formed turns in something that came from storage.
 * @param {unknown} value
 * @returns {Turn[]}
 */
export function checkedTurns(value) {
  if (!Array.isArray(value)) return [];
  return value
    .filter((turn) => TEXTS.every((name) => typeof turn?.[name] === "string"))
    .map((turn) => ({
      ...turn, figures: checkedFigures(turn.figures), pictures: checkedPictures(turn.pictures),
      files: checkedFiles(turn.files), model: checkedText(turn.model),
    }));
}

/**
 * @param {any} value Something that came from storage.
 * @returns {Conversation | null}
 */
export function checkedConversation(value) {
  if (typeof value?.id !== "string") return null;
  return {
    id: value.id,
    title: checkedText(value.title),
    model: checkedText(value.model),
    updated: new Date(Number(value.updated)).getTime() || 0,
    revision: Number(value.revision) || 0,
    writer: checkedText(value.writer),
    turns: checkedTurns(value.turns),
  };
}

/**
 * @param {Turn} turn
 * @param {import("./api.js").Chunk} chunk
 */
export function addChunk(turn, { choices, seed, usage, timings }) {
  const choice = choices?.[0];
  turn.answer += choice?.delta?.content ?? "";
  turn.reasoning += choice?.delta?.reasoning_content ?? "";
  turn.ending = choice?.finish_reason ?? turn.ending;
  turn.seed = seed ?? turn.seed;
  if (!usage || !timings) return;
  turn.figures = checkedFigures({
    promptTokens: usage.prompt_tokens,
    cachedTokens: usage.prompt_tokens_details?.cached_tokens,
    completionTokens: usage.completion_tokens,
    promptSeconds: timings.prompt_seconds,
    completionSeconds: timings.completion_seconds,
  });
}

/**
 * The question as the model reads it, after its text files.
 * @param {Turn} turn
 */
export function questionText({ question, files }) {
  return [...files.map(quoted), question].filter(Boolean).join("\n\n");
}

/** @param {string} why */
const leftOut = (why) => ({ type: "text", text: `[An image was left out: ${why}.]` });

/**
 * Pictures come before the text, as most models were trained to have them.
 * @param {Turn} turn
 * @param {boolean} readsImages
 */
function contentOf(turn, readsImages) {
  const text = questionText(turn);
  if (turn.pictures.length === 0) return text;
  const parts = turn.pictures.map(({ url }) => {
    if (!readsImages) return leftOut("this model reads only text");
    if (url === "") return leftOut("it is no longer stored");
    return { type: "image_url", image_url: { url } };
  });
  return text === "" ? parts : [...parts, { type: "text", text }];
}

/**
 * The server names a bad picture by its place in the request, and the user knows it by its name.
 * @param {unknown} error
 * @param {Turn} turn
 */
export function withPictureName(error, { pictures }) {
  if (!(error instanceof Error)) return error;
  const found = /^messages\[\d+\]\.content\[(\d+)\](.*)/s.exec(error.message);
  const picture = found && pictures[Number(found[1])];
  return found && picture ? new Error(picture.name + found[2]) : error;
}

/**
 * The messages that ask the question of `last` after the `earlier` turns.
 * @param {string} system
 * @param {Turn[]} earlier
 * @param {Turn} last
 * @param {boolean} readsImages Whether the model does.
 */
export function messagesFor(system, earlier, last, readsImages) {
  /** @type {{role: string, content: string | object[], reasoning_content?: string}[]} */
  const messages = system.trim() === "" ? [] : [{ role: "system", content: system }];
  for (const turn of earlier) {
    const reasoning = turn.reasoning === "" ? {} : { reasoning_content: turn.reasoning };
    messages.push({ role: "user", content: contentOf(turn, readsImages) });
    messages.push({ role: "assistant", content: turn.answer, ...reasoning });
  }
  messages.push({ role: "user", content: contentOf(last, readsImages) });
  return messages;
}
