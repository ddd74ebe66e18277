// What a running controller keeps for one cluster other than its own.
import type { Clock } from '../../core/clock.ts';
import { withFields } from '../../core/logger.ts';
import type { TokenBucket } from '../../core/token-bucket.ts';
import type { Cache } from '../caches.ts';
import type { Definition } from '../definition.ts';
import type { TriggerSink } from '../source.ts';
import { TrackedReads } from '../tracking/tracked-reads.ts';
import { Bulkhead } from './bulkhead.ts';

export class ClusterLink {
  /** The controller's declarations in this cluster. They may grow while it runs. */
  readonly definition: Definition;
  readonly tracked: TrackedReads;
  readonly bulkhead: Bulkhead;
  /** Paces the retries of the runs that failed here, which would otherwise put off those of every other key. */
  readonly retries: TokenBucket;
  /** The keys whose last run asked whether the cluster is ready. */
  readonly readyReaders = new Set<string>();
  readonly #sink: TriggerSink;
  readonly #stops: (() => void)[];
  readonly #followed = new Set<Cache>();
  #startedSources = 0;
  #wasReady: boolean;

  constructor(definition: Definition, sink: TriggerSink, clock: Clock, retries: TokenBucket) {
    const { name: cluster, kube } = definition.cluster;
    this.definition = definition;
    this.tracked = new TrackedReads(definition);
    this.bulkhead = new Bulkhead(clock, cluster);
    this.retries = retries;
    this.#sink = inCluster({ ...sink, kube, logger: withFields(sink.logger, { cluster }) }, cluster);
    this.#stops = [this.tracked.start(this.#sink), () => this.bulkhead.stop()];
    this.#wasReady = this.ready;
  }

  /** Whether a read of any of the controller's caches here would be answered. */
  get ready(): boolean {
    return [...this.definition.caches].every(({ freshness: { state } }) => state === 'synced' || state === 'stopped');
  }

  /** Starts whatever has been declared since the last call. */
  refresh(): void {
    const { sources, caches } = this.definition;
    this.tracked.refresh();
    for (const source of sources.slice(this.#startedSources)) this.#stops.push(source.start(this.#sink));
    this.#startedSources = sources.length;
    for (const cache of caches) {
      if (!this.#followed.has(cache)) this.#stops.push(cache.onFreshness(() => this.#checkReady()));
      this.#followed.add(cache);
    }
    this.#checkReady();
  }

  stop(): void {
    for (const stop of this.#stops.splice(0)) stop();
  }

  #checkReady(): void {
    if (this.ready === this.#wasReady) return;
    this.#wasReady = this.ready;
    for (const key of [...this.readyReaders]) this.#sink.note(key, { reason: { type: 'updated' } });
  }
}

/** A sink that adds the cluster's name to each reason. */
function inCluster(sink: TriggerSink, cluster: string): TriggerSink {
  return {
    ...sink,
    note: (key, cause, object) => sink.note(key, { ...cause, reason: { ...cause.reason, cluster } }, object),
    onGain: (listener) => sink.onGain((gained) => listener(inCluster(gained, cluster))),
  };
}
