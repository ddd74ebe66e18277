import type { KubeObject } from '../api/object.ts';
import type { FactoryOptions } from '../cache/options.ts';
import type { PacingOptions } from '../queue/options.ts';
import type { Predicate } from './predicates.ts';

/** Which objects of a resource are cached. */
export type ScopeOptions = Pick<FactoryOptions, 'namespaces' | 'labelSelector' | 'fieldSelector' | 'resyncMs'>;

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
  /** How many keys are reconciled at once. Default: 1. */
  readonly concurrency?: number | undefined;
  /** A run is aborted and retried after this long. Default: 5 minutes. */
  readonly timeoutMs?: number | undefined;
  /** A run fails with a StaleCacheError after waiting this long for the caches to show earlier writes. Default: 30 s. */
  readonly catchUpTimeoutMs?: number | undefined;
  /** Default: the client's. Two controllers that apply to one object each need their own. */
  readonly fieldManager?: string | undefined;
}

/** Where a reported error came from. */
export interface ErrorSource {
  readonly controller?: string;
  readonly key?: string;
}
