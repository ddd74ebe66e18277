import type { KubeObject } from '../api/object.ts';
import { abortable, onAbort } from '../core/abort.ts';
import type { Clock } from '../core/clock.ts';
import { toError } from '../core/errors.ts';
import type { Grant } from './acquire.ts';
import { persist } from './failures.ts';
import type { HeldClaim } from './held-claim.ts';
import type { KeyResolver } from './key-resolver.ts';
import type { WaitQueue } from './wait-queue.ts';

export interface KeyedClaimsOptions<T extends KubeObject> {
  readonly resolver: KeyResolver<T>;
  readonly waitQueue: WaitQueue<T>;
  readonly clock: Clock;
  /** Aborts when the pool stops. */
  readonly lifetime: AbortSignal;
  hold(grant: Grant<T>): HeldClaim<T>;
  report(error: Error): void;
}

/** Serves one process's calls that have a key: it finds the key's claim, or else queues for a free object. */
export class KeyedClaims<T extends KubeObject> {
  readonly #options: KeyedClaimsOptions<T>;
  readonly #held = new Map<string, HeldClaim<T>>();
  /** The last lookup of each key that has one under way. A key's lookups take turns, so that they share one claim. */
  readonly #lookups = new Map<string, Promise<unknown>>();
  /** By key, the calls that must look again if a claim for it appears. */
  readonly #seekers = new Map<string, Set<AbortController>>();
  #recheck: 'idle' | 'running' | 'again' = 'idle';

  constructor(options: KeyedClaimsOptions<T>) {
    this.#options = options;
  }

  /** Resolves with undefined only if `waitsForFree` is false, nothing is free, and the key has no claim. */
  async claim(
    owner: string,
    key: string,
    waitsForFree: boolean,
    signal: AbortSignal,
  ): Promise<HeldClaim<T> | undefined> {
    const { resolver, waitQueue } = this.#options;
    const terms = resolver.pendingTerms(owner, key);
    const accept = ({ record }: Grant<T>): Promise<HeldClaim<T> | undefined> => this.find(key, signal, record.id);
    for (;;) {
      // It listens before it looks, so that no claim can appear unnoticed in between.
      const seeker = new AbortController();
      const seekers = this.#seekers.get(key) ?? new Set();
      this.#seekers.set(key, seekers.add(seeker));
      try {
        const claim =
          (await this.find(key, signal)) ??
          (await waitQueue.request({ terms, waitsForFree, accept, dismissal: seeker.signal }, signal));
        // If nothing is free, the last object may just have gone to another process with this key.
        if (claim || !seeker.signal.aborted) return claim ?? (await this.find(key, signal));
      } finally {
        if (seekers.delete(seeker) && seekers.size === 0) this.#seekers.delete(key);
      }
    }
  }

  /** The key's claim, by a consistent read. It retries through outages. */
  find(key: string, signal: AbortSignal, writtenId?: string): Promise<HeldClaim<T> | undefined> {
    const previous = this.#lookups.get(key);
    const lookup = abortable(previous ?? Promise.resolve(), signal).then(() => this.#lookUp(key, writtenId, signal));
    const turn = Promise.allSettled([previous, lookup]).then(() => {
      if (this.#lookups.get(key) === turn) this.#lookups.delete(key);
    });
    this.#lookups.set(key, turn);
    return lookup;
  }

  /** Call this with each state of an object that the process sees. */
  notice(object: T): void {
    const key = this.#seekers.size > 0 && this.#options.resolver.claimKeyOf(object);
    for (const seeker of (key && this.#seekers.get(key)) || []) seeker.abort();
  }

  /** Asks the server for claims that the cache may have missed. One list serves all the calls that wait. */
  recheck(): void {
    const idle = this.#recheck === 'idle';
    this.#recheck = 'again';
    if (idle) void this.#listUntilCurrent();
  }

  async #listUntilCurrent(): Promise<void> {
    const { resolver, clock, lifetime, report } = this.#options;
    while (this.#recheck === 'again' && this.#seekers.size > 0) {
      this.#recheck = 'running';
      const keys = [...this.#seekers.keys()];
      try {
        const objects = await persist(clock, { signal: lifetime }, (round) => resolver.list(keys, round));
        for (const object of objects) this.notice(object);
      } catch (error) {
        if (!lifetime.aborted) report(toError(error));
      }
    }
    this.#recheck = 'idle';
  }

  async #lookUp(key: string, writtenId: string | undefined, signal: AbortSignal): Promise<HeldClaim<T> | undefined> {
    const { resolver, waitQueue, clock, hold } = this.#options;
    const options = { signal, retryIf: waitQueue.retryIf };
    // A claim that was just written must be settled, whatever else the key has.
    const held = writtenId ? undefined : this.#held.get(key);
    const stands = held && (await persist(clock, options, (round) => resolver.stands(held.object, key, round)));
    if (stands && !held.signal.aborted) return held;
    // The cache does not show the end of a claim on an object that has left the selector.
    if (!stands) held?.review(undefined);
    for (;;) {
      const grant = await persist(clock, options, (round) => resolver.resolve(key, writtenId, round));
      waitQueue.lastFailure = undefined;
      // A claim that no caller receives must not be renewed. It stays stored, for the next call with its key.
      signal.throwIfAborted();
      const claim = grant && hold(grant);
      // If the answer came so late that the claim may have expired, renew it again.
      if (claim?.signal.aborted) continue;
      if (claim) this.#remember(key, claim);
      return claim;
    }
  }

  #remember(key: string, claim: HeldClaim<T>): void {
    if (this.#held.get(key) === claim) return;
    this.#held.set(key, claim);
    onAbort(claim.signal, () => this.#held.get(key) === claim && this.#held.delete(key));
  }
}
