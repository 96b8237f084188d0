// A conversation as a file to download: Markdown to read, or JSON with everything in it.
// @ts-check

import { questionText, titleOf } from "./conversation.js";
import { element } from "./dom.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */

// The browser reads the file after the click has returned.
const KEEP_MILLISECONDS = 60000;

/** @param {Conversation} conversation */
function asMarkdown(conversation) {
  const parts = [`# ${titleOf(conversation)}`];
  for (const turn of conversation.turns) {
    parts.push("## You", ...turn.pictures.map(({ name }) => `[Picture: ${name}]`));
    parts.push(questionText(turn), `## ${turn.model || "Model"}`);
    if (turn.reasoning.trim() !== "") parts.push(turn.reasoning.trim().replace(/^/gm, "> "));
    parts.push(turn.answer);
  }
  return `${parts.filter(Boolean).join("\n\n")}\n`;
}

/** @param {Conversation} conversation */
function asJson(conversation) {
  const { model, turns } = conversation;
  const updated = new Date(conversation.updated).toISOString();
  const title = titleOf(conversation);
  return JSON.stringify({ version: 1, title, model, updated, turns }, null, 2);
}

/**
 * @param {Conversation} conversation Its pictures must have been loaded.
 * @param {"md" | "json"} format
 */
export function download(conversation, format) {
  const blob = format === "md"
    ? new Blob([asMarkdown(conversation)], { type: "text/markdown" })
    : new Blob([asJson(conversation)], { type: "application/json" });
  const name = titleOf(conversation).replace(/[^\p{L}\p{M}\p{N}]+/gu, " ").trim() || "conversation";
  const href = URL.createObjectURL(blob);
  element("a", { href, download: `${[...name].slice(0, 60).join("")}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_MILLISECONDS);
}
