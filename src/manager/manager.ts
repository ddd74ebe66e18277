import { types } from 'node:util';
import type { KubeObject } from '../api/object.ts';
import { InformerFactory } from '../cache/factory.ts';
import type { Kube } from '../client/client.ts';
import type { Cache } from '../controller/caches.ts';
import { RestMapper } from '../controller/context/rest-mapper.ts';
import { Controller, type Host } from '../controller/controller.ts';
import type { Definition } from '../controller/definition.ts';
import { Loop } from '../controller/loop.ts';
import type { ControllerOptions } from '../controller/options.ts';
import type { Watchable } from '../controller/types.ts';
import { onAbort, Scope, sleep } from '../core/abort.ts';
import { systemClock } from '../core/clock.ts';
import { StoppedError, UsageError } from '../core/errors.ts';
import { silentLogger } from '../core/logger.ts';
import { checkKnown } from '../core/options.ts';
import { LeaderElector } from '../election/elector.ts';
import type { Leadership } from '../election/term.ts';
import { Endpoints, type Page } from '../server/endpoints.ts';
import { warnOfMistakes } from './declaration-warnings.ts';
import type { Metrics } from './metrics.ts';
import type { ManagerOptions, RunOptions, TaskGroup, TaskOptions } from './options.ts';
import { cacheNeed, leaseNeeds, preflight } from './preflight.ts';
import { cacheProblems, failingChecks } from './readiness.ts';
import { type Report, reporter } from './report.ts';
import { type GroupSetup, RunnableGroup, startGroup, type Task } from './runnable-group.ts';
import { checkManagerOptions, groupOf } from './settings.ts';
import { stderrLogger } from './stderr-logger.ts';

const SIGNALS = ['SIGTERM', 'SIGINT'] as const;
/** A new leader's work waits this long for every cache to catch up. After that, only the keys of a slow cache wait. */
const CATCH_UP_GRACE_MS = 2000;

/** Runs controllers. It starts servers, caches, work on every replica and the leader's work, and stops them in reverse. */
export class Manager {
  /** Makes informers that the manager starts, checks and measures. Controllers share them. */
  readonly cache: InformerFactory;
  /** The ports in use, once they are open. */
  readonly ports: { probes?: number; metrics?: number } = {};
  readonly #kube: Kube;
  readonly #options: ManagerOptions;
  readonly #elector: LeaderElector | undefined;
  readonly #report: Report;
  readonly #restMapper: RestMapper;
  readonly #definitions: Definition[] = [];
  readonly #tasks: Record<TaskGroup, Task[]> = { servers: [], replicas: [], leader: [] };
  readonly #checks = new Map<string, () => boolean>();
  readonly #loops = new Map<Definition, Loop>();
  readonly #endpoints: Endpoints;
  #metrics: Metrics | undefined;
  #phase: 'new' | 'starting' | 'running' | 'stopping' = 'new';
  #leading = false;

  constructor(kube: Kube, options: ManagerOptions = {}) {
    const { namespaces, resyncMs, leaderElection, onError, logger } = checkManagerOptions(options);
    this.#kube = kube.withLogger(logger ?? (kube.logger === silentLogger ? stderrLogger(kube.clock) : kube.logger));
    this.#options = options;
    this.#endpoints = new Endpoints(this.#kube.logger);
    this.#report = reporter(this.#kube.logger, onError);
    this.#elector = leaderElection && new LeaderElector(this.#kube, leaderElection);
    this.cache = new InformerFactory(this.#kube, { namespaces, resyncMs, onError: (error) => this.#report(error, {}) });
    this.#restMapper = new RestMapper(this.#kube, () => this.#caches().map(({ resource }) => resource));
  }

  /** What `/readyz` says: started, not stopping, no cache unsynced or too stale, and no check failing. A standby is ready too. */
  get ready(): boolean {
    return this.#problems().length === 0;
  }

  /** Whether the controllers are at work in this process. */
  get isLeader(): boolean {
    return this.#leading && (this.#elector?.isLeader ?? true);
  }

  /** Declares a controller of a primary resource. Finish it with `reconcile` before `run`. */
  controller<T extends KubeObject>(source: Watchable<T>, options: ControllerOptions<NoInfer<T>> = {}): Controller<T> {
    const host: Host = {
      factory: this.cache,
      fieldManager: this.#kube.fieldManager,
      checkOpen: () => this.#checkOpen(),
      trigger: (definition, key, how) => this.#loops.get(definition)?.trigger(key, how),
    };
    const controller = new Controller(host, source, options);
    if (this.#definitions.some(({ name }) => name === controller.name)) {
      throw new UsageError(`there is already a controller named "${controller.name}"; give this one a name`);
    }
    this.#definitions.push(controller.definition);
    return controller;
  }

  /** Runs `task` in one of the start groups: by default, each time this process becomes the leader. */
  add(task: Task, options: TaskOptions = {}): this {
    this.#checkOpen();
    this.#tasks[groupOf(options)].push(task);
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
    const idle = this.#definitions.find(
      (definition) => !(definition.reconcile || definition.onGone || definition.finalizers.size > 0),
    );
    if (idle) throw new UsageError(`the controller "${idle.name}" has nothing to do; call reconcile on it`);
    this.#phase = 'starting';
    const stop = new Scope(signal, this.#kube.closed);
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
    const setup = { clock: this.#kube.clock, graceMs: this.#options.shutdownTimeoutMs ?? 20_000, fail };
    let stopServers = async (): Promise<void> => {};
    try {
      await this.#listen(stop.signal);
      stopServers = startGroup(setup, this.#tasks.servers);
      await this.#startCaches(stop.signal);
      this.#phase = 'running';
      const stopReplicaWork = startGroup(setup, this.#tasks.replicas);
      const leaderSetup = { ...setup, stopping: stop.signal };
      await (this.#elector ? this.#campaign(this.#elector, leaderSetup) : this.#lead(leaderSetup)).catch(fail);
      await stopReplicaWork();
    } catch (error) {
      if (!stop.signal.aborted) fail(error);
    }
    stop.dispose();
    await this.cache.stop();
    await stopServers();
    await this.#endpoints.close();
    this.#metrics?.stop();
    for (const name of SIGNALS) process.off(name, shutDown);
    if (failures.length > 0) throw failures[0];
  }

  async #listen(signal: AbortSignal): Promise<void> {
    const { probes, metrics } = this.#options;
    signal.throwIfAborted();
    if (probes) {
      const pages = { '/healthz': () => verdict([]), '/readyz': () => verdict(this.#problems()) };
      this.ports.probes = await this.#endpoints.serve(probes, pages);
    }
    if (metrics) await this.#measure(metrics);
  }

  async #startCaches(signal: AbortSignal): Promise<void> {
    const { syncTimeoutMs } = this.#options;
    const checksAccess = this.#options.preflight !== false;
    if (checksAccess) {
      const lease = this.#elector ? leaseNeeds(this.#elector.settings) : [];
      const needs = [
        ...this.#caches().map(cacheNeed),
        ...this.#definitions.flatMap((definition) => definition.needs),
        ...lease,
      ];
      await preflight(this.#kube, needs, signal);
    }
    await this.cache.start({ signal, timeoutMs: syncTimeoutMs });
    signal.throwIfAborted();
    void warnOfMistakes(this.#kube, this.#caches(), { signal, mayProbe: checksAccess });
  }

  async #measure({ host, port, registry: given }: NonNullable<ManagerOptions['metrics']>): Promise<void> {
    this.#metrics = new (await import('./metrics.ts')).Metrics(given);
    this.#metrics.start({
      kube: this.#kube,
      definitions: this.#definitions,
      elector: this.#elector,
      caches: () => this.#caches(),
      queueOf: (definition) => this.#loops.get(definition)?.queue,
    });
    const { registry } = this.#metrics;
    const page = async (): Promise<Page> => ({ contentType: registry.contentType, body: await registry.metrics() });
    if (port !== undefined) this.ports.metrics = await this.#endpoints.serve({ host, port }, { '/metrics': page });
  }

  /** The elector hears of a shutdown only when no work is in progress, so the Lease is renewed through the drain. */
  async #campaign(elector: LeaderElector, setup: GroupSetup): Promise<void> {
    const campaign = new AbortController();
    const resignIfIdle = (): void => {
      if (setup.stopping.aborted && !this.#leading) campaign.abort();
    };
    onAbort(setup.stopping, resignIfIdle);
    await elector.run((leadership) => this.#lead(setup, leadership).finally(resignIfIdle), campaign);
  }

  async #lead(setup: GroupSetup, leadership?: Leadership): Promise<void> {
    if (setup.stopping.aborted) return;
    const group = new RunnableGroup(setup, leadership);
    let catchingUp: Promise<void> | undefined =
      leadership &&
      this.#catchUp(setup.stopping, leadership.signal).then(() => {
        catchingUp = undefined;
      });
    const shared = {
      kube: this.#kube,
      tracker: this.cache.writes,
      restMapper: this.#restMapper,
      report: this.#report,
      fence: group.fence,
      pause: () => catchingUp ?? this.#elector?.lateRenewal,
    };
    const controllers = this.#definitions.map((definition): Task => {
      // A cache that only other controllers read does not hold this one up.
      const matters = (cache: Cache): boolean =>
        definition.caches.has(cache) || !this.#definitions.some(({ caches }) => caches.has(cache));
      const caches = (): Cache[] => this.#caches().filter(matters);
      const loop = new Loop(definition, { ...shared, caches, observer: this.#metrics?.observers.get(definition) });
      this.#loops.set(definition, loop);
      return ({ signal }) => loop.run(signal);
    });
    const tasks = this.#tasks.leader.map(
      (task): Task =>
        async (term) => {
          if (catchingUp) await catchingUp;
          return task(term);
        },
    );
    this.#leading = true;
    await group.run([...controllers, ...tasks]);
    this.#leading = false;
    this.#loops.clear();
  }

  /** A standby's caches may lack the last writes of the leader before it. */
  async #catchUp(...signals: AbortSignal[]): Promise<void> {
    const scope = new Scope(...signals);
    void this.cache.writes.catchUp().then(() => scope.abort());
    await sleep(systemClock, CATCH_UP_GRACE_MS, scope.signal).catch(() => {});
    scope.dispose();
  }

  #caches(): Cache[] {
    return this.cache.informers as Cache[];
  }

  #problems(): string[] {
    if (this.#phase === 'stopping') return ['the manager is stopping'];
    const problems = cacheProblems(this.#caches(), this.#options.maxStaleMs ?? 30_000).concat(
      failingChecks(this.#checks),
    );
    return this.#phase === 'running' ? problems : ['the manager has not started', ...problems];
  }

  #checkOpen(): void {
    if (this.#phase !== 'new')
      throw new UsageError('this manager has been run; declare everything first, and run it once');
  }
}

function verdict(problems: readonly string[]): Page {
  return problems.length === 0 ? { body: 'ok\n' } : { status: 503, body: `${problems.join('\n')}\n` };
}
