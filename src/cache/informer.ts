import { keyOf, nameOf, type ObjectName, type ObjectRef } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { qualifiedName, type Resource } from '../api/resource.ts';
import { compareVersions } from '../api/resource-version.ts';
import type { Kube } from '../client/client.ts';
import { onAbort, sleep } from '../core/abort.ts';
import { every } from '../core/clock.ts';
import { StoppedError, TimeoutError, toError, UsageError } from '../core/errors.ts';
import { Listeners } from '../core/listeners.ts';
import { checkKnown } from '../core/options.ts';
import { eventIterator } from './event-iterator.ts';
import { excludedBy } from './exclusion.ts';
import { FreshnessTracker } from './freshness.ts';
import { Indexes, type StoreEvent } from './indexes.ts';
import { MergedView } from './merged-view.ts';
import { currentReadCheck, type Read, type Unconfirmed } from './read-check.ts';
import type { Settings } from './settings.ts';
import type { SlicedQueue } from './slices.ts';
import type { Query, Source, SourceGroup } from './sources.ts';
import { flushAll } from './store.ts';
import { type Deliver, deliverTo, Subscription } from './subscription.ts';
import { isLasting } from './transitions.ts';
import type { Freshness, Handlers, Indexer, Informer, InformerEvent, ListFilter, WaitOptions } from './types.ts';
import { type Check, Waiters } from './waiters.ts';

/** The waiters' key for conditions on the informer itself. No object has it. */
const SELF = '';

/** One caller's handle on shared watches; see `Informer`. */
export class SharedInformer implements Informer<KubeObject, string> {
  readonly resource: Resource;
  namespaces: readonly string[] | undefined;
  /** Whether it takes its namespaces from the factory, which may change them. */
  followsFactory = false;
  readonly #kube: Kube;
  readonly group: SourceGroup;
  readonly #settings: Settings;
  readonly #view: MergedView;
  /** Reads that go straight to them are not checked. */
  readonly indexes: Indexes<KubeObject>;
  /** Each hears how the answers to reads change, which a pending write does before any subscriber hears of it. */
  readonly readObservers = new Set<SlicedQueue<StoreEvent<KubeObject>>>();
  /** Each hears that `namespaces` was set. The freshness need not change then, if the new watches are shared ones. */
  readonly rescopeListeners = new Listeners<void>((error) => this.#settings.report(toError(error)));
  readonly #waiters: Waiters;
  readonly #freshness: FreshnessTracker;
  readonly #subscriptions = new Set<Subscription<KubeObject>>();
  readonly #lifetime = new AbortController();
  /** The keys with changes that waiters have not been polled for; `true` is all. */
  #touched: string | true | undefined;
  #stopping: Promise<void> | undefined;
  #warnedOfExclusion = false;

  constructor(kube: Kube, group: SourceGroup, settings: Settings) {
    const { report } = settings;
    this.resource = group.query.resource;
    this.#kube = kube;
    this.group = group;
    this.#settings = settings;
    this.#waiters = new Waiters(kube.clock, this.#lifetime.signal);
    this.indexes = new Indexes(() => this.#view.list(), report);
    const observer = { enqueue: this.#enqueue.bind(this), flush: this.#flush.bind(this), report };
    this.#view = new MergedView(group, observer, () => this.#announce());
    this.#freshness = new FreshnessTracker(kube.clock, group, this.#view, (error) => report(toError(error)));
    for (const [name, indexer] of Object.entries(settings.indexes)) this.indexes.add(name, indexer);
    this.rescope(settings.namespaces);
  }

  /** Aborts when this informer stops. */
  get stopped(): AbortSignal {
    return this.#lifetime.signal;
  }

  /** What the cache selects and keeps. */
  get query(): Query {
    return this.group.query;
  }

  get size(): number {
    this.#checkRead({ type: 'list' });
    return this.#view.size;
  }

  /** How long the cache has been stale, or 0 if it is not. A step of the wall clock does not change it. */
  get staleMs(): number {
    return this.#freshness.staleMs;
  }

  get freshness(): Freshness {
    return this.#freshness.current;
  }

  /** False only while an optional resource is known to be missing. It turns true once its objects can be read. */
  get served(): boolean {
    return this.#freshness.served;
  }

  /** Whether `select` has left a field of the metadata in. */
  keepsMetadata(field: string): boolean {
    return this.query.shape.select?.some((path) => path === 'metadata' || path === `metadata.${field}`) ?? true;
  }

  get(ref: ObjectRef): KubeObject | undefined {
    const named = nameOf(ref);
    if (named.name && !named.namespace) this.#checkKey(named);
    this.#checkRead({ type: 'get', namespace: named.namespace, name: named.name });
    return this.#view.get(named);
  }

  list(filter: ListFilter = {}): KubeObject[] {
    checkKnown("a cache's list", filter, ['namespace', 'selector']);
    const { namespace, selector } = filter;
    if (selector && !this.keepsMetadata('labels')) {
      throw new UsageError("a selector needs the labels: add 'metadata.labels' to `select`");
    }
    const within = this.resource.namespaced ? namespace : undefined;
    this.#checkRead({ type: 'list', namespace: within, selector });
    return selector ? this.indexes.select(within, selector) : this.#view.list(within);
  }

  byIndex(index: string, value: string): KubeObject[] {
    return this.byIndexIn(undefined, index, value);
  }

  /** `byIndex`, in one namespace or in all. */
  byIndexIn(namespace: string | undefined, index: string, value: string): KubeObject[] {
    this.#checkRead({ type: 'index', namespace, index, value });
    const objects = this.indexes.get(index, value);
    return namespace ? objects.filter(({ metadata }) => metadata.namespace === namespace) : objects;
  }

  /** `get`, for kinform's own bookkeeping: a run that calls it is neither put off nor has the read tracked. */
  peek(name: ObjectName): KubeObject | undefined {
    return this.#view.get(name);
  }

  /** The watch that covers a namespace, if any does. Reads of its store are not checked. */
  sourceOf(namespace: string | undefined): Source | undefined {
    return this.#view.sourceOf(namespace);
  }

  /** See `MergedView.unconfirmed`. */
  unconfirmed(namespace?: string, name?: string): Unconfirmed[] {
    return this.#view.unconfirmed(namespace, name);
  }

  addIndex(name: string, indexer: Indexer<KubeObject>): this {
    this.indexes.add(name, indexer);
    return this;
  }

  subscribe(handlers: Handlers<KubeObject>): () => void {
    return this.#subscribe(deliverTo(handlers));
  }

  /** Tells `handlers` of each object, as a new subscriber is told, and of nothing after that. */
  replay(handlers: Handlers<KubeObject>): void {
    const subscription = new Subscription(deliverTo(handlers), this.#settings.report);
    subscription.enqueue(this.#initialEvents());
    void subscription.flush();
  }

  events({ signal }: Pick<WaitOptions, 'signal'> = {}): AsyncIterableIterator<InformerEvent<KubeObject>> {
    return eventIterator((deliver, ended) => this.#subscribe(deliver, ended), signal);
  }

  [Symbol.asyncIterator](): AsyncIterator<InformerEvent<KubeObject>> {
    return this.events();
  }

  onFreshness(listener: (freshness: Freshness) => unknown): () => void {
    return this.#freshness.listeners.add(listener);
  }

  /** Calls `listener` after `served` has changed. Returns a function that stops that. */
  onServed(listener: () => void): () => void {
    let last = this.served;
    return this.onFreshness(() => {
      if (this.served === last) return;
      last = this.served;
      listener();
    });
  }

  async synced(options: WaitOptions = {}): Promise<void> {
    await this.#wait(SELF, 'the cache to sync', options, () => {
      const refused = this.#view.watches.find(({ state, error }) => state === 'syncing' && isLasting(error));
      if (refused) throw refused.error;
      return this.#freshness.state === 'synced' ? { value: undefined } : undefined;
    });
    // A subscriber that joined just now has yet to hear the current state.
    await flushAll(this.#subscriptions);
  }

  async waitFor(
    ref: ObjectRef,
    predicate: (object: KubeObject | undefined) => unknown,
    options: WaitOptions = {},
  ): Promise<KubeObject | undefined> {
    const { namespace, name } = nameOf(ref);
    this.#checkKey({ namespace, name });
    const key = keyOf({ namespace, name });
    const option = excludedBy(this.query, this.followsFactory ? undefined : this.namespaces, ref);
    const subject = `${JSON.stringify(key)}${option ? `, which ${option} leaves out` : ''}`;
    return this.#wait(key, subject, options, () => {
      const value = this.#view.get({ namespace, name });
      const unwatched = option !== undefined && !value;
      // An object in a namespace that the factory does not watch yet is unknown, not absent.
      if (!unwatched && this.#view.sourceOf(namespace)?.health.state !== 'synced') return undefined;
      const verdict = predicate(value);
      if (verdict instanceof Promise) throw new UsageError("waitFor's predicate must not be async");
      if (!unwatched) return verdict ? { value } : undefined;
      const message = `${qualifiedName(this.resource)}: cannot see ${subject}; wait on an informer that watches it`;
      if (verdict) throw new UsageError(message);
      // A wait for presence gives no wrong answer, and a program may race it against another informer's.
      if (!this.#warnedOfExclusion) this.#settings.warn(message);
      this.#warnedOfExclusion = true;
      return undefined;
    });
  }

  resourceVersion(namespace?: string): string | undefined {
    if (namespace !== undefined) return this.#view.sourceOf(namespace)?.store.resourceVersion || undefined;
    const versions = [...this.#view.wanted.values()].map(({ store }) => store.resourceVersion || undefined);
    return versions.includes(undefined) ? undefined : (versions as string[]).sort(compareVersions)[0];
  }

  async relist(options: WaitOptions = {}): Promise<void> {
    this.stopped.throwIfAborted();
    const asked = [...this.#view.wanted].map(([key, source]) => ({ key, source, call: source.watcher.relist() }));
    await this.#wait(SELF, 'a relist', options, () => {
      const open = asked.some(
        ({ key, source, call }) => this.#view.wanted.get(key) === source && source.health.relisted < call,
      );
      return open ? undefined : { value: undefined };
    });
  }

  rescope(namespaces: readonly string[] | undefined): void {
    if (this.stopped.aborted) return;
    this.namespaces = this.resource.namespaced ? namespaces : undefined;
    this.#view.setNamespaces(this.namespaces);
    this.rescopeListeners.emit();
  }

  /** Begins the watches and the periodic work. The factory calls it once. */
  start(): void {
    if (this.stopped.aborted) return;
    const { resyncMs, relistMs } = this.#settings;
    this.group.start();
    if (resyncMs)
      onAbort(
        this.stopped,
        every(this.#kube.clock, resyncMs, () => this.#resync()),
      );
    if (relistMs) this.#relistEvery(relistMs).catch(() => {});
    this.#announce();
  }

  stop(): Promise<void> {
    if (this.#stopping) return this.#stopping;
    this.#stopping = this.#view.stop();
    this.#lifetime.abort(new StoppedError(`the informer for ${qualifiedName(this.resource)} has stopped`));
    for (const subscription of this.#subscriptions) subscription.close();
    this.#subscriptions.clear();
    this.#announce();
    return this.#stopping;
  }

  /** A key of the wrong form would pass for an absent object. */
  #checkKey(named: ObjectName): void {
    const { namespaced } = this.resource;
    if (named.name && namespaced === Boolean(named.namespace)) return;
    throw new UsageError(`${JSON.stringify(keyOf(named))} is not a ${namespaced ? 'namespace/name' : 'bare name'}`);
  }

  #subscribe(deliver: Deliver<KubeObject>, ended?: () => void): () => void {
    const subscription = new Subscription(deliver, this.#settings.report, ended);
    if (this.stopped.aborted) {
      subscription.close();
      return () => {};
    }
    this.#subscriptions.add(subscription);
    subscription.enqueue(this.#initialEvents());
    queueMicrotask(() => void subscription.flush());
    return () => {
      if (this.#subscriptions.delete(subscription)) subscription.close();
    };
  }

  #initialEvents(): InformerEvent<KubeObject>[] {
    return this.#view.watched().map((object) => ({ type: 'ADDED', object, initial: true }));
  }

  #checkRead(read: Read): void {
    currentReadCheck()?.(this.unconfirmed(read.namespace, read.type === 'get' ? read.name : undefined), this, read);
  }

  #enqueue(events: readonly StoreEvent<KubeObject>[], visible: readonly StoreEvent<KubeObject>[]): void {
    this.indexes.enqueue(visible);
    for (const observer of this.readObservers) observer.enqueue(visible);
    for (const subscription of this.#subscriptions) subscription.enqueue(events);
    const [first] = visible;
    if (first && this.#waiters.size > 0)
      this.#touched = this.#touched || visible.length > 1 ? true : keyOf(first.object);
  }

  #flush(): Promise<unknown> | undefined {
    const indexing =
      this.readObservers.size > 0 ? flushAll([this.indexes, ...this.readObservers]) : this.indexes.flush();
    const delivering = flushAll(this.#subscriptions);
    const touched = this.#touched;
    this.#touched = undefined;
    if (touched === true) this.#waiters.pollAll();
    else if (touched) this.#waiters.poll(touched);
    return indexing ? Promise.all([indexing, delivering]) : delivering;
  }

  #resync(): void {
    if (this.#subscriptions.size === 0) return;
    const events = this.#view
      .watched()
      .map((object) => ({ type: 'MODIFIED', object, before: object, resync: true }) as const);
    for (const subscription of this.#subscriptions) subscription.enqueue(events);
    void flushAll(this.#subscriptions);
  }

  /** A watch whose last relist has not ended sits a round out, and holds up no other. Rejects when the informer stops. */
  async #relistEvery(ms: number): Promise<never> {
    const relisting = new WeakSet<Source>();
    for (;;) {
      await sleep(this.#kube.clock, ms, this.stopped);
      for (const source of this.#view.wanted.values()) {
        if (relisting.has(source)) continue;
        relisting.add(source);
        source.relist().then(
          () => relisting.delete(source),
          () => {},
        );
      }
    }
  }

  #announce(): void {
    this.#freshness.update(this.stopped.aborted);
    this.#waiters.pollAll();
  }

  #wait<T>(key: string, subject: string, options: WaitOptions, check: Check<T>): Promise<T> {
    return this.#waiters.wait(key, check, options, (ms) => {
      const { state, reason, error } = this.freshness;
      const why = reason ? `; the cache is ${state}: ${reason}` : '';
      return new TimeoutError(`${qualifiedName(this.resource)}: waited ${ms} ms for ${subject}${why}`, {
        cause: error,
      });
    });
  }
}
