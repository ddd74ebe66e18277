/** An attempt that takes longer than this no longer counts against the limit, so later callers can proceed. */
export const STALL_MS = 3000;

const MAX_CONCURRENCY = 16;
/** After this many successful claims in a row, assume that no other process is competing. */
const UNCONTENDED_AFTER = 8;

/**
 * Limits how many claims one process attempts at once. Each attempt picks a free object at random, so the chance of a
 * conflict is about the number of attempts in all processes divided by the number of free objects. No process knows how
 * many others there are, so concurrency rises with each successful claim, and drops back to one after a conflict.
 */
export class ConcurrencyLimit {
  #wins = 0;
  #hasLost = false;

  /**
   * Whether to read an object before writing. Under contention, a read detects a lost race more cheaply than a write.
   */
  get readFirst(): boolean {
    return this.#hasLost && this.#wins < UNCONTENDED_AFTER;
  }

  /**
   * How many attempts may be in flight. The last few free objects are claimed one at a time, so that callers get them
   * strictly in order.
   */
  limit(free: number): number {
    return Math.min(MAX_CONCURRENCY, Math.ceil(free / 4), 1 + Math.floor(this.#wins / 2));
  }

  record(won: boolean): void {
    this.#wins = won ? this.#wins + 1 : 0;
    this.#hasLost ||= !won;
  }
}
