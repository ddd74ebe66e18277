import { keyOf } from '../api/key.ts';
import type { KubeObject } from '../api/object.ts';
import { compareVersions } from '../api/resource-version.ts';
import type { WaitOptions } from '../cache/types.ts';
import { sleep } from '../core/abort.ts';
import type { Grant } from './acquire.ts';
import { ClaimError } from './errors.ts';
import { persist } from './failures.ts';
import { guardedPatch, readObject, type Target } from './guarded-patch.ts';
import { renewPatch } from './patches.ts';
import { recordOf } from './record.ts';
import { giveBack } from './release.ts';
import { DEFAULT_TIMEOUT_MS, waitScope } from './wait-scope.ts';

/** One object, held by one caller. */
export interface Claim<T> {
  /** The object as it was when claimed. */
  readonly object: T;
  /**
   * The previous owner, if the object was taken over from an expired claim. The object may still contain what that
   * owner left.
   */
  readonly takenFrom: string | undefined;
  /**
   * Aborts when the claim is released or lost, or the pool stops. With `ttlMs`, it aborts before another process can
   * see the claim as expired.
   */
  readonly signal: AbortSignal;
  /**
   * Gives the object back. False means that this claim no longer held it, and nothing was changed.
   * It tries through outages for `timeoutMs`, by default a minute, and works after the pool has stopped.
   */
  release(options?: WaitOptions): Promise<boolean>;
}

/** Fractions of the time to live. The time that remains after giving up allows for clock drift and late timers. */
const RENEW_AFTER = 0.25;
const GIVE_UP_AFTER = 0.8;

/** A claim that this process holds. It renews the claim, and aborts `signal` as soon as the claim may be lost. */
export class HeldClaim<T extends KubeObject> implements Claim<T> {
  readonly object: T;
  readonly takenFrom: string | undefined;
  readonly id: string;
  readonly #target: Target<T>;
  readonly #onReleased: (object: T) => void;
  readonly #controller = new AbortController();
  #latest: T;
  #giveUpAt = Infinity;
  #cancelTimer: (() => void) | undefined;
  #renewalError: Error | undefined;
  #released = false;

  constructor(target: Target<T>, { object, record, sentAt, takenFrom }: Grant<T>, onReleased: (object: T) => void) {
    this.object = object;
    this.takenFrom = takenFrom;
    this.#latest = object;
    this.#target = target;
    this.id = record.id;
    this.#onReleased = onReleased;
    if (record.ttlMs !== undefined) this.#keepRenewing(record.ttlMs, sentAt).catch((error) => this.end(error));
  }

  get signal(): AbortSignal {
    // Check the clock here too, because the expiry timer fires late after the process was frozen or busy.
    if (this.#target.kube.clock.monotonic() >= this.#giveUpAt) this.#expire();
    return this.#controller.signal;
  }

  readonly release = async ({ signal, timeoutMs = DEFAULT_TIMEOUT_MS }: WaitOptions = {}): Promise<boolean> => {
    if (this.#released) return false;
    const scope = waitScope(this.#target.kube.clock, { signal, timeoutMs }, () => `releasing ${keyOf(this.object)}`);
    this.#lose('it was released');
    try {
      const { released, object } = await giveBack(this.#target, this.#latest, scope.signal);
      this.#released = true;
      if (object) this.#onReleased(object);
      return released;
    } finally {
      scope.dispose();
    }
  };

  end(reason: unknown): void {
    this.#cancelTimer?.();
    this.#controller.abort(reason);
  }

  /**
   * Checks the claim against the cached object, which may be older than the claim, and ends the claim if it is lost.
   */
  review(cached: T | undefined): void {
    if (cached && this.#holds(cached)) return;
    if (cached && compareVersions(cached.metadata.resourceVersion, this.object.metadata.resourceVersion) > 0) {
      this.#loseTo(cached);
      return;
    }
    // An object also leaves the cache when it leaves the selector, so ask the server whether the claim holds.
    const { signal } = this.#controller;
    const { object } = this;
    const read = (round: AbortSignal): Promise<T | undefined> =>
      readObject(this.#target, object, object.metadata.uid, { signal: round });
    persist(this.#target.kube.clock, { signal }, read).then(
      (current) => (current && this.#holds(current)) || this.#loseTo(current),
      (error) => this.#lose('it could not be checked', error),
    );
  }

  async #keepRenewing(ttlMs: number, firstSentAt: number): Promise<void> {
    const { label, kube } = this.#target;
    const { clock } = kube;
    const retryIf = (error: Error): boolean => {
      this.#renewalError = error;
      return true;
    };
    for (let sentAt = firstSentAt; !this.signal.aborted; ) {
      const { signal } = this.#controller;
      this.#giveUpAt = sentAt + ttlMs * GIVE_UP_AFTER;
      this.#renewalError = undefined;
      this.#cancelTimer?.();
      this.#cancelTimer = clock.after(this.#giveUpAt - clock.monotonic(), () => this.#expire());
      await sleep(clock, sentAt + ttlMs * RENEW_AFTER - clock.monotonic(), signal);
      const patienceMs = Math.min(10_000, ttlMs * RENEW_AFTER);
      const { written, object } = await persist(clock, { signal, retryIf, patienceMs }, (round) => {
        sentAt = clock.monotonic();
        const options = { signal: round, throttle: false, guard: () => this.signal.throwIfAborted() };
        return guardedPatch(this.#target, this.#latest, (current) => renewPatch(current, label, this.id), options);
      });
      if (written) this.#latest = object;
      else this.#loseTo(object);
    }
  }

  #holds(object: T): boolean {
    return recordOf(object, this.#target.label)?.id === this.id;
  }

  #expire(): void {
    this.#lose('it could not be renewed in time', this.#renewalError);
  }

  #loseTo(current: T | undefined): void {
    const deleted = current?.metadata.uid !== this.object.metadata.uid;
    this.#lose(deleted ? 'the object was deleted' : 'someone else released or took the object');
  }

  #lose(why: string, cause?: Error): void {
    if (this.#controller.signal.aborted) return;
    const message = `the claim on ${keyOf(this.object)} has ended: ${why}`;
    this.end(cause ? new ClaimError(`${message}: ${cause.message}`, { cause }) : new ClaimError(message));
  }
}
