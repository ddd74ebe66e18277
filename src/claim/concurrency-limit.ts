/** An attempt that takes longer stops holding up those behind it. */
export const STALL_MS = 3000;

const MAX_CONCURRENCY = 16;
/** After this many wins in a row, other processes are taken to have left. */
const UNCONTENDED_AFTER = 8;

/**
 * How hard one process presses. Picks are random, so they collide about as often as all processes' attempts are a
 * share of the free objects. Nobody knows how many processes there are, so each widens with wins and starts over on a loss.
 */
export class ConcurrencyLimit {
  #wins = 0;
  #hasLost = false;

  /** Under contention a read is the cheaper way to lose. */
  get readFirst(): boolean {
    return this.#hasLost && this.#wins < UNCONTENDED_AFTER;
  }

  /** How many attempts may be under way. The last few objects go one at a time, and so strictly in turn. */
  limit(free: number): number {
    return Math.min(MAX_CONCURRENCY, Math.ceil(free / 4), 1 + Math.floor(this.#wins / 2));
  }

  record(won: boolean): void {
    this.#wins = won ? this.#wins + 1 : 0;
    this.#hasLost ||= !won;
  }
}
