import type { ObjectName } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import { qualifiedName } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { AppliedFields } from '../client/codec/applied-fields.ts';
import type { Encoding, Held, Shape } from '../client/codec/codec.ts';
import { NotFoundError } from '../client/errors.ts';
import type { Selection } from '../client/options.ts';
import { withName } from '../client/paths.ts';
import type { Reader } from '../client/reader.ts';
import { abortable } from '../core/abort.ts';
import { outsideRun } from '../core/tracing.ts';
import { OverlayMonitor } from './overlay-monitor.ts';
import { Presence } from './presence.ts';
import type { Unconfirmed } from './read-check.ts';
import { Store } from './store.ts';
import type { Transform } from './transform.ts';
import { Waiters } from './waiters.ts';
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
  /** When its version is no longer served, an optional resource's store is emptied, and another's keeps its objects. */
  readonly optional: boolean;
}

const LOOKUP_TIMEOUT_MS = 15_000;

/** One watch with its store, alive while any informer holds it. */
export class Source {
  readonly query: Query;
  readonly selection: Selection;
  readonly reader: Reader<KubeObject>;
  readonly store: Store<KubeObject>;
  readonly health: WatchHealth;
  readonly watcher: Watcher;
  /** Each is told when the health changes. */
  readonly holders = new Set<() => void>();
  readonly unconfirmed = new Set<Unconfirmed>();
  readonly #lifetime = new AbortController();
  readonly stopped: AbortSignal = this.#lifetime.signal;
  readonly #monitor: OverlayMonitor;
  readonly #relists: Waiters;
  #running: Promise<void> | undefined;

  constructor(kube: Kube, { query, reader, keptMetadata, presence }: SourceGroup, namespace: string | undefined) {
    const selection = { namespace, labelSelector: query.labelSelector, fieldSelector: query.fieldSelector };
    const store = new Store(query.transform, keptMetadata);
    this.query = query;
    this.selection = selection;
    this.reader = reader;
    this.store = store;
    this.#relists = new Waiters(kube.clock, this.stopped);
    this.health = new WatchHealth(() => {
      for (const changed of [...this.holders]) changed();
      this.#relists.pollAll();
    });
    this.watcher = new Watcher(kube, query.resource, { reader, selection, store }, this.health, presence);
    this.#monitor = new OverlayMonitor(kube.clock, {
      store,
      isSynced: () => this.health.state === 'synced',
      onSilence: () => {
        kube.logger.warn(
          { resource: qualifiedName(query.resource), namespace },
          'the watch has missed a write; relisting',
        );
        this.watcher.relist();
      },
    });
  }

  start(): void {
    // A cache serves every key, so its work belongs to no run, even if a run starts it.
    this.#running ??= outsideRun(() => this.watcher.run(this.stopped));
  }

  /** Reads everything again. It rejects only if this source stops first. */
  relist(): Promise<void> {
    const call = this.watcher.relist();
    const check = (): { value: undefined } | undefined =>
      this.health.relisted < call ? undefined : { value: undefined };
    return this.#relists.wait('', check, {}, () => new Error('a relist has no deadline'));
  }

  /** See `Store.written`. */
  async written(name: ObjectName, version: string, object: KubeObject | undefined): Promise<void> {
    // The resource has come, and there is no need to wait for the next poll.
    if (object && this.health.absent) this.watcher.relist();
    await this.#monitored(this.store.written(name, version, object));
  }

  /** See `Store.deleted`. */
  async deleted(name: ObjectName, uids: readonly string[]): Promise<void> {
    await this.#monitored(this.store.deleted(name, uids));
  }

  /** Shows reads what the server holds under one name now. `watched` resolves once the watch has caught up with that. */
  async lookUp(name: ObjectName): Promise<{ readonly watched: Promise<void> }> {
    try {
      return await this.#listOne(name);
    } catch (error) {
      if (!(this.query.optional && error instanceof NotFoundError)) throw error;
      // Only the watcher can tell whether the resource is missing, and its full read answers for every name.
      await abortable(this.relist(), AbortSignal.timeout(LOOKUP_TIMEOUT_MS)).catch(() => Promise.reject(error));
      return { watched: Promise.resolve() };
    }
  }

  async stop(): Promise<void> {
    this.#lifetime.abort();
    this.#monitor.stop();
    await this.#running;
    this.health.stop();
    this.store.pending.release();
  }

  async #listOne(name: ObjectName): Promise<{ readonly watched: Promise<void> }> {
    const { items, resourceVersion } = await this.reader.list({
      ...this.selection,
      namespace: name.namespace,
      fieldSelector: withName(this.selection.fieldSelector, name.name),
      signal: this.stopped,
      timeoutMs: LOOKUP_TIMEOUT_MS,
      retry: false,
    });
    this.stopped.throwIfAborted();
    return { watched: this.written(name, items[0]?.metadata.resourceVersion ?? resourceVersion, items[0]) };
  }

  #monitored(watched: Promise<void> | undefined): Promise<void> | undefined {
    if (!this.store.pending.isEmpty) this.#monitor.start();
    return watched;
  }
}

/** The sources of one query, by namespace. They have one reader, so equal subtrees are shared across namespaces. */
export class SourceGroup {
  readonly query: Query;
  readonly reader: Reader<KubeObject>;
  /** The field managers whose applied fields are remembered beside each object. Add to it before the start. */
  readonly applied = new AppliedFields();
  /** The fields of the metadata that a transform cannot drop. Add to it before the start. */
  readonly keptMetadata = new Set<string>();
  /** Only an optional resource has one. */
  readonly presence: Presence | undefined;
  readonly #kube: Kube;
  readonly #sources = new Map<string | undefined, Source>();
  #started = false;

  constructor(kube: Kube, query: Query) {
    this.#kube = kube;
    this.query = query;
    this.presence = query.optional ? new Presence(kube, query.resource) : undefined;
    // A watch that takes over from the one over all namespaces thus gets the very same objects, and causes no update.
    const held: Held = (namespace, name) =>
      this.#sources.get(namespace)?.store.table.get({ namespace, name }) ??
      this.#sources.get(undefined)?.store.table.get({ namespace, name });
    // What a transform returns is not the codec's own work, so nothing of it may be reused.
    this.reader = kube.reader(query.resource, query.shape, query.encoding, {
      held: query.transform ? undefined : held,
      applied: this.applied,
    });
  }

  get started(): boolean {
    return this.#started;
  }

  get sources(): Source[] {
    return [...this.#sources.values()];
  }

  /** The watches that cover a namespace: the one over all of them, and its own. */
  sourcesOf(namespace: string | undefined): Source[] {
    const own = namespace ? this.#sources.get(namespace) : undefined;
    return [this.#sources.get(undefined), own].filter((source) => source !== undefined);
  }

  start(): void {
    this.#started = true;
    for (const source of this.#sources.values()) source.start();
  }

  /** `namespace` undefined is the watch over all namespaces. */
  acquire(namespace: string | undefined, holder: () => void): Source {
    const source = this.#sources.get(namespace) ?? new Source(this.#kube, this, namespace);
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
