import type { BackoffOptions, Kube, LeaderElectionOptions, Logger, ResourceDefinition, Selector } from '../../index.ts';
import type { Step } from './plan.ts';
import type { AnyWorkloadKind } from './workloads.ts';

export interface GeneratorOptions {
  /** The cluster that holds the workloads, their protectors and the Lease. Its clock is the generator's. */
  readonly core: Kube;
  /** Default: everywhere. */
  readonly namespaces?: readonly string[] | undefined;
  /** Default: `deployments`, and `statefulSets` if the user may watch them. */
  readonly kinds?: readonly AnyWorkloadKind[] | undefined;
  /** The workloads that get a protector, by their own labels. Default: all. */
  readonly selector?: Selector | undefined;
  /** Hold a deleted workload, and keep its protector, until it is scaled to zero. */
  readonly protectNonZero?: boolean | undefined;
  /** Protectors reconciled at once. Default: 16. */
  readonly concurrency?: number | undefined;
  /** After a failed reconcile. Default: from 100 ms to 1 minute. */
  readonly backoff?: Partial<BackoffOptions> | undefined;
  /** Without it, the caller must make sure that there is one generator. */
  readonly leaderElection?: LeaderElectionOptions | undefined;
  readonly observer?: GeneratorObserver | undefined;
  /** Default: the core client's. */
  readonly logger?: Logger | undefined;
}

/** Hears what the generator does, for metrics. A method that throws is logged and disturbs nothing. */
export interface GeneratorObserver {
  /** `name` is the protector's. `resource` is its workload's, if there is one. */
  onReconcile?(event: {
    readonly namespace: string;
    readonly name: string;
    readonly resource: ResourceDefinition | undefined;
    /** The writes that were made, in order. */
    readonly actions: readonly Step['action'][];
    readonly durationMs: number;
    readonly error?: Error | undefined;
  }): void;
}
