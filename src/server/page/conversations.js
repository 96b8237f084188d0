// Every conversation, kept in step with storage and with the page's other tabs. When two tabs have
// both changed one, the second to save makes a copy, so that neither change is lost.
// @ts-check

import { picturesIn, randomId, titleOf, withoutPictureData } from "./conversation.js";
import {
  eraseConversation, readConversations, readPictures, writeConversation, writePictures, writeTitle,
} from "./conversation_storage.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */
/** @typedef {"saved" | "copied" | "changed elsewhere" | "deleted"} Change */

export class Conversations {
  /** @param {(conversation: Conversation, change: Change) => void} onChange */
  constructor(onChange) {
    this.onChange = onChange;
    this.writer = randomId();
    /** @type {Map<string, Conversation>} */
    this.byId = new Map();
    /** @type {Conversation | null} The one that an answer is arriving in. */
    this.answering = null;
    /** @type {Conversation[]} One entry for each save that has not ended. */
    this.saving = [];
    /** @type {Set<Conversation>} Those whose last change storage refused. */
    this.refused = new Set();
    /** @type {Promise<unknown>} */
    this.queue = Promise.resolve();
    this.channel = new BroadcastChannel("lockstep-conversations");
    this.channel.onmessage = ({ data }) => this.inTurn(() => this.refresh(String(data)));
  }

  /**
   * Runs `work` after all earlier work, so that each write starts from the revision of the last.
   * @template T
   * @param {() => Promise<T>} work
   */
  inTurn(work) {
    const done = this.queue.then(work);
    this.queue = done.catch(() => {});
    return done;
  }

  load() {
    return this.inTurn(async () => {
      for (const each of (await readConversations()) ?? []) this.byId.set(each.id, each);
    });
  }

  /** @param {Conversation} conversation */
  loadPictures(conversation) {
    return this.inTurn(() => readPictures(conversation));
  }

  newestFirst() {
    return [...this.byId.values()].sort((left, right) => right.updated - left.updated);
  }

  /** Those with changes that are on their way to storage. */
  inFlight() {
    return new Set(this.answering ? [this.answering, ...this.saving] : this.saving);
  }

  /**
   * Saves a change that was made in this tab.
   * @param {Conversation} conversation
   */
  save(conversation) {
    Object.assign(conversation, { writer: this.writer, updated: Date.now() });
    return this.store(conversation);
  }

  /**
   * @param {Conversation} conversation
   * @returns {Promise<boolean>} Whether storage took all of it.
   */
  store(conversation) {
    if (conversation.turns.length > 0) this.byId.set(conversation.id, conversation);
    else this.byId.delete(conversation.id);
    this.saving.push(conversation);
    return this.inTurn(async () => {
      const { id } = conversation;
      const saved = await this.write(conversation);
      this.saving.splice(this.saving.indexOf(conversation), 1);
      this.noteOutcome(conversation, saved);
      this.onChange(conversation, conversation.id === id ? "saved" : "copied");
      if (conversation.id !== id) await this.refresh(id);
      return saved;
    });
  }

  /** @param {Conversation} conversation */
  async write(conversation) {
    let outcome = await writeConversation(withoutPictureData(conversation));
    if (outcome === "conflict") {
      await readPictures(conversation);
      const listed = this.byId.delete(conversation.id);
      const title = listed ? `${titleOf(conversation)} (copy)` : "";
      Object.assign(conversation, { id: randomId(), title, revision: 0 });
      if (listed) this.byId.set(conversation.id, conversation);
      outcome = await writeConversation(withoutPictureData(conversation));
    }
    if (typeof outcome === "string") return false;
    Object.assign(conversation, outcome);
    return writePictures(conversation.id, picturesIn(conversation.turns));
  }

  /**
   * @param {Conversation} conversation
   * @param {boolean} saved
   */
  noteOutcome(conversation, saved) {
    if (saved) this.refused.delete(conversation);
    else this.refused.add(conversation);
    this.channel.postMessage(conversation.id);
  }

  /**
   * @param {Conversation} conversation
   * @param {string} title
   */
  rename(conversation, title) {
    return this.inTurn(async () => {
      conversation.title = title;
      const saved = await writeTitle(conversation.id, title);
      this.noteOutcome(conversation, saved && !this.refused.has(conversation));
      this.onChange(conversation, "saved");
    });
  }

  /** @param {Conversation} conversation */
  remove(conversation) {
    return this.inTurn(async () => {
      const erased = await eraseConversation(conversation.id);
      this.byId.delete(conversation.id);
      this.noteOutcome(conversation, erased);
      this.onChange(conversation, "deleted");
    });
  }

  /**
   * Takes what another tab has stored, unless this tab has changes of its own to that conversation.
   * @param {string} id
   */
  async refresh(id) {
    const found = await readConversations(id);
    if (!found) return;
    const [stored] = found;
    if (stored && this.byId.has(id)) await readPictures(stored);
    const known = this.byId.get(id);
    if (known && (this.inFlight().has(known) || this.refused.has(known))) return;
    if (!stored) {
      if (!known) return;
      this.byId.delete(id);
      this.onChange(known, "deleted");
      return;
    }
    // A turn that is the same stays the same object, so that its view and its editor are kept.
    const turns = stored.turns.map((turn, index) => {
      const old = known?.turns[index];
      return old && JSON.stringify(old) === JSON.stringify(turn) ? old : turn;
    });
    const conversation = Object.assign(known ?? stored, stored, { turns });
    this.byId.set(id, conversation);
    this.onChange(conversation, "changed elsewhere");
  }
}
