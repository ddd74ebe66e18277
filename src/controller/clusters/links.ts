// A running controller's links to the clusters other than its own, and which keys use which.
import { StoppedError } from '../../core/errors.ts';
import type { WorkQueue } from '../../queue/work-queue.ts';
import { type Definition, definitionIn } from '../definition.ts';
import type { TriggerSink, TriggerSource } from '../source.ts';
import type { TrackedRead } from '../types.ts';
import type { ClusterSet, ManagedCluster } from './cluster.ts';
import { ClusterLink } from './link.ts';

export class ClusterLinks implements TriggerSource {
  readonly clusters: ClusterSet;
  /** The keys whose last run asked which clusters there are. */
  readonly listReaders = new Set<string>();
  /** By key, the links that its last run used. After a run that failed, those of the run before are kept too. */
  readonly used = new Map<string, readonly ClusterLink[]>();
  readonly #definition: Definition;
  readonly #queue: WorkQueue;
  readonly #links = new Map<ManagedCluster, ClusterLink>();
  #sink: TriggerSink | undefined;

  constructor(definition: Definition, clusters: ClusterSet, queue: WorkQueue) {
    this.#definition = definition;
    this.clusters = clusters;
    this.#queue = queue;
  }

  get all(): Iterable<ClusterLink> {
    return this.#links.values();
  }

  start(sink: TriggerSink): () => void {
    this.#sink = sink;
    const { others, declared } = this.#definition;
    const stops = [
      declared.add((cluster) => this.linkTo(cluster).refresh()),
      this.clusters.changes.add((cluster) => this.#clusterChanged(cluster, sink)),
    ];
    for (const cluster of others.keys()) this.linkTo(cluster).refresh();
    return () => {
      this.#sink = undefined;
      for (const stop of stops) stop();
      for (const link of this.#links.values()) link.stop();
    };
  }

  linkTo(cluster: ManagedCluster): ClusterLink {
    const known = this.#links.get(cluster);
    if (known) return known;
    if (!this.#sink) throw new StoppedError(`the controller "${this.#definition.name}" has stopped`);
    const definition = definitionIn(this.#definition, cluster);
    const link = new ClusterLink(definition, this.#sink, this.#queue.newRetryLimit());
    this.#links.set(cluster, link);
    return link;
  }

  /** The tracked reads of a key in the other clusters. */
  describe(key: string): TrackedRead[] {
    return [...this.#links].flatMap(([{ name }, { tracked }]) =>
      tracked.describe(key).map((read) => ({ ...read, cluster: name })),
    );
  }

  keys(): string[] {
    return [...this.listReaders, ...this.used.keys()];
  }

  forget(key: string): void {
    this.listReaders.delete(key);
    for (const link of this.used.get(key) ?? []) {
      link.readyReaders.delete(key);
      link.tracked.forget(key);
    }
    this.used.delete(key);
  }

  #clusterChanged(cluster: ManagedCluster, sink: TriggerSink): void {
    const keys = new Set(this.listReaders);
    const link = this.#links.get(cluster);
    if (link && cluster.removed.aborted) {
      link.stop();
      this.#links.delete(cluster);
      for (const [key, links] of this.used) {
        if (!links.includes(link)) continue;
        const rest = links.filter((other) => other !== link);
        this.used.set(key, rest);
        keys.add(key);
      }
    }
    const reason = { type: cluster.removed.aborted ? 'deleted' : 'created', cluster: cluster.name } as const;
    for (const key of keys) sink.note(key, { reason });
  }
}
