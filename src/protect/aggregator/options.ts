import type { BackoffOptions, Clock, Kube, Logger, Pod, Selector, SelectPath } from '../../index.ts';
import type { AdmissionHistoryConfig } from '../model/protector.ts';

export interface AggregatorOptions {
  /** The cluster that holds the protectors. */
  readonly core: Kube;
  /** The cluster that holds this cell's pods and its Lease. Default: `core`. */
  readonly worker?: Kube | undefined;
  /** Default: `default`. */
  readonly cellId?: string | undefined;
  /** Where protectors are watched. Default: everywhere. */
  readonly protectorNamespaces?: readonly string[] | undefined;
  /** Where pods are watched. Default: `protectorNamespaces`. */
  readonly podNamespaces?: readonly string[] | undefined;
  /** The pods that make up the cell. Default: all. */
  readonly podSelector?: Selector | undefined;
  readonly protectorSelector?: Selector | undefined;
  /** Read all pods from the server again this often. Default: 0, which is never. */
  readonly podRelistMs?: number | undefined;
  /** How reservations settle. Only the default, `observed`, keeps the invariant. */
  readonly syncTime?: 'observed' | 'clock' | 'status' | SyncTimeAlgorithm | undefined;
  /** The worker API server's `--request-timeout`. An unused reservation waits a tenth longer. Default: 60 s. */
  readonly requestDeadlineMs?: number | undefined;
  /** Events are gathered for the aggregation rate times a factor in this range. Default: 0.5 to 1. */
  readonly rateJitter?: { readonly low?: number | undefined; readonly high?: number | undefined } | undefined;
  /** For protectors that do not set their own. */
  readonly defaults?: AdmissionHistoryConfig | undefined;
  /** Protectors reconciled at once. Default: 16. */
  readonly concurrency?: number | undefined;
  /** After a failed reconcile. Default: from 100 ms to 1 minute. */
  readonly backoff?: Partial<BackoffOptions> | undefined;
  /** Without it, the caller must make sure that the cell has one aggregator. */
  readonly leaderElection?: AggregatorElection | undefined;
  /** The Lease in the core cluster by which the cell shows that it is alive. `false` keeps none. */
  readonly liveness?: LivenessOptions | false | undefined;
  /** Keeps pod events coming, which the algorithms other than `observed` need. Default: off. */
  readonly updateTrigger?: UpdateTriggerOptions | undefined;
  readonly observer?: AggregatorObserver | undefined;
  /** Default: the core client's. */
  readonly clock?: Clock | undefined;
  /** Default: the core client's. */
  readonly logger?: Logger | undefined;
}

export interface AggregatorElection {
  readonly namespace: string;
  readonly name: string;
  readonly identity?: string | undefined;
  readonly leaseDurationMs?: number | undefined;
  readonly renewDeadlineMs?: number | undefined;
  readonly retryPeriodMs?: number | undefined;
}

export interface LivenessOptions {
  /** Default: the core client's. */
  readonly namespace?: string | undefined;
  /** How often the Lease is renewed. Default: 5 s. */
  readonly periodMs?: number | undefined;
}

/** Infers from pod events how current the cache is. Reservations older than that time are released. */
export interface SyncTimeAlgorithm {
  /** Fields that `timeOf` reads, beyond those that are counted. */
  readonly select?: readonly SelectPath<Pod>[] | undefined;
  /** A wall time that the cache has surely reached, given this event. `initial` marks the first list. */
  timeOf(pod: Pod, event: { readonly now: number; readonly initial: boolean }): number | undefined;
}

/** A pod that is never scheduled, and is touched at a steady rate. */
export interface UpdateTriggerOptions {
  /** Default: 1 s. */
  readonly periodMs?: number | undefined;
  /** Default: `podseidon-update-trigger`. */
  readonly name?: string | undefined;
  /** Default: the first of `podNamespaces`, else the worker client's. */
  readonly namespace?: string | undefined;
  /** They must match `podSelector`. */
  readonly labels?: Readonly<Record<string, string>> | undefined;
  readonly annotations?: Readonly<Record<string, string>> | undefined;
  /** Default: `:`. */
  readonly image?: string | undefined;
  /** Default: `do-not-schedule`. */
  readonly schedulerName?: string | undefined;
}

/** Hears what the aggregator does, for metrics. A method that throws is logged and disturbs nothing. */
export interface AggregatorObserver {
  onReconcile?(event: {
    readonly namespace: string;
    readonly name: string;
    readonly durationMs: number;
    readonly wrote: boolean;
    readonly error?: Error | undefined;
  }): void;
  /** A pod changed, and woke `matched` protectors. */
  onPodEvent?(event: { readonly namespace: string; readonly matched: number; readonly durationMs: number }): void;
  /** A pod event emptied the next-event pool, whose oldest protector had waited for `latencyMs`. */
  onPoolDrain?(event: { readonly size: number; readonly latencyMs: number }): void;
  onInvalidProtector?(event: { readonly namespace: string; readonly name: string; readonly error: Error }): void;
  onUpdateTrigger?(event: { readonly error?: Error | undefined }): void;
}
