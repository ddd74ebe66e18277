/** Which count guards a deletion. */
export type HealthCriterion = 'Available' | 'Ready' | 'Running' | 'Scheduled';

export const CRITERIA: readonly HealthCriterion[] = ['Available', 'Ready', 'Running', 'Scheduled'];

/** The fields of a pod that are counted. */
export interface CountedPod {
  readonly metadata: {
    readonly name: string;
    readonly namespace?: string | undefined;
    readonly uid: string;
    readonly labels?: Readonly<Record<string, string>> | undefined;
    readonly deletionTimestamp?: string | null | undefined;
  };
  readonly spec?: { readonly nodeName?: string | undefined } | undefined;
  readonly status?:
    | { readonly phase?: string | undefined; readonly conditions?: readonly CountedCondition[] | undefined }
    | undefined;
}

interface CountedCondition {
  readonly type: string;
  readonly status: string;
  readonly lastTransitionTime?: string | null | undefined;
}

/**
 * Kubernetes' own rule (`IsPodActive`): the pod is neither terminating nor finished. A finished pod may keep a Ready
 * condition that is True, as when its node was deleted. No pod becomes active again.
 */
export function isActive({ metadata, status }: CountedPod): boolean {
  return !metadata.deletionTimestamp && status?.phase !== 'Succeeded' && status?.phase !== 'Failed';
}

function trueCondition(pod: CountedPod, type: string): CountedCondition | undefined {
  return pod.status?.conditions?.find((condition) => condition.type === type && condition.status === 'True');
}

/**
 * The wall time from which a pod is available: Infinity if it is not ready.
 * With no `minReadySeconds`, ready is available whatever any clock says. With it, a Ready condition that bears no time
 * never makes the pod available, as for a ReplicaSet.
 */
export function availableAt(pod: CountedPod, minReadySeconds: number): number {
  const ready = trueCondition(pod, 'Ready');
  if (!ready) return Infinity;
  if (minReadySeconds <= 0) return -Infinity;
  if (!ready.lastTransitionTime) return Infinity;
  return (Date.parse(ready.lastTransitionTime) || 0) + minReadySeconds * 1000;
}

/** Whether a pod meets a criterion that needs no clock. */
export function meets(pod: CountedPod, criterion: Exclude<HealthCriterion, 'Available'>): boolean {
  if (criterion === 'Running') return pod.status?.phase === 'Running';
  if (criterion === 'Ready') return trueCondition(pod, 'Ready') !== undefined;
  return Boolean(pod.spec?.nodeName) || trueCondition(pod, 'PodScheduled') !== undefined;
}

export interface Counts {
  totalReplicas: number;
  scheduledReplicas: number;
  runningReplicas: number;
  readyReplicas: number;
  availableReplicas: number;
}

/** Counts active pods at the wall time `now`, and says when the next of them becomes available. */
export function countPods(
  pods: Iterable<CountedPod>,
  minReadySeconds: number,
  now: number,
): { counts: Counts; nextAvailableAt: number } {
  const counts = { totalReplicas: 0, scheduledReplicas: 0, runningReplicas: 0, readyReplicas: 0, availableReplicas: 0 };
  let nextAvailableAt = Infinity;
  for (const pod of pods) {
    if (!isActive(pod)) continue;
    const from = availableAt(pod, minReadySeconds);
    counts.totalReplicas++;
    if (meets(pod, 'Scheduled')) counts.scheduledReplicas++;
    if (meets(pod, 'Running')) counts.runningReplicas++;
    if (meets(pod, 'Ready')) counts.readyReplicas++;
    if (from <= now) counts.availableReplicas++;
    else nextAvailableAt = Math.min(nextAvailableAt, from);
  }
  return { counts, nextAvailableAt };
}
