import type { KubeObject } from '../api/object.ts';
import type { Encoding } from '../client/codec/codec.ts';
import type { Selector } from '../labels/index.ts';
import type { Indexer } from './types.ts';

/** Defaults for a factory's informers. An informer may override each. */
export interface FactoryOptions {
  /** Absent means all namespaces. An empty list means none. Ignored for cluster-scoped resources. */
  readonly namespaces?: readonly string[] | undefined;
  readonly labelSelector?: Selector | undefined;
  readonly fieldSelector?: string | undefined;
  /** Replay the cache to subscribers this often, with no request. Default: never. */
  readonly resyncMs?: number | undefined;
  /** Read everything from the server again this often. Default: only when needed. */
  readonly relistMs?: number | undefined;
  /** Default: protobuf for the kinds that kinform has a table for, else JSON. */
  readonly encoding?: Encoding | undefined;
  /** Hears what handlers, transforms and indexers throw. Default: the client's logger, or a process warning. */
  readonly onError?: ((error: Error) => void) | undefined;
}

export interface InformerOptions<Held extends KubeObject, Index extends string = never> extends FactoryOptions {
  readonly indexes?: { readonly [Name in Index]: Indexer<Held> } | undefined;
  /** Keep `metadata.managedFields`. */
  readonly managedFields?: boolean | undefined;
  /** The resource's CRD may be missing, and may come and go. While it is missing, the cache is synced and empty. */
  readonly optional?: boolean | undefined;
}
