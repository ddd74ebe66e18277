import { Scope } from '../../core/abort.ts';
import { LeaderElector, type Leadership, UsageError } from '../../index.ts';
import { type CacheState, statesOf } from '../cache-state.ts';
import type { AggregatorOptions } from './options.ts';
import { Reconciler } from './reconciler.ts';
import { type AggregatorSettings, aggregatorSettings } from './settings.ts';
import { UpdateTrigger } from './update-trigger.ts';

/** Counts one cell's pods into each protector's status, and releases the reservations that have settled. */
export class Aggregator {
  readonly #settings: AggregatorSettings;
  readonly #elector: LeaderElector | undefined;
  readonly #trigger: UpdateTrigger | undefined;
  #reconciler: Reconciler | undefined;
  #running = false;

  constructor(options: AggregatorOptions) {
    const { leaderElection, updateTrigger } = options;
    this.#settings = aggregatorSettings(options);
    this.#elector = leaderElection && new LeaderElector(this.#settings.worker, leaderElection);
    this.#trigger = updateTrigger && new UpdateTrigger(updateTrigger, this.#settings);
  }

  /** Whether this is a leader whose caches are synced, or a standby that has seen a leader. */
  get ready(): boolean {
    return this.#reconciler?.synced ?? (this.#running && this.#elector?.leader !== undefined);
  }

  get leading(): boolean {
    return this.#reconciler !== undefined && (this.#elector?.isLeader ?? true);
  }

  /** Whether each cache is current. A standby has none. */
  get caches(): readonly CacheState[] {
    return statesOf(this.#reconciler?.caches ?? []);
  }

  /** The keys of the protectors that have an invalid selector. A standby knows of none. */
  get invalidProtectors(): readonly string[] {
    return [...(this.#reconciler?.invalid ?? [])];
  }

  /** How many protectors have reservations that wait for a pod event, and how long the oldest has waited. */
  get nextEventPool(): { readonly size: number; readonly latencyMs: number } {
    return this.#reconciler?.pool.state ?? { size: 0, latencyMs: 0 };
  }

  /** Runs until `signal` aborts or a client is closed. Rejects if the CRD or a permission is missing. */
  async run({ signal }: { readonly signal?: AbortSignal | undefined } = {}): Promise<void> {
    if (this.#running) throw new UsageError('this aggregator is already running');
    const { algorithm, logger } = this.#settings;
    if (algorithm) logger.warn({}, 'only the sync-time algorithm "observed" keeps the minimum while the watch lags');
    this.#running = true;
    try {
      await (this.#elector?.run((term) => this.#lead(term), { signal }) ?? this.#lead({ signal }));
    } catch (error) {
      if (!signal?.aborted) throw error;
    } finally {
      this.#running = false;
    }
  }

  async #lead({
    signal,
    guard = (): void => {},
  }: { [K in keyof Leadership]?: Leadership[K] | undefined }): Promise<void> {
    const scope = new Scope(signal);
    const term = { signal: scope.signal, guard };
    const triggering = this.#trigger?.run(term);
    try {
      this.#reconciler = new Reconciler(this.#settings, term);
      await this.#reconciler.run();
    } finally {
      this.#reconciler = undefined;
      scope.abort();
      scope.dispose();
      await triggering;
    }
  }
}
