// One run's use of the clusters other than its controller's own.
import { qualifiedName } from '../../api/resource.ts';
import { noWait } from '../../cache/author.ts';
import { extendGuard, Scope } from '../../core/abort.ts';
import { StoppedError, UsageError } from '../../core/errors.ts';
import { listOf } from '../../core/text.ts';
import type { TokenBucket } from '../../core/token-bucket.ts';
import type { Cache } from '../caches.ts';
import type { Run } from '../context/run.ts';
import type { ReadRecorder } from '../tracking/tracked-reads.ts';
import type { ManagedCluster } from './cluster.ts';
import type { ClusterLink } from './link.ts';
import type { ClusterLinks } from './links.ts';
import type { Cluster } from './types.ts';
import { untilSynced } from './unsynced.ts';

const MAX_NAMED = 10;

/** The part of a run that takes place in one other cluster. */
export interface Visit {
  /** The run, with that cluster's client, caches and declarations. */
  readonly run: Run;
  readonly link: ClusterLink;
  /** Does work that waits for the cluster, without keeping other keys waiting. */
  call<T>(work: () => Promise<T>): Promise<T>;
  /** Puts the run off unless the cache is synced. */
  checkSynced(cache: Cache): void;
}

export class Visits {
  /** The retry limit of the cluster in which a call of this run last failed. */
  retries: TokenBucket | undefined;
  /** The errors of this run's calls to other clusters, each with the cluster's name. */
  failures: Map<unknown, string> | undefined;
  readonly #links: ClusterLinks;
  readonly #key: string;
  /** The links that earlier runs used, and then those of this one. */
  readonly #recorders = new Map<ClusterLink, ReadRecorder>();
  readonly #visits = new Map<ClusterLink, Visit & { readonly scope: Scope }>();
  #hasEnded = false;

  constructor(links: ClusterLinks, key: string) {
    this.#links = links;
    this.#key = key;
    links.listReaders.delete(key);
    for (const link of links.used.get(key) ?? []) {
      link.readyReaders.delete(key);
      this.#recorders.set(link, link.tracked.begin(key));
    }
  }

  /** The links to every cluster in which the controller has declared or used something. */
  get links(): Iterable<ClusterLink> {
    return this.#links.all;
  }

  /** The added clusters. The key runs again when they change. */
  list(): Cluster[] {
    if (!this.#hasEnded) this.#links.listReaders.add(this.#key);
    return [...this.#links.clusters.added];
  }

  /** The cluster that `ctx.in` was given. If there is none of that name, the key runs again when one is added. */
  find(wanted: Cluster | string): ManagedCluster {
    const { all } = this.#links.clusters;
    const found = all.find((cluster) => cluster === wanted || cluster.name === wanted);
    if (found) return found;
    this.list();
    (wanted as Partial<ManagedCluster> | undefined)?.removed?.throwIfAborted();
    if (typeof wanted !== 'string') throw new UsageError("ctx.in takes one of this manager's clusters, or its name");
    const names = all.map(({ name }) => name);
    throw new UsageError(`there is no cluster named ${JSON.stringify(wanted)}; there are: ${listOf(names, MAX_NAMED)}`);
  }

  /** `run` is the run in its own cluster. */
  visit(run: Run, cluster: ManagedCluster): Visit {
    const link = this.#links.linkTo(cluster);
    const visit = this.#visits.get(link) ?? this.#begin(run, link);
    this.#visits.set(link, visit);
    return visit;
  }

  /** Whether the cluster is ready. The key runs again when that changes. */
  isReady(link: ClusterLink): boolean {
    const isReady = link.health === 'ready';
    if (!this.#hasEnded) link.readyReaders.set(this.#key, isReady);
    return isReady;
  }

  end(outcome: Parameters<ReadRecorder['end']>[0]): void {
    this.#hasEnded = true;
    for (const reads of this.#recorders.values()) reads.end(outcome);
    for (const { scope } of this.#visits.values()) scope.dispose();
    // A key without an object keeps nothing, unless it has yet to remove children in a cluster that is not ready.
    const isAwaited = (link: ClusterLink): boolean => link.readyReaders.get(this.#key) === false;
    const kept = [...(outcome === 'failed' ? this.#recorders : this.#visits).keys()].filter(
      (link) => !link.definition.cluster.removed.aborted && (outcome !== 'gone' || isAwaited(link)),
    );
    for (const link of this.#visits.keys()) if (!kept.includes(link)) link.readyReaders.delete(this.#key);
    if (outcome === 'gone') this.#links.listReaders.delete(this.#key);
    if (kept.length > 0) this.#links.used.set(this.#key, kept);
    else this.#links.used.delete(this.#key);
  }

  #begin(own: Run, link: ClusterLink): Visit & { readonly scope: Scope } {
    const { definition, tracked, bulkhead } = link;
    const { name, kube, restMapper, cache, removed } = definition.cluster;
    const scope = new Scope(own.signal, removed);
    const { signal } = scope;
    const guard = extendGuard(own.guard, () => removed.throwIfAborted());
    const reads = this.#recorders.get(link) ?? (this.#hasEnded ? NO_READS : tracked.begin(this.#key));
    if (this.#hasEnded) scope.dispose();
    else {
      this.#recorders.set(link, reads);
      this.#links.used.set(this.#key, [...this.#recorders.keys()]);
    }
    const writer = own.writer.inCluster(name, { tracker: cache.writes, signal, guard });
    return {
      scope,
      link,
      run: {
        ...own,
        kube,
        definition,
        restMapper,
        signal,
        guard,
        writer,
        reads,
        wanted: own.wanted.inAnotherCluster(),
      },
      call: (work) =>
        bulkhead.call(own, work).catch((error) => {
          // The removal runs the key again, so this is no failure.
          if (removed.aborted && !this.#hasEnded)
            own.putOff([noWait(`the cluster ${JSON.stringify(name)} has been removed`)]);
          this.retries = link.retries;
          this.failures = (this.failures ?? new Map()).set(error, name);
          throw error;
        }),
      checkSynced: (read: Cache): void => {
        const { state } = read.freshness;
        if (state === 'synced' || this.#hasEnded) return;
        if (state !== 'stopped') own.putOff([untilSynced(read, name)]);
        removed.throwIfAborted();
        const subject = `the informer of ${qualifiedName(read.resource)} in the cluster ${JSON.stringify(name)}`;
        throw new StoppedError(`${subject} has stopped`);
      },
    };
  }
}

const NO_READS: ReadRecorder = { record: () => {}, end: () => {} };
