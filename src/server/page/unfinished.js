// A page that is closing cannot wait for IndexedDB. So what it has not yet saved goes to
// localStorage, which needs no waiting, and the next page to start stores it properly.
// @ts-check

import { checkedConversation, withoutPictureData } from "./conversation.js";
import { forget, load, namesStartingWith, save } from "./storage.js";

/** @typedef {import("./conversations.js").Conversations} Conversations */

const PREFIX = "unfinished.";

/** @param {Conversations} conversations */
export function setAsideUnfinished(conversations) {
  for (const conversation of conversations.inFlight()) {
    const name = `${PREFIX}${conversations.writer}.${conversation.id}`;
    save(name, { ...withoutPictureData(conversation), updated: Date.now() });
  }
}

/** @param {Conversations} conversations */
export async function storeUnfinished(conversations) {
  for (const name of namesStartingWith(PREFIX)) {
    const conversation = checkedConversation(load(name));
    const stored = conversation && conversations.byId.get(conversation.id);
    // The page may have come back from the browser's history, and saved more since.
    const outdated = stored?.writer === conversation?.writer &&
      (stored?.updated ?? 0) > (conversation?.updated ?? 0);
    if (!conversation || outdated || await conversations.store(conversation)) forget(name);
  }
}
