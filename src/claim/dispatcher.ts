import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { onAbort, Scope } from '../core/abort.ts';
import { toError } from '../core/errors.ts';
import { acquire, type Grant } from './acquire.ts';
import { ClaimError } from './errors.ts';
import { isOutage, persist } from './failures.ts';
import type { Target } from './guarded-patch.ts';
import type { Hold } from './hold.ts';
import type { Members } from './members.ts';
import { Pace, STALL_MS } from './pace.ts';
import { giveBack } from './release.ts';

interface Waiter<T extends KubeObject> {
  readonly owner: string;
  /** Stays in line when none is free. */
  readonly patient: boolean;
  busy: boolean;
  resolve(hold: Hold<T> | undefined): void;
  reject(error: unknown): void;
}

/** Serves one process's callers in the order in which they came, each with an object set aside for it alone. */
export class Dispatcher<T extends KubeObject> {
  /** The outage that holds attempts up, for a timeout's message. */
  lastFailure: Error | undefined;
  readonly #target: Target<T>;
  readonly #members: Members<T>;
  readonly #ttlMs: number | undefined;
  readonly #grant: (grant: Grant<T>) => Hold<T>;
  readonly #line = new Set<Waiter<T>>();
  /** The waiters that no consistent read has yet found the pool empty for. */
  readonly #unchecked = new Set<Waiter<T>>();
  readonly #attempts = new Map<Promise<void>, string>();
  readonly #pace = new Pace();
  readonly #writes = new AbortController();
  #read: AbortController | undefined;
  #active = 0;
  #woken = false;

  constructor(target: Target<T>, members: Members<T>, ttlMs: number | undefined, grant: (grant: Grant<T>) => Hold<T>) {
    this.#target = target;
    this.#members = members;
    this.#ttlMs = ttlMs;
    this.#grant = grant;
  }

  /** Resolves with undefined only if not `patient`. */
  request(owner: string, patient: boolean, signal: AbortSignal): Promise<Hold<T> | undefined> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const leaving =
        <Value>(settle: (value: Value) => void) =>
        (value: Value): void => {
          unlisten();
          this.#line.delete(waiter);
          this.#unchecked.delete(waiter);
          if (this.#line.size === 0) this.#read?.abort();
          settle(value);
        };
      const waiter: Waiter<T> = { owner, patient, busy: false, resolve: leaving(resolve), reject: leaving(reject) };
      const unlisten = onAbort(signal, () => waiter.reject(signal.reason));
      this.#line.add(waiter);
      this.#unchecked.add(waiter);
      this.wake();
    });
  }

  /** Has the server asked again for all who wait. */
  recheck(): void {
    for (const waiter of this.#line) this.#unchecked.add(waiter);
    this.wake();
  }

  wake(): void {
    if (this.#woken || this.#line.size === 0) return;
    this.#woken = true;
    queueMicrotask(() => {
      this.#woken = false;
      this.#serve();
    });
  }

  /** Turns all callers away, and gives back what was won for them. Rejects if `signal` aborts before that is sure. */
  async stop(reason: Error, signal: AbortSignal): Promise<void> {
    for (const waiter of this.#line) waiter.reject(reason);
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
    const { stock } = this.#members;
    for (const waiter of this.#line) {
      if (waiter.busy) continue;
      if (this.#active >= this.#pace.parallelism(stock.available)) break;
      const object = stock.reserve() as T;
      const attempt: Promise<void> = this.#attempt(waiter, object).finally(() => {
        this.#attempts.delete(attempt);
        this.wake();
      });
      this.#attempts.set(attempt, `${keyOf(object)} for ${JSON.stringify(waiter.owner)}`);
    }
    // While an attempt is open, the server would show its object as free.
    if (stock.available === 0 && this.#attempts.size === 0 && this.#unchecked.size > 0 && !this.#read) {
      void this.#confirmEmpty();
    }
  }

  /** Never rejects. */
  async #attempt(waiter: Waiter<T>, seen: T): Promise<void> {
    const members = this.#members;
    const { signal } = this.#writes;
    const wanted = (): boolean => this.#line.has(waiter);
    const turn = this.#takeTurn();
    waiter.busy = true;
    try {
      const result = await acquire(this.#target, seen, {
        owner: waiter.owner,
        ttlMs: this.#ttlMs,
        readFirst: this.#pace.readFirst,
        signal,
        wanted,
        claimable: (object) => members.stillClaimable(seen, object),
        onFailure: (error) => {
          this.lastFailure = error;
        },
      });
      this.lastFailure = undefined;
      members.learn(seen, result.object);
      if (wanted()) this.#pace.record(result.won);
      if (!result.won) return;
      const hold = wanted() ? this.#grant(result) : undefined;
      if (hold && !hold.signal.aborted) waiter.resolve(hold);
      else members.learn(seen, (await giveBack(this.#target, result.object, signal)).object);
    } catch (cause) {
      if (wanted()) waiter.reject(cause);
      else if (!signal.aborted) {
        const message = `an abandoned claim on ${keyOf(seen)} could not be settled: ${toError(cause).message}`;
        members.report(new ClaimError(message, { cause }));
      }
    } finally {
      waiter.busy = false;
      members.stock.unreserve(seen);
      turn.abort();
    }
  }

  /** Counts an attempt as active until the result is aborted, or the attempt stalls. */
  #takeTurn(): AbortController {
    const turn = new Scope();
    this.#active++;
    turn.deadline(this.#target.kube.clock, STALL_MS, () => new ClaimError('the attempt has stalled'));
    onAbort(turn.signal, () => {
      turn.dispose();
      this.#active--;
      this.wake();
    });
    return turn;
  }

  /** "None free" takes a consistent read that began after the caller came. Never rejects. */
  async #confirmEmpty(): Promise<void> {
    const covered = [...this.#unchecked];
    this.#read = new AbortController();
    const { signal } = this.#read;
    const retryIf = (error: Error): boolean => {
      this.lastFailure = error;
      return isOutage(error);
    };
    try {
      const anyFree = await persist(this.#target.kube.clock, { signal, retryIf }, (round) => this.#members.read(round));
      this.lastFailure = undefined;
      for (const waiter of anyFree ? [] : covered) {
        if (waiter.patient) this.#unchecked.delete(waiter);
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
