import type { Deletion } from './admission.ts';

/** A deletion is stalled once it has been admitted this often, over this long, and is still being asked for. */
const STALLED = { admissions: 3, afterMs: 15_000 };
/** A caller that pauses this long lets its reservation lapse by itself. */
const FORGET_MS = 90_000;
/** Stalled deletions have a turn at the start of each cycle. The rest is twice the usual wait for a reservation. */
const TURN = { cycleMs: 180_000, lengthMs: 20_000 };

interface Attempts {
  readonly firstAt: number;
  lastAt: number;
  admittedAt: number;
  admissions: number;
}

type Subject = Pick<Deletion, 'pod' | 'eviction'>;

/**
 * Notices deletions that a later check refuses again and again. Each retry would renew the pod's reservation, and
 * so hold the quota for good. Between turns such a deletion yields: it may not take a protector's last spare pod.
 * Turns go by the wall clock, so that all replicas and all stalled pods leave the quota free at the same time.
 * Yielding only denies, so a wrong clock cannot break the guarantee.
 */
export class StalledDeletions {
  /** The one that was asked for longest ago comes first. */
  readonly #attempts = new Map<string, Attempts>();

  /** Notes that a deletion is being asked for, and says whether it must yield. */
  yields(subject: Subject, { now, monotonic }: { readonly now: number; readonly monotonic: number }): boolean {
    for (const [key, { lastAt }] of this.#attempts) {
      if (monotonic - lastAt < FORGET_MS) break;
      this.#attempts.delete(key);
    }
    const key = keyOf(subject);
    const attempts = this.#attempts.get(key);
    if (!attempts) return false;
    attempts.lastAt = monotonic;
    this.#attempts.delete(key);
    this.#attempts.set(key, attempts);
    const stalled = attempts.admissions >= STALLED.admissions && monotonic - attempts.firstAt >= STALLED.afterMs;
    // A caller with a period of its own, such as a minute, may never ask during a turn.
    const missedTurn = monotonic - attempts.admittedAt >= TURN.cycleMs;
    return stalled && !missedTurn && now % TURN.cycleMs >= TURN.lengthMs;
  }

  admitted(subject: Subject, monotonic: number): void {
    const key = keyOf(subject);
    const { firstAt = monotonic, admissions = 0 } = this.#attempts.get(key) ?? {};
    this.#attempts.delete(key);
    this.#attempts.set(key, { firstAt, lastAt: monotonic, admittedAt: monotonic, admissions: admissions + 1 });
  }
}

/** A budget refuses only evictions, so a pod whose eviction is stalled can still be deleted. */
const keyOf = ({ pod, eviction }: Subject): string => `${eviction} ${pod.metadata.uid}`;
