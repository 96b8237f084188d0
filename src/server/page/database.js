// IndexedDB as promises. It may be full or switched off, and neither throws.
// @ts-check

export class Database {
  /**
   * @param {string} name
   * @param {string[]} stores
   */
  constructor(name, stores) {
    this.name = name;
    this.stores = stores;
    /** @type {Promise<IDBDatabase> | null} */
    this.opened = null;
  }

  /** @returns {Promise<IDBDatabase>} */
  open() {
    return new Promise((resolve, reject) => {
      const request = indexedDB.open(this.name, 1);
      request.onupgradeneeded = () => {
        for (const store of this.stores) request.result.createObjectStore(store);
      };
      request.onerror = () => reject(request.error);
      request.onsuccess = () => {
        // An open connection would block a later version's upgrade in another tab.
        request.result.onversionchange = () => request.result.close();
        resolve(request.result);
      };
    });
  }

  /**
   * @param {IDBTransactionMode} mode
   * @param {(...stores: IDBObjectStore[]) => Promise<unknown> | void} work It may wait only for
   *   its own requests, since a transaction ends as soon as it has none.
   * @returns {Promise<boolean>} Whether all of it was done.
   */
  async transact(mode, work) {
    try {
      this.opened = this.opened ?? this.open();
      const transaction = (await this.opened).transaction(this.stores, mode);
      const ended = new Promise((resolve) => {
        transaction.oncomplete = () => resolve(true);
        transaction.onabort = () => resolve(false);
      });
      await work(...this.stores.map((name) => transaction.objectStore(name)));
      return await ended;
    } catch {
      this.opened = null;
      return false;
    }
  }
}

/**
 * @template T
 * @param {IDBRequest<T>} request
 * @returns {Promise<T>}
 */
export function resultOf(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}
