import { setImmediate } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { keyOf, type ObjectName } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { compareVersions } from '../api/resource-version.ts';
import { KinformError, toError } from '../core/errors.ts';
import type { StoreEvent } from './indexes.ts';
import { overlaid, type PendingWrite, PendingWrites } from './pending-writes.ts';
import { runSlice } from './slices.ts';
import { diff, Table } from './table.ts';
import { type Transform, transformed } from './transform.ts';

/** An informer, as the store sees it. */
export interface StoreObserver<T> {
  /**
   * Takes note of changes: `events` is what the watch brought, and `visible` is how reads have changed. They differ
   * around pending writes. It runs no user code, so every observer has them before any handler can look.
   */
  enqueue(events: readonly StoreEvent<T>[], visible: readonly StoreEvent<T>[]): void;
  /** Acts on them. A promise asks the watcher to pause until it settles. */
  flush(): Promise<unknown> | undefined;
  report(error: Error): void;
}

type Change = { readonly type: 'ADDED' | 'MODIFIED' | 'DELETED'; readonly object: KubeObject };

/** A full view being read. Nobody sees it until it is committed. */
export interface Stage {
  apply(change: Change): void;
  commit(resourceVersion: string): Promise<unknown>;
}

/** The objects of one watch, the version that they stand at, and the writes that the watch has yet to bring. */
export class Store<T extends KubeObject> {
  /** What the watch has shown. */
  table = new Table<T>();
  readonly pending = new PendingWrites<T>();
  /** Undefined until the first full view, and empty while an optional resource has never been served. */
  resourceVersion: string | undefined;
  /** The last object to leave, as a witness of which history the server has. */
  lastDeleted: KubeObject | undefined;
  /** The most objects that one full read has brought so far. A read that starts over must pass it to make progress. */
  mostStaged = 0;
  /** Replaced, never changed, so that a handler may add or stop an informer. */
  observers: readonly StoreObserver<T>[] = [];
  readonly #transform: Transform | undefined;
  readonly #keptMetadata: ReadonlySet<string>;
  /** The full read under way began after every pending write whose `sequence` is at most this. */
  #readCovers = 0;

  /** `keptMetadata` names the fields that are put back if the transform changes them. */
  constructor(transform?: Transform, keptMetadata: ReadonlySet<string> = new Set()) {
    this.#transform = transform;
    this.#keptMetadata = keptMetadata;
  }

  get size(): number {
    const growth = (entry: PendingWrite<T>): number => (this.get(entry) ? 1 : 0) - (this.table.get(entry) ? 1 : 0);
    return this.pending.list().reduce((size, entry) => size + growth(entry), this.table.size);
  }

  get(name: ObjectName): T | undefined {
    return overlaid(this.table.get(name), this.pending.get(name));
  }

  list(namespace?: string): T[] {
    const watched = this.table.list(namespace);
    const pending = this.pending.isEmpty ? [] : this.pending.list(namespace);
    if (pending.length === 0) return watched;
    const replaced = new Set(pending.map((entry) => this.table.get(entry)));
    return watched.filter((object) => !replaced.has(object)).concat(pending.flatMap((entry) => this.get(entry) ?? []));
  }

  hasReached(version: string): boolean {
    return compareVersions(this.resourceVersion ?? '', version) >= 0;
  }

  apply({ type, object: received }: Change): Promise<unknown> | undefined {
    const { metadata } = received;
    this.resourceVersion = metadata.resourceVersion;
    const entry = this.pending.isEmpty ? undefined : this.pending.get(metadata);
    const visible = entry && this.get(entry);
    const object = this.transformed(received);
    let events: StoreEvent<T>[];
    if (type === 'DELETED' || !object) {
      if (type === 'DELETED') this.lastDeleted = received;
      const before = this.table.delete(metadata);
      events = before ? [{ type: 'DELETED', object: object ?? before, before }] : [];
    } else {
      events = changesBetween(this.table.set(object), object);
    }
    if (!entry) return events.length > 0 ? this.#publish(events) : undefined;
    this.pending.advance(entry, metadata.resourceVersion, type === 'DELETED' ? metadata.uid : undefined);
    return this.#publish(events, changesBetween(visible, this.get(entry)));
  }

  /**
   * Shows reads that at `version` the name held `received`, or nothing that this store selects.
   * Resolves once the watch has brought the event for that, or at once if none is to come.
   */
  written(name: ObjectName, version: string, received: KubeObject | undefined): Promise<void> | undefined {
    const watched = this.table.get(name);
    if (this.hasReached(version) || watched?.metadata.resourceVersion === version) return undefined;
    return this.#overlay(name, (entry) => {
      const hadObject = Boolean(watched ?? entry.object) || entry.waiters.length > 0;
      // Answers can arrive out of order, and an older one must not replace a newer.
      if (!(compareVersions(version, entry.version ?? '') <= 0)) {
        Object.assign(entry, { version, object: received && this.transformed(received) });
      }
      return received || hadObject ? { version } : undefined;
    });
  }

  /** Hides the objects with these UIDs from reads. Resolves as `written` does. */
  deleted(name: ObjectName, uids: readonly string[]): Promise<void> | undefined {
    return this.#overlay(name, (entry) => {
      entry.deleted = [...new Set([...entry.deleted, ...uids])];
      const known = [entry.object, this.table.get(name)].find((object) =>
        uids.includes(object?.metadata.uid as string),
      );
      return known && { uids: [known.metadata.uid] };
    });
  }

  /** Drops the pending writes that the watch has passed, and those up to `sequence` for which no event is to come. */
  expire(sequence: number): void {
    const visible = this.#settle((entry) => entry.sequence <= sequence && entry.waiters.length === 0);
    if (visible.length > 0) void this.#publish([], visible);
  }

  /** Call it before the first request of a full read. That read then replaces every write that is pending now. */
  beginRead(): void {
    this.#readCovers = this.pending.sequence;
  }

  stage(): Stage {
    const staged = new Table<T>();
    return {
      apply: ({ type, object: received }) => {
        const object = type === 'DELETED' ? undefined : this.transformed(received);
        if (!object) return void staged.delete(received.metadata);
        // Keeping the old object saves holding two copies. Versions alone prove nothing after an etcd restore.
        const old = this.table.get(object.metadata);
        const same =
          old?.metadata.resourceVersion === object.metadata.resourceVersion && isDeepStrictEqual(old, object);
        staged.set(same ? old : object);
        this.mostStaged = Math.max(this.mostStaged, staged.size);
      },
      commit: (resourceVersion) => this.#commit(staged, resourceVersion),
    };
  }

  /** The views are compared in slices, while readers see the old one. The caller changes nothing meanwhile. */
  async #commit(staged: Table<T>, resourceVersion: string): Promise<unknown> {
    const changes = diff(this.table, staged, this.resourceVersion === undefined);
    const events: StoreEvent<T>[] = [];
    const step = (): boolean => {
      const { done, value } = changes.next();
      if (value) events.push(value);
      return !done;
    };
    while (!runSlice(step)) await setImmediate();
    // Versions alone would not do: after an etcd restore, the server may never again reach that of a pending write.
    const isCovered = (entry: PendingWrite<T>): boolean => entry.sequence <= this.#readCovers;
    const unaffected = this.pending.isEmpty
      ? events
      : events.filter(({ object }) => !this.pending.get(object.metadata));
    const missed = this.#missedBy(
      staged,
      (entry) => isCovered(entry) || compareVersions(resourceVersion, entry.version ?? '') >= 0,
    );
    const settled = this.#settle(isCovered, () => {
      for (const entry of this.pending.list()) {
        const uid = this.table.get(entry)?.metadata.uid;
        if (uid !== staged.get(entry)?.metadata.uid) this.pending.advance(entry, resourceVersion, uid);
      }
      this.table = staged;
      this.resourceVersion = resourceVersion;
      this.lastDeleted = undefined;
    });
    const isDeletion = ({ type }: StoreEvent<T>): boolean => type === 'DELETED';
    const all =
      missed.length > 0
        ? [...events.filter(isDeletion), ...missed, ...events.filter((event) => !isDeletion(event))]
        : events;
    return this.#publish(all, settled.length > 0 ? unaffected.concat(settled) : unaffected);
  }

  /**
   * An addition and a deletion for each written object that reads have seen, that the watch never brought, and that
   * `staged` lacks. Without them, nobody would hear that it has gone.
   */
  #missedBy(staged: Table<T>, isOver: (entry: PendingWrite<T>) => boolean): StoreEvent<T>[] {
    return this.pending.list().flatMap((entry) => {
      const [object, old, listed] = [this.get(entry), this.table.get(entry), staged.get(entry)];
      const uids = [old?.metadata.uid, listed?.metadata.uid];
      if (!(object && isOver(entry)) || uids.includes(object.metadata.uid) || (old && uids[0] === uids[1])) return [];
      return [...changesBetween(undefined, object), ...changesBetween(object, undefined)];
    });
  }

  /** Makes `change`, drops the pending writes that are over, and returns how reads of their names have changed. */
  #settle(isOver: (entry: PendingWrite<T>) => boolean, change?: () => void): StoreEvent<T>[] {
    const visible = this.pending.list().map((entry) => [entry, this.get(entry)] as const);
    change?.();
    return visible.flatMap(([entry, before]) => {
      if (isOver(entry)) this.pending.drop(entry);
      else this.pending.advance(entry, this.resourceVersion ?? '');
      return changesBetween(before, this.get(entry));
    });
  }

  /** `change` returns the event to wait for, if one is to come. */
  #overlay(
    name: ObjectName,
    change: (entry: PendingWrite<T>) => { version: string } | { uids: string[] } | undefined,
  ): Promise<void> | undefined {
    const before = this.get(name);
    const entry = this.pending.open(name);
    const awaited = change(entry);
    const watched =
      awaited &&
      new Promise<void>((resolve) => {
        entry.waiters = [...entry.waiters, { ...awaited, resolve }];
      });
    void this.#publish([], changesBetween(before, this.get(name)));
    return watched;
  }

  #publish(events: readonly StoreEvent<T>[], visible = events): Promise<unknown> | undefined {
    const { observers } = this;
    for (const observer of observers) observer.enqueue(events, visible);
    return flushAll(observers);
  }

  /** What the transform makes of an object. If it fails, the object is left out rather than kept in an old version. */
  transformed(received: KubeObject): T | undefined {
    if (!this.#transform) return received as T;
    try {
      return transformed(this.#transform, received, this.#keptMetadata) as T;
    } catch (cause) {
      const message = `the transform failed on ${keyOf(received)}, which is left out: ${toError(cause).message}`;
      for (const observer of this.observers) observer.report(new KinformError(message, { cause }));
      return undefined;
    }
  }
}

/** A name with a new UID is a deletion, then an addition. */
function changesBetween<T extends KubeObject>(before: T | undefined, object: T | undefined): StoreEvent<T>[] {
  if (before === object) return [];
  if (before && object && before.metadata.uid === object.metadata.uid) {
    return [{ type: 'MODIFIED', object, before, resync: false }];
  }
  const events: StoreEvent<T>[] = before ? [{ type: 'DELETED', object: before }] : [];
  if (object) events.push({ type: 'ADDED', object, initial: false });
  return events;
}

/** Flushes each, and returns a promise only if one of them does. */
export function flushAll(targets: Iterable<{ flush(): Promise<unknown> | undefined }>): Promise<unknown> | undefined {
  let pause: Promise<unknown> | undefined;
  for (const target of targets) {
    const flushed = target.flush();
    if (flushed) pause = pause ? Promise.all([pause, flushed]) : flushed;
  }
  return pause;
}
