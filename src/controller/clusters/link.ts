// What a running controller keeps for one cluster other than its own.
import { type Blocker, type OpenBlocker, openBlocker } from '../../cache/author.ts';
import { withFields } from '../../core/logger.ts';
import type { TokenBucket } from '../../core/token-bucket.ts';
import type { Cache } from '../caches.ts';
import type { Definition } from '../definition.ts';
import type { TriggerSink } from '../source.ts';
import { TrackedReads } from '../tracking/tracked-reads.ts';
import { Bulkhead } from './bulkhead.ts';
import { type Health, healthOf } from './unsynced.ts';

export class ClusterLink {
  /** The controller's declarations in this cluster. They may grow while it runs. */
  readonly definition: Definition;
  readonly tracked: TrackedReads;
  readonly bulkhead: Bulkhead;
  /** Paces the retries of the runs that failed here, which would otherwise put off those of every other key. */
  readonly retries: TokenBucket;
  /** The keys whose last run asked whether the cluster is ready, each with the answer that it got. */
  readonly readyReaders = new Map<string, boolean>();
  /** Of the controller's caches here. */
  health: Health;
  readonly #sink: TriggerSink;
  readonly #stops: (() => void)[];
  readonly #followed = new Set<Cache>();
  #startedSources = 0;
  #start: OpenBlocker | undefined;

  constructor(definition: Definition, sink: TriggerSink, retries: TokenBucket) {
    const { name: cluster, kube } = definition.cluster;
    this.definition = definition;
    this.tracked = new TrackedReads(definition);
    this.bulkhead = new Bulkhead(definition.clock, cluster);
    this.retries = retries;
    this.#sink = inCluster({ ...sink, kube, logger: withFields(sink.logger, { cluster }) }, cluster);
    this.#stops = [this.tracked.start(this.#sink), () => this.bulkhead.stop(), () => this.#endStart()];
    this.health = healthOf(definition.caches);
  }

  /** Resolves once the health is no longer `starting`. */
  get started(): Blocker {
    const cluster = JSON.stringify(this.definition.cluster.name);
    this.#start ??= openBlocker(() => `the caches of the cluster ${cluster} are reading their first list`);
    return this.#start;
  }

  /** Starts whatever has been declared since the last call. */
  refresh(): void {
    const { sources, caches } = this.definition;
    this.tracked.refresh();
    for (const source of sources.slice(this.#startedSources)) this.#stops.push(source.start(this.#sink));
    this.#startedSources = sources.length;
    for (const cache of caches) {
      if (!this.#followed.has(cache)) this.#stops.push(cache.onFreshness(() => this.#checkHealth()));
      this.#followed.add(cache);
    }
    this.#checkHealth();
  }

  stop(): void {
    for (const stop of this.#stops.splice(0)) stop();
  }

  #checkHealth(): void {
    const health = healthOf(this.definition.caches);
    if (health === this.health) return;
    this.health = health;
    if (health === 'starting') return;
    this.#endStart();
    const misled = [...this.readyReaders].flatMap(([key, answer]) => (answer === (health === 'ready') ? [] : key));
    for (const key of misled) this.#sink.note(key, { reason: { type: 'updated' } });
    // These runs would have left the cluster alone, so they need not wait for their requests to time out.
    if (health === 'down') this.bulkhead.cutShort((key) => this.readyReaders.get(key) === true);
  }

  #endStart(): void {
    this.#start?.end();
    this.#start = undefined;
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
