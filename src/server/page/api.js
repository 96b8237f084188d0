// The server's API. A seed has 64 bits and a JavaScript number only 53, so seeds are strings here
// and become numbers only in the JSON text.
// @ts-check

/**
 * @typedef {object} Model Only one that is loaded has a fingerprint.
 * @property {string} id
 * @property {boolean} [loaded]
 * @property {string[]} [capabilities]
 * @property {number} [max_model_len]
 * @property {string} [system_fingerprint]
 * @property {string[]} [input_modalities]
 * @property {Record<string, number | null> & {system?: string}} [defaults]
 */
/** @typedef {{seed?: string, [name: string]: unknown}} ChatRequest */
/**
 * @typedef {object} Chunk
 * @property {string} [seed]
 * @property {{delta?: {content?: string, reasoning_content?: string},
 *   finish_reason?: string | null}[]} [choices]
 * @property {{prompt_tokens: number, completion_tokens: number,
 *   prompt_tokens_details?: {cached_tokens: number}}} [usage]
 * @property {{prompt_seconds: number, completion_seconds: number}} [timings]
 * @property {{processed: number, total: number}} [prompt_progress]
 * @property {{message?: string}} [error]
 */

const CUT_OFF = "The connection closed before the answer was complete.";

/** The server wants an API key, or another one. */
export class KeyError extends Error {}

/** The server has no such model or route. */
export class NotFoundError extends Error {}

/**
 * @param {string} path
 * @param {string} key
 * @param {{method?: string, body?: string, signal?: AbortSignal}} options
 */
async function call(path, key, options = {}) {
  const headers = new Headers();
  if (key !== "") headers.set("Authorization", `Bearer ${key}`);
  if (options.body) headers.set("Content-Type", "application/json");
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server could not be reached. Check that it is running, and try again.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  if (response.status === 401) {
    throw new KeyError(key ? "The server refused that API key." : "This server needs an API key.");
  }
  const message = body?.error?.message || `The server answered with status ${response.status}.`;
  throw response.status === 404 ? new NotFoundError(message) : new Error(message);
}

/**
 * @param {string} key
 * @returns {Promise<Model[]>}
 */
export async function fetchModels(key) {
  const body = await (await call("v1/models", key)).json().catch(() => null);
  if (!body?.data?.[0]) throw new Error("The server did not name its model.");
  return body.data;
}

/**
 * A model's full entry.
 * @param {string} id
 * @param {string} key
 * @returns {Promise<Model>}
 */
export async function fetchModel(id, key) {
  const response = await call(`v1/models/${encodeURIComponent(id)}`, key);
  const body = await response.json().catch(() => null);
  if (!body?.id) throw new Error(`The server did not describe ${id}.`);
  return body;
}

/**
 * The data of each server-sent event.
 * @param {ReadableStream<Uint8Array>} stream
 */
async function* readEvents(stream) {
  const reader = stream.getReader();
  const decoder = new TextDecoder();
  let unfinished = "";
  /** @type {string[]} */
  let data = [];
  for (;;) {
    const { value } = await reader.read().catch(() => {
      throw new Error(CUT_OFF);
    });
    if (!value) return;
    const lines = (unfinished + decoder.decode(value, { stream: true })).split(/\r?\n/);
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("data:")) data.push(line.slice("data:".length).trim());
      if (line !== "" || data.length === 0) continue;
      yield data.join("\n");
      data = [];
    }
  }
}

/**
 * @param {string} data
 * @returns {Chunk}
 */
function parseChunk(data) {
  try {
    // Quotes inside a JSON string are escaped, so an answer's own text cannot match.
    return { ...JSON.parse(data.replace(/"seed":\s*(-?\d+)/, '"seed":"$1"')) };
  } catch {
    throw new Error("The server sent an event that is not JSON.");
  }
}

/**
 * The chunks of one answer. Aborting `signal` cancels the request, and makes this throw.
 * @param {ChatRequest} request
 * @param {string} key
 * @param {AbortSignal} signal
 */
export async function* streamChat({ seed, ...rest }, key, signal) {
  const json = JSON.stringify({ ...rest, stream: true, stream_options: { include_usage: true } });
  const body = seed === undefined ? json : `${json.slice(0, -1)},"seed":${seed}}`;
  const response = await call("v1/chat/completions", key, { method: "POST", body, signal });
  if (!response.body) throw new Error(CUT_OFF);
  let complete = false;
  // Reading on to the end of the body leaves the connection fit for the next request.
  for await (const data of readEvents(response.body)) {
    complete = complete || data === "[DONE]";
    if (complete) continue;
    const chunk = parseChunk(data);
    if (chunk.error) throw new Error(chunk.error.message || "The server could not finish.");
    yield chunk;
  }
  if (!complete) throw new Error(CUT_OFF);
}
