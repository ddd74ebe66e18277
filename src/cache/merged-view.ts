import type { ObjectName } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import type { Unconfirmed } from './read-check.ts';
import type { Source, SourceGroup } from './sources.ts';
import type { StoreObserver } from './store.ts';
import { diff, type View } from './table.ts';
import type { InformerEvent } from './types.ts';
import type { WatchHealth } from './watch-health.ts';

/** By namespace; the key `undefined`, alone, is the watch over all of them. */
type Sources = ReadonlyMap<string | undefined, Source>;

type Side = (source: Source) => View<KubeObject>;
const visible: Side = ({ store }) => store;
const watched: Side = ({ store }) => store.table;

/** The stores of an informer's namespaces, read as one. */
export class MergedView {
  readonly #group: SourceGroup;
  readonly #observer: StoreObserver<KubeObject>;
  readonly #changed: () => void;
  readonly #stopping = new Set<Promise<void>>();
  /** What reads see. It differs from `wanted` only on the way between all namespaces and a list. */
  #shown: Sources = new Map();
  wanted: Sources = new Map();
  /** The counts of sources that were dropped, so that totals never fall. */
  readonly past = { reconnects: 0, relists: 0 };

  constructor(group: SourceGroup, observer: StoreObserver<KubeObject>, changed: () => void) {
    this.#group = group;
    this.#observer = observer;
    this.#changed = changed;
  }

  get size(): number {
    let size = 0;
    for (const { store } of this.#shown.values()) size += store.size;
    return size;
  }

  /** The health of each watch that is wanted. */
  get watches(): WatchHealth[] {
    return [...this.wanted.values()].map(({ health }) => health);
  }

  get(name: ObjectName): KubeObject | undefined {
    return this.sourceOf(name.namespace)?.store.get(name);
  }

  list(namespace?: string): KubeObject[] {
    if (namespace === undefined) return viewOf(this.#shown, visible).list();
    return this.sourceOf(namespace)?.store.list(namespace) ?? [];
  }

  /** The objects as the watches have shown them, without pending writes. Subscribers follow this view. */
  watched(): KubeObject[] {
    return viewOf(this.#shown, watched).list();
  }

  /** The unconfirmed parts that a read of this name, of this namespace, or of everything would touch. */
  unconfirmed(namespace?: string, name?: string): Unconfirmed[] {
    const sources = namespace === undefined ? [...this.#shown.values()] : [this.sourceOf(namespace)];
    const overlaps = (part: string | undefined, read: string | undefined): boolean => !(part && read) || part === read;
    const touched: Unconfirmed[] = [];
    for (const source of sources) {
      for (const part of source?.unconfirmed ?? []) {
        if (overlaps(part.name, name) && overlaps(part.namespace, namespace)) touched.push(part);
      }
    }
    return touched;
  }

  sourceOf(namespace: string | undefined): Source | undefined {
    return this.#shown.get(undefined) ?? this.#shown.get(namespace);
  }

  setNamespaces(namespaces: readonly string[] | undefined): void {
    const earlier = this.wanted;
    this.wanted = new Map((namespaces ?? [undefined]).map((key) => [key, this.#group.acquire(key, this.#holder)]));
    this.#releaseUnused(earlier);
    this.#holder();
  }

  /** Lets go of every watch. Reads still give the last view. */
  async stop(): Promise<void> {
    for (const source of this.#shown.values()) this.#observe(source, false);
    const keys = new Set([...this.#shown.keys(), ...this.wanted.keys()]);
    await Promise.all([...this.#stopping, ...[...keys].map((key) => this.#group.release(key, this.#holder))]);
  }

  readonly #holder = (): void => {
    if (this.#shown !== this.wanted && this.#mayShowWanted()) this.#showWanted();
    this.#changed();
  };

  /** Where the old and new watches overlap, the old ones serve until the new have listed, so nothing blinks out. */
  #mayShowWanted(): boolean {
    if (this.#shown.has(undefined) === this.wanted.has(undefined) || this.size === 0) return true;
    return [...this.wanted.values()].every(({ store }) => store.resourceVersion !== undefined);
  }

  #showWanted(): void {
    const earlier = this.#shown;
    const leaving = new Map([...earlier].filter(([key]) => !this.wanted.has(key)));
    const joining = new Map([...this.wanted].filter(([key]) => !earlier.has(key)));
    this.#shown = this.wanted;
    for (const source of leaving.values()) this.#observe(source, false);
    for (const source of joining.values()) this.#observe(source, true);
    this.#releaseUnused(leaving);
    const changes = (side: Side): InformerEvent<KubeObject>[] =>
      [...diff(viewOf(leaving, side), viewOf(joining, side), true)].filter((event) => event !== undefined);
    this.#observer.enqueue(changes(watched), changes(visible));
    void this.#observer.flush();
  }

  #observe({ store }: Source, on: boolean): void {
    const others = store.observers.filter((observer) => observer !== this.#observer);
    store.observers = on ? [...others, this.#observer] : others;
  }

  #releaseUnused(sources: Sources): void {
    for (const [key, { health }] of sources) {
      if (this.#shown.has(key) || this.wanted.has(key)) continue;
      this.past.reconnects += health.reconnects;
      this.past.relists += Math.max(0, health.lists - 1);
      const stopping = this.#group.release(key, this.#holder).then(() => void this.#stopping.delete(stopping));
      this.#stopping.add(stopping);
    }
  }
}

function viewOf(sources: Sources, side: Side): View<KubeObject> {
  return {
    get: (name) => {
      const source = sources.get(undefined) ?? sources.get(name.namespace);
      return source && side(source).get(name);
    },
    list: () => ([] as KubeObject[]).concat(...[...sources.values()].map((source) => side(source).list())),
  };
}
