import type { Registry } from 'prom-client';
import type { FactoryOptions } from '../cache/options.ts';
import type { ErrorSource } from '../controller/options.ts';
import type { Logger } from '../core/logger.ts';
import type { LeaderElectionOptions } from '../election/options.ts';
import type { ShardingOptions } from '../election/shards/options.ts';
import type { ListenOptions } from '../server/endpoints.ts';
import type { WebhookServerOptions } from '../webhook/options.ts';

export interface MetricsOptions extends Partial<ListenOptions> {
  /** Where the metrics go while the manager runs. Default: a new registry, with prom-client's process metrics. */
  readonly registry?: Registry | undefined;
}

/** Where the debug page is served. */
export interface DebugOptions {
  /** 0 picks a free one; see `ports` on the manager. It cannot be the port of the probes or the metrics. */
  readonly port: number;
  /** Default: 127.0.0.1, which `kubectl port-forward` reaches. The page has no authentication. */
  readonly host?: string | undefined;
}

export interface ManagerOptions extends Pick<FactoryOptions, 'namespaces' | 'resyncMs'> {
  /** One replica does all the work. Without this or `sharding`, this process acts as the only one. */
  readonly leaderElection?: LeaderElectionOptions | undefined;
  /** In place of `leaderElection`: the replicas divide the controllers' keys among themselves. */
  readonly sharding?: ShardingOptions | undefined;
  /** Serves `/healthz` and `/readyz`. Default: on the port in `KINFORM_PROBES_PORT`, which the manifests set. `false` serves none. */
  readonly probes?: ListenOptions | false | undefined;
  /** Collects metrics, and serves `/metrics` if a port is given. It may be the probes' port. */
  readonly metrics?: MetricsOptions | undefined;
  /** Serves what `controller.inspect` gives, without any object's content. Default: off. */
  readonly debug?: DebugOptions | undefined;
  /** Serves what `manager.webhook` and `manager.conversion` declare. */
  readonly webhooks?: WebhookServerOptions | undefined;
  /** `false` skips the check of permissions at start. */
  readonly preflight?: boolean | undefined;
  /** The manager is not ready while a cache has been stale for longer. Default: 30 s. */
  readonly maxStaleMs?: number | undefined;
  /** How long the caches may take to sync at start. Default: until a first list has got no further for 2 minutes. */
  readonly syncTimeoutMs?: number | undefined;
  /** How long a shutdown, or the handover of a shard, waits for work in progress. Default: 20 s. */
  readonly shutdownTimeoutMs?: number | undefined;
  /** Default: the client's, or if that has none, lines of text on stderr. */
  readonly logger?: Logger | undefined;
  /** Hears each failure that the manager lives through. Default: the logger. */
  readonly onError?: ((error: Error, source: ErrorSource) => unknown) | undefined;
}

/**
 * When a task runs. `servers` start before the caches and stop after them. `replicas` run in every process once its
 * caches have synced. `leader` runs once in each term.
 */
export type TaskGroup = 'servers' | 'replicas' | 'leader';

/** The options of `Manager.add`. */
export interface TaskOptions {
  /** Default: `leader`. */
  readonly group?: TaskGroup | undefined;
  /** `false` is the same as the group `replicas`. */
  readonly leaderOnly?: boolean | undefined;
}

export interface RunOptions {
  /** Begins the shutdown. */
  readonly signal?: AbortSignal | undefined;
  /** Shut down on SIGTERM and SIGINT. Default: true. */
  readonly handleSignals?: boolean | undefined;
}
