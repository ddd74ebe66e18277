import type { ObjectName } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import type { InformerEvent } from './types.ts';

/** Objects by namespace, then name: no key strings to hold, and a namespace's list costs its own size. */
export class Table<T extends KubeObject> {
  readonly #namespaces = new Map<string, Map<string, T>>();
  #size = 0;

  get size(): number {
    return this.#size;
  }

  get({ namespace, name }: ObjectName): T | undefined {
    return this.#namespaces.get(namespace ?? '')?.get(name);
  }

  /** Returns the object that it replaces. */
  set(object: T): T | undefined {
    const { namespace = '', name } = object.metadata;
    let names = this.#namespaces.get(namespace);
    if (!names) {
      names = new Map();
      this.#namespaces.set(namespace, names);
    }
    const before = names.get(name);
    names.set(name, object);
    if (!before) this.#size++;
    return before;
  }

  delete({ namespace = '', name }: ObjectName): T | undefined {
    const names = this.#namespaces.get(namespace);
    const before = names?.get(name);
    if (!names?.delete(name)) return undefined;
    if (names.size === 0) this.#namespaces.delete(namespace);
    this.#size--;
    return before;
  }

  list(namespace?: string): T[] {
    if (namespace !== undefined) return [...(this.#namespaces.get(namespace)?.values() ?? [])];
    const objects: T[] = [];
    for (const names of this.#namespaces.values()) for (const object of names.values()) objects.push(object);
    return objects;
  }
}

export interface View<T> {
  get(name: ObjectName): T | undefined;
  list(): T[];
}

/**
 * The events that lead from one view to another. A name with a new UID is a deletion, then an addition.
 * An object that needs no event gives undefined, so that the caller can pause anywhere.
 */
export function* diff<T extends KubeObject>(
  from: View<T>,
  to: View<T>,
  initial: boolean,
): Generator<InformerEvent<T> | undefined, undefined> {
  for (const object of from.list()) {
    yield to.get(object.metadata)?.metadata.uid === object.metadata.uid ? undefined : { type: 'DELETED', object };
  }
  for (const object of to.list()) {
    const before = from.get(object.metadata);
    if (before === object) yield undefined;
    else if (!before || before.metadata.uid !== object.metadata.uid) yield { type: 'ADDED', object, initial };
    else yield { type: 'MODIFIED', object, before, resync: false };
  }
}
