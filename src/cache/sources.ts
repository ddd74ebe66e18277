import type { KubeObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import type { Encoding, Held, Shape } from '../client/codec/codec.ts';
import type { Reader } from '../client/reader.ts';
import { Store, type Transform } from './store.ts';
import { WatchHealth } from './watch-health.ts';
import { Watcher } from './watcher.ts';

/** All that decides what a watch holds, but for its namespace. Informers that agree on it share watches. */
export interface Query {
  readonly resource: Resource;
  readonly labelSelector: string;
  readonly fieldSelector: string;
  readonly shape: Shape;
  readonly encoding: Encoding | undefined;
  readonly transform: Transform | undefined;
}

/** One watch with its store, alive while any informer holds it. */
export class Source {
  readonly store: Store<KubeObject>;
  readonly health: WatchHealth;
  readonly watcher: Watcher;
  /** Each is told when the health changes. */
  readonly holders = new Set<() => void>();
  readonly #lifetime = new AbortController();
  #running: Promise<void> | undefined;

  constructor(kube: Kube, query: Query, reader: Reader<KubeObject>, namespace: string | undefined) {
    const selection = { namespace, labelSelector: query.labelSelector, fieldSelector: query.fieldSelector };
    this.store = new Store(query.transform);
    this.health = new WatchHealth(() => {
      for (const changed of [...this.holders]) changed();
    });
    this.watcher = new Watcher(kube, query.resource, { reader, selection, store: this.store }, this.health);
  }

  start(): void {
    this.#running ??= this.watcher.run(this.#lifetime.signal);
  }

  async stop(): Promise<void> {
    this.#lifetime.abort();
    await this.#running;
    this.health.stop();
  }
}

/** The sources of one query, by namespace. They have one reader, so equal subtrees are shared across namespaces. */
export class SourceGroup {
  readonly query: Query;
  readonly reader: Reader<KubeObject>;
  readonly #kube: Kube;
  readonly #sources = new Map<string | undefined, Source>();
  #started = false;

  constructor(kube: Kube, query: Query) {
    this.#kube = kube;
    this.query = query;
    // A watch that takes over from the one over all namespaces thus gets the very same objects, and causes no update.
    const held: Held = (namespace, name) =>
      this.#sources.get(namespace)?.store.table.get({ namespace, name }) ??
      this.#sources.get(undefined)?.store.table.get({ namespace, name });
    // What a transform returns is not the codec's own work, so nothing of it may be reused.
    this.reader = kube.reader(query.resource, query.shape, query.encoding, query.transform ? undefined : held);
  }

  get started(): boolean {
    return this.#started;
  }

  start(): void {
    this.#started = true;
    for (const source of this.#sources.values()) source.start();
  }

  /** `namespace` undefined is the watch over all namespaces. */
  acquire(namespace: string | undefined, holder: () => void): Source {
    const source = this.#sources.get(namespace) ?? new Source(this.#kube, this.query, this.reader, namespace);
    this.#sources.set(namespace, source);
    source.holders.add(holder);
    if (this.#started) source.start();
    return source;
  }

  async release(namespace: string | undefined, holder: () => void): Promise<void> {
    const source = this.#sources.get(namespace);
    if (!source?.holders.delete(holder) || source.holders.size > 0) return;
    this.#sources.delete(namespace);
    await source.stop();
  }
}
