import { abortable, onAbort } from '../core/abort.ts';
import { type BackoffOptions, backoffMs } from '../core/backoff.ts';
import { type Clock, systemClock } from '../core/clock.ts';
import { toError, UsageError } from '../core/errors.ts';
import { yieldIfBusy } from '../core/event-loop.ts';
import { checkCount, checkFiniteDuration } from '../core/numbers.ts';
import { checkKnown } from '../core/options.ts';
import { type RateLimit, TokenBucket } from '../core/token-bucket.ts';
import { Lanes, moreUrgent, PRIORITIES, type Priority } from './lanes.ts';
import {
  type AddOptions,
  PACING_OPTIONS,
  type ProcessOptions,
  type QueueObserver,
  type WorkQueueOptions,
} from './options.ts';
import { Timetable } from './timetable.ts';

interface Entry<K> {
  readonly key: K;
  priority: Priority;
  /** Debouncing cannot put the key off past this. */
  latest: number;
  /** When its delay ended; undefined while it is in the timetable. */
  dueAt: number | undefined;
}

/**
 * Hands keys to workers. A key waits at most once, is never worked on twice at a time, and runs again if it was added
 * meanwhile. Keys are compared as in a Map.
 */
export class WorkQueue<K extends NonNullable<unknown> = string> {
  // A key has at most one entry. An entry is in the lanes exactly when it is due and its key is not active.
  readonly #waiting = new Map<K, Entry<K>>();
  /** When each key in work was taken, oldest first. */
  readonly #active = new Map<K, number>();
  readonly #lanes = new Lanes<Entry<K>>();
  readonly #timetable: Timetable<Entry<K>>;
  readonly #failures = new Map<K, number>();
  readonly #takers = new Set<(key: K | undefined) => void>();
  readonly #drainers: (() => void)[] = [];
  readonly #clock: Clock;
  readonly #backoff: BackoffOptions;
  readonly #rateLimit: RateLimit;
  readonly #bucket: TokenBucket;
  readonly #debounceMs: number;
  readonly #maxDebounceMs: number;
  readonly #observer: QueueObserver | undefined;
  #shutDown = false;

  constructor(options: WorkQueueOptions = {}) {
    checkKnown('a work queue', options, [...PACING_OPTIONS, 'clock', 'observer']);
    const { baseMs, maxMs } = options.backoff ?? { baseMs: 5, maxMs: 1_000_000 };
    this.#clock = options.clock ?? systemClock;
    this.#backoff = {
      baseMs: checkFiniteDuration('backoff.baseMs', baseMs),
      maxMs: checkFiniteDuration('backoff.maxMs', maxMs),
    };
    this.#rateLimit = options.rateLimit ?? { qps: 10, burst: 100 };
    this.#bucket = this.newRetryLimit();
    this.#debounceMs = checkFiniteDuration('debounceMs', options.debounceMs ?? 0);
    this.#maxDebounceMs = checkFiniteDuration('maxDebounceMs', options.maxDebounceMs ?? 10 * this.#debounceMs);
    this.#observer = options.observer;
    this.#timetable = new Timetable(this.#clock, (entry) => this.#release(entry));
  }

  /** Keys that wait, delayed ones included. */
  get size(): number {
    return this.#waiting.size;
  }

  /** Keys that a worker could take now. */
  get ready(): number {
    return this.#lanes.size;
  }

  /** Keys that are taken and not yet done. */
  get active(): number {
    return this.#active.size;
  }

  /** Asks for `key` to be worked on. Does nothing after `shutdown`. */
  add(key: K, options: AddOptions = {}): void {
    checkKnown('add', options, ['priority', 'delayMs']);
    const { priority = 'normal', delayMs } = options;
    if (key === undefined || key === null) throw new UsageError(`a queue's key cannot be ${key}`);
    if (!PRIORITIES.includes(priority)) {
      throw new UsageError(`a priority is one of ${PRIORITIES.join(', ')}, not ${String(priority)}`);
    }
    if (delayMs !== undefined) checkFiniteDuration('delayMs', delayMs);
    if (this.#shutDown) return;
    const entry = this.#waiting.get(key) ?? { key, priority, latest: Infinity, dueAt: undefined };
    this.#waiting.set(key, entry);
    if (moreUrgent(entry.priority, priority) !== entry.priority) {
      this.#lanes.delete(entry, entry.priority);
      entry.priority = priority;
    }
    if (entry.dueAt !== undefined) {
      this.#offer(entry);
      return;
    }
    const now = this.#clock.monotonic();
    entry.latest = Math.min(entry.latest, now + (delayMs ?? this.#maxDebounceMs));
    const at = Math.min(entry.latest, delayMs === undefined ? now + this.#debounceMs : this.#timetable.timeOf(entry));
    if (at > now) {
      this.#timetable.set(entry, at);
      return;
    }
    this.#timetable.delete(entry);
    this.#release(entry);
  }

  /** Counts a failure and adds `key` after its backoff, or later if the rate limit says so. Returns the delay. */
  retry(key: K, { priority }: Pick<AddOptions, 'priority'> = {}): number {
    return this.retryWithin(undefined, key, priority);
  }

  /** @internal A rate limit like the queue's own, for retries that must not use that one up. */
  newRetryLimit(): TokenBucket {
    return new TokenBucket(this.#rateLimit, this.#clock);
  }

  /** @internal `retry`, under a limit from `newRetryLimit` if one is given. */
  retryWithin(limit: TokenBucket | undefined, key: K, priority?: Priority): number {
    const failures = this.failures(key);
    const delayMs = Math.max(backoffMs(failures, this.#backoff), (limit ?? this.#bucket).reserve());
    this.add(key, { priority, delayMs });
    if (!this.#shutDown) this.#failures.set(key, failures + 1);
    this.#observer?.retried();
    return delayMs;
  }

  /** How many times `key` has been retried since it was last forgotten. */
  failures(key: K): number {
    return this.#failures.get(key) ?? 0;
  }

  /** Resets the key's backoff. Call it after a success, or its count is kept for good. */
  forget(key: K): void {
    this.#failures.delete(key);
  }

  /** The next key, which must be passed to `done`. Undefined once the queue is shut down or `signal` aborts. */
  take({ signal }: { readonly signal?: AbortSignal | undefined } = {}): Promise<K | undefined> {
    if (this.#shutDown || signal?.aborted) return Promise.resolve(undefined);
    if (this.#lanes.size > 0) return Promise.resolve(this.#next());
    return new Promise((resolve) => {
      const taker = (key: K | undefined): void => {
        this.#takers.delete(taker);
        unlisten();
        resolve(key);
      };
      const unlisten = onAbort(signal, () => taker(undefined));
      this.#takers.add(taker);
    });
  }

  /** Ends the work on a taken key. */
  done(key: K): void {
    const since = this.#active.get(key);
    if (since === undefined)
      throw new UsageError(`done(${String(key)}) needs a key that was taken and is not yet done`);
    this.#active.delete(key);
    this.#observer?.finished(this.#clock.monotonic() - since);
    const entry = this.#waiting.get(key);
    if (entry?.dueAt !== undefined) this.#offer(entry);
    this.#checkDrained();
  }

  /**
   * Runs `work` on each key: a throw retries it with backoff, and a success resets that. Busy workers let the
   * event loop turn between keys.
   * Resolves when the queue is shut down or `signal` aborts, once the work in progress has ended.
   */
  async process(work: (key: K) => unknown, options: ProcessOptions<K> = {}): Promise<void> {
    checkKnown('process', options, ['concurrency', 'signal', 'onError']);
    const { concurrency = 1, signal, onError = (error) => process.emitWarning(error) } = options;
    const worker = async (): Promise<void> => {
      for (let key = await this.take({ signal }); key !== undefined; key = await this.take({ signal })) {
        const turn = yieldIfBusy();
        if (turn) await turn;
        try {
          await work(key);
          this.forget(key);
        } catch (thrown) {
          this.retry(key);
          onError(toError(thrown), key);
        } finally {
          this.done(key);
        }
      }
    };
    await Promise.all(Array.from({ length: checkCount('concurrency', concurrency) }, worker));
  }

  /** Resolves once no key is ready or in work. It does not wait for delayed keys. */
  drain({ signal }: { readonly signal?: AbortSignal | undefined } = {}): Promise<void> {
    const drained = new Promise<void>((resolve) => this.#drainers.push(resolve));
    this.#checkDrained();
    return abortable(drained, signal);
  }

  /** Drops every waiting key, clears the timer and dismisses the workers. `drain` then waits for those in work. */
  shutdown(): void {
    this.#shutDown = true;
    for (const entry of this.#waiting.values()) this.#lanes.delete(entry, entry.priority);
    this.#waiting.clear();
    this.#failures.clear();
    this.#timetable.clear();
    for (const taker of this.#takers) taker(undefined);
    this.#checkDrained();
  }

  /** @internal The work on a taken key begins only now, so it also serves the adds that have become due since the take. */
  absorb(key: K): void {
    if (this.#waiting.get(key)?.dueAt !== undefined) this.#waiting.delete(key);
  }

  /** @internal Drops a waiting key, and its backoff. */
  remove(key: K): void {
    const entry = this.#waiting.get(key);
    this.#failures.delete(key);
    if (!entry) return;
    this.#waiting.delete(key);
    this.#lanes.delete(entry, entry.priority);
    this.#timetable.delete(entry);
    this.#checkDrained();
  }

  /** @internal The keys that are taken, and then those that wait. */
  keys(): Set<K> {
    return new Set([...this.#active.keys(), ...this.#waiting.keys()]);
  }

  /** @internal */
  isTaken(key: K): boolean {
    return this.#active.has(key);
  }

  /** @internal How long until a waiting key is due: 0 if it is, and undefined if the key does not wait. */
  dueInMs(key: K): number | undefined {
    const entry = this.#waiting.get(key);
    return entry && Math.max(0, (entry.dueAt ?? this.#timetable.timeOf(entry)) - this.#clock.monotonic());
  }

  /** @internal */
  readyAt(priority: Priority): number {
    return this.#lanes.sizeOf(priority);
  }

  /** @internal How long each key in work has been so, longest first. */
  activeMs(): number[] {
    const now = this.#clock.monotonic();
    return Array.from(this.#active.values(), (since) => now - since);
  }

  #release(entry: Entry<K>): void {
    entry.dueAt = this.#clock.monotonic();
    this.#observer?.added();
    this.#offer(entry);
  }

  #offer(entry: Entry<K>): void {
    if (this.#active.has(entry.key)) return;
    this.#lanes.add(entry, entry.priority);
    const [taker] = this.#takers;
    taker?.(this.#next());
  }

  #next(): K {
    const { key, dueAt } = this.#lanes.shift() as Entry<K>;
    const now = this.#clock.monotonic();
    this.#waiting.delete(key);
    this.#active.set(key, now);
    this.#observer?.taken(now - (dueAt ?? now));
    return key;
  }

  #checkDrained(): void {
    if (this.#active.size === 0 && this.#lanes.size === 0) for (const resolve of this.#drainers.splice(0)) resolve();
  }
}
