import { checkKnown } from '../../core/options.ts';
import {
  InformerFactory,
  KinformError,
  LeaderElector,
  type Logger,
  parseSelector,
  type RequestOptions,
  retryOnConflict,
  UsageError,
  WorkQueue,
} from '../../index.ts';
import { checkNumbers } from '../model/settings.ts';
import { type Notify, notifier } from '../observer.ts';
import type { GeneratorObserver, GeneratorOptions } from './options.ts';
import { Pairs } from './pairs.ts';
import { nextStep, type Pair, type Policy, type Step, warningOf } from './plan.ts';
import { Warnings } from './warnings.ts';
import { type AnyWorkloadKind, deployments, statefulSets } from './workloads.ts';
import { perform, readPair } from './writes.ts';

const OPTIONS = [
  'core',
  'namespaces',
  'kinds',
  'selector',
  'protectNonZero',
  'concurrency',
  'backoff',
  'leaderElection',
  'observer',
  'logger',
];

/** Keeps a PodProtector for each selected workload, and removes it only when the workload's end is intended. */
export class ProtectorGenerator {
  readonly #options: GeneratorOptions;
  readonly #policy: Policy;
  readonly #logger: Logger;
  readonly #notify: Notify<GeneratorObserver>;
  readonly #factory: InformerFactory;
  readonly #pairs: Pairs;
  readonly #warnings: Warnings;
  readonly #elector: LeaderElector | undefined;
  #started = false;
  #leading = false;

  constructor(options: GeneratorOptions) {
    checkKnown('a generator', options, OPTIONS);
    const { core, namespaces, kinds = [deployments, statefulSets], leaderElection, concurrency, backoff } = options;
    checkKinds(kinds);
    checkNumbers(1, { concurrency });
    checkNumbers(0, { 'backoff.baseMs': backoff?.baseMs, 'backoff.maxMs': backoff?.maxMs });
    this.#options = options;
    this.#policy = { selector: parseSelector(options.selector ?? ''), protectNonZero: options.protectNonZero ?? false };
    this.#logger = options.logger ?? core.logger;
    this.#notify = notifier(options.observer, this.#logger);
    this.#elector = leaderElection && new LeaderElector(core, leaderElection);
    this.#factory = new InformerFactory(core, { namespaces });
    this.#pairs = new Pairs(this.#factory, kinds);
    this.#warnings = new Warnings(core, this.#logger);
  }

  /** Whether every cache is synced. A standby is ready too. */
  get ready(): boolean {
    const { informers } = this.#factory;
    return informers.length > 0 && informers.every(({ freshness }) => freshness.state === 'synced');
  }

  get leading(): boolean {
    return this.#leading;
  }

  /** Runs until `signal` aborts. Rejects if it cannot start, as when the CRD or a permission is missing. */
  async run({ signal }: { readonly signal?: AbortSignal | undefined } = {}): Promise<void> {
    if (this.#started) throw new UsageError('a generator runs once; make another');
    this.#started = true;
    try {
      await this.#factory.start({ signal, timeoutMs: Infinity });
      await (this.#elector?.run((leadership) => this.#lead(leadership), { signal }) ?? this.#lead({ signal }));
    } catch (error) {
      if (!signal?.aborted) throw error;
    } finally {
      await this.#factory.stop();
    }
  }

  async #lead(term: RequestOptions): Promise<void> {
    const { core, concurrency = 16, backoff } = this.#options;
    const queue = new WorkQueue({
      clock: core.clock,
      backoff: { baseMs: backoff?.baseMs ?? 100, maxMs: backoff?.maxMs ?? 60_000 },
    });
    const unsubscribe = this.#pairs.subscribe((key, initial) =>
      queue.add(key, { priority: initial ? 'low' : 'normal' }),
    );
    // The informers stop when the client is closed.
    const unlisten = this.#factory.informers[0]?.onFreshness(({ state }) => state === 'stopped' && queue.shutdown());
    this.#leading = true;
    try {
      await queue.process((key) => this.#reconcile(key, term), {
        concurrency,
        signal: term.signal,
        onError: (err, protector) => this.#logger.error({ err, protector }, 'cannot reconcile a protector'),
      });
    } finally {
      this.#leading = false;
      unlisten?.();
      unsubscribe();
      queue.shutdown();
    }
  }

  async #reconcile(key: string, term: RequestOptions): Promise<void> {
    const { clock } = this.#options.core;
    const startedAt = clock.monotonic();
    const cached = this.#pairs.get(key);
    const actions: Step['action'][] = [];
    let error: Error | undefined;
    try {
      // The caches say only whether to look. Two of them lag apart, so every write is decided on fresh reads.
      if (nextStep(cached, this.#policy) || this.#warnings.isNews(key, warningOf(cached, this.#policy))) {
        await retryOnConflict(() => this.#converge(key, cached, actions, term), { clock, signal: term.signal });
      }
    } catch (thrown) {
      if (term.signal?.aborted) return;
      error = thrown as Error;
    }
    const [namespace, name] = key.split('/') as [string, string];
    const resource = cached.workload?.kind.resource;
    const durationMs = clock.monotonic() - startedAt;
    this.#notify('onReconcile', { namespace, name, resource, actions, durationMs, error });
    if (error) throw error;
  }

  async #converge(key: string, cached: Pair, actions: Step['action'][], term: RequestOptions): Promise<void> {
    const { core } = this.#options;
    const done = new Set<Step['action']>();
    let pair = await readPair(core, key, cached.workload, term);
    for (let step = nextStep(pair, this.#policy); step; step = nextStep(pair, this.#policy)) {
      const { action } = step;
      if (done.has(action)) throw new KinformError(`the step "${action}" was undone, perhaps by a mutating webhook`);
      pair = await perform(core, step, pair, term);
      done.add(action);
      actions.push(action);
      this.#logger.info({ protector: key, action }, 'wrote a workload or its protector');
    }
    await this.#warnings.set(key, pair, warningOf(pair, this.#policy), term);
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
