/** A class of our own, so that a value which is itself a Set is not mistaken for several. */
class Several<V> extends Set<V> {}

/** Sets of values by key. Most keys have one value, which is then held without a Set. */
export class Multimap<V> {
  readonly #entries = new Map<string, V | Several<V>>();

  add(key: string, value: V): void {
    const held = this.#entries.get(key);
    if (held instanceof Several) held.add(value);
    else this.#entries.set(key, this.#entries.has(key) ? new Several([held as V, value]) : value);
  }

  /** `value` must be under `key`. */
  delete(key: string, value: V): void {
    const held = this.#entries.get(key);
    if (held instanceof Several && held.size > 1) held.delete(value);
    else this.#entries.delete(key);
  }

  has(key: string, value: V): boolean {
    const held = this.#entries.get(key);
    return held instanceof Several ? held.has(value) : held === value && this.#entries.has(key);
  }

  count(key: string): number {
    const held = this.#entries.get(key);
    return held instanceof Several ? held.size : Number(this.#entries.has(key));
  }

  each(key: string, visit: (value: V) => void): void {
    const held = this.#entries.get(key);
    if (held instanceof Several) for (const value of held) visit(value);
    else if (held !== undefined || this.#entries.has(key)) visit(held as V);
  }

  keys(): Iterable<string> {
    return this.#entries.keys();
  }
}
