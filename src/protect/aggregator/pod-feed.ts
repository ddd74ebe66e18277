import { AsyncResource } from 'node:async_hooks';
import { setImmediate } from 'node:timers/promises';
import { sleep } from '../../core/abort.ts';
import { type Informer, type InformerFactory, matchesSelector, Pod, parseSelector } from '../../index.ts';
import { isActive } from '../model/health.ts';
import { PERIODS_TO_SILENCE } from '../model/liveness.ts';
import { type PodRead, PodView } from '../model/pod-view.ts';
import type { AggregatorSettings } from './settings.ts';

const COUNTED = [
  'metadata.labels',
  'metadata.deletionTimestamp',
  'spec.nodeName',
  'status.phase',
  'status.conditions.type',
  'status.conditions.status',
  'status.conditions.lastTransitionTime',
] as const;

export interface PodEvents {
  /** A pod changed after the first list. */
  onPod(pod: Pod, before: Pod | undefined): void;
  /** Any count in the namespace may have changed. */
  onNamespace(namespace: string): void;
  /** A relist has moved the sync time. */
  onRelist(): void;
}

/** Keeps a PodView current from the worker cluster: by a watch, and by consistent reads on demand. */
export class PodFeed {
  readonly view = new PodView();
  readonly informer: Informer<Pod>;
  /** The wall time that the algorithm believes the cache to have reached. */
  syncTime = 0;
  /** How many consistent reads have begun. The first is the informer's own, of every namespace. */
  epoch = 0;
  readonly #settings: AggregatorSettings;
  readonly #events: PodEvents;
  readonly #signal: AbortSignal;
  /** For each namespace, the last read that was asked for, and whether it has yet to begin. */
  readonly #reads = new Map<string, { readonly result: Promise<PodRead>; waiting: boolean }>();
  /**
   * A read serves many runs, and delivers events of other protectors, so it does not belong to the run that asks for it.
   * In that run's context, a look at a protector whose last write is in doubt would throw, and the event would be lost.
   */
  readonly #context = new AsyncResource('PodFeed');
  readonly #catchingUp = new Set<string>();
  /** For each namespace, the epoch that its last finished read began. */
  readonly #readEpochs = new Map<string, number>();
  /** Since when the cache has been stale without a relist. It is kept until `recover` has succeeded. */
  #outage: { readonly began: number; readonly relists: number } | undefined;

  constructor(settings: AggregatorSettings, factory: InformerFactory, events: PodEvents, signal: AbortSignal) {
    this.#settings = settings;
    this.#events = events;
    this.#signal = signal;
    const select = [...COUNTED, ...(settings.algorithm?.select ?? [])] as (typeof COUNTED)[number][];
    this.informer = factory.informer(Pod, { select }) as Informer<Pod>;
    const { clock, podSelector } = settings;
    this.informer.onFreshness(({ state, relists }) => {
      if (state === 'stale' && this.#outage?.relists !== relists) this.#outage = { began: clock.monotonic(), relists };
    });
    this.informer.subscribe({
      onAdd: (pod, { initial }) => {
        this.view.update(pod, clock.monotonic());
        if (initial) this.#advance(pod, clock.now(), true);
        else this.#changed(pod, undefined);
      },
      onUpdate: (before, pod) => {
        this.view.update(pod, clock.monotonic());
        this.#changed(pod, before);
      },
      onDelete: (pod) => {
        this.view.remove(pod, podSelector === '', clock.monotonic());
        this.#changed(pod, undefined);
      },
    });
  }

  /**
   * A consistent read that begins after this call. When it resolves, the view is at least as new.
   * Callers that wait at the same time share one.
   */
  read(namespace: string): Promise<PodRead> {
    const last = this.#reads.get(namespace);
    if (last?.waiting) return last.result;
    const take = async (): Promise<PodRead> => {
      await last?.result.catch(() => {});
      next.waiting = false;
      const epoch = ++this.epoch;
      try {
        const read = await this.#read(namespace);
        this.#readEpochs.set(namespace, epoch);
        return read;
      } finally {
        if (this.#reads.get(namespace) === next) this.#reads.delete(namespace);
      }
    };
    const next = { waiting: true, result: this.#context.runInAsyncScope(take) };
    this.#reads.set(namespace, next);
    return next.result;
  }

  /** Resolves once the view of a namespace is at least as new as the server was in `epoch`. */
  async reach(namespace: string, epoch: number): Promise<void> {
    if ((this.#readEpochs.get(namespace) ?? 1) <= epoch) await this.read(namespace);
  }

  /**
   * Call this when the cache is synced. A resumed watch is synced before it has brought what it missed, so after an
   * outage that may have made the cell silent, the pods are listed again. Rejects only when the feed stops.
   */
  async recover(): Promise<void> {
    const { clock, liveness } = this.#settings;
    const outage = this.#outage;
    const longMs = (PERIODS_TO_SILENCE - 1) * (liveness?.periodMs ?? Infinity);
    if (outage?.relists === this.informer.freshness.relists && clock.monotonic() - outage.began >= longMs) {
      await this.informer.relist({ signal: this.#signal });
    }
    await this.informer.synced({ signal: this.#signal });
    this.#outage = undefined;
  }

  /** Frees what is no longer needed. A quiet namespace has no event that would end its read. */
  sweep(): void {
    const { clock, waitMs } = this.#settings;
    this.view.forgetBefore(clock.monotonic() - waitMs);
    this.#readEpochs.clear();
    for (const namespace of this.view.ahead.keys()) void this.#catchUp(namespace);
  }

  /** Rejects only when the feed stops. */
  async relistEvery(ms: number): Promise<never> {
    const { clock, algorithm } = this.#settings;
    for (;;) {
      await sleep(clock, ms, this.#signal);
      const began = clock.now();
      await this.informer.relist({ signal: this.#signal });
      for (const [index, pod] of (algorithm ? this.informer.list() : []).entries()) {
        this.#advance(pod, began, true);
        if (index % 2000 === 1999) await setImmediate();
      }
      this.#events.onRelist();
    }
  }

  #changed(pod: Pod, before: Pod | undefined): void {
    const { namespace = '' } = pod.metadata;
    this.#advance(pod, this.#settings.clock.now(), false);
    if (this.view.ahead.has(namespace)) void this.#catchUp(namespace);
    this.#events.onPod(pod, before);
  }

  #advance(pod: Pod, now: number, initial: boolean): void {
    const { algorithm, logger } = this.#settings;
    try {
      const time = algorithm?.timeOf(pod, { now, initial }) ?? 0;
      if (time > this.syncTime && time < Infinity) this.syncTime = time;
    } catch (err) {
      logger.error({ err }, 'the sync-time algorithm failed');
    }
  }

  async #read(namespace: string): Promise<PodRead> {
    const { worker, podSelector, clock } = this.#settings;
    const signal = this.#signal;
    // With no selector, so that a pod outside the cell does not pass for a deleted one.
    const { items, resourceVersion } = await worker.list(Pod, { namespace, select: COUNTED, signal });
    const alive = items.filter(isActive);
    const selector = parseSelector(podSelector);
    const pods = alive.filter(({ metadata }) => matchesSelector(selector, metadata.labels));
    const read = { namespace, resourceVersion, pods, live: new Set(alive.map(({ metadata }) => metadata.uid)) };
    const cacheVersion = this.informer.resourceVersion(namespace);
    // A namespace that is not watched has no pods in this cell.
    if (cacheVersion !== undefined && !this.view.adopt(read, cacheVersion, clock.monotonic())) {
      await this.#deliver(namespace);
    }
    return read;
  }

  async #catchUp(namespace: string): Promise<void> {
    if (this.#catchingUp.has(namespace)) return;
    this.#catchingUp.add(namespace);
    try {
      // The rest of the watch's batch is applied first.
      await undefined;
      let delivered: string;
      do delivered = await this.#deliver(namespace);
      while (this.view.ahead.has(namespace) && delivered !== this.informer.resourceVersion(namespace));
    } catch {
      // The feed has stopped.
    } finally {
      this.#catchingUp.delete(namespace);
    }
  }

  /** The informer's version runs ahead of its handlers during a relist. Waits for them, and returns what they have. */
  async #deliver(namespace: string): Promise<string> {
    const delivered = this.informer.resourceVersion(namespace) as string;
    await this.informer.synced({ signal: this.#signal });
    if (this.view.catchUp(namespace, delivered, this.informer.resourceVersion(namespace))) {
      this.#events.onNamespace(namespace);
    }
    return delivered;
  }
}
