import type { KubeObject } from '../api/object.ts';
import { qualifiedName, type Resource } from '../api/resource.ts';
import type { Kube } from '../client/client.ts';
import { UnknownFieldError } from '../client/codec/codec.ts';
import { ConnectionError, NotFoundError } from '../client/errors.ts';
import type { StreamEvent } from '../client/reader.ts';
import { Scope, sleep } from '../core/abort.ts';
import { systemClock } from '../core/clock.ts';
import { toError } from '../core/errors.ts';
import { type Logger, withFields } from '../core/logger.ts';
import { isContinuous } from './continuity.ts';
import { removalOf } from './removal.ts';
import { type Batches, type Feed, listed, paginated, type Snapshot, streamed } from './snapshot.ts';
import { recover, type Step } from './transitions.ts';
import type { WatchHealth } from './watch-health.ts';

/** A watch from an expired version is accepted, and refused in its first event. This long without one, it stands. */
const SETTLE_MS = 250;
/** A watch that lasts this long, or brings an event, has worked: the backoff starts over. */
const HEALTHY_MS = 1000;

/** For each client, the API versions whose server cannot stream lists. */
const unstreamable = new WeakMap<Kube, Set<string>>();

/** Keeps one store equal to the server, in one namespace or in all: a loop over named steps. */
export class Watcher {
  readonly #kube: Kube;
  readonly #resource: Resource;
  readonly #feed: Feed;
  readonly #health: WatchHealth;
  readonly #logger: Logger;
  #step: Step = 'stream';
  #attempt: Scope | undefined;
  #failures = 0;
  #notFound = 0;
  /** The 404s are known to come from a version that is no longer served. */
  #unserved = false;
  #streamRefused = false;
  /** Set by a full read, until a watch goes on from it. */
  #justListed = false;
  /** Counts calls of `relist`, and how many of them the read under way covers. */
  #asked = 0;
  #covered = 0;

  constructor(kube: Kube, resource: Resource, feed: Feed, health: WatchHealth) {
    this.#kube = kube;
    this.#resource = resource;
    this.#feed = feed;
    this.#health = health;
    this.#logger = withFields(kube.logger, { resource: qualifiedName(resource), namespace: feed.selection.namespace });
  }

  /** Asks for a full read that begins after this call. It is done when `health.relisted` reaches the result. */
  relist(): number {
    this.#asked++;
    if (this.#step === 'watch') this.#attempt?.abort(RESTART);
    return this.#asked;
  }

  /** Opens the watch again from a later version, at which the store is known to be right. False if it is not watching. */
  resumeFrom(version: string): boolean {
    if (this.#step !== 'watch' || this.#health.state !== 'synced') return false;
    this.#feed.store.resourceVersion = version;
    this.#health.paused('renewing the watch');
    this.#attempt?.abort(RESTART);
    return true;
  }

  /** Runs until `signal` aborts. It never rejects. */
  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      if (this.#asked > this.#covered && (this.#step === 'watch' || this.#step === 'verify')) {
        this.#health.paused('relisting');
        this.#step = 'stream';
      }
      const attempt = new Scope(signal);
      this.#attempt = attempt;
      try {
        this.#step = await this.#take(attempt);
      } catch (error) {
        attempt.abort(error);
        if (!signal.aborted && error !== RESTART) await this.#recover(toError(error), signal).catch(() => {});
      } finally {
        attempt.abort();
        attempt.dispose();
      }
    }
  }

  async #take(attempt: Scope): Promise<Step> {
    const { signal } = attempt;
    const feed = this.#feed;
    const { reader, selection, store } = feed;
    if (this.#step !== 'watch' && this.#step !== 'verify') {
      this.#covered = this.#asked;
      store.beginRead();
    }
    switch (this.#step) {
      case 'stream': {
        if (unstreamable.get(this.#kube)?.has(this.#resource.apiVersion)) return 'list';
        const batches = reader.watch({ ...selection, signal, initialEvents: true });
        try {
          const snapshot = await streamed(store, batches, attempt);
          await this.#commit(snapshot, signal);
          this.#step = 'watch';
          return this.#asked > this.#covered ? 'watch' : await this.#follow(batches, snapshot.rest, signal);
        } finally {
          await batches.return();
        }
      }
      case 'list':
      case 'paginate':
        await this.#commit(await (this.#step === 'list' ? listed : paginated)(feed, signal), signal);
        return 'watch';
      case 'verify':
        if (await isContinuous(feed, this.#failures > 0, signal)) return 'watch';
        this.#logger.warn({}, "the server's history differs from the cache's, as after an etcd restore");
        this.#health.failed("the server's history has changed, as after an etcd restore");
        return 'paginate';
      case 'watch': {
        const batches = reader.watch({ ...selection, signal, resourceVersion: store.resourceVersion });
        await batches.next();
        return this.#follow(batches, [], signal);
      }
    }
  }

  async #commit({ stage, resourceVersion }: Snapshot, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (this.#streamRefused) {
      // Only now is it known that the refusal was of streaming, and not of a selector.
      unstreamable.set(this.#kube, (unstreamable.get(this.#kube) ?? new Set<string>()).add(this.#resource.apiVersion));
    }
    this.#justListed = true;
    this.#notFound = 0;
    this.#unserved = false;
    await stage.commit(resourceVersion);
    this.#health.listed(this.#covered);
  }

  /** Applies an accepted watch's events until it ends. */
  async #follow(batches: Batches, first: StreamEvent<KubeObject>[], signal: AbortSignal): Promise<Step> {
    let worked = false;
    const work = (): void => {
      worked = true;
      this.#failures = 0;
    };
    const live = (): void => {
      if (this.#health.state === 'stale') this.#logger.info({}, 'the watch is up again');
      this.#health.live();
    };
    const timers = [systemClock.after(SETTLE_MS, live), systemClock.after(HEALTHY_MS, work)];
    try {
      await this.#apply(first, signal);
      if (this.#justListed) live();
      this.#justListed = false;
      for await (const events of batches) {
        await this.#apply(events, signal);
        work();
        live();
      }
    } finally {
      for (const cancel of timers) cancel();
      await batches.return();
    }
    if (!worked) throw new ConnectionError('the server ended the watch at once', true);
    this.#health.paused('renewing the watch');
    return 'verify';
  }

  async #apply(events: readonly StreamEvent<KubeObject>[], signal: AbortSignal): Promise<void> {
    const { store } = this.#feed;
    for (const event of events) {
      signal.throwIfAborted();
      if (event.type === 'BOOKMARK') store.resourceVersion = event.resourceVersion;
      const pause = event.type === 'BOOKMARK' ? undefined : store.apply(event);
      if (pause) await pause;
    }
  }

  async #recover(error: Error, signal: AbortSignal): Promise<void> {
    if (error instanceof UnknownFieldError) {
      this.#logger.warn({ err: error }, 'the server is newer than the protobuf table; moving to JSON');
      this.#feed.reader.useJson();
      if (this.#step === 'watch') this.#health.paused('moving to JSON');
      this.#health.changed();
      return;
    }
    const { next, delayMs, unsupported } = recover(this.#step, error, this.#failures);
    this.#step = next;
    this.#justListed = false;
    if (unsupported) {
      this.#logger.debug({ reason: error.message }, 'no streaming list; listing instead');
      this.#streamRefused = true;
      return;
    }
    this.#streamRefused = false;
    this.#failures++;
    this.#logger.warn({ err: error, delayMs }, 'the watch is down');
    this.#notFound = error instanceof NotFoundError ? this.#notFound + 1 : 0;
    if (this.#notFound === 0) this.#unserved = false;
    this.#fail(error);
    if (this.#notFound > 1) await this.#emptyIfDeleted(error, signal);
    await sleep(systemClock, delayMs, signal);
  }

  #fail(error: Error): void {
    const { version } = this.#resource;
    const unserved = `version ${version} of ${qualifiedName(this.#resource)} is no longer served, and its objects may live on`;
    this.#health.failed(this.#unserved ? `${unserved}: ${error.message}` : error.message, error);
  }

  /** A resource that has been deleted has no objects. */
  async #emptyIfDeleted(error: Error, signal: AbortSignal): Promise<void> {
    const { store } = this.#feed;
    if (store.size === 0) return;
    store.beginRead();
    const removal = await removalOf(this.#kube, this.#resource, signal);
    if (signal.aborted || removal === 'unknown') return;
    this.#unserved = removal === 'unserved';
    this.#fail(error);
    if (removal === 'deleted') await store.stage().commit(store.resourceVersion as string);
  }
}

const RESTART = new Error('the watch was asked to start again');
