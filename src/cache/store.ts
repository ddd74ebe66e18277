import { setImmediate } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { KinformError, toError, UsageError } from '../core/errors.ts';
import { deepFreeze } from '../core/freeze.ts';
import type { StoreEvent } from './indexes.ts';
import { runSlice } from './slices.ts';
import { diff, Table } from './table.ts';

export type Transform = (object: never) => KubeObject;

/** An informer, as the store sees it. */
export interface StoreObserver<T> {
  /** Takes note of changes. It runs no user code, so every observer has them before any handler can look. */
  enqueue(events: readonly StoreEvent<T>[]): void;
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

/** The objects of one watch, and the version that they stand at. */
export class Store<T extends KubeObject> {
  table = new Table<T>();
  /** Undefined until the first full view. */
  resourceVersion: string | undefined;
  /** The last object to leave, as a witness of which history the server has. */
  lastDeleted: KubeObject | undefined;
  /** Replaced, never changed, so that a handler may add or stop an informer. */
  observers: readonly StoreObserver<T>[] = [];
  readonly #transform: Transform | undefined;

  constructor(transform?: Transform) {
    this.#transform = transform;
  }

  apply({ type, object: received }: Change): Promise<unknown> | undefined {
    this.resourceVersion = received.metadata.resourceVersion;
    const object = this.#held(received);
    if (type === 'DELETED' || !object) {
      if (type === 'DELETED') this.lastDeleted = received;
      const before = this.table.delete(received.metadata);
      return before && this.#publish([{ type: 'DELETED', object: object ?? before, before }]);
    }
    const before = this.table.set(object);
    if (before && before.metadata.uid === object.metadata.uid) {
      return this.#publish([{ type: 'MODIFIED', object, before, resync: false }]);
    }
    const added = { type: 'ADDED', object, initial: false } as const;
    return this.#publish(before ? [{ type: 'DELETED', object: before }, added] : [added]);
  }

  stage(): Stage {
    const staged = new Table<T>();
    return {
      apply: ({ type, object: received }) => {
        const object = type === 'DELETED' ? undefined : this.#held(received);
        if (!object) return void staged.delete(received.metadata);
        // Keeping the old object saves holding two copies. Versions alone prove nothing after an etcd restore.
        const old = this.table.get(object.metadata);
        const same =
          old?.metadata.resourceVersion === object.metadata.resourceVersion && isDeepStrictEqual(old, object);
        staged.set(same ? old : object);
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
    this.table = staged;
    this.resourceVersion = resourceVersion;
    this.lastDeleted = undefined;
    return this.#publish(events);
  }

  #publish(events: readonly StoreEvent<T>[]): Promise<unknown> | undefined {
    const { observers } = this;
    for (const observer of observers) observer.enqueue(events);
    return flushAll(observers);
  }

  /** Undefined if the transform fails: an object is left out rather than kept in an old version. */
  #held(received: KubeObject): T | undefined {
    if (!this.#transform) return received as T;
    try {
      const object = this.#transform(received as never);
      if (object instanceof Promise) {
        object.catch(() => {});
        throw new UsageError('it must not be async');
      }
      for (const field of ['name', 'namespace', 'uid', 'resourceVersion'] as const) {
        if (object?.metadata?.[field] !== received.metadata[field])
          throw new UsageError(`it must keep metadata.${field}`);
      }
      return deepFreeze(object) as T;
    } catch (cause) {
      const message = `the transform failed on ${keyOf(received)}, which is left out: ${toError(cause).message}`;
      for (const observer of this.observers) observer.report(new KinformError(message, { cause }));
      return undefined;
    }
  }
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
