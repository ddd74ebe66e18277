// Turns the changes of one cache into the tracked reads whose answers they change.
import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../../api/object.ts';
import type { StoreEvent } from '../../cache/indexes.ts';
import { SlicedQueue } from '../../cache/slices.ts';
import type { Cache } from '../caches.ts';
import { causeOf, safely } from '../informer-source.ts';
import type { Predicate } from '../predicates.ts';
import type { TriggerSink } from '../source.ts';
import type { Cause } from '../transition.ts';
import { idOf, partsOf } from './read-id.ts';
import { SelectorReads } from './selector-reads.ts';

export interface TrackedCacheSetup {
  readonly cache: Cache;
  /** Stands for the cache in the IDs of its reads. */
  readonly number: number;
  readonly when: Predicate | undefined;
  readonly sink: Pick<TriggerSink, 'controller' | 'report'>;
  readonly isTracked: (id: string) => boolean;
  readonly changed: (ids: readonly string[], cause: Cause, object: KubeObject) => void;
}

export class TrackedCache {
  /**
   * The changes as reads see them, pending writes included. A subscriber's events would not do: they come later, and
   * are merged while they wait, so a state that a run has read may never be among them.
   */
  readonly changes = new SlicedQueue<StoreEvent<KubeObject>>((event) => this.#handle(event));
  readonly #setup: TrackedCacheSetup;
  readonly #selectors = new SelectorReads();
  /** The indexes that have been read. */
  readonly #indexes = new Set<string>();

  constructor(setup: TrackedCacheSetup) {
    this.#setup = setup;
  }

  /** Call it when a read gets its first reader. */
  add(id: string): void {
    const [, type, , subject] = partsOf(id);
    if (type === 'index') this.#indexes.add(subject);
    else if (type === 'list' && subject) this.#selectors.add(id);
  }

  /** Call it when a read loses its last reader. */
  delete(id: string): void {
    const [, type, , subject] = partsOf(id);
    if (type === 'list' && subject) this.#selectors.delete(id);
  }

  #handle({ type, object, before = object }: StoreEvent<KubeObject>): void {
    // A pending write gives way to the same object from the watch. After an etcd restore, equal versions prove nothing.
    const sameVersion = type === 'MODIFIED' && before.metadata.resourceVersion === object.metadata.resourceVersion;
    if (sameVersion && isDeepStrictEqual(before, object)) return;
    const { cache, changed } = this.#setup;
    const ids = type === 'MODIFIED' ? this.#changedByUpdate(before, object) : [...this.#holding(before)];
    if (ids.length === 0) return;
    const reason = type === 'ADDED' ? 'created' : type === 'MODIFIED' ? 'updated' : 'deleted';
    changed(ids, { ...causeOf(reason, cache.resource.kind, object, before), isTracked: true }, object);
  }

  /** An object that enters or leaves an answer always counts. `when` judges one that stays in it. */
  #changedByUpdate(before: KubeObject, after: KubeObject): string[] {
    const { cache, when, sink } = this.#setup;
    const [was, is] = [this.#holding(before), this.#holding(after)];
    const all = [...new Set([...was, ...is])];
    if (!when) return all;
    const moved = all.filter((id) => was.has(id) !== is.has(id));
    if (moved.length === all.length) return all;
    return safely(sink, 'predicate', cache.resource.kind, after, true, () => when(before, after)) ? all : moved;
  }

  /** The tracked reads whose answers hold the object in this state. */
  #holding(object: KubeObject): Set<string> {
    const { cache, number, isTracked } = this.#setup;
    const { namespace = '', name, labels } = object.metadata;
    const scopes = namespace ? [namespace, ''] : [''];
    const ids = [idOf(number, 'get', namespace, name)];
    for (const scope of scopes) ids.push(idOf(number, 'list', scope, ''));
    for (const index of this.#indexes) {
      for (const value of cache.indexes.valuesOf(index, object)) {
        for (const scope of scopes) ids.push(idOf(number, 'index', scope, index, value));
      }
    }
    return new Set(ids.filter(isTracked).concat(...scopes.map((scope) => this.#selectors.match(scope, labels))));
  }
}
