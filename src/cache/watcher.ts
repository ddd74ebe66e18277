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
import type { Presence } from './presence.ts';
import { removalOf } from './removal.ts';
import { type Batches, type Feed, listed, paginated, type Snapshot, streamed } from './snapshot.ts';
import { isFullRead, MAX_DISPUTED, recover, recoverOptional, type Step } from './transitions.ts';
import type { WatchHealth } from './watch-health.ts';

/** A watch from an expired version is accepted, and refused in its first event. This long without one, it stands. */
const SETTLE_MS = 250;
/** A watch that lasts this long or for all its time, or brings an event, has worked: the backoff starts over. */
const HEALTHY_MS = 1000;
/** The server's timeout covers a streaming list's objects too, so it gets this much more, and we end the watch ourselves. */
const STREAM_ALLOWANCE_SECONDS = 3600;
/** The server times a watch on its own clock, which may run a little faster than ours. */
const CLOCK_SLACK_MS = 250;

/** For each client and API version, the monotonic time until which lists are not streamed. */
const unstreamable = new WeakMap<Kube, Map<string, number>>();

/** Keeps one store equal to the server, in one namespace or in all: a loop over named steps. */
export class Watcher {
  readonly #kube: Kube;
  readonly #resource: Resource;
  readonly #feed: Feed;
  readonly #health: WatchHealth;
  /** Undefined unless the resource is optional. */
  readonly #presence: Presence | undefined;
  readonly #logger: Logger;
  #step: Step = 'stream';
  #attempt: Scope | undefined;
  #failures = 0;
  /** See `recover`. */
  #brokenStreams = 0;
  /** The last watch ran for all its time. Such renewals are spread out already, and waiting would make the cache stale. */
  #ranOut = false;
  #notFound = 0;
  /** The 404s are known to come from a version that is no longer served. */
  #unserved = false;
  /** See `recoverOptional`. */
  #disputed = 0;
  /** Set from a streaming list's failure until the list that follows it has ended. See `Recovery`. */
  #unsupportedMs: number | undefined;
  /** Set by a full read, until a watch goes on from it. */
  #justListed = false;
  /** Counts calls of `relist`, and how many of them the read under way covers. */
  #asked = 0;
  #covered = 0;

  constructor(kube: Kube, resource: Resource, feed: Feed, health: WatchHealth, presence: Presence | undefined) {
    this.#kube = kube;
    this.#resource = resource;
    this.#feed = feed;
    this.#health = health;
    this.#presence = presence;
    this.#logger = withFields(kube.logger, { resource: qualifiedName(resource), namespace: feed.selection.namespace });
  }

  /** Asks for a full read that begins after this call. It is done when `health.relisted` reaches the result. */
  relist(): number {
    this.#asked++;
    if (this.#step === 'watch' || this.#step === 'poll') this.#attempt?.abort(RESTART);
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
      if (this.#asked > this.#covered && ['watch', 'verify', 'poll'].includes(this.#step)) {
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
    const ranOut = this.#ranOut;
    this.#ranOut = false;
    if (isFullRead(this.#step)) {
      this.#covered = this.#asked;
      store.beginRead();
    }
    switch (this.#step) {
      case 'stream': {
        if (systemClock.monotonic() < (unstreamable.get(this.#kube)?.get(this.#resource.apiVersion) ?? 0))
          return 'list';
        if (this.#health.lists > 0 || this.#failures > 0) await reader.pace(signal);
        const seconds = reader.watchSeconds();
        const timeoutSeconds = seconds + STREAM_ALLOWANCE_SECONDS;
        const batches = reader.watch({ ...selection, signal, timeoutSeconds, initialEvents: true });
        try {
          const snapshot = await streamed(store, batches, attempt);
          await this.#commit(snapshot, signal);
          this.#step = 'watch';
          if (this.#asked > this.#covered) return 'watch';
          attempt.deadline(systemClock, seconds * 1000, () => RENEW);
          return await this.#follow(batches, snapshot.rest, systemClock.monotonic() + seconds * 1000, signal);
        } finally {
          await batches.return();
        }
      }
      case 'list':
      case 'paginate':
        await this.#commit(await (this.#step === 'list' ? listed : paginated)(feed, signal), signal);
        return 'watch';
      case 'verify':
        if (await isContinuous(feed, { thorough: this.#failures > 0, paced: !ranOut, signal })) return 'watch';
        this.#logger.warn({}, "the server's history differs from the cache's, as after an etcd restore");
        this.#health.failed("the server's history has changed, as after an etcd restore");
        return 'paginate';
      case 'watch': {
        const timeoutSeconds = reader.watchSeconds();
        const endsAt = systemClock.monotonic() + timeoutSeconds * 1000;
        const batches = reader.watch({ ...selection, signal, timeoutSeconds, resourceVersion: store.resourceVersion });
        await batches.next();
        return this.#follow(batches, [], endsAt, signal);
      }
      case 'discover':
        if (await this.#presence?.isServed(signal)) {
          this.#disputed++;
          return 'stream';
        }
        await this.#commitAbsence(signal);
        return 'poll';
      case 'poll':
        await this.#presence?.untilServed(signal);
        this.#health.paused('reading the first list');
        return 'stream';
    }
  }

  /** A missing resource has no objects. Whoever hears of their deletion can already see that it is not served. */
  async #commitAbsence(signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const { store } = this.#feed;
    this.#failures = 0;
    this.#disputed = 0;
    this.#health.foundAbsent();
    await store.stage().commit(store.resourceVersion ?? '');
    this.#health.listed(this.#covered, true);
    this.#health.live();
  }

  async #commit({ stage, resourceVersion }: Snapshot, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (this.#unsupportedMs) {
      // Only now is it known that the refusal was of streaming, and not of a selector.
      const until = unstreamable.get(this.#kube) ?? new Map<string, number>();
      unstreamable.set(this.#kube, until.set(this.#resource.apiVersion, systemClock.monotonic() + this.#unsupportedMs));
    }
    this.#unsupportedMs = undefined;
    this.#justListed = true;
    this.#brokenStreams = 0;
    this.#notFound = 0;
    this.#unserved = false;
    this.#disputed = 0;
    await stage.commit(resourceVersion);
    this.#health.listed(this.#covered, false);
  }

  /** Applies an accepted watch's events until it ends, which it is due to do at the monotonic time `endsAt`. */
  async #follow(
    batches: Batches,
    first: StreamEvent<KubeObject>[],
    endsAt: number,
    signal: AbortSignal,
  ): Promise<Step> {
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
    } catch (error) {
      if (error !== RENEW) throw error;
    } finally {
      for (const cancel of timers) cancel();
      await batches.return();
    }
    this.#ranOut = systemClock.monotonic() >= endsAt - CLOCK_SLACK_MS;
    if (this.#ranOut) work();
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
    const expected = this.#presence && recoverOptional(this.#step, error, this.#disputed);
    if (expected) {
      this.#step = expected.next;
      this.#health.paused('finding out whether the resource is still served');
      return sleep(systemClock, expected.delayMs, signal);
    }
    const { next, delayMs, unsupportedMs, brokenStream } = recover(
      this.#step,
      error,
      this.#failures,
      this.#brokenStreams,
    );
    if (brokenStream) this.#brokenStreams++;
    this.#step = next;
    this.#justListed = false;
    this.#unsupportedMs = unsupportedMs;
    if (unsupportedMs) {
      this.#logger.debug({ reason: error.message }, 'no streaming list; listing instead');
      return;
    }
    this.#failures++;
    if (!this.#presence && this.#health.state === 'syncing') suggestOptional(error, this.#resource);
    this.#logger.warn({ err: error, delayMs }, 'the watch is down');
    this.#notFound = error instanceof NotFoundError ? this.#notFound + 1 : 0;
    if (this.#notFound === 0) this.#unserved = false;
    this.#fail(error);
    // Discovery is asked once more after each failure.
    this.#disputed = Math.min(this.#disputed, MAX_DISPUTED - 1);
    if (this.#notFound > 1 && !this.#presence) await this.#emptyIfDeleted(error, signal);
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

/** Only a group with a dot in its name can be a CRD's. */
function suggestOptional(error: Error, { group }: Resource): void {
  if (!(error instanceof NotFoundError && group.includes('.'))) return;
  error.message += '; a program that can do without it may declare it with { optional: true }';
  // The stack, which Node prints for an uncaught error, has its own copy of the message.
  Error.captureStackTrace(error);
}

const RESTART = new Error('the watch was asked to start again');
const RENEW = new Error('the watch has run for its time');
