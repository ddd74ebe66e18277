import type { ObjectRef } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import type { Encoding } from '../client/codec/codec.ts';
import type { Selector } from '../labels/index.ts';

/** The values under which an object is found. It must depend on the object alone. */
export type Indexer<T> = (object: T) => string | readonly string[] | undefined | null;

/** A returned promise is awaited before the subscriber's next event. */
export interface Handlers<T> {
  /** `initial` marks the state that the subscriber started from, as opposed to a later change. */
  onAdd?(object: T, info: { readonly initial: boolean }): unknown;
  /** `resync` marks a replay of the cache, in which `before` and `after` are the same object. */
  onUpdate?(before: T, after: T, info: { readonly resync: boolean }): unknown;
  /** `object` is the last known state. */
  onDelete?(object: T): unknown;
}

export type InformerEvent<T> =
  | { readonly type: 'ADDED'; readonly object: T; readonly initial: boolean }
  | { readonly type: 'MODIFIED'; readonly object: T; readonly before: T; readonly resync: boolean }
  | { readonly type: 'DELETED'; readonly object: T };

export interface Freshness {
  /** `syncing` until the first full view; then `synced`, or `stale` while changes may be missed. */
  readonly state: 'syncing' | 'synced' | 'stale' | 'stopped';
  /** When this state began. */
  readonly since: Date;
  /** Why the cache is not synced. */
  readonly reason?: string;
  readonly error?: Error;
  /** Watches opened again after a failure. */
  readonly reconnects: number;
  /** Full reads after the first. */
  readonly relists: number;
  readonly encoding: Encoding;
  /** Only an `optional` informer has it. False while the resource is known to be missing, and the cache is thus empty. */
  readonly served?: boolean;
}

export interface WaitOptions {
  readonly signal?: AbortSignal | undefined;
  /** Rejects with a TimeoutError after this long. Default: no limit. */
  readonly timeoutMs?: number | undefined;
}

export interface ListFilter {
  readonly namespace?: string | undefined;
  readonly selector?: Selector | undefined;
}

/** Reads from a cache. Objects are deeply frozen and come in no set order. */
export interface Lister<T, Index extends string = never> {
  readonly size: number;
  get(ref: ObjectRef): T | undefined;
  list(filter?: ListFilter): T[];
  /** Throws a UsageError that lists the known indexes if `index` is not one. */
  byIndex(index: Index, value: string): T[];
}

/** One caller's handle on a shared cache. Its indexes, resync period and subscribers are its own. */
export interface Informer<T extends KubeObject, Index extends string = never>
  extends Lister<T, Index>,
    AsyncIterable<InformerEvent<T>> {
  readonly resource: Resource;
  /** The namespaces watched; undefined means all. */
  readonly namespaces: readonly string[] | undefined;
  readonly freshness: Freshness;
  /** Delivers the current state, then every change. Returns a function that unsubscribes. */
  subscribe(handlers: Handlers<T>): () => void;
  /** The same events as an iterator, which ends when the informer stops or `signal` aborts. */
  events(options?: { readonly signal?: AbortSignal | undefined }): AsyncIterableIterator<InformerEvent<T>>;
  /** Calls `listener` when the state, its reason or `served` changes. Returns a function that stops that. */
  onFreshness(listener: (freshness: Freshness) => unknown): () => void;
  /** Adds an index, before or after start, and returns this informer with the name in its type. */
  addIndex<Name extends string>(name: Name, indexer: Indexer<T>): Informer<T, Index | Name>;
  /** Resolves once the cache is synced. Before the first sync, rejects with a cause that waiting will not mend. */
  synced(options?: WaitOptions): Promise<void>;
  /**
   * Resolves with the object once `predicate` holds for it; `undefined` stands for an absent object.
   * Nothing is settled while the watch of the object's namespace is not synced. Rejects with a UsageError if
   * `predicate` accepts the absence of an object that this informer can never hold.
   */
  waitFor(ref: ObjectRef, predicate: (object: T | undefined) => unknown, options?: WaitOptions): Promise<T | undefined>;
  /**
   * The resourceVersion that the cache has reached in `namespace`, or the oldest over all that it watches.
   * Undefined before the first list, and for a namespace that it does not watch.
   */
  resourceVersion(namespace?: string): string | undefined;
  /** Reads everything from the server again. Resolves once the cache is at least as new as this call. */
  relist(options?: WaitOptions): Promise<void>;
  /** Removes this informer. The watch ends with the last informer that shares it. */
  stop(): Promise<void>;
}
