// The page's entry point: it holds the open conversation, and joins the controls to the server.
// @ts-check

import { noteFor } from "./answer_view.js";
import { KeyError, NotFoundError, streamChat } from "./api.js";
import { Attachments } from "./attachments.js";
import {
  addChunk, messagesFor, newConversation, newTurn, picturesIn, withPictureName,
} from "./conversation.js";
import { ConversationList } from "./conversation_list.js";
import { Conversations } from "./conversations.js";
import { byId, onSubmit } from "./dom.js";
import { download } from "./export.js";
import { migrate } from "./migration.js";
import { ModelPicker } from "./model_picker.js";
import { Settings } from "./settings.js";
import { load, loadApiKey, save, saveApiKey } from "./storage.js";
import { setText, setUpTextBox } from "./text_box.js";
import { Transcript } from "./transcript.js";
import { setAsideUnfinished, storeUnfinished } from "./unfinished.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */

const message = byId("message", HTMLTextAreaElement);
const sendButton = byId("send", HTMLButtonElement);
const stopButton = byId("stop", HTMLButtonElement);
const errorBanner = byId("error", HTMLElement);
const keyForm = byId("key-form", HTMLFormElement);
const keyInput = byId("key", HTMLInputElement);
const notice = byId("notice", HTMLElement);
const announcer = byId("announcer", HTMLElement);

const settings = new Settings(load("settings"), (texts) => {
  settingsSaved = save("settings", texts);
  showUnsaved();
}, () => describeModel());
const transcript = new Transcript(askAgain);
const attachments = new Attachments(showError, focusMessage);
const picker = new ModelPicker(pickModel);
const conversations = new Conversations(noteChange);
const list = new ConversationList({
  open: (conversation) => {
    list.uncover();
    open(conversation).then(focusMessage);
  },
  rename: (conversation, title) => conversations.rename(conversation, title),
  download: (conversation, format) =>
    conversations.loadPictures(conversation).then(() => download(conversation, format)),
  remove: (conversation) => {
    if (conversation === current) open(newConversation());
    conversations.remove(conversation);
  },
}, () => settings.show(false));

let current = newConversation();
/** @type {Conversation | null} The last one that became a copy. */
let copied = null;
/** @type {Promise<unknown> | null} Nothing is asked until a conversation has come from storage. */
let opening = null;
let settingsSaved = true;
let apiKey = loadApiKey();
/** @type {AbortController | null} */
let running = null;

function showUnsaved() {
  byId("unsaved", HTMLElement).hidden = settingsSaved && conversations.refused.size === 0;
}

/** Brings all but the transcript into line with the open conversation. */
function showSurroundings() {
  list.update(conversations.newestFirst(), current);
  // The address names the conversation, so that each tab comes back to its own after a reload.
  const hash = current.turns.length > 0 ? `#${current.id}` : "";
  if (hash !== location.hash) {
    history.replaceState(null, "", location.pathname + location.search + hash);
  }
  picker.choose([current.model, picker.chosen?.id, load("model")]);
  const model = picker.chosen;
  if (model) {
    attachments.allowPictures(picker.readsImages());
    document.title = `${model.id} – Lockstep`;
  }
  settings.describe(model, picker.isDescribing());
  notice.textContent = [
    current === copied && "Another tab changed this conversation too, so this one is now a copy.",
    model && current.model !== "" && current.model !== model.id &&
      `${current.model} is no longer offered, so ${model.id} will answer.`,
    !picker.readsImages() && picturesIn(current.turns).length > 0 &&
      "This model reads only text, so it will not see the pictures.",
  ].filter(Boolean).join(" ");
  notice.hidden = notice.textContent === "";
}

/**
 * @param {Conversation} conversation
 * @param {import("./conversations.js").Change} change
 */
function noteChange(conversation, change) {
  showUnsaved();
  if (change === "copied") copied = conversation;
  // The address must keep naming the conversation that is about to be opened.
  if (opening) return;
  if (conversation === current && change === "deleted") current = newConversation();
  if (!running) transcript.show(current.turns, false);
  showSurroundings();
}

/** @param {Promise<Conversation>} arriving */
function openWhenReady(arriving) {
  sendButton.disabled = true;
  const opened = arriving.then((conversation) => {
    if (opening !== opened) return;
    opening = null;
    sendButton.disabled = false;
    current = conversation;
    transcript.show(current.turns, false);
    showSurroundings();
    if (!settings.panel.hidden) describeModel();
  });
  opening = opened;
  return opened;
}

/**
 * An answer that is still arriving in another conversation is stopped, and kept as far as it got.
 * @param {Conversation} conversation
 */
async function open(conversation) {
  if (conversation === current && !opening) return;
  if (running) {
    running.abort();
    setRunning(null);
    transcript.finish();
    conversations.save(current);
  }
  showError(null);
  await openWhenReady(conversations.loadPictures(conversation).then(() => conversation));
}

/** @param {unknown} error Null clears the banner. */
function showError(error) {
  errorBanner.hidden = error === null;
  errorBanner.textContent = error instanceof Error ? error.message : "";
  if (!(error instanceof KeyError)) return;
  keyForm.hidden = false;
  keyInput.focus();
}

/** Takes the focus from a control that has gone, unless that would raise an on-screen keyboard. */
function focusMessage() {
  if (!matchMedia("(pointer: coarse)").matches) message.focus();
}

/** @param {AbortController | null} request */
function setRunning(request) {
  const losesFocus = document.activeElement === (request ? sendButton : stopButton);
  running = request;
  conversations.answering = request ? current : null;
  sendButton.hidden = request !== null;
  stopButton.hidden = request === null;
  if (losesFocus) focusMessage();
}

/** @param {import("./conversation.js").Turn[]} next */
function setTurns(next) {
  current.turns = next;
  transcript.show(next, running !== null);
  conversations.save(current);
  showSurroundings();
}

/**
 * Asks a new turn's question in place of the turns from `index` on. If that fails before any of the
 * answer arrives, those turns come back, and `giveBack` returns the question to where it was typed.
 * @param {number} index
 * @param {import("./conversation.js").Turn} turn
 * @param {() => void} giveBack
 * @returns {boolean} Whether it was sent.
 */
function ask(index, turn, giveBack) {
  const options = running || opening ? null : settings.options();
  if (!options) return false;
  const before = current.turns;
  const earlier = before.slice(0, index);
  turn.model = current.model = picker.chosen?.id ?? current.model;
  if (turn.model !== "") options.model = turn.model;
  const request = new AbortController();
  showError(null);
  setRunning(request);
  setTurns([...earlier, turn]);
  announcer.textContent = "Waiting for the answer.";

  const messages = messagesFor(settings.system.value, earlier, turn, picker.readsImages());
  if (picturesIn(current.turns).length > 0) options.return_progress = true;
  receive(turn, { ...options, messages }, request).then((error) => {
    if (running !== request) return;
    setRunning(null);
    if (error !== null && turn.answer === "" && turn.reasoning === "") {
      setTurns(before);
      giveBack();
      announcer.textContent = "";
    } else {
      if (error !== null) turn.ending = "failed";
      transcript.finish();
      conversations.save(current);
      announcer.textContent = `${turn.answer} ${noteFor(turn)}`;
    }
    showError(withPictureName(error, turn));
    // The server may have been down when the page opened, or restarted with other models since.
    if ((error === null && !picker.chosen) || error instanceof NotFoundError) listModels();
  });
  return true;
}

/**
 * Streams an answer into `turn`.
 * @param {import("./conversation.js").Turn} turn
 * @param {import("./api.js").ChatRequest} body
 * @param {AbortController} request
 * @returns {Promise<unknown>} What went wrong, or null if it ended or was stopped.
 */
async function receive(turn, body, request) {
  try {
    for await (const chunk of streamChat(body, apiKey, request.signal)) {
      if (request.signal.aborted) break;
      if (chunk.prompt_progress) transcript.showProgress(chunk.prompt_progress);
      addChunk(turn, chunk);
      transcript.update();
    }
    return null;
  } catch (error) {
    if (request.signal.aborted) return null;
    request.abort();
    return error;
  }
}

function send() {
  if (opening) {
    opening.then(send);
    return;
  }
  if (attachments.reading) {
    // If a file is refused, the message waits, since it may make no sense without that file.
    attachments.reading.then(() => errorBanner.hidden && send());
    return;
  }
  const question = message.value;
  const { pictures, files } = attachments;
  if (question.trim() === "" && pictures.length + files.length === 0) return;
  const giveBack = () => {
    setText(message, [question, message.value].filter(Boolean).join("\n\n"));
    attachments.set([...pictures, ...attachments.pictures], [...files, ...attachments.files]);
  };
  if (!ask(current.turns.length, newTurn(question, { pictures, files }), giveBack)) return;
  setText(message, "");
  attachments.set([], []);
}

/**
 * @param {number} index
 * @param {string} question
 */
function askAgain(index, question) {
  const turn = current.turns[index];
  const edited = question !== turn.question;
  const giveBack = () => {
    if (edited) transcript.edit(index, question);
  };
  if (ask(index, newTurn(question, turn), giveBack)) focusMessage();
}

function startNewChat() {
  open(newConversation());
  announcer.textContent = "Started a new chat.";
  settings.show(false);
  list.uncover();
  message.focus();
}

async function listModels() {
  await picker.list(apiKey).catch(showError);
  if (opening) return;
  showSurroundings();
  if (!settings.panel.hidden) describeModel();
}

/** The server reads files for this, so merely reading a conversation does not call it. */
function describeModel() {
  const show = () => settings.describe(picker.chosen, picker.isDescribing());
  picker.describe(apiKey).catch(showError).then(show);
  show();
}

/** @param {string} id */
function pickModel(id) {
  current.model = id;
  save("model", id);
  if (current.turns.length > 0) conversations.save(current);
  showError(null);
  showSurroundings();
  describeModel();
}

function conversationInAddress() {
  return conversations.byId.get(location.hash.slice(1)) ?? newConversation();
}

/** Reads storage, and gives the conversation to open. */
async function start() {
  const listed = listModels();
  await conversations.load();
  await storeUnfinished(conversations);
  const conversation = (await migrate(conversations)) ?? conversationInAddress();
  await conversations.loadPictures(conversation);
  await listed;
  return conversation;
}

function useKey() {
  apiKey = keyInput.value.trim();
  saveApiKey(apiKey);
  keyInput.value = "";
  keyForm.hidden = true;
  showError(null);
  message.focus();
  listModels();
}

onSubmit(byId("composer", HTMLFormElement), send);
onSubmit(keyForm, useKey);
setUpTextBox(message);
stopButton.addEventListener("click", () => running?.abort());
byId("new-chat", HTMLButtonElement).addEventListener("click", startNewChat);
// Leaving the page cuts the connection, which must not count as a failure.
window.addEventListener("beforeunload", () => running?.abort());
window.addEventListener("pagehide", () => setAsideUnfinished(conversations));
window.addEventListener("hashchange", () => open(conversationInAddress()));
// A new chat can be started before storage has been read, and the list must still appear.
openWhenReady(start()).then(() => opening || showSurroundings());
