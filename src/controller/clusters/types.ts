import type { InformerFactory } from '../../cache/factory.ts';
import type { FactoryOptions } from '../../cache/options.ts';

/** A cluster that a manager works in: its own, or one from `manager.addCluster`. */
export interface Cluster {
  /** For logs, metrics and `ctx.in`. The manager's own cluster is `home`. */
  readonly name: string;
  /** Makes informers in this cluster. Give them to a controller's `watches`, `tracks`, `reads` or `owns`. */
  readonly cache: InformerFactory;
  /** Whether every informer of `cache` is synced. */
  readonly ready: boolean;
  /**
   * Stops the cluster's informers, aborts the writes to it, and runs again each key that used it. It deletes nothing in
   * the cluster, and leaves its client open.
   */
  remove(): Promise<void>;
}

/** The defaults of an added cluster's informers. Without `namespaces` they see all, whatever the manager's own are. */
export type ClusterOptions = Pick<FactoryOptions, 'namespaces' | 'resyncMs'>;
