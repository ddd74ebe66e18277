// How long a replica waits between requests. The server redoes a patch each time that another overtakes it, so n writes
// under way cost it about n² attempts, and replicas must send less as soon as its answers become slow.
import { backoffMs } from '../../core/backoff.ts';
import type { ShardSettings } from './options.ts';

// These are fractions of the retry period.
const EXPECTING_POLL = 1 / 4;
const CHANGE_GAP = 1 / 16;
const FIRST_BACKOFF = 1 / 32;
const LONGEST_BACKOFF = 1 / 2;

// These are multiples of the latency.
const POLL_ROUND_TRIPS = 4;
const JOIN_ROUND_TRIPS = 32;
const HEARTBEAT_ROUND_TRIPS_PER_REPLICA = 1 / 12;

/** How much of a slow answer is remembered at the next one. */
const LATENCY_DECAY = 0.75;

export class Pacing {
  readonly #settings: ShardSettings;
  readonly #random: () => number;
  /** The longest of the recent round trips. */
  #latencyMs = 0;

  constructor(settings: ShardSettings, random: () => number) {
    this.#settings = settings;
    this.#random = random;
  }

  answeredAfter(ms: number): void {
    this.#latencyMs = Math.max(Math.min(ms, this.#settings.renewDeadlineMs), this.#latencyMs * LATENCY_DECAY);
  }

  /** Between reads while the replica expects parts. */
  get pollMs(): number {
    const period = this.#settings.retryPeriodMs;
    return Math.min(period, Math.max(EXPECTING_POLL * period, POLL_ROUND_TRIPS * this.#latencyMs));
  }

  /** The least time between one replica's changes of the table, which gathers releases into batches. */
  get changeGapMs(): number {
    return CHANGE_GAP * this.#settings.retryPeriodMs;
  }

  /** The retry period, and a random extra that moves colliding heartbeats apart. It leaves time to meet the deadline. */
  heartbeatMs(replicas: number): number {
    const { retryPeriodMs, renewDeadlineMs } = this.#settings;
    const extraMs = HEARTBEAT_ROUND_TRIPS_PER_REPLICA * replicas * this.#latencyMs;
    return retryPeriodMs + this.#jitter(Math.min(extraMs, (renewDeadlineMs - retryPeriodMs) / 2));
  }

  /** After the last of `failures` in a row. The first is followed by a read at once. */
  retryMs(failures: number): number {
    return failures > 1 ? this.#jitter(this.#backoffMs(failures - 2)) : 0;
  }

  /** After a member's change has lost `races` in a row. */
  changeRetryMs(races: number): number {
    const { retryPeriodMs, renewDeadlineMs } = this.#settings;
    const slowness = Math.max(1, this.#latencyMs / (FIRST_BACKOFF * retryPeriodMs));
    return this.#jitter(Math.min(this.#backoffMs(races - 1) * slowness, renewDeadlineMs));
  }

  /** After a join has lost `races` in a row. No work waits for a joiner, so it yields for much longer than a member. */
  joinRetryMs(races: number): number {
    const baseMs = JOIN_ROUND_TRIPS * this.#latencyMs;
    const maxMs = Math.min(4 * baseMs, 2 * this.#settings.leaseDurationMs);
    return this.#random() * backoffMs(races - 1, { baseMs, maxMs });
  }

  #backoffMs(earlier: number): number {
    const period = this.#settings.retryPeriodMs;
    return backoffMs(earlier, { baseMs: FIRST_BACKOFF * period, maxMs: LONGEST_BACKOFF * period });
  }

  #jitter(ms: number): number {
    return (ms * (1 + this.#random())) / 2;
  }
}
