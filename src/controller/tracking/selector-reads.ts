import { type Labels, matchesSelector, parseSelector, SelectorIndex } from '../../labels/index.ts';
import { partsOf } from './read-id.ts';

/**
 * The tracked lists of one cache that have a selector. Most selectors ask for a label that no other does, such as
 * `app=web`, and are filed under that label alone, which takes a fraction of the memory. The rest go into a trie.
 */
export class SelectorReads {
  readonly #byOwnLabel = new Map<string, string>();
  readonly #others = new SelectorIndex<string>();

  add(id: string): void {
    const [, , namespace, selector] = partsOf(id);
    const own = termLabelsOf(namespace, selector).find((labels) =>
      labels.every((label) => !this.#byOwnLabel.has(label)),
    );
    if (own) for (const label of own) this.#byOwnLabel.set(label, id);
    else this.#others.set(id, namespace, selector);
  }

  delete(id: string): void {
    const [, , namespace, selector] = partsOf(id);
    this.#others.delete(id);
    for (const label of termLabelsOf(namespace, selector).flat()) {
      if (this.#byOwnLabel.get(label) === id) this.#byOwnLabel.delete(label);
    }
  }

  /** The lists of exactly this namespace, or for `''` those of all namespaces, whose selectors match. */
  match(namespace: string, labels: Labels | undefined): string[] {
    const ids = this.#others.match(namespace, labels);
    if (this.#byOwnLabel.size === 0) return ids;
    for (const [key, value] of Object.entries(labels ?? {})) {
      const id = this.#byOwnLabel.get(labelOf(namespace, key, value));
      if (id && matchesSelector(partsOf(id)[3], labels)) ids.push(id);
    }
    return ids;
  }
}

/** For each term that names its values, the labels of which a matching object must have one. */
function termLabelsOf(namespace: string, selector: string): string[][] {
  return parseSelector(selector)
    .filter(({ operator }) => operator === 'In')
    .map(({ key, values }) => values.map((value) => labelOf(namespace, key, value)));
}

function labelOf(namespace: string, key: string, value: string): string {
  return `${namespace} ${key}=${value}`;
}
