import {
  ForbiddenError,
  type KeyContext,
  KinformError,
  type Logger,
  Manager,
  parseSelector,
  retryOnConflict,
  UsageError,
} from '../../index.ts';
import { type CacheState, statesOf } from '../cache-state.ts';
import { GENERATOR_FINALIZER } from '../model/names.ts';
import { type Notify, notifier } from '../observer.ts';
import { withoutWarningsOf } from '../optional-rights.ts';
import type { GeneratorObserver, GeneratorOptions } from './options.ts';
import { contentChanged, Pairs, protectorKey } from './pairs.ts';
import { nextStep, type Pair, type Policy, type Step, warningOf } from './plan.ts';
import { type AnyWorkloadKind, deployments, statefulSets } from './workloads.ts';
import { perform, readPair } from './writes.ts';

/** Keeps a PodProtector for each selected workload, and removes it only when the workload's end is intended. */
export class ProtectorGenerator {
  readonly #core: GeneratorOptions['core'];
  readonly #policy: Policy;
  readonly #logger: Logger;
  readonly #notify: Notify<GeneratorObserver>;
  readonly #options: GeneratorOptions;
  #current: { readonly manager: Manager; readonly pairs: Pairs };
  /** By key, the warning that was last reported. Each is reported once for as long as it stands. */
  readonly #warned = new Map<string, string>();

  constructor(options: GeneratorOptions) {
    const { core, namespaces, leaderElection, kinds = [deployments, statefulSets], ...rest } = options;
    const { selector = '', protectNonZero = false, concurrency, backoff, observer, logger, ...unknown } = rest;
    for (const name of Object.keys(unknown)) throw new UsageError(`a generator has no option ${JSON.stringify(name)}`);
    checkKinds(kinds);
    this.#core = core;
    this.#options = options;
    this.#policy = { selector: parseSelector(selector ?? ''), protectNonZero };
    this.#logger = logger ?? core.logger;
    this.#notify = notifier(observer, this.#logger);
    this.#current = this.#assemble(kinds);
  }

  /** Whether every cache is synced. A standby is ready too. */
  get ready(): boolean {
    return this.#current.manager.ready;
  }

  get leading(): boolean {
    return this.#current.manager.isLeader;
  }

  /** Whether each cache is current. */
  get caches(): readonly CacheState[] {
    const { protectors, workloads } = this.#current.pairs;
    return statesOf([protectors, ...workloads.map(({ informer }) => informer)]);
  }

  /** Runs until `signal` aborts. Rejects if it cannot start, as when the CRD or a permission is missing. */
  async run({ signal }: { readonly signal?: AbortSignal | undefined } = {}): Promise<void> {
    try {
      await this.#current.manager.run({ signal, handleSignals: false });
    } catch (err) {
      if (signal?.aborted && !(err instanceof UsageError)) return;
      if (!this.#refusesOptionalKind(err)) throw err;
      this.#logger.warn({ err }, 'StatefulSets may not be watched, so only Deployments are protected');
      this.#current = this.#assemble([deployments]);
      await this.run({ signal });
    }
  }

  /** Whether `err` refuses the first list of StatefulSets, which were not asked for by name. */
  #refusesOptionalKind(err: unknown): boolean {
    if (this.#options.kinds || !(err instanceof ForbiddenError) || err.action.resource !== 'statefulsets.apps') {
      return false;
    }
    return this.#current.pairs.workloads.some(
      ({ kind, informer }) => kind === statefulSets && informer.resourceVersion() === undefined,
    );
  }

  #assemble(kinds: readonly AnyWorkloadKind[]): { manager: Manager; pairs: Pairs } {
    const { namespaces, leaderElection, concurrency = 16, backoff } = this.#options;
    const manager = new Manager(this.#core, {
      namespaces,
      leaderElection,
      logger: withoutWarningsOf(this.#logger, (err) => this.#refusesOptionalKind(err)),
      preflight: false,
      maxStaleMs: 0,
      syncTimeoutMs: Infinity,
      shutdownTimeoutMs: 5000,
      onError: (err, { key }) =>
        this.#logger.error({ err, protector: key }, key ? 'cannot reconcile a protector' : 'background work failed'),
    });
    const pairs = new Pairs(manager.cache, kinds);
    const reconcile = (_: unknown, ctx: KeyContext): Promise<void> => this.#reconcile(ctx);
    const controller = manager.controller(pairs.protectors, {
      name: GENERATOR_FINALIZER,
      when: contentChanged,
      concurrency,
      backoff: { baseMs: backoff?.baseMs ?? 100, maxMs: backoff?.maxMs ?? 60_000 },
    });
    controller.reconcile(reconcile).onGone(reconcile);
    for (const { kind, informer } of pairs.workloads) {
      controller.watches(informer, (workload) => protectorKey(kind, workload), { when: contentChanged });
    }
    return { manager, pairs };
  }

  async #reconcile(ctx: KeyContext): Promise<void> {
    const { clock } = this.#core;
    const { key, signal } = ctx;
    const startedAt = clock.monotonic();
    const cached = this.#current.pairs.get(key);
    const actions: Step['action'][] = [];
    let error: Error | undefined;
    try {
      // The caches say only whether to look. Two of them lag apart, so every write is decided on fresh reads.
      if (nextStep(cached, this.#policy) || this.#warned.get(key) !== warningOf(cached, this.#policy)?.message) {
        await retryOnConflict(() => this.#converge(ctx, cached, actions), { clock, signal });
      }
    } catch (thrown) {
      if (signal.aborted) return;
      error = thrown as Error;
    }
    const [namespace, name] = key.split('/') as [string, string];
    const resource = cached.workload?.kind.resource;
    const durationMs = clock.monotonic() - startedAt;
    this.#notify('onReconcile', { namespace, name, resource, actions, durationMs, error });
    if (error) throw error;
  }

  async #converge(ctx: KeyContext, cached: Pair, actions: Step['action'][]): Promise<void> {
    const { key } = ctx;
    const done = new Set<Step['action']>();
    let pair = await readPair(this.#core, ctx, cached.workload);
    for (let step = nextStep(pair, this.#policy); step; step = nextStep(pair, this.#policy)) {
      const { action } = step;
      if (done.has(action)) throw new KinformError(`the step "${action}" was undone, perhaps by a mutating webhook`);
      pair = await perform(this.#core, ctx, step, pair);
      done.add(action);
      actions.push(action);
      this.#logger.info({ protector: key, action }, 'wrote a workload or its protector');
    }
    const warning = warningOf(pair, this.#policy);
    const about = pair.workload?.object ?? pair.protector;
    if (!(warning && about)) return void this.#warned.delete(key);
    if (this.#warned.get(key) === warning.message) return;
    this.#warned.set(key, warning.message);
    this.#logger.warn({ protector: key, reason: warning.reason }, warning.message);
    ctx.event({ ...warning, type: 'Warning', about });
  }
}

function checkKinds(kinds: readonly AnyWorkloadKind[]): void {
  const names = new Set<string>();
  for (const { resource } of kinds) {
    const name = resource.kind.toLowerCase();
    if (!resource.namespaced) throw new UsageError(`a workload must be namespaced, unlike a ${resource.kind}`);
    if (names.has(name)) throw new UsageError(`two kinds named ${resource.kind} would share their protectors' names`);
    names.add(name);
  }
}
