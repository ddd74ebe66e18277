import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import type { InformerEvent } from './types.ts';

/** All that happened to one key while its subscriber was busy. */
interface Entry<T> {
  readonly key: string;
  /** What the subscriber knows. */
  seen: T | undefined;
  /** The final state of `seen`, if it was deleted. */
  final: T | undefined;
  current: T | undefined;
  initial: boolean;
  previous: Entry<T> | undefined;
  next: Entry<T> | undefined;
}

/** Undelivered events, merged into one entry a key, oldest key first. */
export class Backlog<T extends KubeObject> {
  readonly #entries = new Map<string, Entry<T>>();
  // A list beside the map, because finding a Map's first entry costs as many steps as were deleted before it.
  #first: Entry<T> | undefined;
  #last: Entry<T> | undefined;

  get size(): number {
    return this.#entries.size;
  }

  add(event: InformerEvent<T>): void {
    const key = keyOf(event.object);
    const entry = this.#entries.get(key) ?? this.#append(key, event);
    if (event.type !== 'DELETED') {
      if (event.object !== entry.current) entry.initial = false;
      entry.current = event.object;
      return;
    }
    entry.current = undefined;
    if (!entry.seen) this.#remove(entry);
    else if (entry.seen.metadata.uid === event.object.metadata.uid) entry.final = event.object;
  }

  take(): InformerEvent<T> | undefined {
    const entry = this.#first;
    if (!entry) return undefined;
    const { seen, final, current, initial } = entry;
    if (seen && seen.metadata.uid !== current?.metadata.uid) {
      entry.seen = undefined;
      if (!current) this.#remove(entry);
      return { type: 'DELETED', object: final ?? seen };
    }
    this.#remove(entry);
    const object = current as T;
    return seen
      ? { type: 'MODIFIED', object, before: seen, resync: seen === object }
      : { type: 'ADDED', object, initial };
  }

  #append(key: string, event: InformerEvent<T>): Entry<T> {
    const entry: Entry<T> = {
      key,
      seen: event.type === 'ADDED' ? undefined : event.type === 'MODIFIED' ? event.before : event.object,
      final: undefined,
      current: event.object,
      initial: event.type === 'ADDED' && event.initial,
      previous: this.#last,
      next: undefined,
    };
    if (this.#last) this.#last.next = entry;
    else this.#first = entry;
    this.#last = entry;
    this.#entries.set(key, entry);
    return entry;
  }

  #remove({ key, previous, next }: Entry<T>): void {
    if (previous) previous.next = next;
    else this.#first = next;
    if (next) next.previous = previous;
    else this.#last = previous;
    this.#entries.delete(key);
  }
}
