import type { Registry } from 'prom-client';
import type { KubeObject } from '../api/object.ts';
import type { FactoryOptions } from '../cache/options.ts';
import type { LeaderElectionOptions } from '../election/options.ts';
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

export interface ListenOptions {
  /** 0 picks a free one; see `manager.ports`. */
  readonly port: number;
  /** Default: every interface. */
  readonly host?: string | undefined;
}

export interface MetricsOptions extends Partial<ListenOptions> {
  /** Where the metrics go while the manager runs. Default: a new registry, with prom-client's process metrics. */
  readonly registry?: Registry | undefined;
}

/** Where a reported error came from. */
export interface ErrorSource {
  readonly controller?: string;
  readonly key?: string;
}

export interface ManagerOptions extends Pick<FactoryOptions, 'namespaces' | 'resyncMs'> {
  /** Without it, this process acts as the only one. */
  readonly leaderElection?: LeaderElectionOptions | undefined;
  /** Serves `/healthz` and `/readyz`. */
  readonly probes?: ListenOptions | undefined;
  /** Collects metrics, and serves `/metrics` if a port is given. It may be the probes' port. */
  readonly metrics?: MetricsOptions | undefined;
  /** `false` skips the check of permissions at start. */
  readonly preflight?: boolean | undefined;
  /** The manager is not ready while a cache has been stale for longer. Default: 30 s. */
  readonly maxStaleMs?: number | undefined;
  /** How long the caches may take to sync at start. Default: 2 minutes. */
  readonly syncTimeoutMs?: number | undefined;
  /** How long a shutdown waits for work in progress. Default: 20 s. */
  readonly shutdownTimeoutMs?: number | undefined;
  /** Hears each failure that the manager lives through. Default: the client's logger, or a process warning. */
  readonly onError?: ((error: Error, source: ErrorSource) => unknown) | undefined;
}

export interface RunOptions {
  /** Begins the shutdown. */
  readonly signal?: AbortSignal | undefined;
  /** Shut down on SIGTERM and SIGINT. Default: true. */
  readonly handleSignals?: boolean | undefined;
}
