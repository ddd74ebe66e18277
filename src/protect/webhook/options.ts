import type { Clock, Kube, ListenOptions, Logger, SecureListenOptions } from '../../index.ts';
import type { Denial, Verdict } from '../model/admission.ts';
import type { HealthCriterion } from '../model/health.ts';
import type { AdmissionHistoryConfig } from '../model/protector.ts';

export type { ListenOptions, SecureListenOptions };

export interface WebhookOptions {
  /** The cluster that holds the protectors. */
  readonly core: Kube;
  /**
   * Where the pod of an eviction is looked up: one client for every cell, or one for each cell id.
   * An eviction in a cell that has none is denied.
   */
  readonly workers?: Kube | ReadonlyMap<string, Kube> | undefined;
  /** The only cells that are served. Default: any. */
  readonly cells?: readonly string[] | undefined;
  /** Where protectors are watched. Default: everywhere. */
  readonly namespaces?: readonly string[] | undefined;
  /** At least one of `http` and `https` is needed. The API server calls only HTTPS. */
  readonly http?: ListenOptions | undefined;
  readonly https?: SecureListenOptions | undefined;
  /** Reviews are posted to `{pathPrefix}/{cell}`. Default: none. */
  readonly pathPrefix?: string | undefined;
  /** Checks and records each deletion as usual, but denies none. */
  readonly dryRun?: boolean | undefined;
  /**
   * Counts a cell as empty once its aggregator has not shown for this long that it is alive. Choose more than a takeover
   * lasts. Default: 0, which trusts the last count for ever.
   */
  readonly silentAfterMs?: number | undefined;
  /** Where the aggregators keep the Leases that show this. Default: the core client's namespace. */
  readonly livenessNamespace?: string | undefined;
  /** The admission history settings of protectors that do not set their own. */
  readonly defaults?: AdmissionHistoryConfig | undefined;
  /** The pause before a failed status write is tried again. Default: 100 ms. */
  readonly retryBackoffMs?: number | undefined;
  /** Up to this much is added to that pause at random. Default: 100 ms. */
  readonly retryJitterMs?: number | undefined;
  /** A larger review gets 413. Default: 8 MiB. */
  readonly maxBodyBytes?: number | undefined;
  /** A review that takes longer to arrive gets 408. Default: 5 s. */
  readonly bodyTimeoutMs?: number | undefined;
  readonly observer?: WebhookObserver | undefined;
  /** Default: the core client's. */
  readonly clock?: Clock | undefined;
  /** Default: the core client's. */
  readonly logger?: Logger | undefined;
}

/** How a review ended. The values are the `status` labels of Podseidon's `webhook_request` metric. */
export type ReviewStatus =
  | 'AdmittedAll'
  | 'Unmatched'
  | 'AlreadyTerminating'
  | 'AlreadyUnhealthy'
  | 'NotRelevant'
  | 'NotFound'
  | 'RetryAdvised'
  | 'Rejected'
  | 'Error';

/**
 * Why a deletion was denied. `stalled`: it keeps being admitted and not happening, so it must let others go first.
 * `disruption-budget`: a PodDisruptionBudget refuses the eviction. `error`: the webhook could not check it.
 */
export type DenialReason = Denial | 'silent-cell' | 'stalled' | 'disruption-budget' | 'error';

/** One denial. The log line has the same fields. Those from `criterion` on are present if a protector judged the pod. */
export interface DenialEvent {
  readonly cell: string;
  /** As `namespace/name`. */
  readonly pod: string;
  /** As `namespace/name`. It is absent if the check failed before a protector was found. */
  readonly protector?: string | undefined;
  readonly user: string;
  readonly verb: 'delete' | 'evict';
  readonly reason: DenialReason;
  /** False if the deletion was allowed all the same: the webhook is in dry-run mode, or the pod's deletion is forced. */
  readonly enforced: boolean;
  /** The request itself was a dry run. */
  readonly dryRun: boolean;
  readonly criterion?: HealthCriterion | undefined;
  readonly count?: number | undefined;
  readonly reserved?: number | undefined;
  readonly minAvailable?: number | undefined;
  readonly reservedFor?: readonly string[] | undefined;
  readonly silentCells?: readonly string[] | undefined;
}

/** Receives the webhook's events, for metrics. If a method throws, the error is logged and the review goes on. */
export interface WebhookObserver {
  /** A review was answered. Under a dry run or a forced deletion, a `Rejected` one is still `allowed`. */
  onReview?(event: {
    readonly cell: string;
    readonly cause: 'DeletePod' | 'EvictPod' | 'Unknown';
    readonly status: ReviewStatus;
    readonly allowed: boolean;
    readonly durationMs: number;
  }): void;
  /** A review was denied, or would have been but for a dry run or a forced deletion. */
  onDenial?(event: DenialEvent): void;
  /** One protector judged one deletion, after `retries` failed writes. */
  onVerdict?(event: {
    readonly cell: string;
    readonly namespace: string;
    readonly protector: string;
    readonly user: string;
    readonly eviction: boolean;
    readonly outcome: Verdict['outcome'];
    readonly rejected: boolean;
    readonly retries: number;
    readonly durationMs: number;
  }): void;
  /** One attempt at a batch of `size` reviews. `unchanged` means that it needed no write. */
  onBatch?(event: {
    readonly size: number;
    readonly result: 'written' | 'unchanged' | 'conflict' | 'error';
    readonly durationMs: number;
  }): void;
  /** A request was refused with an HTTP error. `cell` is empty if the path named none that is served. */
  onHttpError?(event: { readonly cell: string; readonly code: number; readonly reason: string }): void;
}
