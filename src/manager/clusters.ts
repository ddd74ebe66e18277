// A manager's clusters: its own, and those that are added and removed, before it runs or while it does.
import type { FactoryOptions } from '../cache/options.ts';
import { Kube } from '../client/client.ts';
import { type ClusterSet, ManagedCluster } from '../controller/clusters/cluster.ts';
import type { ClusterOptions } from '../controller/clusters/types.ts';
import { type Definition, undeclare } from '../controller/definition.ts';
import { onAbort } from '../core/abort.ts';
import { StoppedError, toError, UsageError } from '../core/errors.ts';
import { Listeners } from '../core/listeners.ts';
import { silentLogger, withFields } from '../core/logger.ts';
import { checkKnown } from '../core/options.ts';
import { outsideRun } from '../core/tracing.ts';
import type { Report } from './report.ts';

const MAX_NAME_LENGTH = 253;

export interface ClustersSetup {
  readonly kube: Kube;
  readonly defaults: FactoryOptions;
  readonly report: Report;
  readonly definitions: () => readonly Definition[];
}

export class Clusters implements ClusterSet {
  readonly home: ManagedCluster;
  readonly changes: Listeners<ManagedCluster>;
  added: readonly ManagedCluster[] = [];
  readonly #setup: ClustersSetup;
  /** For each added cluster, what ends it. */
  readonly #endings = new Map<ManagedCluster, () => Promise<void>>();
  #phase: 'new' | 'started' | 'stopped' = 'new';

  constructor(setup: ClustersSetup) {
    const { kube, defaults, report } = setup;
    this.#setup = setup;
    this.changes = new Listeners((error) => report(toError(error), {}));
    this.home = new ManagedCluster({
      name: 'home',
      kube,
      isHome: true,
      defaults: { ...defaults, onError: (error) => report(error, {}) },
      removed: new AbortController().signal,
      remove: () => Promise.reject(new UsageError("the manager's own cluster cannot be removed")),
    });
  }

  get all(): ManagedCluster[] {
    return [this.home, ...this.added];
  }

  add(name: string, given: Kube, options: ClusterOptions): ManagedCluster {
    this.#checkNew(name, given, options);
    const removal = new AbortController();
    const logger = given.logger === silentLogger ? this.home.kube.logger : given.logger;
    const cluster: ManagedCluster = new ManagedCluster({
      name,
      kube: given.withLogger(withFields(logger, { cluster: name })),
      isHome: false,
      defaults: { ...options, onError: (error) => this.#setup.report(error, { cluster: name }) },
      removed: removal.signal,
      remove: () => this.#remove(cluster),
    });
    const end = (): Promise<void> => {
      unlisten();
      removal.abort(new StoppedError(`the cluster ${JSON.stringify(name)} has been removed`));
      this.#endings.delete(cluster);
      this.added = [...this.#endings.keys()];
      for (const definition of this.#setup.definitions()) undeclare(definition, cluster);
      this.changes.emit(cluster);
      return cluster.cache.stop();
    };
    const unlisten = onAbort(given.closed, () => void end());
    this.#endings.set(cluster, end);
    this.added = [...this.#endings.keys()];
    if (this.#phase === 'started') startCaches(cluster);
    this.changes.emit(cluster);
    return cluster;
  }

  /** Starts the added clusters' caches, and does not wait for them. */
  start(): void {
    this.#phase = 'started';
    for (const cluster of this.added) startCaches(cluster);
  }

  async stop(): Promise<void> {
    this.#phase = 'stopped';
    await Promise.all([this.home.cache.stop(), ...[...this.#endings.values()].map((end) => end())]);
  }

  async #remove(cluster: ManagedCluster): Promise<void> {
    const end = this.#endings.get(cluster);
    const user = this.#setup.definitions().find((definition) => definition.cluster === cluster);
    if (end && user) {
      const name = JSON.stringify(cluster.name);
      throw new UsageError(`cannot remove the cluster ${name}: the controller "${user.name}" reconciles its objects`);
    }
    await (end?.() ?? cluster.cache.stop());
  }

  #checkNew(name: string, kube: Kube, options: ClusterOptions): void {
    if (this.#phase === 'stopped') throw new StoppedError('the manager has stopped');
    if (typeof name !== 'string' || name === '' || name.length > MAX_NAME_LENGTH) {
      throw new UsageError(`a cluster needs a name of 1 to ${MAX_NAME_LENGTH} characters`);
    }
    if (this.all.some((cluster) => cluster.name === name)) {
      const which = name === this.home.name ? ", the manager's own" : '';
      throw new UsageError(`there is already a cluster named ${JSON.stringify(name)}${which}`);
    }
    if (!(kube instanceof Kube)) throw new UsageError('addCluster takes a name and a client; await connect() for one');
    kube.closed.throwIfAborted();
    checkKnown('a cluster', options, ['namespaces', 'resyncMs']);
  }
}

/** A watch that fails says so in the log and in its freshness, and keeps trying. */
function startCaches({ cache }: ManagedCluster): void {
  outsideRun(() => cache.start({ timeoutMs: Infinity })).catch(() => {});
}
