import type { Clock } from './clock.ts';
import { UsageError } from './errors.ts';

export interface RateLimit {
  /** Sustained operations a second. `Infinity` turns the limit off. */
  readonly qps: number;
  /** Operations allowed at once after a quiet spell. */
  readonly burst: number;
}

export class TokenBucket {
  readonly #clock: Clock;
  readonly #limit: RateLimit;
  #tokens: number;
  #filledAt: number;

  constructor(limit: RateLimit, clock: Clock) {
    if (!(limit.qps > 0 && limit.burst >= 1)) {
      throw new UsageError(`a rate limit needs qps > 0 and burst >= 1, not ${limit.qps} and ${limit.burst}`);
    }
    this.#clock = clock;
    this.#limit = limit;
    this.#tokens = limit.burst;
    this.#filledAt = clock.monotonic();
  }

  /** Takes a token, on credit if need be, and returns the milliseconds until it may be used. */
  reserve(): number {
    const { qps, burst } = this.#limit;
    if (qps === Infinity) return 0;
    const now = this.#clock.monotonic();
    this.#tokens = Math.min(burst, this.#tokens + ((now - this.#filledAt) * qps) / 1000) - 1;
    this.#filledAt = now;
    return this.#tokens >= 0 ? 0 : (-this.#tokens * 1000) / qps;
  }

  /** Returns a reserved token that will not be used. */
  refund(): void {
    this.#tokens++;
  }
}
