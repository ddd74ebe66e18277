import { keyOf } from '../../api/key.ts';
import type { KubeObject } from '../../api/object.ts';
import type { Lister } from '../../cache/types.ts';

/** More rows than a terminal has. */
export const CAPACITY = 1000;

const collator = new Intl.Collator('en', { numeric: true });

/** Picks the rows of a table that may not fit the screen, at a cost that does not grow with the cache. */
export class RecentObjects {
  readonly #lister: Pick<Lister<KubeObject>, 'get' | 'list' | 'size'>;
  /** Oldest change first. */
  #keys = new Set<string>();

  constructor(lister: Pick<Lister<KubeObject>, 'get' | 'list' | 'size'>) {
    this.#lister = lister;
  }

  changed(object: KubeObject): void {
    this.deleted(object);
    this.#keys.add(keyOf(object));
    if (this.#keys.size >= 2 * CAPACITY) this.#keys = new Set([...this.#keys].slice(-CAPACITY));
  }

  deleted(object: KubeObject): void {
    this.#keys.delete(keyOf(object));
  }

  /** The `count` objects that changed last, in order of name. */
  pick(count: number): KubeObject[] {
    if (this.#keys.size < Math.min(count, CAPACITY, this.#lister.size)) {
      this.#keys = new Set([
        ...this.#lister
          .list()
          .slice(0, CAPACITY)
          .map(keyOf)
          .filter((key) => !this.#keys.has(key)),
        ...this.#keys,
      ]);
    }
    const keys = [...this.#keys].slice(Math.max(0, this.#keys.size - count)).sort(collator.compare);
    return keys.flatMap((key) => this.#lister.get(key) ?? []);
  }
}
