import { once } from 'node:events';
import { every } from '../../core/clock.ts';
import {
  type Controller,
  ForbiddenError,
  type Informer,
  InformerFactory,
  keyOf,
  type Leadership,
  NotFoundError,
  type Pod,
  UnauthorizedError,
} from '../../index.ts';
import type { CacheState } from '../cache-state.ts';
import type { PodProtector } from '../model/protector.ts';
import { settingsOf } from '../model/settings.ts';
import { ProtectorIndex } from '../protector-index.ts';
import { checkStatusAccess } from '../status-access.ts';
import { Heartbeat } from './heartbeat.ts';
import { NextEventPool } from './next-event-pool.ts';
import { PodFeed } from './pod-feed.ts';
import { Reconciler } from './reconciler.ts';
import type { AggregatorSettings } from './settings.ts';

/**
 * The leader's task, for one term. It keeps the pod cache and the heartbeat, and triggers the controller. It begins with
 * fresh lists, so its view is at least as new as the takeover, and every wait for an unused reservation begins after it.
 */
export class LeaderTask {
  readonly pool: NextEventPool;
  readonly #settings: AggregatorSettings;
  readonly #signal: AbortSignal;
  readonly #protectors: Informer<PodProtector>;
  readonly #controller: Controller<PodProtector>;
  readonly #index: ProtectorIndex;
  readonly #podFactory: InformerFactory;
  readonly #pods: PodFeed;
  readonly #heartbeat: Heartbeat;
  readonly #reconciler: Reconciler;
  #counting = false;
  #freshnessChanges = 0;

  constructor(
    settings: AggregatorSettings,
    leadership: Leadership,
    protectors: Informer<PodProtector>,
    controller: Controller<PodProtector>,
  ) {
    const { worker, clock, logger, notify } = settings;
    const { signal } = leadership;
    this.#settings = settings;
    this.#signal = signal;
    this.#protectors = protectors;
    this.#controller = controller;
    this.pool = new NextEventPool(clock);
    this.#heartbeat = new Heartbeat(settings, leadership);
    this.#index = new ProtectorIndex({
      selectorOf: (spec) => spec.aggregationSelector ?? spec.selector,
      onChange: (protector, what) => this.#protectorChanged(protector, what),
      onInvalid: (protector, error) => {
        const { namespace = '', name } = protector.metadata;
        logger.error({ err: error, protector: keyOf(protector) }, 'a protector has an invalid selector');
        notify('onInvalidProtector', { namespace, name, error });
      },
    });
    // The manager's own caches run on a standby too, and this one must not start before the protectors are listed.
    this.#podFactory = new InformerFactory(worker, {
      namespaces: settings.podNamespaces,
      labelSelector: settings.podSelector,
      onError: settings.onHandlerError,
    });
    const events = {
      onPod: this.#podChanged.bind(this),
      onRelist: this.#drainPool.bind(this),
      onNamespace: (namespace: string): void => {
        for (const protector of protectors.list({ namespace })) this.#wake(protector);
      },
    };
    this.#pods = new PodFeed(settings, this.#podFactory, events, signal);
    this.#reconciler = new Reconciler(settings, {
      signal,
      pods: this.#pods,
      pool: this.pool,
      heartbeat: this.#heartbeat,
      wake: (protector) => this.#wake(protector),
      runAfter: (key, delayMs) => controller.trigger(key, { delayMs }),
    });
  }

  /** Undefined until the first lists are in. Runs are skipped until then, and each protector is triggered afterwards. */
  get reconciler(): Reconciler | undefined {
    return this.#counting ? this.#reconciler : undefined;
  }

  get caches(): readonly CacheState[] {
    return [this.#protectors, this.#pods.informer];
  }

  get synced(): boolean {
    return this.caches.every(({ freshness }) => freshness.state === 'synced');
  }

  get invalid(): ReadonlySet<string> {
    return this.#index.invalid;
  }

  /** Runs until the term ends. Rejects if a cache cannot start, or the status may not be written. */
  async run(): Promise<void> {
    const { core, clock, waitMs, podRelistMs } = this.#settings;
    const signal = this.#signal;
    const stops = [this.#heartbeat.start(), every(clock, waitMs, () => this.#pods.sweep())];
    try {
      // In this order, the first list of pods is newer than every protector that is known by then.
      await this.#listProtectors();
      stops.push(this.#index.follow(this.#protectors));
      await this.#protectors.synced({ signal });
      this.#pods.epoch++;
      await Promise.all([
        this.#podFactory.start({ signal, timeoutMs: Infinity }),
        checkStatusAccess(core, this.#protectors.namespaces, signal),
      ]);
      if (podRelistMs > 0) this.#pods.relistEvery(podRelistMs).catch(() => {});
      this.#counting = true;
      for (const informer of [this.#protectors, this.#pods.informer]) {
        stops.push(informer.onFreshness(() => this.#freshnessChanged()));
      }
      void this.#freshnessChanged();
      if (!signal.aborted) await once(signal, 'abort');
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      for (const stop of stops) stop();
      await this.#podFactory.stop();
    }
  }

  /** A run found no protector under this key, so the heartbeat need not wait for its count. */
  departed(key: string): void {
    if (!this.#protectors.get(key)) this.#heartbeat.beginRecount(key)('stored');
  }

  /**
   * A standby's cache may lag, and the heartbeat must wait for the count of every protector that there is. A relist waits
   * out any error, so this rejects by itself on one that waiting will not mend.
   */
  async #listProtectors(): Promise<void> {
    const protectors = this.#protectors;
    const signal = this.#signal;
    if (protectors.freshness.state === 'syncing') await protectors.synced({ signal });
    // With no election, the first list began within this term.
    if (!this.#settings.elects) return;
    let unlisten = (): void => {};
    await new Promise<void>((resolve, reject) => {
      const check = (): void => {
        const { error } = protectors.freshness;
        if ([ForbiddenError, NotFoundError, UnauthorizedError].some((type) => error instanceof type)) reject(error);
      };
      unlisten = protectors.onFreshness(check);
      protectors.relist({ signal }).then(resolve, reject);
      check();
    }).finally(() => unlisten());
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
    const keys = this.#protectors.list().map(keyOf);
    this.#heartbeat.resume(keys);
    for (const key of keys) this.#controller.trigger(key);
  }

  #protectorChanged(protector: PodProtector, what: 'spec' | 'status' | 'gone'): void {
    if (what === 'gone') return void this.#reconciler.forget(keyOf(protector));
    this.#reconciler.seen(protector);
    if (!this.#counting) return;
    if (what === 'spec') this.#controller.trigger(protector);
    else this.#wake(protector);
  }

  #podChanged({ metadata }: Pod, before: Pod | undefined): void {
    const { clock, notify } = this.#settings;
    const { namespace = '', labels } = metadata;
    const began = clock.monotonic();
    const keys = new Set(this.#index.match(namespace, labels));
    if (before && before.metadata.labels !== labels) {
      for (const key of this.#index.match(namespace, before.metadata.labels)) keys.add(key);
    }
    for (const key of keys) if (!this.#index.invalid.has(key)) this.#wake(this.#protectors.get(key));
    this.#drainPool();
    notify('onPodEvent', { namespace, matched: keys.size, durationMs: clock.monotonic() - began });
  }

  #drainPool(): void {
    if (this.pool.size === 0) return;
    this.#settings.notify('onPoolDrain', this.pool.state);
    for (const key of this.pool.drain()) this.#wake(this.#protectors.get(key));
  }

  /** A key keeps the earliest time that it was given, so later events are gathered and never put the count off. */
  #wake(protector: PodProtector | undefined): void {
    if (!protector) return;
    const { defaults, jitter } = this.#settings;
    const factor = jitter.low + Math.random() * (jitter.high - jitter.low);
    const delayMs = Math.round(settingsOf(protector, defaults).aggregationRateMillis * factor);
    this.#controller.trigger(protector, { delayMs });
  }
}
