import type { Labels } from './label.ts';
import { Multimap } from './multimap.ts';
import { needsKey, type Requirement } from './requirement.ts';

interface Column<V> {
  readonly byValue: Multimap<V>;
  size: number;
}

/** Each new key costs a pass over the members. Past this many, one more pass indexes every key. */
const MAX_LAZY_KEYS = 16;

/** The members that have each label. A key is indexed from its first use, since most are never selected on. */
export class Postings<V> {
  readonly #members: () => Iterable<[V, Labels]>;
  readonly #columns = new Map<string, Column<V>>();
  /** Undefined once every key is indexed. */
  #indexed: Set<string> | undefined = new Set();

  constructor(members: () => Iterable<[V, Labels]>) {
    this.#members = members;
  }

  add(member: V, labels: Labels, keys: Iterable<string> = this.#indexed ?? Object.keys(labels)): void {
    for (const key of keys) {
      const value = labels[key];
      if (typeof value !== 'string') continue;
      const column = this.#columns.get(key) ?? { byValue: new Multimap<V>(), size: 0 };
      if (column.size++ === 0) this.#columns.set(key, column);
      column.byValue.add(value, member);
    }
  }

  delete(member: V, labels: Labels): void {
    for (const key of this.#indexed ?? Object.keys(labels)) {
      const value = labels[key];
      const column = this.#columns.get(key);
      if (typeof value !== 'string' || !column) continue;
      column.byValue.delete(value, member);
      if (--column.size === 0) this.#columns.delete(key);
    }
  }

  /** Visits the members that the narrowest term admits: a superset of the matches. */
  eachCandidate(requirements: readonly Requirement[], visit: (member: V) => void): void {
    let narrowest: Requirement | undefined;
    let fewest = Infinity;
    for (const term of requirements) {
      const count = needsKey(term) ? this.#count(term) : Infinity;
      if (count < fewest) [narrowest, fewest] = [term, count];
    }
    if (!narrowest) {
      for (const [member] of this.#members()) visit(member);
      return;
    }
    const byValue = this.#columns.get(narrowest.key)?.byValue;
    if (!byValue) return;
    for (const value of narrowest.operator === 'In' ? narrowest.values : byValue.keys()) byValue.each(value, visit);
  }

  #count({ key, operator, values }: Requirement): number {
    this.#index(key);
    const column = this.#columns.get(key);
    if (!column) return 0;
    return operator === 'In' ? values.reduce((sum, value) => sum + column.byValue.count(value), 0) : column.size;
  }

  #index(key: string): void {
    if (!this.#indexed || this.#indexed.has(key)) return;
    if (this.#indexed.add(key).size > MAX_LAZY_KEYS) {
      this.#indexed = undefined;
      this.#columns.clear();
    }
    const keys = this.#indexed && [key];
    for (const [member, labels] of this.#members()) this.add(member, labels, keys);
  }
}
