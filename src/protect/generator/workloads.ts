import {
  Deployment,
  type KubeObject,
  type LabelSelector,
  type Resource,
  type SelectPath,
  StatefulSet,
  UsageError,
} from '../../index.ts';

/** Tells the generator how to protect one namespaced kind of workload. */
export interface WorkloadKind<T extends KubeObject = KubeObject> {
  readonly resource: Resource<T>;
  /** The fields that `describe` reads. No others are cached. */
  readonly select: readonly SelectPath<T>[];
  describe(workload: T): WorkloadDescription;
}

export interface WorkloadDescription {
  readonly replicas: number;
  /** How many of the replicas may be missing. */
  readonly maxUnavailable: number;
  readonly minReadySeconds: number;
  /** The workload's pods. */
  readonly selector: LabelSelector | undefined;
  /** What the owner of a protected workload should know. It becomes an Event. */
  readonly warning?: string | undefined;
}

/** A `WorkloadKind` of any object type. */
export interface AnyWorkloadKind extends Omit<WorkloadKind, 'select'> {
  readonly select: readonly string[];
}

const COMMON = ['spec.replicas', 'spec.minReadySeconds', 'spec.selector'] as const;

/** A Deployment may miss its rolling update's `maxUnavailable`, or else 25%. */
export const deployments: WorkloadKind<Deployment> = {
  resource: Deployment,
  select: [...COMMON, 'spec.strategy'],
  describe({ spec }: Deployment): WorkloadDescription {
    const replicas = spec?.replicas ?? 1;
    const maxUnavailable = podsOf(spec?.strategy?.rollingUpdate?.maxUnavailable ?? '25%', replicas);
    const stalls = spec?.strategy?.type === 'Recreate' && maxUnavailable < replicas;
    return {
      replicas,
      maxUnavailable,
      minReadySeconds: spec?.minReadySeconds ?? 0,
      selector: spec?.selector,
      warning: stalls
        ? 'the Recreate strategy deletes every pod, which protection refuses; use RollingUpdate, or scale to 0 first'
        : undefined,
    };
  },
};

/** A StatefulSet may miss its rolling update's `maxUnavailable`, and always one pod, since it cannot surge. */
export const statefulSets: WorkloadKind<StatefulSet> = {
  resource: StatefulSet,
  select: [...COMMON, 'spec.updateStrategy'],
  describe({ spec }: StatefulSet): WorkloadDescription {
    const replicas = spec?.replicas ?? 1;
    return {
      replicas,
      maxUnavailable: Math.max(1, podsOf(spec?.updateStrategy?.rollingUpdate?.maxUnavailable ?? 1, replicas)),
      minReadySeconds: spec?.minReadySeconds ?? 0,
      selector: spec?.selector,
    };
  },
};

/** A percentage rounds up. */
function podsOf(amount: number | string, replicas: number): number {
  if (typeof amount === 'number') return amount;
  if (!/^\d+%$/.test(amount)) throw new UsageError(`maxUnavailable is not a percentage: ${JSON.stringify(amount)}`);
  return Math.ceil((Number.parseInt(amount, 10) * replicas) / 100);
}
