import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { KinformError, toError, UsageError } from '../core/errors.ts';
import { LabelIndex, type Selector } from '../labels/index.ts';
import { SlicedQueue } from './slices.ts';
import type { Indexer, InformerEvent } from './types.ts';

class ValueIndex<T> {
  readonly indexer: Indexer<T>;
  readonly #objects = new Map<string, Set<T>>();
  /** Remembered, so that an indexer that changes its mind cannot leave an old object behind. */
  readonly #values = new Map<T, string | string[]>();

  constructor(indexer: Indexer<T>) {
    this.indexer = indexer;
  }

  get(value: string): T[] {
    return [...(this.#objects.get(value) ?? [])];
  }

  values(): string[] {
    return [...this.#objects.keys()];
  }

  add(object: T): void {
    const found = this.indexer(object);
    if (found === undefined || found === null) return;
    if (typeof found !== 'string' && !Array.isArray(found)) throw new UsageError('it must return strings');
    const values = typeof found === 'string' ? [found] : [...found];
    this.#values.set(object, typeof found === 'string' ? found : values);
    for (const value of values) this.#objects.set(value, (this.#objects.get(value) ?? new Set<T>()).add(object));
  }

  delete(object: T): void {
    const values = this.#values.get(object) ?? [];
    this.#values.delete(object);
    for (const value of typeof values === 'string' ? [values] : values) {
      const objects = this.#objects.get(value);
      if (objects?.delete(object) && objects.size === 0) this.#objects.delete(value);
    }
  }
}

/** A change to the store. A deletion's `object` is the final state, so `before` names what the store held. */
export type StoreEvent<T> = InformerEvent<T> & { readonly before?: T };

/**
 * One informer's indexes. A large batch is worked through in slices, but a read finishes it first,
 * so no reader sees an index behind the store.
 */
export class Indexes<T extends KubeObject> {
  readonly #byName = new Map<string, ValueIndex<T>>();
  readonly #all: () => T[];
  readonly #report: (error: Error) => void;
  /** Built at the first query by selector. */
  #labels: LabelIndex<T> | undefined;
  readonly #pending = new SlicedQueue<StoreEvent<T>>((event) => this.#apply(event));

  constructor(all: () => T[], report: (error: Error) => void) {
    this.#all = all;
    this.#report = report;
  }

  add(name: string, indexer: Indexer<T>): void {
    if (typeof indexer !== 'function') throw new UsageError(`the index ${JSON.stringify(name)} needs a function`);
    if (this.#byName.get(name)?.indexer === indexer) return;
    if (this.#byName.has(name)) throw new UsageError(`there is already an index called ${JSON.stringify(name)}`);
    this.#pending.finish();
    const index = new ValueIndex(indexer);
    this.#byName.set(name, index);
    for (const object of this.#all()) this.#insert(name, index, object);
  }

  get(name: string, value: string): T[] {
    return this.#upToDate(name).get(value);
  }

  /** The values that some object has in an index. */
  values(name: string): string[] {
    return this.#upToDate(name).values();
  }

  /** The values that an index gives to any state of an object. An indexer's failure is reported when it indexes. */
  valuesOf(name: string, object: T): readonly string[] {
    try {
      return [this.#byName.get(name)?.indexer(object) ?? []].flat();
    } catch {
      return [];
    }
  }

  select(namespace: string | undefined, selector: Selector): T[] {
    this.#pending.finish();
    if (!this.#labels) {
      this.#labels = new LabelIndex();
      for (const object of this.#all()) this.#label(object);
    }
    return this.#labels.select(namespace, selector);
  }

  enqueue(events: readonly StoreEvent<T>[]): void {
    if (this.#labels || this.#byName.size > 0) this.#pending.enqueue(events);
  }

  /** Returns a promise if more than one slice is needed. */
  flush(): Promise<void> | undefined {
    return this.#pending.flush();
  }

  #upToDate(name: string): ValueIndex<T> {
    const index = this.#byName.get(name);
    if (!index) {
      const known = [...this.#byName.keys()].map((other) => JSON.stringify(other)).join(', ') || 'none';
      throw new UsageError(`there is no index called ${JSON.stringify(name)}; the known ones are: ${known}`);
    }
    this.#pending.finish();
    return index;
  }

  #apply({ type, object, before = object }: StoreEvent<T>): void {
    if (type !== 'ADDED') {
      this.#labels?.delete(before);
      for (const index of this.#byName.values()) index.delete(before);
    }
    if (type !== 'DELETED') {
      this.#label(object);
      for (const [name, index] of this.#byName) this.#insert(name, index, object);
    }
  }

  #label(object: T): void {
    this.#labels?.set(object, object.metadata.namespace ?? '', object.metadata.labels);
  }

  #insert(name: string, index: ValueIndex<T>, object: T): void {
    try {
      index.add(object);
    } catch (cause) {
      const message = `the index ${JSON.stringify(name)} failed on ${keyOf(object)}: ${toError(cause).message}`;
      this.#report(new KinformError(message, { cause }));
    }
  }
}
