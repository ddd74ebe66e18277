import {
  ConflictError,
  type ErrorSource,
  Manager,
  type ManagerOptions,
  StaleCacheError,
  UsageError,
} from '../../index.ts';
import { type CacheState, statesOf } from '../cache-state.ts';
import { PodProtector } from '../model/protector.ts';
import { LeaderTask } from './leader-task.ts';
import type { AggregatorOptions } from './options.ts';
import { type AggregatorSettings, aggregatorSettings } from './settings.ts';
import { UpdateTrigger } from './update-trigger.ts';

/** A protector counts as failing once the outcome of its last write has been unknown for this long. */
const UNKNOWN_WRITE_MS = 5000;

/** Counts one cell's pods into each protector's status, and releases the reservations that have settled. */
export class Aggregator {
  readonly #settings: AggregatorSettings;
  readonly #managerOptions: ManagerOptions;
  readonly #updateTrigger: UpdateTrigger | undefined;
  /** A manager runs once, so each call of `run` has its own. */
  #manager: Manager | undefined;
  #task: LeaderTask | undefined;

  constructor(options: AggregatorOptions) {
    const { leaderElection, updateTrigger } = options;
    this.#settings = aggregatorSettings(options);
    this.#managerOptions = {
      leaderElection,
      // Given explicitly, or a manager would log to stderr for a client that has no logger.
      logger: this.#settings.worker.logger,
      probes: false,
      // It would ask for `patch` on the status, which the aggregator's Roles need not grant.
      preflight: false,
      onError: (error, source) => this.#report(error, source),
    };
    // A bad option of the election is refused here, and not by `run`.
    new Manager(this.#settings.worker, this.#managerOptions);
    this.#updateTrigger = updateTrigger && new UpdateTrigger(updateTrigger, this.#settings);
  }

  /** Whether this is a leader whose caches are synced, or a standby that has seen a leader. */
  get ready(): boolean {
    return this.#task?.synced ?? (this.#manager?.leader !== undefined && !this.#manager.isLeader);
  }

  get leading(): boolean {
    return this.#task !== undefined && this.#manager?.isLeader === true;
  }

  /** Whether each of the leader's caches is current. A standby reports none. */
  get caches(): readonly CacheState[] {
    return statesOf(this.#task?.caches ?? []);
  }

  /** The keys of the protectors that have an invalid selector. A standby knows of none. */
  get invalidProtectors(): readonly string[] {
    return [...(this.#task?.invalid ?? [])];
  }

  /** How many protectors have reservations that wait for a pod event, and how long the oldest has waited. */
  get nextEventPool(): { readonly size: number; readonly latencyMs: number } {
    return this.#task?.pool.state ?? { size: 0, latencyMs: 0 };
  }

  /** Runs until `signal` aborts or a client is closed. Rejects if the CRD or a permission is missing. */
  async run({ signal }: { readonly signal?: AbortSignal | undefined } = {}): Promise<void> {
    if (this.#manager) throw new UsageError('this aggregator is already running');
    const { algorithm, logger } = this.#settings;
    if (algorithm) logger.warn({}, 'only the sync-time algorithm "observed" keeps the minimum while the watch lags');
    try {
      this.#manager = this.#assemble();
      await this.#manager.run({ signal, handleSignals: false });
    } catch (error) {
      if (!signal?.aborted) throw error;
    } finally {
      this.#manager = undefined;
    }
  }

  /** The manager's own cluster is the worker, which has the Lease. The protectors are reconciled in the core. */
  #assemble(): Manager {
    const { core, worker, protectorNamespaces, protectorSelector, concurrency, backoff, clock } = this.#settings;
    const manager = new Manager(worker, this.#managerOptions);
    const protectors = manager.addCluster('core', core).cache.informer(PodProtector, {
      namespaces: protectorNamespaces,
      labelSelector: protectorSelector,
      onError: this.#settings.onHandlerError,
    });
    const controller = manager
      .controller(protectors, {
        name: 'kinform.dev/aggregator',
        fieldManager: core.fieldManager,
        // The leader task triggers it on an update, at once or at the aggregation rate.
        when: () => false,
        concurrency,
        backoff,
        clock,
        // Each request has a deadline of its own, and a large namespace takes many.
        timeoutMs: Infinity,
        catchUpTimeoutMs: UNKNOWN_WRITE_MS,
      })
      .reconcile((protector, ctx) => this.#task?.reconciler?.reconcile(protector, ctx))
      .onGone((_, { key }) => this.#task?.departed(key));
    manager.add(async (leadership) => {
      this.#task = new LeaderTask(this.#settings, leadership, protectors, controller);
      await this.#task.run().finally(() => {
        this.#task = undefined;
      });
    });
    manager.add((leadership) => this.#updateTrigger?.run(leadership));
    return manager;
  }

  #report(err: Error, { key }: ErrorSource): void {
    const { logger, rights } = this.#settings;
    // Outside a run, only the writing of Events can fail.
    if (key === undefined) return void rights.onEventError(err);
    // Keys also wait for a term's first list, and if that is slow, the watch itself warns of it.
    if (err instanceof StaleCacheError && !this.#task?.reconciler?.heldUp(key, err)) return;
    logger[err instanceof ConflictError ? 'debug' : 'error']({ err, protector: key }, 'cannot reconcile a protector');
  }
}
