import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { ApiError, isOutage } from '../client/errors.ts';
import { onAbort, Scope } from '../core/abort.ts';
import { toError } from '../core/errors.ts';
import { acquire, type Grant } from './acquire.ts';
import { ConcurrencyLimit, STALL_MS } from './concurrency-limit.ts';
import { ClaimError } from './errors.ts';
import { persist } from './failures.ts';
import type { Target } from './guarded-patch.ts';
import type { HeldClaim } from './held-claim.ts';
import type { Members } from './members.ts';
import type { ClaimTerms } from './record.ts';
import { withdraw } from './release.ts';

export interface ClaimRequest<T extends KubeObject> {
  readonly terms: ClaimTerms;
  /** Whether the caller stays in the queue when no object is free. */
  readonly waitsForFree: boolean;
  /** Makes the caller's claim from an object that was won. With undefined, that object is withdrawn. */
  accept(grant: Grant<T>): HeldClaim<T> | Promise<HeldClaim<T> | undefined>;
  /** Once this aborts, the request resolves with undefined as soon as it has no attempt in flight. */
  readonly dismissal?: AbortSignal;
}

interface Waiter<T extends KubeObject> extends ClaimRequest<T> {
  busy: boolean;
  /** The object that the waiter's key chose, if the server refused to change it. */
  refused?: T;
  resolve(claim: HeldClaim<T> | undefined): void;
  reject(error: unknown): void;
}

/**
 * Serves one process's callers in order of arrival. It reserves a different free object for each attempt, so callers in
 * one process never race each other.
 */
export class WaitQueue<T extends KubeObject> {
  /** The latest failure that is delaying attempts. A timeout quotes it in its message. */
  lastFailure: Error | undefined;
  readonly #target: Target<T>;
  readonly #members: Members<T>;
  readonly #onSeen: (object: T) => void;
  readonly #waiters = new Set<Waiter<T>>();
  /** The waiters for which no consistent read has yet confirmed that nothing is free. */
  readonly #unchecked = new Set<Waiter<T>>();
  readonly #attempts = new Map<Promise<void>, string>();
  /** The claim keys that have an attempt in flight. A second attempt for one key would only be withdrawn. */
  readonly #busyKeys = new Set<string>();
  readonly #concurrency = new ConcurrencyLimit();
  readonly #writes = new AbortController();
  #read: AbortController | undefined;
  #active = 0;
  #woken = false;

  /** `onSeen` receives the state in which each attempt leaves or finds its object. */
  constructor(target: Target<T>, members: Members<T>, onSeen: (object: T) => void) {
    this.#target = target;
    this.#members = members;
    this.#onSeen = onSeen;
  }

  /** Queues a caller. It resolves with undefined only if it is dismissed, or does not wait and nothing is free. */
  request(request: ClaimRequest<T>, signal: AbortSignal): Promise<HeldClaim<T> | undefined> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      if (request.dismissal?.aborted) return resolve(undefined);
      const leaving =
        <Value>(settle: (value: Value) => void) =>
        (value: Value): void => {
          for (const unlisten of listeners) unlisten();
          this.#waiters.delete(waiter);
          this.#unchecked.delete(waiter);
          if (this.#waiters.size === 0) this.#read?.abort();
          settle(value);
        };
      const waiter: Waiter<T> = { ...request, busy: false, resolve: leaving(resolve), reject: leaving(reject) };
      const listeners = [
        onAbort(signal, () => waiter.reject(signal.reason)),
        onAbort(request.dismissal, () => waiter.busy || waiter.resolve(undefined)),
      ];
      this.#waiters.add(waiter);
      this.#unchecked.add(waiter);
      this.wake();
    });
  }

  /** For `persist`: goes on through outages, and keeps the failure for a timeout's message. */
  readonly retryIf = (error: Error): boolean => {
    this.lastFailure = error;
    return isOutage(error);
  };

  /** Makes every waiter need a new consistent read, which finds free objects that a stale cache misses. */
  recheck(): void {
    for (const waiter of this.#waiters) this.#unchecked.add(waiter);
    this.wake();
  }

  wake(): void {
    if (this.#woken || this.#waiters.size === 0) return;
    this.#woken = true;
    queueMicrotask(() => {
      this.#woken = false;
      this.#serve();
    });
  }

  /**
   * Rejects every waiter, and releases any object that an attempt in flight wins. It rejects if `signal` aborts before
   * the outcome of those attempts is known.
   */
  async stop(reason: Error, signal: AbortSignal): Promise<void> {
    for (const waiter of this.#waiters) waiter.reject(reason);
    let unsettled: string[] = [];
    const unlisten = onAbort(signal, () => {
      unsettled = [...this.#attempts.values()];
      this.#writes.abort(reason);
    });
    await Promise.all(this.#attempts.keys());
    unlisten();
    if (unsettled.length === 0) return;
    const message = `the server did not say what became of the claims on ${unsettled.join(', ')}; release them by owner`;
    throw new ClaimError(message, { cause: this.lastFailure ?? signal.reason });
  }

  #serve(): void {
    const { freeList } = this.#members;
    for (const waiter of this.#waiters) {
      const { owner, key } = waiter.terms;
      if (waiter.busy || (key && this.#busyKeys.has(key))) continue;
      if (this.#active >= this.#concurrency.limit(freeList.available)) break;
      const object = freeList.reserve(key, waiter.refused) as T;
      const attempt: Promise<void> = this.#attempt(waiter, object).finally(() => {
        this.#attempts.delete(attempt);
        this.wake();
      });
      this.#attempts.set(attempt, `${keyOf(object)} for ${JSON.stringify(owner)}`);
    }
    // Read only when no attempt is in flight, because the server may still list that attempt's object as free.
    if (freeList.available === 0 && this.#attempts.size === 0 && this.#unchecked.size > 0 && !this.#read) {
      void this.#confirmEmpty();
    }
  }

  /** Never rejects. */
  async #attempt(waiter: Waiter<T>, seen: T): Promise<void> {
    const members = this.#members;
    const { signal } = this.#writes;
    const wanted = (): boolean => this.#waiters.has(waiter);
    const slot = this.#takeSlot();
    const { terms } = waiter;
    waiter.busy = true;
    if (terms.key) this.#busyKeys.add(terms.key);
    try {
      const result = await acquire(this.#target, seen, {
        terms,
        readFirst: this.#concurrency.readFirst,
        signal,
        wanted,
        claimable: (object) => members.stillClaimable(seen, object),
        onFailure: (error) => {
          this.lastFailure = error;
        },
      });
      this.lastFailure = undefined;
      members.learn(seen, result.object);
      if (wanted()) this.#concurrency.record(result.won);
      if (result.object) this.#onSeen(result.object);
      if (!result.won) return;
      const claim = wanted() ? await this.#accept(waiter, result) : undefined;
      // The caller may have left during that wait.
      if (claim && !claim.signal.aborted && wanted()) waiter.resolve(claim);
      else members.learn(seen, (await withdraw(this.#target, result, signal)).object);
    } catch (cause) {
      // A key always chooses the same object first, so one object that cannot be changed would fail its every retry.
      if (wanted() && terms.key && !waiter.refused && cause instanceof ApiError) waiter.refused = seen;
      else if (wanted()) waiter.reject(cause);
      else if (!signal.aborted) {
        const message = `an abandoned claim on ${keyOf(seen)} could not be settled: ${toError(cause).message}`;
        members.report(new ClaimError(message, { cause }));
      }
    } finally {
      waiter.busy = false;
      if (terms.key) this.#busyKeys.delete(terms.key);
      if (waiter.dismissal?.aborted) waiter.resolve(undefined);
      members.freeList.unreserve(seen);
      slot.abort();
    }
  }

  /** Never rejects: a failure goes to the caller, and the object is then withdrawn. */
  async #accept(waiter: Waiter<T>, grant: Grant<T>): Promise<HeldClaim<T> | undefined> {
    try {
      return await waiter.accept(grant);
    } catch (error) {
      waiter.reject(error);
      return undefined;
    }
  }

  /** Counts an attempt against the concurrency limit until the returned controller is aborted or the attempt stalls. */
  #takeSlot(): AbortController {
    const slot = new Scope();
    this.#active++;
    slot.deadline(this.#target.kube.clock, STALL_MS, () => new ClaimError('the attempt has stalled'));
    onAbort(slot.signal, () => {
      slot.dispose();
      this.#active--;
      this.wake();
    });
    return slot;
  }

  /**
   * Asks the server whether anything is free. A caller is told that nothing is free only after a consistent read that
   * began after its call. Never rejects.
   */
  async #confirmEmpty(): Promise<void> {
    const covered = [...this.#unchecked];
    this.#read = new AbortController();
    const { signal } = this.#read;
    const { retryIf } = this;
    try {
      const anyFree = await persist(this.#target.kube.clock, { signal, retryIf }, (round) => this.#members.read(round));
      this.lastFailure = undefined;
      for (const waiter of anyFree ? [] : covered) {
        if (waiter.waitsForFree) this.#unchecked.delete(waiter);
        else if (!waiter.busy) waiter.resolve(undefined);
      }
    } catch (error) {
      if (!signal.aborted) for (const waiter of covered) if (!waiter.busy) waiter.reject(error);
    } finally {
      this.#read = undefined;
      this.wake();
    }
  }
}
