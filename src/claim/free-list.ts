import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { compareVersions } from '../api/resource-version.ts';
import type { Clock } from '../core/clock.ts';
import { fnv1a } from '../core/hash.ts';
import { entryOf, recordOf } from './record.ts';

type Source = 'cache' | 'list' | 'response';

interface Entry<T> {
  object: T;
  /** Where `object` came from. After a list or a response, the cache may still deliver older states. */
  source: Source;
  changedAt: number;
  /** Identifies an expiring claim and its latest renewal. The time to live runs from when we first saw this value. */
  term: string | undefined;
  cancelExpiry: (() => void) | undefined;
  /** The index in the array of free objects, or -1 if the entry is not in it. */
  slot: number;
  /** The hash of the object's name, which is the same in every process. */
  readonly hash: number;
}

export interface FreeListOptions<T> {
  readonly label: string;
  readonly clock: Clock;
  /** Whether the object could be claimed if nobody held it. */
  usable(object: T): boolean;
  /** True if only the server can tell whether an object belongs to the pool, as with a field selector. */
  readonly serverSelects: boolean;
  onFree(): void;
}

/**
 * The objects that one process believes to be free, based on the cache and on responses that are newer than it. The
 * list only supplies candidates: the server checks each claim, and only a consistent read can confirm that nothing is
 * free.
 */
export class FreeList<T extends KubeObject> {
  readonly #options: FreeListOptions<T>;
  readonly #entries = new Map<string, Entry<T>>();
  readonly #free: Entry<T>[] = [];
  readonly #reserved = new Set<string>();
  readonly #expired = new Set<Entry<T>>();
  #changes = 0;

  constructor(options: FreeListOptions<T>) {
    this.#options = options;
  }

  /** How many objects are free and not reserved. */
  get available(): number {
    return this.#free.length;
  }

  /** Whether some claim has been seen to expire, so that an object with the label may be free too. */
  get hasExpired(): boolean {
    return this.#expired.size > 0;
  }

  fromCache(object: T): void {
    const entry = this.#entries.get(keyOf(object));
    if (!entry || entry.source === 'cache' || !isOlder(object, entry.object)) this.#set(object, 'cache');
  }

  /**
   * Updates an existing entry from a response. It never adds an entry, because the response may arrive after the
   * object's last watch event, and then nothing would remove that entry.
   */
  fromResponse(seen: T, object: T): void {
    const entry = this.#entries.get(keyOf(object));
    if (!entry || object.metadata.resourceVersion === entry.object.metadata.resourceVersion) return;
    // The response is newer than `seen`, even if an etcd restore has given it a lower resourceVersion.
    const unchanged = entry.object.metadata.resourceVersion === seen.metadata.resourceVersion;
    if (unchanged || !isOlder(object, entry.object)) this.#set(object, 'response');
  }

  /**
   * Call this before a consistent read, and pass the objects read to the returned function. They replace whatever was
   * known before the read began, but not a newer state that arrived during it.
   */
  beginRead(): (objects: readonly T[]) => void {
    const began = this.#changes;
    return (objects) => {
      for (const object of objects) {
        const entry = this.#entries.get(keyOf(object));
        const accepted = entry ? entry.changedAt <= began || !isOlder(object, entry.object) : this.claimable(object);
        if (accepted) this.#set(object, 'list');
      }
    };
  }

  /**
   * Replaces every entry with `objects`. It compares no versions, since after an etcd restore a higher one may be
   * older.
   */
  reset(objects: readonly T[]): void {
    for (const { object } of this.#entries.values()) this.remove(object);
    for (const object of objects) this.#set(object, 'cache');
  }

  remove(object: T): void {
    const entry = this.#entries.get(keyOf(object));
    if (entry?.object.metadata.uid !== object.metadata.uid) return;
    entry.cancelExpiry?.();
    this.#expired.delete(entry);
    this.#unlist(entry);
    this.#entries.delete(keyOf(object));
  }

  /** Whether the object may be claimed in exactly this state. */
  claimable(object: T): boolean {
    const { label, usable } = this.#options;
    if (entryOf(object, 'labels', label) === undefined) return usable(object);
    const entry = this.#entries.get(keyOf(object));
    return !!entry && this.#expired.has(entry) && entry.term === this.#termOf(object)?.name && usable(object);
  }

  /**
   * Takes a free object off the list until `unreserve`. The pick is random, so that processes seldom choose the same
   * one. Those that race on one claim key do choose the same, so that the losers take no object at all. Once the
   * server has `refused` that choice, the pick is random among the other objects, if there are any.
   */
  reserve(claimKey?: string, refused?: T): T | undefined {
    const others = refused && this.#free.filter(({ object }) => keyOf(object) !== keyOf(refused));
    const entries = others?.length ? others : this.#free;
    const entry =
      claimKey && !refused ? favoriteOf(claimKey, entries) : entries[Math.floor(Math.random() * entries.length)];
    if (!entry) return undefined;
    this.#reserved.add(keyOf(entry.object));
    this.#unlist(entry);
    return entry.object;
  }

  unreserve(object: T): void {
    this.#reserved.delete(keyOf(object));
    const entry = this.#entries.get(keyOf(object));
    if (entry) this.#updateListing(entry);
  }

  #set(object: T, source: Source): void {
    const key = keyOf(object);
    const entry = this.#entries.get(key) ?? ({ slot: -1, hash: fnv1a(key) } as Entry<T>);
    this.#entries.set(key, Object.assign(entry, { object, source, changedAt: ++this.#changes }));
    const term = this.#termOf(object);
    if (term?.name !== entry.term) {
      entry.cancelExpiry?.();
      entry.term = term?.name;
      this.#expired.delete(entry);
      entry.cancelExpiry =
        term &&
        this.#options.clock.after(term.ttlMs, () => {
          this.#expired.add(entry);
          this.#updateListing(entry);
        });
    }
    this.#updateListing(entry);
  }

  #termOf(object: T): { readonly name: string; readonly ttlMs: number } | undefined {
    const record = recordOf(object, this.#options.label);
    if (record?.ttlMs === undefined) return undefined;
    return { name: `${object.metadata.uid} ${record.id} ${record.renewals}`, ttlMs: record.ttlMs };
  }

  #updateListing(entry: Entry<T>): void {
    const unproven = this.#options.serverSelects && entry.source === 'response';
    if (unproven || this.#reserved.has(keyOf(entry.object)) || !this.claimable(entry.object)) this.#unlist(entry);
    else if (entry.slot < 0) {
      entry.slot = this.#free.push(entry) - 1;
      this.#options.onFree();
    }
  }

  #unlist(entry: Entry<T>): void {
    if (entry.slot < 0) return;
    const last = this.#free.pop() as Entry<T>;
    if (last !== entry) this.#free[entry.slot] = last;
    last.slot = entry.slot;
    entry.slot = -1;
  }
}

/** Rendezvous hashing: lists that differ in order, or in a few entries, mostly agree on the result. */
function favoriteOf<T>(claimKey: string, entries: readonly Entry<T>[]): Entry<T> | undefined {
  const seed = fnv1a(claimKey);
  let favorite: Entry<T> | undefined;
  let highest = -Infinity;
  for (const entry of entries) {
    const mixed = Math.imul(entry.hash ^ seed, 0x85ebca6b);
    const score = Math.imul(mixed ^ (mixed >>> 15), 0xc2b2ae35);
    if (score <= highest) continue;
    favorite = entry;
    highest = score;
  }
  return favorite;
}

function isOlder(a: KubeObject, b: KubeObject): boolean {
  return compareVersions(a.metadata.resourceVersion, b.metadata.resourceVersion) < 0;
}
