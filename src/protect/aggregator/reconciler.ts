import { onAbort } from '../../core/abort.ts';
import { every } from '../../core/clock.ts';
import { toError } from '../../core/errors.ts';
import { terminalSafe } from '../../core/text.ts';
import {
  ConflictError,
  EventRecorder,
  InformerFactory,
  keyOf,
  type Leadership,
  NotFoundError,
  type Pod,
  WorkQueue,
} from '../../index.ts';
import type { CacheState } from '../cache-state.ts';
import { type AggregationPlan, planAggregation, planInvalid } from '../model/aggregation.ts';
import { basisOf } from '../model/count-stamp.ts';
import type { PodProtector, PodProtectorStatus } from '../model/protector.ts';
import { selectorError } from '../model/selectors.ts';
import { settingsOf } from '../model/settings.ts';
import { Settlement } from '../model/settlement.ts';
import { cellOf } from '../model/status.ts';
import { ProtectorCache } from '../protector-cache.ts';
import { Heartbeat } from './heartbeat.ts';
import { NextEventPool } from './next-event-pool.ts';
import { PodFeed } from './pod-feed.ts';
import type { AggregatorSettings } from './settings.ts';

/** Webhooks write the same status, so conflicts are ordinary. Past this many in a row, the queue's backoff applies. */
const MAX_ATTEMPTS = 4;
/** Events expire, by default after an hour, so the one on an invalid protector is recorded again this often. */
const REMIND_MS = 1_800_000;

/**
 * One term of leadership. Its caches begin with the term, so they are at least as new as the takeover,
 * and so does every wait for an unused reservation.
 */
export class Reconciler {
  readonly pool: NextEventPool;
  readonly #settings: AggregatorSettings;
  readonly #term: Leadership;
  readonly #factories: readonly [core: InformerFactory, worker: InformerFactory];
  readonly #protectors: ProtectorCache;
  readonly #pods: PodFeed;
  readonly #queue: WorkQueue;
  readonly #heartbeat: Heartbeat;
  readonly #events: EventRecorder;
  /** Only for protectors that have reservations in this cell. */
  readonly #settlements = new Map<string, Settlement>();
  /** The pod feed's epoch when the watch brought each version. */
  readonly #seenIn = new WeakMap<PodProtector, number>();
  #freshnessChanges = 0;

  constructor(settings: AggregatorSettings, term: Leadership) {
    const { core, worker, clock, logger, notify, backoff, rights } = settings;
    const onError = (err: Error): void => logger.error({ err }, 'cannot handle an event');
    const inCore = new InformerFactory(core, {
      namespaces: settings.protectorNamespaces,
      labelSelector: settings.protectorSelector,
      onError,
    });
    const inWorker = new InformerFactory(worker, {
      namespaces: settings.podNamespaces,
      labelSelector: settings.podSelector,
      onError,
    });
    this.#settings = settings;
    this.#term = term;
    this.#factories = [inCore, inWorker];
    this.pool = new NextEventPool(clock);
    this.#queue = new WorkQueue({ clock, backoff });
    this.#heartbeat = new Heartbeat(settings, term);
    this.#events = new EventRecorder(core, {
      ...term,
      component: 'kinform.dev/aggregator',
      onError: rights.onEventError,
    });
    this.#protectors = new ProtectorCache(core, inCore, {
      selectorOf: (spec) => spec.aggregationSelector ?? spec.selector,
      onChange: (key, what) => this.#protectorChanged(key, what),
      onInvalid: (protector, error) => {
        const { namespace = '', name } = protector.metadata;
        logger.error({ err: error, protector: keyOf(protector) }, 'a protector has an invalid selector');
        notify('onInvalidProtector', { namespace, name, error });
      },
    });
    const events = {
      onPod: this.#podChanged.bind(this),
      onRelist: this.#drainPool.bind(this),
      onNamespace: (namespace: string): void => {
        for (const protector of this.#protectors.informer.list({ namespace })) this.#wake(keyOf(protector));
      },
    };
    this.#pods = new PodFeed(settings, inWorker, events, term.signal);
  }

  get caches(): readonly CacheState[] {
    return [this.#protectors.informer, this.#pods.informer];
  }

  get synced(): boolean {
    return this.caches.every(({ freshness }) => freshness.state === 'synced');
  }

  get invalid(): ReadonlySet<string> {
    return this.#protectors.invalid;
  }

  /** Runs until the term ends or a client is closed. Rejects if a cache cannot start. */
  async run(): Promise<void> {
    const { clock, waitMs, podRelistMs, concurrency, logger } = this.#settings;
    const { signal } = this.#term;
    for (const { informer } of [this.#protectors, this.#pods]) {
      informer.onFreshness(({ state }) => {
        if (state === 'stopped') this.#queue.shutdown();
        else void this.#freshnessChanged();
      });
    }
    const stopSweeps = every(clock, waitMs, () => this.#pods.sweep());
    const unlisten = onAbort(signal, () => this.#queue.shutdown());
    try {
      // In this order, the first list of pods is newer than every protector in the first list of those.
      const [inCore, inWorker] = this.#factories;
      await inCore.start({ signal, timeoutMs: Infinity });
      this.#pods.epoch++;
      await Promise.all([inWorker.start({ signal, timeoutMs: Infinity }), this.#protectors.checkWritable(signal)]);
      if (podRelistMs > 0) this.#pods.relistEvery(podRelistMs).catch(() => {});
      await this.#queue.process((key) => this.#reconcile(key), {
        concurrency,
        onError: (err, protector) =>
          logger[err instanceof ConflictError ? 'debug' : 'error']({ err, protector }, 'cannot reconcile a protector'),
      });
    } finally {
      unlisten();
      stopSweeps();
      this.#queue.shutdown();
      await Promise.all(this.#factories.map((factory) => factory.stop()));
    }
  }

  /** Never rejects. */
  async #freshnessChanged(): Promise<void> {
    const change = ++this.#freshnessChanges;
    this.#heartbeat.pause();
    if (!this.synced) return;
    try {
      await this.#pods.recover();
    } catch {
      return; // The term has ended.
    }
    if (change !== this.#freshnessChanges) return;
    const keys = this.#protectors.informer.list().map(keyOf);
    this.#heartbeat.resume(keys);
    for (const key of keys) this.#queue.add(key);
  }

  #protectorChanged(key: string, what: 'spec' | 'status' | 'gone'): void {
    const protector = this.#protectors.informer.get(key);
    if (protector) this.#seenIn.set(protector, this.#pods.epoch);
    if (what === 'spec') this.#queue.add(key);
    else if (what === 'status') this.#wake(key);
    else this.#forget(key);
  }

  #podChanged({ metadata }: Pod, before: Pod | undefined): void {
    const { clock, notify } = this.#settings;
    const { namespace = '', labels } = metadata;
    const began = clock.monotonic();
    const keys = new Set(this.#protectors.match(namespace, labels));
    if (before && before.metadata.labels !== labels) {
      for (const key of this.#protectors.match(namespace, before.metadata.labels)) keys.add(key);
    }
    for (const key of keys) if (!this.#protectors.invalid.has(key)) this.#wake(key);
    this.#drainPool();
    notify('onPodEvent', { namespace, matched: keys.size, durationMs: clock.monotonic() - began });
  }

  #drainPool(): void {
    if (this.pool.size === 0) return;
    this.#settings.notify('onPoolDrain', this.pool.state);
    for (const key of this.pool.drain()) this.#wake(key);
  }

  /** The queue keeps a key's earliest time, so later events are gathered and never put the count off. */
  #wake(key: string): void {
    const protector = this.#protectors.get(key);
    if (!protector) return;
    const { defaults, jitter } = this.#settings;
    const factor = jitter.low + Math.random() * (jitter.high - jitter.low);
    this.#queue.add(key, { delayMs: Math.round(settingsOf(protector, defaults).aggregationRateMillis * factor) });
  }

  #forget(key: string): void {
    this.#settlements.delete(key);
    this.pool.delete(key);
  }

  async #reconcile(key: string): Promise<void> {
    const { clock, notify } = this.#settings;
    const began = clock.monotonic();
    const [namespace, name] = key.split('/') as [string, string];
    const outcome: { wrote: boolean; error?: Error } = { wrote: false };
    const recounted = this.#heartbeat.beginRecount(key);
    try {
      await this.#converge(key, outcome);
    } catch (error) {
      if (this.#term.signal.aborted) return;
      outcome.error = toError(error);
    }
    recounted(outcome.error ? 'failed' : 'stored');
    notify('onReconcile', { namespace, name, durationMs: clock.monotonic() - began, ...outcome });
    if (outcome.error) throw outcome.error;
  }

  async #converge(key: string, outcome: { wrote: boolean; error?: Error }): Promise<void> {
    let protector = this.#protectors.get(key);
    for (let attempt = 1; protector; attempt++) {
      const invalid = selectorError(protector.spec);
      const status = invalid
        ? this.#markInvalid(key, protector, invalid)
        : await this.#recount(key, protector, outcome);
      if (!status) return;
      try {
        await this.#protectors.writeStatus(protector, status, this.#term);
        outcome.wrote = true;
        return;
      } catch (error) {
        const outrun = error instanceof ConflictError || error instanceof NotFoundError;
        if (!outrun || attempt === MAX_ATTEMPTS) throw error;
      }
      protector = await this.#protectors.read(key, { signal: this.#term.signal });
    }
    this.#forget(key);
  }

  /** Returns the status to write, if it differs from the stored one. */
  async #recount(
    key: string,
    protector: PodProtector,
    outcome: { error?: Error },
  ): Promise<PodProtectorStatus | undefined> {
    const { namespace = '' } = protector.metadata;
    if (this.#isUncounted(protector)) await this.#pods.reach(namespace, this.#seenIn.get(protector) ?? Infinity);
    const { doubts, status } = this.#plan(key, protector);
    if (doubts.length === 0) return status;
    // Before the write: counts that have lost a pod whose reservation still stands would deny too much.
    try {
      const read = await this.#pods.read(namespace);
      this.#settlements.get(key)?.resolve(doubts, read);
    } catch (error) {
      outcome.error = toError(error); // The counts are still worth writing.
    }
    const plan = this.#plan(key, protector);
    // Waits that ended during the read.
    if (plan.doubts.length > 0 && !outcome.error) this.#wake(key);
    return plan.status;
  }

  /** Records why a protector cannot be counted, and returns the status to write, if it differs from the stored one. */
  #markInvalid(key: string, protector: PodProtector, { message }: Error): PodProtectorStatus | undefined {
    this.#forget(key);
    this.#events.record(protector, { type: 'Warning', reason: 'InvalidSelector', message: terminalSafe(message) });
    this.#queue.add(key, { delayMs: REMIND_MS });
    return planInvalid(protector, this.#settings.cell);
  }

  /** Pods that went before a protector guarded them hold no reservation, so a lagging cache must not be counted. */
  #isUncounted(protector: PodProtector): boolean {
    const { algorithm, cell } = this.#settings;
    return !algorithm && basisOf(cellOf(protector, cell)?.aggregation, protector.spec) !== 'current';
  }

  /** Plans, and at the same instant arranges to be woken, so that no event falls between the two. */
  #plan(key: string, protector: PodProtector): AggregationPlan {
    const { cell, clock, algorithm, waitMs } = this.#settings;
    const settlement = this.#settlements.get(key) ?? new Settlement(waitMs);
    const plan = planAggregation(protector, {
      cell,
      view: this.#pods.view,
      rule: algorithm ? { syncTime: this.#pods.syncTime } : { settlement },
      now: clock.now(),
      monotonic: clock.monotonic(),
    });
    // What a plan releases is kept until the next plan, in case the write fails.
    if (settlement.size > 0) this.#settlements.set(key, settlement);
    else this.#settlements.delete(key);
    if (plan.outstanding) this.pool.add(key);
    else this.pool.delete(key);
    if (plan.againInMs < Infinity) this.#queue.add(key, { delayMs: plan.againInMs });
    return plan;
  }
}
