import type { Labels } from './label.ts';
import { Multimap } from './multimap.ts';
import { formatRequirement, meets, needsKey, type Requirement } from './requirement.ts';
import { type Selector, toRequirements } from './selector.ts';

/** A requirement, held once for all the selectors that have it. */
interface Term extends Requirement {
  /** The requirement as text. */
  readonly name: string;
  users: number;
}

/** One selector. Its terms are its path through the trie. */
interface Entry<V> {
  readonly value: V;
  readonly namespace: string;
  readonly terms: readonly Term[];
}

/**
 * A node of a trie whose edges are terms. Labels reach it when they meet every term on the way from the root.
 * A selector that shares the rest of its path with no other stands there itself, in place of a chain of branches.
 */
type Node<V> = Branch<V> | Entry<V>;

class Branch<V> {
  /** How many selectors are here or below. */
  size = 0;
  /** By the name of the edge's term. Labels lead straight to the names `key=value` and `key`. */
  readonly children = new Map<string, Node<V>>();
  /** The terms of the other edges, under what labels must have to meet them: `key=value`, `key`, or nothing. */
  byTrigger: Multimap<Term> | undefined;
  /** The selectors that end here, or that go on past the depth limit. */
  ended: Set<Entry<V>> | undefined;
}

const MAX_DEPTH = 32;
const ALWAYS = '';

/**
 * Finds the selectors that match an object's labels. Values are compared by identity.
 * Selectors share their common terms, and a match never looks past a term that fails.
 */
export class SelectorIndex<V> {
  readonly #roots = new Map<string, Node<V>>();
  readonly #entries = new Map<V, Entry<V>>();
  readonly #terms = new Map<string, Term>();

  /** Adds `value`, or replaces its selector; an invalid selector changes nothing. Cluster-scoped is the namespace `''`. */
  set(value: V, namespace: string, selector: Selector | readonly Requirement[]): void {
    const requirements = toRequirements(selector);
    this.delete(value);
    // Exact terms go first, as a lookup follows few of them. Most labels pass a negative term, so
    // those go last, the most shared first, where one failure rules out the most selectors.
    const positive = requirements
      .filter(needsKey)
      .map((term) => this.#use(term))
      .sort((a, b) => breadth(a) - breadth(b));
    const negative = requirements
      .filter((term) => !needsKey(term))
      .flatMap(splitValues)
      .map((term) => this.#use(term))
      .sort((a, b) => b.users - a.users);
    const entry = { value, namespace, terms: positive.concat(negative) };
    this.#entries.set(value, entry);
    this.#roots.set(namespace, withEntry(this.#roots.get(namespace), entry, 0));
  }

  delete(value: V): void {
    const entry = this.#entries.get(value);
    if (!entry) return;
    this.#entries.delete(value);
    for (const term of entry.terms) if (--term.users === 0) this.#terms.delete(term.name);
    const root = withoutEntry(this.#roots.get(entry.namespace), entry, 0);
    if (root) this.#roots.set(entry.namespace, root);
    else this.#roots.delete(entry.namespace);
  }

  /** The values in `namespace` whose selectors match `labels`, in no set order. */
  match(namespace: string, labels: Labels | undefined): V[] {
    const found: V[] = [];
    const root = this.#roots.get(namespace);
    if (!root) return found;
    const triggers = [ALWAYS];
    for (const [key, value] of Object.entries(labels ?? {})) triggers.push(key, `${key}=${value}`);
    const visit = (node: Node<V> | undefined, depth: number): void => {
      if (node instanceof Branch) {
        for (const entry of node.ended ?? []) visit(entry, depth);
        const follow = (term: Term): void => {
          if (meets(term, labels)) visit(node.children.get(term.name), depth + 1);
        };
        for (const trigger of triggers) {
          if (node.children.has(trigger)) follow(this.#terms.get(trigger) as Term);
          node.byTrigger?.each(trigger, follow);
        }
      } else if (node?.terms.every((term, at) => at < depth || meets(term, labels))) found.push(node.value);
    };
    visit(root, 0);
    return found;
  }

  #use({ key, operator, values }: Requirement): Term {
    const name = formatRequirement({ key, operator, values });
    const term = this.#terms.get(name) ?? { key, operator, values, name, users: 0 };
    if (term.users++ === 0) this.#terms.set(name, term);
    return term;
  }
}

/** Adds a selector at or below `node`, and returns what stands in that place now. */
function withEntry<V>(node: Node<V> | undefined, entry: Entry<V>, depth: number): Node<V> {
  if (!node) return entry;
  if (!(node instanceof Branch)) return withEntry(withEntry(new Branch(), node, depth), entry, depth);
  node.size++;
  const term = edgeOf(entry, depth);
  if (!term) {
    node.ended ??= new Set();
    node.ended.add(entry);
    return node;
  }
  const child = node.children.get(term.name);
  node.children.set(term.name, withEntry(child, entry, depth + 1));
  for (const trigger of child ? [] : triggersOf(term)) {
    node.byTrigger ??= new Multimap();
    node.byTrigger.add(trigger, term);
  }
  return node;
}

/** Removes a selector that is at or below `node`, and returns what stands in that place now. */
function withoutEntry<V>(node: Node<V> | undefined, entry: Entry<V>, depth: number): Node<V> | undefined {
  if (!(node instanceof Branch)) return undefined;
  const term = edgeOf(entry, depth);
  const child = term && withoutEntry(node.children.get(term.name), entry, depth + 1);
  if (!term) node.ended?.delete(entry);
  else if (child) node.children.set(term.name, child);
  else {
    node.children.delete(term.name);
    for (const trigger of triggersOf(term)) node.byTrigger?.delete(trigger, term);
  }
  return --node.size > 1 ? node : [...node.children.values(), ...(node.ended ?? [])][0];
}

function edgeOf({ terms }: Entry<unknown>, depth: number): Term | undefined {
  return depth < MAX_DEPTH ? terms[depth] : undefined;
}

/** None for a term that labels lead straight to by its name. */
function triggersOf(term: Requirement): string[] {
  const { key, operator, values } = term;
  if (operator === 'In') return values.length === 1 ? [] : values.map((value) => `${key}=${value}`);
  if (operator === 'Exists') return [];
  return [needsKey(term) ? key : ALWAYS];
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
