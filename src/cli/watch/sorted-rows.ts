import { keyOf } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import { compareKeys, type SortKey, type SortValue, sortKeyOf } from './order.ts';

export interface Entry<T> extends SortKey {
  readonly row: T;
}

/** Up to this many changes are moved into place one by one. For more, one sort is quicker. */
const MAX_MOVES = 2000;

/** The rows of one table, kept in order. A few changes cost a few binary searches, however many rows there are. */
export class SortedRows<T extends KubeObject> {
  readonly #byKey = new Map<string, Entry<T>>();
  /** The keys that have changed since `#sorted` was right, each with the entry that it has there. */
  readonly #changed = new Map<string, Entry<T> | undefined>();
  #sorted: Entry<T>[] = [];

  set(row: T, value: SortValue): void {
    this.#byKey.set(this.#touch(row), { ...sortKeyOf(row, value), row });
  }

  delete(row: T): void {
    this.#byKey.delete(this.#touch(row));
  }

  /** The result holds until the next change. */
  entries(): readonly Entry<T>[] {
    if (this.#changed.size > MAX_MOVES) this.#sorted = [...this.#byKey.values()].sort(compareKeys);
    else for (const [key, before] of this.#changed) this.#move(before, this.#byKey.get(key));
    this.#changed.clear();
    return this.#sorted;
  }

  #touch(row: T): string {
    const key = keyOf(row);
    if (!this.#changed.has(key)) this.#changed.set(key, this.#byKey.get(key));
    return key;
  }

  #move(before: Entry<T> | undefined, after: Entry<T> | undefined): void {
    const sorted = this.#sorted;
    if (before && after && compareKeys(before, after) === 0) {
      sorted[indexOf(sorted, before)] = after;
      return;
    }
    if (before) sorted.splice(indexOf(sorted, before), 1);
    if (after) sorted.splice(indexOf(sorted, after), 0, after);
  }
}

/** Where `key` is, or would be. */
export function indexOf(sorted: readonly SortKey[], key: SortKey): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (compareKeys(sorted[middle] as SortKey, key) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}
