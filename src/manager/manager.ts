import { types } from 'node:util';
import type { KubeObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import type { InformerFactory } from '../cache/factory.ts';
import type { Kube } from '../client/client.ts';
import type { Cluster, ClusterOptions } from '../controller/clusters/types.ts';
import { Controller, type Host } from '../controller/controller.ts';
import { declaredNeed } from '../controller/definition.ts';
import type { ControllerOptions, NeedsOptions } from '../controller/options.ts';
import type { Watchable } from '../controller/types.ts';
import { onAbort, Scope } from '../core/abort.ts';
import { StoppedError, UsageError } from '../core/errors.ts';
import { silentLogger } from '../core/logger.ts';
import { checkKnown } from '../core/options.ts';
import { LeaderElector } from '../election/elector.ts';
import { ShardGroup } from '../election/shards/group.ts';
import { WebhookBuilder } from '../webhook/builder.ts';
import type { AdmissionOptions } from '../webhook/options.ts';
import { type ServerSettings, serverSettings } from '../webhook/settings.ts';
import type { Converters } from '../webhook/types.ts';
import { Clusters } from './clusters.ts';
import { debugPages, type Inspectable } from './debug-pages.ts';
import { warnOfMistakes } from './declaration-warnings.ts';
import { Declarations } from './declarations.ts';
import { inspectKey } from './inspection.ts';
import { LeaderWork } from './leader-work.ts';
import type { Manifest, ManifestOptions } from './manifests/options.ts';
import type { Metrics } from './metrics.ts';
import type { ManagerOptions, RunOptions, TaskOptions } from './options.ts';
import { preflight } from './preflight.ts';
import { cacheProblems, failingChecks } from './readiness.ts';
import { type Report, reporter } from './report.ts';
import { startGroup, type Task } from './runnable-group.ts';
import { Servers } from './servers.ts';
import { checkManagerOptions, groupOf, onLoopback, probesOf, SHUTDOWN_TIMEOUT_MS } from './settings.ts';
import { ShardedWork } from './sharded-work.ts';
import { stderrLogger } from './stderr-logger.ts';
import type { WebhookGroup } from './webhook-group.ts';
import type { Work, WorkSetup } from './work.ts';

const SIGNALS = ['SIGTERM', 'SIGINT'] as const;

/** Runs an operator. It starts servers, webhooks, caches, work on every replica and the leader's work, and stops them in reverse. */
export class Manager {
  /** Makes informers that the manager starts, checks and measures. Controllers share them. */
  readonly cache: InformerFactory;
  /** The ports in use, once they are open. */
  readonly ports: { probes?: number; metrics?: number; webhooks?: number; debug?: number } = {};
  readonly #kube: Kube;
  readonly #clusters: Clusters;
  readonly #report: Report;
  readonly #declared: Declarations;
  readonly #work: Work;
  readonly #checks = new Map<string, () => boolean>();
  readonly #controllers: Inspectable[] = [];
  readonly #servers: Servers;
  #options: ManagerOptions;
  /** In a test, the client that installs what the manager needs. */
  #admin: Kube | undefined;
  #metrics: Metrics | undefined;
  #webhooks: WebhookGroup | undefined;
  #phase: 'new' | 'starting' | 'running' | 'stopping' = 'new';
  #hasSynced = false;

  constructor(kube: Kube, options: ManagerOptions = {}) {
    const { namespaces, resyncMs, leaderElection, sharding, onError, logger } = checkManagerOptions(options);
    this.#kube = kube.withLogger(logger ?? (kube.logger === silentLogger ? stderrLogger(kube.clock) : kube.logger));
    this.#options = options;
    this.#servers = new Servers(this.#kube.logger);
    this.#report = reporter(this.#kube.logger, onError);
    this.#clusters = new Clusters({
      kube: this.#kube,
      defaults: { namespaces, resyncMs },
      report: this.#report,
      definitions: () => this.#declared.definitions,
    });
    this.cache = this.#clusters.home.cache;
    this.#declared = new Declarations(this.#clusters);
    const setup: WorkSetup = {
      clusters: this.#clusters,
      declared: this.#declared,
      report: this.#report,
      observerOf: (definition) => this.#metrics?.observers.get(definition),
    };
    this.#work = sharding
      ? new ShardedWork(setup, new ShardGroup(this.#kube, sharding))
      : new LeaderWork(setup, leaderElection && new LeaderElector(this.#kube, leaderElection));
    // A bad option is refused here, and not at the start.
    this.#webhookSettings();
  }

  /** What `/readyz` says: started, not stopping, no cache unsynced or too stale, and no check failing. A standby is ready too. */
  get ready(): boolean {
    return this.#problems().length === 0;
  }

  /** Whether the leader's tasks run in this process. Without sharding, so do the controllers. */
  get isLeader(): boolean {
    return this.#work.isLeader;
  }

  /** The identity of the process that was last seen to lead, if there is an election or sharding. */
  get leader(): string | undefined {
    return this.#work.leader;
  }

  /** The manager's own cluster, for `ctx.in`. */
  get home(): Cluster {
    return this.#clusters.home;
  }

  /** The clusters that have been added and not removed. */
  get clusters(): Cluster[] {
    return [...this.#clusters.added];
  }

  /**
   * Lets controllers watch, read and write in another cluster, at any time before the manager has stopped. The manager
   * neither waits for that cluster nor counts it in its readiness. Closing `kube` removes it.
   */
  addCluster(name: string, kube: Kube, options: ClusterOptions = {}): Cluster {
    return this.#clusters.add(name, kube, options);
  }

  /** Declares a controller of a primary resource. Finish it with `reconcile` before `run`. */
  controller<T extends KubeObject>(source: Watchable<T>, options: ControllerOptions<NoInfer<T>> = {}): Controller<T> {
    const host: Host = {
      clusters: this.#clusters,
      checkOpen: () => this.#checkOpen(),
      trigger: (definition, key, how) => this.#work.loops.get(definition)?.trigger(key, how),
      inspect: (definition, key) => inspectKey(this.#work, definition, key),
    };
    const controller = new Controller(host, source, options);
    if (this.#declared.definitions.some(({ name }) => name === controller.name)) {
      throw new UsageError(`there is already a controller named "${controller.name}"; give this one a name`);
    }
    this.#declared.definitions.push(controller.definition);
    this.#controllers.push(controller);
    return controller;
  }

  /** Declares admission webhooks for a resource. They run on every replica. */
  webhook<T extends KubeObject>(resource: Resource<T>, options: AdmissionOptions = {}): WebhookBuilder<T> {
    this.#checkServesWebhooks();
    return new WebhookBuilder(resource, options, (hook) => {
      this.#checkOpen();
      this.#declared.addHook(hook);
    });
  }

  /** Declares how two versions of a custom resource become each other. Further versions are reached through a chain. */
  conversion<Old extends KubeObject, New extends KubeObject>(
    older: Resource<Old>,
    newer: Resource<New>,
    converters: NoInfer<Converters<Old, New>>,
  ): this {
    this.#checkServesWebhooks();
    this.#declared.conversions.add(older, newer, converters);
    return this;
  }

  /** Adds verbs that a task or a webhook uses to the preflight and the manifests, by default in the manager's namespaces. */
  needs(resource: Resource, verbs: readonly string[], options: NeedsOptions = {}): this {
    this.#checkOpen();
    this.#declared.otherNeeds.push(declaredNeed(resource, verbs, options, () => this.#options.namespaces));
    return this;
  }

  /** All that the operator needs in a cluster, in an order that can be applied. It sends no request. */
  async manifests(options: ManifestOptions): Promise<Manifest[]> {
    const { manifestsOf } = await import('./manifests/manifests.ts');
    return manifestsOf(this.#declared, this.#options, options, this.#kube.logger);
  }

  /** @internal Makes `run` serve on loopback, and install with `admin`. Returns the namespaces that must exist. */
  prepareForTest(admin: Kube): string[] {
    this.#checkOpen();
    this.#admin = admin;
    this.#options = onLoopback(this.#options);
    return [this.#work.lease, this.#webhookSettings()].flatMap((settings) => settings?.namespace ?? []);
  }

  /** Runs `task` in one of the start groups: by default, each time this process becomes the leader. */
  add(task: Task, options: TaskOptions = {}): this {
    this.#checkOpen();
    this.#declared.tasks[groupOf(options)].push(task);
    return this;
  }

  /** The manager is ready only while `check` returns true. It must not be async. `/readyz` gives its name. */
  addReadinessCheck(name: string, check: () => boolean): this {
    this.#checkOpen();
    if (typeof check !== 'function' || types.isAsyncFunction(check)) {
      throw new UsageError('a readiness check is a function that returns a boolean, and is not async');
    }
    if (this.#checks.has(name))
      throw new UsageError(`there is already a readiness check named ${JSON.stringify(name)}`);
    this.#checks.set(name, check);
    return this;
  }

  /**
   * Resolves after a clean shutdown. Rejects, with everything stopped, if the start fails, a task throws, or work
   * outlasts `shutdownTimeoutMs`. A lost leadership is not an end: the process stands by and campaigns again.
   */
  async run(options: RunOptions = {}): Promise<void> {
    checkKnown('run', options, ['signal', 'handleSignals']);
    const { signal, handleSignals = true } = options;
    this.#checkOpen();
    const idle = this.#declared.definitions.find(
      (definition) => !(definition.reconcile || definition.onGone || definition.finalizers.size > 0),
    );
    if (idle) throw new UsageError(`the controller "${idle.name}" has nothing to do; call reconcile on it`);
    this.#phase = 'starting';
    const stop = new Scope(
      signal,
      this.#kube.closed,
      ...this.#declared.definitions.map(({ cluster }) => cluster.removed),
    );
    const failures: unknown[] = [];
    const shutDown = (): void => stop.abort(new StoppedError('the manager is shutting down'));
    const fail = (error: unknown): void => {
      failures.push(error);
      shutDown();
    };
    if (handleSignals) for (const name of SIGNALS) process.once(name, shutDown);
    onAbort(stop.signal, () => {
      this.#phase = 'stopping';
    });
    const setup = { clock: this.#kube.clock, graceMs: this.#options.shutdownTimeoutMs ?? SHUTDOWN_TIMEOUT_MS, fail };
    let stopServers = async (): Promise<void> => {};
    try {
      await this.#listen(stop.signal);
      stopServers = startGroup(setup, this.#declared.tasks.servers);
      await this.#checkAccess(stop.signal);
      await this.#startWebhooks(stop.signal);
      await this.#work.proveFence(stop.signal);
      await this.#startCaches(stop.signal);
      this.#phase = 'running';
      const stopReplicaWork = startGroup(setup, this.#declared.tasks.replicas);
      await this.#work.run({ ...setup, stopping: stop.signal }).catch(fail);
      await stopReplicaWork();
    } catch (error) {
      if (!stop.signal.aborted) fail(error);
    }
    stop.dispose();
    await this.#webhooks?.stop(this.#admin);
    await this.#clusters.stop();
    await stopServers();
    await this.#servers.close();
    this.#metrics?.stop();
    for (const name of SIGNALS) process.off(name, shutDown);
    if (failures.length > 0) throw failures[0];
  }

  async #listen(signal: AbortSignal): Promise<void> {
    const { metrics, webhooks, debug } = this.#options;
    const probes = probesOf(this.#options);
    signal.throwIfAborted();
    if (probes) {
      this.ports.probes = await this.#servers.serveProbes(probes, {
        '/healthz': () => [],
        '/readyz': () => this.#problems(),
        ...(webhooks && { '/readyz/webhooks': () => this.#webhookProblems() }),
      });
    }
    if (metrics) await this.#measure(metrics);
    if (debug)
      this.ports.debug = await this.#servers.serveDebug(
        debug,
        debugPages(this.#controllers, this.#work, this.#clusters),
      );
  }

  async #checkAccess(signal: AbortSignal): Promise<void> {
    if (this.#options.preflight === false) return;
    const { lease } = this.#work;
    await preflight(this.#kube, this.#declared.needs(lease, this.#webhookSettings()), signal, lease);
  }

  async #startWebhooks(signal: AbortSignal): Promise<void> {
    const [kube, declared, settings] = [this.#kube, this.#declared, this.#webhookSettings()];
    if (settings) {
      const { WebhookGroup } = await import('./webhook-group.ts');
      const observer = this.#metrics?.webhookObserver(declared);
      this.#webhooks = new WebhookGroup({
        kube,
        settings,
        declared,
        observer,
        report: this.#report,
        hasSynced: () => this.#hasSynced,
      });
      await this.#webhooks.start(signal);
      this.ports.webhooks = this.#webhooks.webhooks.port;
    }
    if (!(settings?.url || this.#admin)) return;
    declared.checkEnforced(declared.ownResources, settings);
    const { install } = await import('./installation.ts');
    const { lease } = this.#work;
    await install({ kube, admin: this.#admin, declared, webhooks: this.#webhooks?.webhooks, lease, signal });
  }

  async #startCaches(signal: AbortSignal): Promise<void> {
    this.#clusters.start();
    await this.cache.start({ signal, timeoutMs: this.#options.syncTimeoutMs });
    signal.throwIfAborted();
    this.#hasSynced = true;
    void warnOfMistakes(this.#kube, this.#declared.caches, { signal, mayProbe: this.#options.preflight !== false });
  }

  async #measure({ host, port, registry: given }: NonNullable<ManagerOptions['metrics']>): Promise<void> {
    this.#metrics = new (await import('./metrics.ts')).Metrics(given);
    this.#metrics.start({ clusters: this.#clusters, definitions: this.#declared.definitions, work: this.#work });
    if (port !== undefined)
      this.ports.metrics = await this.#servers.serveMetrics({ host, port }, this.#metrics.registry);
  }

  #problems(): string[] {
    if (this.#phase === 'stopping') return ['the manager is stopping'];
    const problems = cacheProblems(this.#declared.caches, this.#options.maxStaleMs ?? 30_000).concat(
      failingChecks(this.#checks),
    );
    return this.#phase === 'running' ? problems : ['the manager has not started', ...problems];
  }

  #webhookProblems(): string[] {
    if (this.#phase === 'stopping') return ['the manager is stopping'];
    return this.#webhooks?.problems ?? ['the webhooks are not being served'];
  }

  #webhookSettings(): ServerSettings | undefined {
    const { webhooks } = this.#options;
    return webhooks === undefined ? undefined : serverSettings(webhooks, this.#kube.namespace);
  }

  #checkServesWebhooks(): void {
    this.#checkOpen();
    if (!this.#options.webhooks)
      throw new UsageError('to serve webhooks, give the manager the option webhooks: { name }');
  }

  #checkOpen(): void {
    if (this.#phase !== 'new')
      throw new UsageError('this manager has been run; declare everything first, and run it once');
  }
}
