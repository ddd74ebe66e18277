import type { CountedPod } from './health.ts';
import type { Reservation } from './history.ts';
import type { PodRead } from './pod-view.ts';

interface Wait {
  /** When this process first saw the reservation in this form, which is after it was stored. */
  readonly since: number;
  state: 'new' | 'alive' | 'settled';
}

/** A reservation that only a consistent read can settle. The read must begin after the doubt was raised. */
export interface Doubt {
  readonly key: string;
  readonly uid: string | undefined;
  /** The deletion can no longer happen, so the read shows its outcome either way. */
  readonly expired: boolean;
}

/** What the `observed` algorithm remembers about one protector's reservations. It reads no wall clock. */
export class Settlement {
  readonly #waitMs: number;
  #waits = new Map<string, Wait>();

  /** `waitMs` must be longer than the API server lets a request run. */
  constructor(waitMs: number) {
    this.#waitMs = waitMs;
  }

  get size(): number {
    return this.#waits.size;
  }

  /** Starts the wait of each new or renewed reservation, and forgets those that have left. */
  track(reservations: readonly Reservation[], monotonic: number): void {
    this.#waits = new Map(
      reservations.map(({ key }) => [key, this.#waits.get(key) ?? { since: monotonic, state: 'new' }]),
    );
  }

  isSettled({ key }: Reservation): boolean {
    return this.#waits.get(key)?.state === 'settled';
  }

  /** Sorts the outstanding reservations into those that need a read now, and the time until the next one will. */
  review(
    outstanding: readonly Reservation[],
    counted: readonly CountedPod[],
    monotonic: number,
  ): { doubts: Doubt[]; nextExpiryMs: number } {
    const known = new Set(outstanding.length > 0 ? counted.map((pod) => pod.metadata.uid) : []);
    const doubts: Doubt[] = [];
    let nextExpiryMs = Infinity;
    for (const { key, uid } of outstanding) {
      const { since, state } = this.#waits.get(key) as Wait;
      const leftMs = since + this.#waitMs - monotonic;
      // A pod that the view lacks may be long gone, or so new that the cache will yet count it.
      const unknown = state === 'new' && uid !== undefined && !known.has(uid);
      if (leftMs <= 0 || unknown) doubts.push({ key, uid, expired: leftMs <= 0 });
      if (leftMs > 0) nextExpiryMs = Math.min(nextExpiryMs, leftMs);
    }
    return { doubts, nextExpiryMs };
  }

  /** Answers doubts from a read that the view has adopted. */
  resolve(doubts: readonly Doubt[], read: PodRead): void {
    for (const { key, uid, expired } of doubts) {
      const wait = this.#waits.get(key);
      if (wait) wait.state = expired || (uid !== undefined && !read.live.has(uid)) ? 'settled' : 'alive';
    }
  }
}
