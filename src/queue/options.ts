import type { BackoffOptions } from '../core/backoff.ts';
import type { Clock } from '../core/clock.ts';
import type { RateLimit } from '../core/token-bucket.ts';
import type { Priority } from './lanes.ts';

/** How a queue paces its keys. */
export interface PacingOptions {
  /** The wait before a failed key's retry, which doubles with each failure. Default: from 5 ms to 1,000 s. */
  readonly backoff?: BackoffOptions | undefined;
  /** The limit on retries over all keys. Default: 10 a second, in bursts of 100. */
  readonly rateLimit?: RateLimit | undefined;
  /** An added key waits until it has not been added for this long. Default: 0. */
  readonly debounceMs?: number | undefined;
  /** The longest that debouncing holds a key back. Default: ten times `debounceMs`. */
  readonly maxDebounceMs?: number | undefined;
}

export const PACING_OPTIONS = ['backoff', 'rateLimit', 'debounceMs', 'maxDebounceMs'] as const;

export interface WorkQueueOptions extends PacingOptions {
  readonly clock?: Clock | undefined;
  /** @internal */
  readonly observer?: QueueObserver | undefined;
}

export interface AddOptions {
  /** Default: `normal`. A waiting key keeps the most urgent priority that it was given. */
  readonly priority?: Priority | undefined;
  /** Wait this long, in place of the debounce. A waiting key keeps the earliest time that it was given. */
  readonly delayMs?: number | undefined;
}

export interface ProcessOptions<K> {
  /** How many keys are worked on at once. Default: 1. */
  readonly concurrency?: number | undefined;
  /** Stops taking keys. Work in progress finishes. */
  readonly signal?: AbortSignal | undefined;
  /** Hears each failure. Default: a process warning. */
  readonly onError?: ((error: Error, key: K) => void) | undefined;
}

/** What metrics need to hear. */
export interface QueueObserver {
  added(): void;
  retried(): void;
  taken(waitedMs: number): void;
  finished(workedMs: number): void;
}
