import type { KubeObject } from '../api/object.ts';
import type { InformerOptions } from '../cache/options.ts';
import type { Clock } from '../core/clock.ts';
import type { PacingOptions } from '../queue/options.ts';
import type { Predicate } from './predicates.ts';

/** Which objects of a resource are cached. */
export type ScopeOptions = Pick<
  InformerOptions<KubeObject>,
  'namespaces' | 'labelSelector' | 'fieldSelector' | 'resyncMs' | 'optional'
>;

export interface TriggerOptions<T extends KubeObject> extends ScopeOptions {
  /** An update triggers a reconcile only if this holds, or any one of these. Other events always do. */
  readonly when?: Predicate<T> | readonly Predicate<T>[] | undefined;
}

export interface OwnsOptions<T extends KubeObject> extends TriggerOptions<T> {
  /** The write verbs that the preflight demands. Default: `create` and `patch`, which an apply needs. */
  readonly verbs?: readonly string[] | undefined;
}

export interface ControllerOptions<T extends KubeObject> extends TriggerOptions<T>, PacingOptions {
  /** For logs, metrics and Events; unique in a manager. Default: the kind in lower case. */
  readonly name?: string | undefined;
  /**
   * Which objects of the primary resource are this controller's. The others are cached, and get neither a reconcile
   * nor a finalizer. It must depend on the object alone.
   */
  readonly filter?: ((object: T) => boolean) | undefined;
  /** How many keys are reconciled at once. Default: 1. */
  readonly concurrency?: number | undefined;
  /** A run is aborted and retried after this long. Default: 5 minutes. */
  readonly timeoutMs?: number | undefined;
  /** A key that has waited this long for a cache is reported with a StaleCacheError, and waits on. Default: 30 s. */
  readonly catchUpTimeoutMs?: number | undefined;
  /** Default: the client's. Two controllers that apply to one object each need their own. */
  readonly fieldManager?: string | undefined;
  /** Times this controller's delays, backoff and timeouts. Default: the client's. */
  readonly clock?: Clock | undefined;
}

/** The options of `Controller.finalizer`. */
export interface FinalizerOptions {
  /**
   * What to do when an object leaves the controller's selector or filter with the finalizer still on it. `report`, the
   * default, tells `onError` and records an Event. `cleanup` runs the cleanup and removes the finalizer.
   */
  readonly onLeave?: 'report' | 'cleanup' | undefined;
}

/** Where a reported error came from. */
export interface ErrorSource {
  readonly controller?: string;
  readonly key?: string;
  /** The other cluster in which a request failed, or an informer's handler, transform or indexer. */
  readonly cluster?: string;
  /** The path of the webhook whose function failed. */
  readonly webhook?: string;
}

/** The options of `needs`. */
export interface NeedsOptions {
  readonly subresource?: string | undefined;
  /** Limits the verbs to the object of this name. */
  readonly name?: string | undefined;
  readonly namespaces?: readonly string[] | undefined;
}
