import type { Labels } from './label.ts';
import { Multimap } from './multimap.ts';
import { formatRequirement, meets, meetsAll, needsKey, type Requirement } from './requirement.ts';
import { type Selector, toRequirements } from './selector.ts';

/** A node of a trie whose edges are terms. Labels reach it when they meet every term on the way from the root. */
interface Node<V> {
  /** The edge's term as text; for a root, its namespace. */
  readonly name: string;
  readonly edge?: { readonly parent: Node<V>; readonly term: Requirement };
  children?: Map<string, Node<V>>;
  /** The children again, under what labels must have to reach them: `key=value`, `key`, or nothing. */
  byTrigger?: Multimap<Node<V>>;
  /** The selectors that end here, each with its terms past the depth limit. */
  values?: Map<V, readonly Requirement[]>;
}

const MAX_DEPTH = 32;
const ALWAYS = '';

/**
 * Finds the selectors that match an object's labels. Values are compared by identity.
 * Selectors share their common terms, and a match never looks past a term that fails.
 */
export class SelectorIndex<V> {
  readonly #roots = new Map<string, Node<V>>();
  readonly #entries = new Map<V, { readonly leaf: Node<V>; readonly exclusions: readonly string[] }>();
  /** How many selectors have each negative term. */
  readonly #popularity = new Map<string, number>();

  /** Adds `value`, or replaces its selector; an invalid selector changes nothing. Cluster-scoped is the namespace `''`. */
  set(value: V, namespace: string, selector: Selector | readonly Requirement[]): void {
    const requirements = toRequirements(selector);
    this.delete(value);
    // Exact terms go first, as a lookup follows few of them. Most labels pass a negative term, so
    // those go last, the most shared first, where one failure rules out the most selectors.
    const positive = requirements.filter(needsKey).sort((a, b) => breadth(a) - breadth(b));
    const negative = requirements
      .filter((term) => !needsKey(term))
      .flatMap(splitValues)
      .map((term) => ({ term, name: formatRequirement(term) }))
      .sort((a, b) => (this.#popularity.get(b.name) ?? 0) - (this.#popularity.get(a.name) ?? 0));
    const terms = [...positive, ...negative.map(({ term }) => term)];
    const root = this.#roots.get(namespace) ?? { name: namespace };
    this.#roots.set(namespace, root);
    const leaf = terms.slice(0, MAX_DEPTH).reduce(childOf<V>, root);
    leaf.values ??= new Map();
    leaf.values.set(value, terms.slice(MAX_DEPTH));
    const exclusions = negative.map(({ name }) => name);
    this.#entries.set(value, { leaf, exclusions });
    this.#tally(exclusions, 1);
  }

  delete(value: V): void {
    const entry = this.#entries.get(value);
    if (!entry) return;
    this.#entries.delete(value);
    this.#tally(entry.exclusions, -1);
    entry.leaf.values?.delete(value);
    for (let node = entry.leaf; !node.values?.size && !node.children?.size; node = node.edge.parent) {
      if (!node.edge) {
        this.#roots.delete(node.name);
        return;
      }
      node.edge.parent.children?.delete(node.name);
      for (const trigger of triggersOf(node.edge.term)) node.edge.parent.byTrigger?.delete(trigger, node);
    }
  }

  /** The values in `namespace` whose selectors match `labels`, in no set order. */
  match(namespace: string, labels: Labels | undefined): V[] {
    const found: V[] = [];
    const root = this.#roots.get(namespace);
    if (!root) return found;
    const triggers = [ALWAYS];
    for (const [key, value] of Object.entries(labels ?? {})) triggers.push(key, `${key}=${value}`);
    const visit = (node: Node<V>): void => {
      if (node.edge && !meets(node.edge.term, labels)) return;
      if (node.values) for (const [value, rest] of node.values) if (meetsAll(rest, labels)) found.push(value);
      if (node.byTrigger) for (const trigger of triggers) node.byTrigger.each(trigger, visit);
    };
    visit(root);
    return found;
  }

  #tally(names: readonly string[], change: number): void {
    for (const name of names) {
      const count = (this.#popularity.get(name) ?? 0) + change;
      if (count > 0) this.#popularity.set(name, count);
      else this.#popularity.delete(name);
    }
  }
}

function childOf<V>(parent: Node<V>, term: Requirement): Node<V> {
  const name = formatRequirement(term);
  const known = parent.children?.get(name);
  if (known) return known;
  const child = { name, edge: { parent, term } };
  parent.children ??= new Map();
  parent.byTrigger ??= new Multimap();
  parent.children.set(name, child);
  for (const trigger of triggersOf(term)) parent.byTrigger.add(trigger, child);
  return child;
}

function triggersOf(term: Requirement): string[] {
  if (term.operator === 'In') return term.values.map((value) => `${term.key}=${value}`);
  return [needsKey(term) ? term.key : ALWAYS];
}

/** Ranks terms by how many of their siblings one label can trigger. */
function breadth({ operator, values }: Requirement): number {
  if (operator === 'Gt' || operator === 'Lt') return 2;
  return values.length > 1 ? 1 : 0;
}

/** `a notin (x,y)` as `a!=x` and `a!=y`, which other selectors can share. */
function splitValues(term: Requirement): Requirement[] {
  return term.values.length > 1 ? term.values.map((value) => ({ ...term, values: [value] })) : [term];
}
