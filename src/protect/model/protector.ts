import { compareResourceVersions, type KubeObject, type LabelSelector, type Resource, resource } from '../../index.ts';
import { GROUP } from './names.ts';

/** Guards the pods that match its selector against every deletion and eviction, in every cell. */
export interface PodProtector extends KubeObject {
  readonly spec: PodProtectorSpec;
  readonly status?: PodProtectorStatus;
}

export const PodProtector: Resource<PodProtector> = resource({
  group: GROUP,
  version: 'v1alpha1',
  kind: 'PodProtector',
  plural: 'podprotectors',
  namespaced: true,
});

export interface PodProtectorSpec {
  /** No deletion is admitted that would leave fewer pods than this. */
  readonly minAvailable: number;
  /** How long a pod must be ready to count as available. */
  readonly minReadySeconds: number;
  /** The pods that are guarded. */
  readonly selector: LabelSelector;
  /** The pods that are counted, a superset of `selector`. Default: `selector`. */
  readonly aggregationSelector?: LabelSelector;
  readonly admissionHistoryConfig?: AdmissionHistoryConfig;
}

/** A protector's own settings, or the defaults for protectors that have none. */
export interface AdmissionHistoryConfig {
  /** The most reservations that may be outstanding. Default: 0, which is no limit. */
  readonly maxConcurrentLag?: number | undefined;
  /** Reservations of a cell that keep a bucket of their own. Older ones share one. Default: 100. */
  readonly compactThreshold?: number | undefined;
  /** How long events are gathered before pods are counted again. Default: 5 s. */
  readonly aggregationRateMillis?: number | undefined;
}

export interface PodProtectorStatus {
  readonly cells: readonly CellStatus[];
  readonly summary: StatusSummary;
}

export interface CellStatus {
  readonly cellID: string;
  readonly aggregation?: CellAggregation;
  readonly admissionHistory?: { readonly buckets?: readonly AdmissionBucket[] };
}

/** A cell's pods that are neither terminating nor finished, as its aggregator last counted them. */
export interface CellAggregation {
  readonly totalReplicas: number;
  readonly availableReplicas: number;
  readonly readyReplicas?: number;
  readonly runningReplicas?: number;
  readonly scheduledReplicas?: number;
  readonly lastEventTime?: string;
}

/** One admitted deletion that the counts may not show yet, or `counter` of them. */
export interface AdmissionBucket {
  readonly startTime: string;
  readonly endTime?: string;
  readonly counter?: number;
  /** In a compacted bucket, the UIDs that it stands for, joined by commas. */
  readonly podUID?: string;
  readonly podName?: string;
}

/** Sums over all cells, for display. No decision reads them. */
export interface StatusSummary {
  readonly totalReplicas: number;
  readonly aggregatedAvailableReplicas: number;
  readonly estimatedAvailableReplicas: number;
  readonly aggregatedReady?: number;
  readonly aggregatedRunning?: number;
  readonly aggregatedScheduled?: number;
  readonly maxLatencyMillis?: number;
}

/** A protector that is being deleted holds for as long as it has a finalizer. */
export function holds({ metadata }: PodProtector): boolean {
  return !metadata.deletionTimestamp || (metadata.finalizers?.length ?? 0) > 0;
}

export function isNewer(a: PodProtector, b: PodProtector): boolean {
  return compareResourceVersions(a.metadata.resourceVersion, b.metadata.resourceVersion) > 0;
}
