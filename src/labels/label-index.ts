import type { Labels } from './label.ts';
import { Postings } from './postings.ts';
import { meetsAll, type Requirement } from './requirement.ts';
import { type Selector, toRequirements } from './selector.ts';

interface Namespace<V> {
  readonly name: string;
  readonly members: Map<V, Labels>;
  /** Made by the first query of this namespace. */
  postings?: Postings<V>;
}

const NO_LABELS: Labels = Object.freeze({});

/**
 * Finds the values whose labels match a selector. Values are compared by identity.
 * A query visits only the values that its narrowest term admits; one with only `!=`, `notin` and `!key` terms visits all.
 */
export class LabelIndex<V> {
  readonly #namespaces = new Map<string, Namespace<V>>();
  readonly #homes = new Map<V, Namespace<V>>();
  readonly #everywhere = new Postings<V>(() => this.#members());

  /** Adds or moves `value`. `labels` is kept, not copied, and must not change. Cluster-scoped is the namespace `''`. */
  set(value: V, namespace: string, labels: Labels | undefined): void {
    const next = labels ?? NO_LABELS;
    let home = this.#homes.get(value);
    if (home?.name === namespace) {
      const previous = home.members.get(value) as Labels;
      if (previous === next) return;
      this.#unpost(value, home, previous);
    } else {
      this.delete(value);
      home = this.#namespaces.get(namespace) ?? { name: namespace, members: new Map() };
      this.#namespaces.set(namespace, home);
      this.#homes.set(value, home);
    }
    home.members.set(value, next);
    home.postings?.add(value, next);
    this.#everywhere.add(value, next);
  }

  delete(value: V): void {
    const home = this.#homes.get(value);
    if (!home) return;
    this.#unpost(value, home, home.members.get(value) as Labels);
    this.#homes.delete(value);
    home.members.delete(value);
    if (home.members.size === 0) this.#namespaces.delete(home.name);
  }

  /** The matching values of one namespace, or of all, in no set order. */
  select(namespace: string | undefined, selector: Selector | readonly Requirement[]): V[] {
    const requirements = toRequirements(selector);
    const found: V[] = [];
    const home = namespace === undefined ? undefined : this.#namespaces.get(namespace);
    if (namespace !== undefined && !home) return found;
    if (home) home.postings ??= postingsOf(home.members);
    (home?.postings ?? this.#everywhere).eachCandidate(requirements, (value) => {
      if (meetsAll(requirements, (home ?? this.#homes.get(value))?.members.get(value))) found.push(value);
    });
    return found;
  }

  #unpost(value: V, home: Namespace<V>, labels: Labels): void {
    home.postings?.delete(value, labels);
    this.#everywhere.delete(value, labels);
  }

  *#members(): Iterable<[V, Labels]> {
    for (const { members } of this.#namespaces.values()) yield* members;
  }
}

/** Apart from `select`, so that the closure does not keep a query's results alive. */
function postingsOf<V>(members: Map<V, Labels>): Postings<V> {
  return new Postings(() => members);
}
