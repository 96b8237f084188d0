// Takes in the single conversation that earlier versions of the page stored: its turns from
// localStorage, and its pictures from a database of their own.
// @ts-check

import { checkedTurns, newConversation, picturesIn } from "./conversation.js";
import { fillPictures } from "./conversation_storage.js";
import { Database } from "./database.js";
import { forget, load } from "./storage.js";

const NAME = "conversation";
const oldDatabase = new Database("lockstep", ["pictures"]);

/**
 * An id that follows from the text, so that two tabs that start together make one conversation.
 * @param {string} text
 */
function idFor(text) {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) {
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  }
  return `earlier-${text.length}-${hash >>> 0}`;
}

/**
 * The old copy is removed only when all of it has been stored again.
 * @param {import("./conversations.js").Conversations} conversations
 * @returns {Promise<import("./conversation.js").Conversation | null>} It, if it is new to the list.
 */
export async function migrate(conversations) {
  const old = load(NAME);
  const turns = checkedTurns(old);
  if (turns.length === 0) return null;
  const text = JSON.stringify(old);
  const id = idFor(text);
  const known = conversations.byId.get(id);
  const conversation = known ?? { ...newConversation(), id, writer: id, turns };
  const pictures = picturesIn(conversation.turns);
  const read = pictures.length === 0 ||
    await oldDatabase.transact("readonly", (store) => fillPictures(store, pictures, (key) => key));
  const stored = await conversations.store(conversation);
  // A tab of the earlier version may have written since, and the next start then takes that in.
  if (read && stored && JSON.stringify(load(NAME)) === text) {
    forget(NAME);
    if (pictures.length > 0) {
      await oldDatabase.transact("readwrite", (store) => {
        for (const picture of pictures) store.delete(picture.id);
      });
    }
  }
  return known ? null : conversation;
}
