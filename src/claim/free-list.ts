import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { compareVersions } from '../api/resource-version.ts';
import type { Clock } from '../core/clock.ts';
import { entryOf, recordOf } from './record.ts';

type Source = 'cache' | 'list' | 'response';

interface Entry<T> {
  object: T;
  /** Unless it is the cache, the cache may still deliver older states. */
  source: Source;
  changedAt: number;
  /** Names the expiring claim and its renewal. Its time runs from when we first saw that name. */
  term: string | undefined;
  cancelExpiry: (() => void) | undefined;
  /** The place in the list of free objects, or -1. */
  slot: number;
}

export interface FreeListOptions<T> {
  readonly label: string;
  readonly clock: Clock;
  /** Whether the object could be claimed if nobody held it. */
  usable(object: T): boolean;
  /** Only the server can say whether an object belongs to the pool, as with a field selector. */
  readonly serverSelects: boolean;
  onFree(): void;
}

/**
 * What one process believes to be free: the cache, corrected by the responses that it has had since.
 * It only picks candidates. The server checks each claim, and "none free" takes a consistent read.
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

  /** A response can come after the object's last event, so it never adds an entry that nothing would remove. */
  fromResponse(seen: T, object: T): void {
    const entry = this.#entries.get(keyOf(object));
    if (!entry || object.metadata.resourceVersion === entry.object.metadata.resourceVersion) return;
    // The response followed `seen`, even if an etcd restore has made its version the lower one.
    const unchanged = entry.object.metadata.resourceVersion === seen.metadata.resourceVersion;
    if (unchanged || !isOlder(object, entry.object)) this.#set(object, 'response');
  }

  /** Call it before a consistent read. The result takes the objects read, over all that was known before. */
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

  /** Believes `objects` alone. After an etcd restore, a higher version is not a newer one. */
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

  /** Whether this very state of the object may be claimed. */
  claimable(object: T): boolean {
    const { label, usable } = this.#options;
    if (entryOf(object, 'labels', label) === undefined) return usable(object);
    const entry = this.#entries.get(keyOf(object));
    return !!entry && this.#expired.has(entry) && entry.term === this.#termOf(object)?.name && usable(object);
  }

  /** Sets a free object aside. The pick is random, so that processes seldom want the same one. */
  reserve(): T | undefined {
    const entry = this.#free[Math.floor(Math.random() * this.#free.length)];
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
    const entry = this.#entries.get(key) ?? ({ slot: -1 } as Entry<T>);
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

function isOlder(a: KubeObject, b: KubeObject): boolean {
  return compareVersions(a.metadata.resourceVersion, b.metadata.resourceVersion) < 0;
}
