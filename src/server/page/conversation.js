// The conversation as data: its turns, how chunks build an answer, and the messages that are sent.
// @ts-check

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
 * @property {string} answer
 * @property {string} reasoning
 * @property {string} ending The server's "stop" or "length", else "failed" or "cancelled".
 * @property {string} seed In decimal, or "" if it is not known.
 * @property {Figures | null} figures
 */

const TEXTS = ["question", "answer", "reasoning", "ending", "seed"];
const FIGURES = [
  "promptTokens", "cachedTokens", "completionTokens", "promptSeconds", "completionSeconds",
];

/**
 * A turn counts as cancelled until it ends, which is right if the page is closed first.
 * @param {string} question
 * @returns {Turn}
 */
export function newTurn(question) {
  return { question, answer: "", reasoning: "", ending: "cancelled", seed: "", figures: null };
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
    .map((turn) => ({ ...turn, figures: checkedFigures(turn.figures) }));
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
 * The messages that ask `question` after the `earlier` turns.
 * @param {string} system
 * @param {Turn[]} earlier
 * @param {string} question
 */
export function messagesFor(system, earlier, question) {
  /** @type {{role: string, content: string, reasoning_content?: string}[]} */
  const messages = system.trim() === "" ? [] : [{ role: "system", content: system }];
  for (const turn of earlier) {
    const reasoning = turn.reasoning === "" ? {} : { reasoning_content: turn.reasoning };
    messages.push({ role: "user", content: turn.question });
    messages.push({ role: "assistant", content: turn.answer, ...reasoning });
  }
  messages.push({ role: "user", content: question });
  return messages;
}
