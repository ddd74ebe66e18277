// Writes that the server has answered and the watch has yet to bring. Reads see them laid over the watched objects.
import type { ObjectName } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { compareVersions } from '../api/resource-version.ts';

/** What is known of one name beyond what the watch has shown. */
export interface PendingWrite<T> extends ObjectName {
  /** The resourceVersion of the newest known state. Undefined once the watch has reached it. */
  version: string | undefined;
  /** That state. Undefined if at that version the cache holds nothing under this name. */
  object: T | undefined;
  /** The UIDs that are known to be deleted. The answer to a deletion often has no version. */
  deleted: readonly string[];
  /** Orders the last change to this entry among the store's full reads. */
  sequence: number;
  /** Each is called once the watch has brought the event of its write. */
  waiters: readonly Waiter[];
}

/** It waits for a version, or for the deletion of a UID. */
interface Waiter {
  readonly version?: string;
  readonly uids?: readonly string[];
  readonly resolve: () => void;
}

export class PendingWrites<T extends KubeObject> {
  readonly #namespaces = new Map<string, Map<string, PendingWrite<T>>>();
  #sequence = 0;

  get isEmpty(): boolean {
    return this.#namespaces.size === 0;
  }

  /** Every write recorded from now on has a higher `sequence` than this. */
  get sequence(): number {
    return this.#sequence;
  }

  get({ namespace = '', name }: ObjectName): PendingWrite<T> | undefined {
    return this.#namespaces.get(namespace)?.get(name);
  }

  list(namespace?: string): PendingWrite<T>[] {
    const maps = namespace === undefined ? [...this.#namespaces.values()] : [this.#namespaces.get(namespace)];
    return maps.flatMap((names) => [...(names?.values() ?? [])]);
  }

  /** The entry for a write that is being recorded. */
  open({ namespace = '', name }: ObjectName): PendingWrite<T> {
    const names = this.#namespaces.get(namespace) ?? new Map<string, PendingWrite<T>>();
    const empty = { namespace, name, version: undefined, object: undefined, deleted: [], sequence: 0, waiters: [] };
    const entry: PendingWrite<T> = names.get(name) ?? empty;
    entry.sequence = ++this.#sequence;
    this.#namespaces.set(namespace, names.set(name, entry));
    return entry;
  }

  /** Drops from `entry` what the watch has shown: all up to `version`, and the deletion of `deletedUid`. */
  advance(entry: PendingWrite<T>, version: string, deletedUid?: string): void {
    const reached = (wanted: string | undefined): boolean => compareVersions(version, wanted ?? '') >= 0;
    // The version of an absence comes from a list, and may be later than any event of this watch. A deletion ends the wait.
    const emptied = deletedUid !== undefined && !entry.object;
    const isShown = ({ version: wanted, uids }: Waiter): boolean =>
      uids ? uids.includes(deletedUid as string) : emptied || reached(wanted);
    for (const waiter of entry.waiters) if (isShown(waiter)) waiter.resolve();
    entry.waiters = entry.waiters.filter((waiter) => !isShown(waiter));
    if (reached(entry.version)) Object.assign(entry, { version: undefined, object: undefined });
    // An object that only left the selector also comes as a deletion. A later pending state of it shows that it did.
    entry.deleted = entry.deleted.filter((uid) => uid !== deletedUid || uid === entry.object?.metadata.uid);
    if (entry.version === undefined && entry.deleted.length === 0) this.drop(entry);
  }

  /** Ends every wait, since the watch has stopped. Reads go on seeing the writes. */
  release(): void {
    for (const { waiters } of this.list()) for (const { resolve } of waiters) resolve();
  }

  drop({ namespace = '', name, waiters }: PendingWrite<T>): void {
    const names = this.#namespaces.get(namespace);
    if (names?.delete(name) && names.size === 0) this.#namespaces.delete(namespace);
    for (const { resolve } of waiters) resolve();
  }
}

/** What a read finds under a name, given what the watch has shown and what is pending. */
export function overlaid<T extends KubeObject>(
  watched: T | undefined,
  entry: PendingWrite<T> | undefined,
): T | undefined {
  if (!entry) return watched;
  const object = entry.version === undefined ? watched : entry.object;
  return object && entry.deleted.includes(object.metadata.uid) ? undefined : object;
}
