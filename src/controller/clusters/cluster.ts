// One of a manager's clusters: its client, its caches, and what a run needs to write there.
import { Namespace } from '../../api/builtins.ts';
import { InformerFactory } from '../../cache/factory.ts';
import type { FactoryOptions } from '../../cache/options.ts';
import type { Kube } from '../../client/client.ts';
import { ForbiddenError } from '../../client/errors.ts';
import type { Listeners } from '../../core/listeners.ts';
import type { Cache } from '../caches.ts';
import { UNKNOWN_CLUSTER } from '../context/owner-label.ts';
import { RestMapper } from '../context/rest-mapper.ts';
import type { Cluster } from './types.ts';

/** A manager's clusters, as its controllers see them. */
export interface ClusterSet {
  readonly home: ManagedCluster;
  /** Those from `addCluster` that have not been removed. */
  readonly added: readonly ManagedCluster[];
  /** `home`, and then the added ones. */
  readonly all: readonly ManagedCluster[];
  /** Each hears of a cluster that was added or removed. */
  readonly changes: Listeners<ManagedCluster>;
}

export interface ClusterSetup {
  readonly name: string;
  readonly kube: Kube;
  readonly isHome: boolean;
  readonly defaults: FactoryOptions;
  /** Aborts when the cluster is removed. */
  readonly removed: AbortSignal;
  readonly remove: () => Promise<void>;
}

export class ManagedCluster implements Cluster {
  readonly name: string;
  readonly kube: Kube;
  readonly isHome: boolean;
  readonly cache: InformerFactory;
  readonly restMapper: RestMapper;
  readonly removed: AbortSignal;
  readonly remove: () => Promise<void>;
  /** What tells this cluster from any other, once `identify` has resolved. */
  id: string | undefined;

  constructor({ name, kube, isHome, defaults, removed, remove }: ClusterSetup) {
    this.name = name;
    this.kube = kube;
    this.isHome = isHome;
    this.cache = new InformerFactory(kube, defaults);
    this.restMapper = new RestMapper(kube, () => this.caches.map(({ resource }) => resource));
    this.removed = removed;
    this.remove = remove;
  }

  get caches(): Cache[] {
    return this.cache.informers as Cache[];
  }

  get ready(): boolean {
    return !this.removed.aborted && this.caches.every(({ freshness }) => freshness.state === 'synced');
  }

  /** Kubernetes gives a cluster no identity, and the UID of the namespace kube-system is the usual stand-in. */
  async identify(signal: AbortSignal): Promise<string> {
    try {
      this.id ??= (await this.kube.get(Namespace, 'kube-system', { signal })).metadata.uid;
    } catch (err) {
      if (!(err instanceof ForbiddenError)) throw err;
      if (!this.id) {
        const message =
          'children in other clusters will outlive their owners; allow "get" on the namespace kube-system';
        this.kube.logger.warn({ err }, message);
      }
      this.id ??= UNKNOWN_CLUSTER;
    }
    return this.id;
  }
}
