// Conversations and their pictures in IndexedDB, in the format that docs/page.md describes. Each
// write checks, in its own transaction, that it replaces nothing that another tab has written.
// @ts-check

import { checkedConversation, picturesIn } from "./conversation.js";
import { Database, resultOf } from "./database.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */
/** @typedef {import("./picture_files.js").Picture} Picture */

const VERSION = 1;

// An earlier version of the page deletes every picture that it does not know from the database
// "lockstep", and a tab of that version may still be open. So this one has another name.
const database = new Database("lockstep-conversations", ["conversations", "pictures"]);

/** @param {string} id */
const picturesOf = (id) => IDBKeyRange.bound([id], [id, []]);

/** @param {any} record */
const checked = (record) => (record?.version === VERSION ? checkedConversation(record) : null);

/**
 * @param {string} [id] Without it, all are read.
 * @returns {Promise<Conversation[] | null>} Null if storage failed.
 */
export async function readConversations(id) {
  /** @type {unknown[]} */
  let records = [];
  const done = await database.transact("readonly", async (conversations) => {
    records = await resultOf(conversations.getAll(id));
  });
  return done ? records.flatMap((record) => checked(record) ?? []) : null;
}

/**
 * Stores a conversation without its pictures' data, or deletes it if it has no turns. A stored
 * title is kept, since renaming is a change of its own.
 * @param {Conversation} next Its `revision` is the one that it was made from.
 * @returns {Promise<{revision: number, title: string} | "conflict" | "refused">}
 */
export async function writeConversation(next) {
  /** @type {{revision: number, title: string} | "conflict"} */
  let outcome = "conflict";
  const done = await database.transact("readwrite", async (conversations, pictures) => {
    const stored = checked(await resultOf(conversations.get(next.id))) ?? next;
    if (stored.revision !== next.revision && stored.writer !== next.writer) return;
    outcome = { revision: stored.revision + 1, title: stored.title };
    if (next.turns.length > 0) {
      conversations.put({ ...next, ...outcome, version: VERSION }, next.id);
    } else {
      conversations.delete(next.id);
      pictures.delete(picturesOf(next.id));
    }
  });
  return done ? outcome : "refused";
}

/**
 * Leaves in storage just the pictures that the stored conversation has. This is apart from the
 * text, so that a picture for which there is no room does not cost the text too.
 * @param {string} id
 * @param {Picture[]} known Those whose data may be needed.
 */
export function writePictures(id, known) {
  return database.transact("readwrite", async (conversations, pictures) => {
    const turns = checked(await resultOf(conversations.get(id)))?.turns ?? [];
    const missing = new Set(picturesIn(turns).map((picture) => picture.id));
    for (const key of await resultOf(pictures.getAllKeys(picturesOf(id)))) {
      if (!missing.delete(/** @type {string[]} */ (key)[1])) pictures.delete(key);
    }
    for (const { id: key, url } of known) {
      if (url !== "" && missing.has(key)) pictures.put(url, [id, key]);
    }
  });
}

/**
 * Sets the `url` of each picture that lacks one and is in `store`.
 * @param {IDBObjectStore} store
 * @param {Picture[]} pictures
 * @param {(id: string) => IDBValidKey} keyOf
 */
export async function fillPictures(store, pictures, keyOf) {
  for (const picture of pictures.filter(({ url }) => url === "")) {
    const url = String(await resultOf(store.get(keyOf(picture.id))));
    if (url.startsWith("data:image/")) picture.url = url;
  }
}

/** @param {Conversation} conversation */
export async function readPictures({ id, turns }) {
  const pictures = picturesIn(turns);
  if (pictures.every(({ url }) => url !== "")) return;
  await database.transact("readonly", (_, store) =>
    fillPictures(store, pictures, (picture) => [id, picture]));
}

/**
 * @param {string} id
 * @param {string} title
 */
export function writeTitle(id, title) {
  return database.transact("readwrite", async (conversations) => {
    const record = await resultOf(conversations.get(id));
    if (record) conversations.put({ ...record, title }, id);
  });
}

/** @param {string} id */
export function eraseConversation(id) {
  return database.transact("readwrite", (conversations, pictures) => {
    conversations.delete(id);
    pictures.delete(picturesOf(id));
  });
}
